"""An audit takes its rows through the stages, decides its gate after the first, and advises."""

import copy
import difflib
import logging
import math
import time
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack, cast

from seqfool.commands.audit import EVERYDAY_RATE, QUERIES_ON_A_SERVER, AuditOptions
from seqfool.commands.audit.advice.commands import Invocation
from seqfool.commands.audit.advice.job import AdviceJob
from seqfool.commands.audit.advice.training import read_training
from seqfool.commands.audit.advice.trial import QUERIES_OF_THE_ADVICE, rows_searched
from seqfool.commands.audit.baseline import Baseline, changes_in, leeway, timed_model
from seqfool.commands.audit.built_in import HUMAN_TYPOS, TYPOS
from seqfool.commands.audit.gate import Gate, no_gate
from seqfool.commands.audit.gating import GateJob
from seqfool.commands.audit.groups import Columns
from seqfool.commands.audit.kind_lines import KindLine
from seqfool.commands.audit.page import FILES, ShownAudit, stored_audit, write_audit_page
from seqfool.commands.audit.record import AUDIT_FILE, METHOD, Audit, AuditedRow, Stop, TimedModel
from seqfool.commands.audit.resuming import check_stored_rows, repeats_proofs
from seqfool.commands.audit.row import CHEAP_SECONDS, DeadlineError, Pass, seconds_a_string
from seqfool.commands.audit.rows import AuditRun, open_rows
from seqfool.commands.audit.runner import (
    ROWS_DRAWN_TOGETHER,
    ROWS_SEARCHED_TOGETHER,
    ROWS_THAT_MAY_BE_LOST,
    ModelChangedError,
    Runner,
)
from seqfool.commands.audit.stages import Selection, Stage, outcome_text
from seqfool.commands.audit.summary import summarise_audit, threat_model
from seqfool.core.capabilities import Runtime
from seqfool.core.cost import current_ledger, job_usage, reuse_replies
from seqfool.core.errors import BudgetError, InputError, JobError, SamplingError
from seqfool.core.files import write_json
from seqfool.core.result import Description, Result
from seqfool.data.spool import Inputs, Spool
from seqfool.defences.cache import caching, with_cache
from seqfool.options.config import stored_settings, with_options
from seqfool.options.declaring import strings_in
from seqfool.options.sampling import FEW_SAMPLES, SAMPLES
from seqfool.reporting.progress import warn
from seqfool.runs import migrate
from seqfool.runs.cost import CHECKS_A_ROW, expect, requests_if_sampled, samples_asked
from seqfool.runs.job import ModelJob, Workers, warn_of_sampling, withdrawn
from seqfool.runs.loading import tuned, unconfirmed_output_type
from seqfool.runs.outputs import REPORT_FILE
from seqfool.runs.run import RUN_FILE, has_rows, read_description
from seqfool.runs.store import Store
from seqfool.search.attack import output_type_warning
from seqfool.search.plan import Plan

log = logging.getLogger("seqfool")


@with_options
def audit(model: Any, inputs: Inputs, **options: Unpack[AuditOptions]) -> Audit:
    """Find whether users' typos and an attacker's edits break a model, where, and what to do.

    Args:
        model: A name, a folder, a function, or anything else that `load` takes or gives.
        inputs: The `Path` of a file, or rows: anything that `read` takes or gives.

    Returns:
        An `Audit`: a dict with the metrics and the `advice`, which a notebook shows as a page. With
        `fail_under` or `baseline`, `verdict` is "passed", "failed" or "undecided".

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
    model: Any,
    inputs: Inputs,
    options: AuditOptions,
    file: Mapping[str, object] | None = None,
    on_stop: Callable[[Audit], object] | None = None,
) -> Audit:
    """Run an audit. `file` holds the command's options for reading, which the advice repeats.

    If Ctrl-C, a server's cap or an outage ends it, `on_stop` first gets what was done.
    """
    job = AuditJob(Invocation(model, inputs, options, file or {}))
    record = job.run(on_stop)
    said_first = job.description["language_doubt"], output_type_warning(job.model)
    warn(*(warning for warning in record["warnings"] if warning not in said_first))
    return cast(Audit, ShownAudit(record))


class AuditJob:
    def __init__(self, invocation: Invocation) -> None:
        options = invocation.options
        self.invocation, self.options = invocation, options
        self.selection = Selection.of(options)
        is_wanted = options["train"] is not None or not self.selection.ends_with_the_gate
        self.seeks_advice = is_wanted and bool(options["advice_share"])
        now, seconds = time.monotonic(), 60 * (options["minutes"] or math.inf)
        self.deadline = now + seconds
        self.rows_deadline = now + seconds / (1 + options["advice_share"] * self.seeks_advice)
        self.folder = None if options["out"] is None else Path(options["out"])
        is_gated = options["fail_under"] is not None or options["baseline"] is not None
        self.examples = Spool(invocation.inputs, options["limit"], is_gated=is_gated)
        self.columns: Columns = {name: self._column(name) for name in strings_in(options["by"])}
        self.train = read_training(options, invocation.file)
        self._expect(samples_asked(options, FEW_SAMPLES))
        # The kinds of `--edits` are lines of their own, and no part of any other's plan.
        job = ModelJob.prepare(invocation.model, self.examples, {**options, "edits": None})
        job.options["edits"] = self.selection.own_kinds or None  # They have fingerprints, though.
        plan = job.plan if options["fail_under"] is None else job.plan.for_a_gate(job.model)
        self.model = with_cache(job.model, plan.goal)
        self.job = replace(job, model=self.model, plan=replace(plan, name=METHOD))
        if plan.samples:
            self.job = self._sampled()
        baseline = None if options["baseline"] is None else Path(options["baseline"])
        self.job = self.job.sampled_as(self.folder, baseline)
        with caching(self.model, "all"):
            warning = unconfirmed_output_type(self.model, self.examples, options["prefix"])
        self.may_prove = not warning
        self.selection = self.selection.fitted(self.model, self.plan, changes_in(baseline))
        self.description = self._describe()
        self.lines = {line.name: size for line, size in self.selection.sizes.items()}
        self.baseline: Baseline | None = None
        if (earlier := options["baseline"]) is not None:
            asked = (self.description, self.examples, self.lines, self.selection.for_review)
            self.baseline = Baseline.checked(Path(earlier), self.folder, *asked)
        most = self._max_queries or math.inf
        self.usual = Pass({}, options["rate"], self._is_cheap, self.may_prove, max_queries=most)
        self.gate: Gate | None = None
        self.most_searched: int | None = None
        self.runner: Runner

    @property
    def plan(self) -> Plan:
        return self.job.plan

    def _sampled(self) -> ModelJob:
        usual = FEW_SAMPLES if Runtime.of(self.model).is_remote else SAMPLES
        return self.job.sampled(self.options["samples"] or usual)

    @cached_property
    def _max_queries(self) -> int | None:
        """Return the limit on a row. A baseline's holds, so that both audits search alike."""
        options = self.options
        if options["max_queries"] or options["baseline"] is not None:
            return options["max_queries"] or timed_model(options["baseline"]).get("max_queries")
        is_paid_for = Runtime.of(self.model).is_remote and options["only"] is None
        return QUERIES_ON_A_SERVER if is_paid_for else None

    def _expect(self, samples: int, is_revised: bool = False) -> None:
        options, most = self.options, self.options["max_queries"]
        a_row = CHECKS_A_ROW + QUERIES_OF_THE_ADVICE * self.seeks_advice
        if most or options["only"] is None:
            # The limit counts the replies that measure the noise, and does not cut them short.
            a_row += max(most or QUERIES_ON_A_SERVER, 2 * samples)
        else:
            lines = self.selection.sizes.items()
            queries = sum(n * line.usual_queries for line, n in lines)
            a_row += requests_if_sampled(queries, samples) if samples else queries
        note = "" if options["fail_under"] is None else "A gate takes what more it needs."
        model, rows = self.invocation.model, self.examples
        expect(model, rows, options, lambda _: a_row, "up to about", note, is_revised)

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

    def run(self, on_stop: Callable[[Audit], object] | None = None) -> Audit:
        try:
            return self._run(on_stop)
        except SamplingError:
            self.job, self.gate = self._sampled(), None
            self.description = self._describe()
            warn_of_sampling(self.model, self.plan.samples)
            return self._run(on_stop)

    @contextmanager
    def _withdrawing(self, store: Store[AuditedRow]) -> Iterator[None]:
        """Withdraw every stored row, if the model turns out to sample."""
        try:
            yield
        except SamplingError:
            if self.folder:
                for number in list(store.numbers()):
                    store.append(AuditedRow(withdrawn(store.get(number).result)))
                self.gate = None
                self._save_so_far()
                self._sampled().store_as_sampled(self.folder, self.description)
            raise

    def _run(self, on_stop: Callable[[Audit], object] | None) -> Audit:
        options, folder = self.options, self.folder
        if self.plan.samples and not samples_asked(options):
            self._expect(self.plan.samples, is_revised=True)
        with (
            self.job.holding(folder, self.description, FILES),
            self._withdrawing(store := open_rows(folder, self.examples.rows)),
            Workers(self.job) as workers,
        ):
            self.runner = Runner(self.job, workers, store, options["progress"])
            check_stored_rows(self.runner, self.usual, options)
            if self.baseline and not (options["same_model"] or self.job.is_fingerprinted):
                store.to_retry.update(store.numbers())  # They may be of the model as it was.
            log.info("Threat model: %s", threat_model(self.description, self.lines))
            warn(self.description["language_doubt"])
            if store.count:
                log.info("Resuming: %d of %d rows are stored.", store.count, self.examples.rows)
            try:
                run, record = self._summary(self._work_until_consistent())
                self._require_one_answer(run)
                self._require_a_row(run, record)
                if run and self.seeks_advice:
                    self._advise(run, record)
            except SamplingError:
                raise
            except (KeyboardInterrupt, JobError) as error:
                is_capped = isinstance(error, BudgetError)
                run, record = self._summary("--max-requests" if is_capped else "interrupted")
                self._save(run, record, with_the_page=True)
                if on_stop and record["rows"]:
                    on_stop(record)
                raise
            self._save(run, record, with_the_page=True)
        return record

    def _work_until_consistent(self) -> Stop | None:
        try:
            return self._work()
        except ModelChangedError as error:
            log.warning("The model has changed since row %s was stored.", error)
            current_ledger().is_outdated = True
            self.runner.store.to_retry.update(self.runner.store.numbers())
            return self._work()

    def _work(self) -> Stop | None:
        """Run the stages and the gate. Return why some work is left undone, if any is."""
        fail_under, store = self.options["fail_under"], self.runner.store
        stages = self.selection.stages(gate_is_held=fail_under is not None)
        if fail_under is None:
            return self._measure(stages)
        line = self.selection.gate
        self.gate = gate = Gate(line, fail_under, self.description, self.model, self.may_prove)
        # Only a fingerprint ties a stored finding to the weights that are there now.
        is_trusted = self.job.is_fingerprinted and not (line.is_sampled or self.plan.goal.judge)
        afresh = store.numbers_done(_has_older_proofs if is_trusted else None)
        self._hold(gate, stages[0], set(afresh))
        if self.selection.ends_with_the_gate:
            is_left = any(self._due(stages, stage) for stage in stages)
            return gate.budget or ("gate" if is_left else None)
        try:
            return self._measure(stages) or gate.budget
        except BudgetError:  # The cap on requests ends an audit, but must not hide its verdict.
            return "--max-requests"

    def _hold(self, gate: Gate, first: Stage, afresh: set[int]) -> None:
        """Run the first stage and decide the gate, before other lines can spend the budget."""
        usual, store = replace(self.usual, gate=gate.line), self.runner.store
        job = GateJob(
            gate, self.runner, usual, afresh, lambda: self._seconds_a_string, self.deadline
        )
        due = dict.fromkeys(
            [*self._due([first], first), *(n for n in self.runner.order if n in afresh)]
        )
        try:
            for number in store.numbers_done(lambda row: row.id not in due):
                job.start(store.get(number))
            for row in self._rows(first, usual, list(due), self.deadline, 1, afresh):
                job.start(row)
            self._report(first, is_first=True)
            if not (gate.is_over or gate.line.is_sampled):
                self._save_so_far()
            job.decide()
        except BudgetError as error:
            gate.budget = "--minutes" if isinstance(error, DeadlineError) else "--max-requests"
            job.note_the_cost()
        gate.is_finished = True

    def _measure(self, stages: Sequence[Stage]) -> Stop | None:
        """Run each stage. Under a budget it gets half the time that is left, and then more."""
        if not self.baseline:  # Any gate has its verdict by now.
            reuse_replies(self.options["same_model"])
        usual = replace(self.usual, gate=self.gate.line if self.gate else None)
        fewest = 1
        while True:
            is_cut_short = False
            for stage in stages:
                if not (due := self._due(stages, stage)):
                    continue
                now = time.monotonic()
                until = now + (self.rows_deadline - now) / (1 if stage is stages[-1] else 2)
                try:
                    for _ in self._rows(stage, usual, due, until, fewest):
                        pass
                except DeadlineError:
                    is_cut_short = True
                if not is_cut_short:
                    self._report(stage, is_first=stage is stages[0])
            if not is_cut_short:
                return None
            if time.monotonic() >= self.rows_deadline:
                return "--minutes"
            fewest = 0

    def _due(self, stages: Sequence[Stage], stage: Stage) -> list[int]:
        """List a stage's rows. New ones go first, or each budget would repeat the same proofs."""
        store, earlier = self.runner.store, stages[: stages.index(stage)]
        new: list[int] = []
        repeated: list[int] = []
        for number in self.runner.order[: self.most_searched if earlier else None]:
            if not store.is_done(number):
                new += [] if earlier else [number]
                continue
            row = store.get(number)
            if not row.error and stage.is_due(row) and not any(e.is_new(row) for e in earlier):
                (new if stage.is_new(row) else repeated).append(number)
        return new + repeated * repeats_proofs(self.model, self.options)

    def _rows(
        self,
        stage: Stage,
        usual: Pass,
        numbers: Sequence[int],
        deadline: float,
        fewest: int,
        afresh: Container[int] = (),
    ) -> Iterator[AuditedRow]:
        if numbers and fewest:
            self._save_so_far()
        only_draws = all(line.is_sampled for line in stage.sizes)
        widths = [ROWS_DRAWN_TOGETHER, ROWS_SEARCHED_TOGETHER, ROWS_THAT_MAY_BE_LOST]
        # A server's cap on requests is a budget too.
        together = widths[(not only_draws) + Runtime.of(self.model).is_remote]
        return self.runner.run(
            stage.title,
            replace(usual, sizes=stage.sizes),
            numbers,
            together=together if deadline == math.inf else ROWS_THAT_MAY_BE_LOST,
            deadline=deadline,
            fewest=fewest,
            afresh=afresh,
            teacher=None if only_draws else self._typos_that_broke,
        )

    def _typos_that_broke(self, number: int) -> list[Result | None]:
        store = self.runner.store
        rows = [store.get(number)] if store.is_done(number) else []
        return [TYPOS.breaking_edit(row) or HUMAN_TYPOS.breaking_edit(row) for row in rows]

    def _report(self, stage: Stage, is_first: bool) -> None:
        if log.isEnabledFor(logging.INFO) and (
            text := outcome_text(stage, self.runner.store, is_first)
        ):
            log.info("%s", text)

    def _summary(self, stopped: Stop | None) -> tuple[AuditRun, Audit]:
        store, gate = self.runner.store, self.gate
        store.tidy()
        run = AuditRun(store, self.description, unproved=store.to_retry)
        # Until the gate has done its own work, a stored break might be of another model.
        if gate and gate.is_finished:
            gate.add_audit(row for row in run if store.is_done(row.id))
        verdict = gate.record() if gate else no_gate(self.selection.gate.name)
        record = summarise_audit(run, self.model.task, verdict, self.columns, self.lines, stopped)
        if self.baseline:
            self.baseline.judge(run, record, self.runner.store.to_retry, self.model)
        return run, record

    def _require_one_answer(self, run: AuditRun) -> None:
        """Raise a SamplingError at any sign of sampling that no row's own check has met."""
        signs = [self.gate and self.gate.has_seen_sampling, Runtime.of(self.model).is_sampling()]
        if not self.plan.samples and (any(signs) or any("unstable" in row.flags for row in run)):
            raise SamplingError

    def _require_a_row(self, run: AuditRun, record: Audit) -> None:
        if run and not record["rows"]:
            self._save(run, record)
            remedy = "".join(f" {warning}" for warning in run.results.summary["warnings"])
            raise InputError(f"No row could be audited. Row {run[0].id}: {run[0].error}{remedy}")

    def _advise(self, run: AuditRun, record: Audit) -> None:
        stored = stored_audit(self.folder, record) if self.folder else None
        if not (stored and stored["advice"]):
            self._save(run, record | {"stopped": "interrupted"})
        rows, order = self._as_if_slow() if self._is_swept_by_the_clock else run, self.runner.order
        kinds = [line for line in self.selection.sizes if isinstance(line, KindLine)]
        record["advice"] = AdviceJob(
            self.invocation,
            self.job,
            record,
            rows,
            order,
            self.train,
            self.may_prove,
            self.deadline,
            kinds,
        ).advise(stored["advice"] if stored else None)

    @property
    def _is_swept_by_the_clock(self) -> bool:
        has_a_worst_case = not all(line.is_sampled for line in self.selection.sizes)
        is_timed = self._is_cheap and not Runtime.of(self.model).is_small
        return has_a_worst_case and is_timed and not self.plan.samples

    def _as_if_slow(self) -> AuditRun:
        """Repeat the work as a slow machine would do it, so that both give the same advice.

        The model is quick and its scores are cached. Nothing is stored or shown.
        """
        twin, store = copy.copy(self), open_rows(None, self.examples.rows)
        twin.folder, twin.gate, twin.usual = None, None, replace(self.usual, is_cheap=False)
        twin.rows_deadline = self.deadline
        twin.most_searched = rows_searched(self.options["advice_share"])
        twin.runner = Runner(self.job, self.runner.workers, store, progress=False)
        level = log.level
        log.setLevel(logging.WARNING)
        try:
            twin._work()
        finally:
            log.setLevel(level)
        return AuditRun(store, self.description)

    def _save_so_far(self) -> None:
        """Leave a true record before more work starts, in case the process is killed."""
        if self.folder:
            self._save(*self._summary("interrupted"))

    def _save(self, run: AuditRun, record: Audit, with_the_page: bool = False) -> None:
        if used := job_usage():
            record["usage"] = used
        if not self.folder:
            return
        run.write_results(self.folder)
        write_json(self.folder / AUDIT_FILE, record)
        if with_the_page:
            write_audit_page(self.folder, run, record)
        else:
            (self.folder / REPORT_FILE).unlink(missing_ok=True)  # It would show an earlier verdict.

    def _describe(self) -> Description:
        description = self.job.describe(fingerprinted=self.folder is not None)
        # Each line has its own methods and edits, so none are filled in.
        settings = stored_settings(self.plan.given, self.options["defence"]) | {"method": METHOD}
        if self.options["rate"] != EVERYDAY_RATE:
            settings["rate"] = self.options["rate"]
        description["settings"] = settings
        cast(TimedModel, description["model"])["is_cheap"] = self._is_cheap
        if self._max_queries:
            cast(TimedModel, description["model"])["max_queries"] = self._max_queries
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
        most = CHEAP_SECONDS * leeway(self.options["baseline"])
        return Runtime.of(self.model).is_small or self._seconds_a_string <= most

    @cached_property
    def _seconds_a_string(self) -> float:
        with tuned(self.model, self.options["threads"], self.options["batch_size"]):
            return seconds_a_string(self.model, self.examples, self.plan)


def _has_older_proofs(row: AuditedRow) -> bool:
    return any(migrate.OLDER_PROOF in finding.searches for finding in row.findings.values())
