"""An audit decides its gate, takes every row through every line, and then seeks advice."""

import difflib
import logging
import math
import time
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from datetime import timedelta
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from random import Random
from typing import Any, Unpack, cast

from seqfool.commands.audit import EVERYDAY_RATE, AuditOptions
from seqfool.commands.audit.advice.commands import Invocation
from seqfool.commands.audit.advice.job import AdviceJob
from seqfool.commands.audit.advice.training import read_training
from seqfool.commands.audit.built_in import LINES, TYPOS
from seqfool.commands.audit.gate import Gate, GateJob, no_gate
from seqfool.commands.audit.groups import Columns
from seqfool.commands.audit.line import RowSearch
from seqfool.commands.audit.page import FILES, ShownAudit, stored_audit, write_audit_page
from seqfool.commands.audit.record import (
    AUDIT_FILE,
    METHOD,
    Audit,
    AuditedRow,
    GateRecord,
    TimedModel,
)
from seqfool.commands.audit.row import (
    CHEAP_SECONDS,
    Settled,
    audit_row,
    measure,
    on_each_row,
    seconds_a_string,
)
from seqfool.commands.audit.rows import AuditRun, open_rows
from seqfool.commands.audit.summary import summarise_audit, threat_model
from seqfool.core.capabilities import Runtime
from seqfool.core.errors import BudgetError, InputError
from seqfool.core.example import Example
from seqfool.core.files import write_json
from seqfool.core.result import Description, Result, example_of
from seqfool.core.utils import counted
from seqfool.data.spool import Inputs, Spool
from seqfool.options.config import stored_settings, with_options
from seqfool.options.declaring import require_choice, strings_in
from seqfool.reporting.progress import Meter, warn
from seqfool.runs import migrate
from seqfool.runs.job import SPOT_CHECKED, ModelJob, Workers
from seqfool.runs.loading import tuned, unconfirmed_output_type
from seqfool.runs.rows import ROWS_CHECKED, prove_again, require_reproduced, run_rows, spread
from seqfool.runs.run import RUN_FILE, has_rows, read_description
from seqfool.runs.store import Store
from seqfool.search.attack import INFERRED_OUTPUT_TYPE, RowWork
from seqfool.search.pool import run_alone

log = logging.getLogger("seqfool")

ROWS_BEFORE_AN_ESTIMATE = 3


@with_options
def audit(model: Any, inputs: Inputs, **options: Unpack[AuditOptions]) -> Audit:
    """Find whether users' typos and an attacker's edits break a model, where, and what to do.

    Args:
        model: A name, a folder, a function, or anything else that `load` takes or gives.
        inputs: The `Path` of a file, or rows: anything that `read` takes or gives.

    Returns:
        The metrics and the `advice`, as a dict that a notebook displays. With `fail_under`,
        `verdict` is "passed", "failed" or "undecided". Unless `passed`, `failure` says why.

    Example:
        >>> def spam(text):
        ...     return "spam" if "prize" in text.split() else "not spam"
        >>> audit = seqfool.audit(spam, ["win a prize"], fail_under=0.9, advice_share=0)
        >>> audit["accuracy"]["typos"]["1"], audit["passed"]
        (0.0, False)
    """
    if options["fail_under"] is None and options["gate"] != TYPOS.name:
        log.warning("No gate is held. Give fail_under to hold one on %s.", options["gate"])
    return run_audit(model, inputs, options)


def run_audit(
    model: Any, inputs: Inputs, options: AuditOptions, file: Mapping[str, object] | None = None
) -> Audit:
    """Run an audit. `file` holds the command's options for reading, which the advice repeats."""
    record = AuditJob(Invocation(model, inputs, options, file or {})).run()
    for warning in record["warnings"]:
        log.warning("%s", warning)
    return cast(Audit, ShownAudit(record))


class AuditJob:
    def __init__(self, invocation: Invocation) -> None:
        options = invocation.options
        self.invocation, self.options = invocation, options
        require_choice("gate", options["gate"], LINES)
        now, seconds = time.monotonic(), 60 * (options["minutes"] or math.inf)
        self.deadline = now + seconds
        self.rows_deadline = now + seconds / (1 + options["advice_share"])
        self.folder = None if options["out"] is None else Path(options["out"])
        self.lines = list(LINES.values())
        self.examples = Spool(invocation.inputs, options["limit"])
        self.columns: Columns = {name: self._column(name) for name in strings_in(options["by"])}
        self.train = read_training(options, invocation.file)
        job = ModelJob.prepare(invocation.model, self.examples, options)
        self.job = replace(job, plan=replace(job.plan, name=METHOD))
        self.model, self.plan = job.model, self.job.plan
        self.workers = Workers(self.job)
        self.may_prove = not unconfirmed_output_type(self.model, self.examples, options["prefix"])

    def _column(self, name: str) -> dict[int, Any]:
        names = list(dict.fromkeys(each for row in self.examples.as_read() for each in row.columns))
        if name in names:
            return {row.id: row.columns.get(name) for row in self.examples.as_read()}
        close = difflib.get_close_matches(name, names, n=1)
        known = (
            f"Choose from: {', '.join(names[:20])}." if names else "Give rows that have columns."
        )
        remedy = f"Did you mean {close[0]}?" if close else known
        raise InputError(f"--by names the column {name!r}, and no row has it. {remedy}")

    def run(self) -> Audit:
        options, folder, description = self.options, self.folder, self._describe()
        with self.job.holding(folder, description, FILES), self.workers:
            store = self._resumed()
            log.info("Threat model: %s", threat_model(description))
            gate, settled = self._decide_gate(description)
            store.to_retry |= _outdated_rows(store, settled)
            warn(description["language_doubt"])
            try:
                self._add_missing_lines(store)
                self._audit_rows(store, settled, has_a_gate=gate is not None)
            finally:
                run = AuditRun(store, description, unproved=store.to_retry)
                if folder:
                    run.write_results(folder)
            if gate:
                gate.add_audit(row for row in run if store.is_done(row.id))
            record = self._record(run, gate.record() if gate else no_gate(options["gate"]))
            if folder:
                write_json(folder / AUDIT_FILE, record)
                write_audit_page(folder, run, record)
        return record

    def _resumed(self) -> Store[AuditedRow]:
        """Open the stored rows, once they are shown to be of this model."""
        job, model = self.job, self.model
        store = open_rows(self.folder, self.examples.rows)
        some = spread(store.numbers_done(), ROWS_CHECKED)
        require_reproduced(store, lambda row: job.has_the_same_answers(row.result), some)
        unbroken = job.check_unbroken(store, lambda row: row.result, self._audited_again)
        # The output type may be stated now, or guessed, where it was not when a row was stored.
        store.to_retry.update(store.numbers_done(self._rests_on_another_output_type))
        if not (self.options["same_model"] or job.is_fingerprinted):
            prove_again(store, lambda row: row.has_proofs)
        if any(map(store.is_done, unbroken)):
            log.warning(SPOT_CHECKED, model.name)
        results = (row.result for row in store)
        store.to_retry |= migrate.wrong_once_graded(results, model.task, self.plan.goal)
        return store

    def _audited_again(self, stored: AuditedRow) -> Result:
        # Stored rows are checked as they were searched, or a harder search would refute them.
        (row,) = self.job.run_here(
            self._auditing(bool(self._was_cheap)), [example_of(stored.result)]
        )
        return row.result

    def _rests_on_another_output_type(self, row: AuditedRow) -> bool:
        return INFERRED_OUTPUT_TYPE in row.result.notes if self.may_prove else row.has_proofs

    def _record(self, run: AuditRun, verdict: GateRecord) -> Audit:
        """Summarise the rows, and add the advice."""
        folder, results = self.folder, run.results
        record = summarise_audit(run, self.model.task, verdict, self.columns)
        if results and not record["rows"]:
            remedy = "".join(f" {warning}" for warning in results.summary["warnings"])
            first = results[0]
            raise InputError(f"No row could be audited. Row {first.id}: {first.error}{remedy}")
        if run and self.options["advice_share"]:
            stored = stored_audit(folder, record) if folder else None
            record["advice"] = AdviceJob(
                self.invocation, self.job, record, run, self.train, self.may_prove, self.deadline
            ).advise(stored["advice"] if stored else None)
        return record

    def _describe(self) -> Description:
        description = self.job.describe(fingerprinted=self.folder is not None)
        # Each line has its own methods and edits, so none are filled in.
        settings = stored_settings(self.plan.given, self.options["defence"]) | {"method": METHOD}
        if self.options["rate"] != EVERYDAY_RATE:
            settings["rate"] = self.options["rate"]
        description["settings"] = settings
        cast(TimedModel, description["model"])["is_cheap"] = self._is_cheap
        del description["allowed_edits"]
        return description

    @cached_property
    def _was_cheap(self) -> bool | None:
        folder = self.folder
        if folder and (folder / RUN_FILE).exists() and has_rows(folder, FILES):
            return cast(TimedModel, read_description(folder)["model"]).get("is_cheap")
        return None

    @cached_property
    def _is_cheap(self) -> bool:
        """Time the model only once, so that the rows of an audit that resumes are alike."""
        if self._was_cheap is not None:
            return self._was_cheap
        return Runtime.of(self.model).is_small or self._seconds_a_string <= CHEAP_SECONDS

    @cached_property
    def _seconds_a_string(self) -> float:
        with tuned(self.model, self.options["threads"], self.options["batch_size"]):
            return seconds_a_string(self.model, self.examples, self.plan)

    def _auditing(
        self, is_cheap: bool, settled: Settled | None = None
    ) -> RowWork[Example, AuditedRow]:
        audit = partial(audit_row, lines=self.lines, rate=self.options["rate"], is_cheap=is_cheap)
        return on_each_row(partial(audit, may_prove=self.may_prove, settled=settled))

    def _decide_gate(self, description: Description) -> tuple[Gate | None, Settled]:
        options = self.options
        if options["fail_under"] is None:
            return None, {}
        line, task = LINES[options["gate"]], self.model.task
        gate = Gate(line, options["fail_under"], description, task, self.may_prove)
        job = GateJob(
            self.job, self.workers, gate, options, lambda: self._seconds_a_string, self.deadline
        )
        return gate, job.decide(self.folder)

    def _add_missing_lines(self, store: Store[AuditedRow]) -> None:
        """Complete the rows that an audit with fewer lines stored. Their findings are kept."""
        model, lines, rate = self.model, self.lines, self.options["rate"]
        stored = map(store.get, store.numbers_done())
        lacking = [row.result.id for row in stored if any(e.is_unmeasured(row) for e in lines)]
        if lacking:
            log.info("Adding the newer lines to %s.", counted(len(lacking), "stored row"))
        with Runtime.of(model).cached():
            for row in map(store.get, lacking):
                if time.monotonic() > self.rows_deadline:
                    break
                search = RowSearch(model, example_of(row.result), self.plan, TYPOS, self._is_cheap)
                run_alone(model, measure(search, row, lines, rate, self.may_prove))
                store.append(row)

    def _audit_rows(self, store: Store[AuditedRow], settled: Settled, has_a_gate: bool) -> None:
        options, auditing = self.options, self._auditing(self._is_cheap, settled)
        rows: Iterable[Example] = self.examples
        if options["minutes"]:
            # A file is often sorted by label, so its start is no fair sample.
            rows = Random(options["seed"]).sample(list(rows), self.examples.rows)
        # New rows go first, or each budget would be spent on making the same proofs again.
        stored = set(store.numbers())
        rows = chain((r for r in rows if r.id not in stored), (r for r in rows if r.id in stored))

        def work(waiting: Iterable[Example]) -> Generator[AuditedRow, None, None]:
            # The cap on requests ends an audit, but must not hide the verdict of its gate.
            with suppress(BudgetError) if has_a_gate else nullcontext():
                count = self.examples.rows - store.done
                yield from _paced(self.workers.run(auditing, waiting), count, self.rows_deadline)

        run_rows(rows, work, store, Meter("Auditing", self.examples.rows, options["progress"]))


def _outdated_rows(store: Store[AuditedRow], settled: Settled) -> set[int]:
    """Find the stored rows that lack what the gate found: all, if it shows the model changed."""
    outdated = set()
    for row in map(store.get, filter(store.is_done, settled)):
        for name, found in settled[row.result.id].items():
            line = LINES[name]
            if line.is_unmeasured(row):
                outdated.add(row.result.id)
                continue
            holds, is_proved = line.withstood(row), line.is_proved(row)
            is_contradicted = not holds if found.status == "robust" else is_proved
            if is_contradicted:
                log.warning("The model has changed since row %d was stored.", row.result.id)
                return set(store.numbers())
            if holds and not is_proved:
                outdated.add(row.result.id)
    return outdated


def _paced(
    results: Generator[AuditedRow, None, None], rows: int, deadline: float
) -> Generator[AuditedRow, None, None]:
    """Say how long the rest will take, and stop before a row that would end too late."""
    started = time.monotonic()
    with closing(results):
        for done, result in enumerate(results, 1):
            yield result
            now = time.monotonic()
            a_row = (now - started) / done
            if done == ROWS_BEFORE_AN_ESTIMATE < rows:
                needed, advice = a_row * (rows - done), ""
                if deadline == math.inf:
                    advice = " --minutes sets a time budget."
                elif now + needed > deadline:
                    fitting = done + int(max(deadline - now, 0) / a_row)
                    advice = f" About {fitting} fit in the time given."
                left = timedelta(seconds=round(needed))
                log.info("Estimate: about %s more for all %d rows.%s", left, rows, advice)
            if now + a_row > deadline:
                return
