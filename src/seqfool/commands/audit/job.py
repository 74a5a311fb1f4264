"""Taking every row through the audit, holding the gate, and seeking advice.

The `audit` function.
"""

import difflib
import logging
import time
from collections.abc import Generator, Iterable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, Unpack, cast

from seqfool.commands.audit import AuditOptions
from seqfool.commands.audit.advice import Wording, seek_advice
from seqfool.commands.audit.gate import GateJob, Settled
from seqfool.commands.audit.page import AUDIT_FILE, FILES, stored_audit, write_audit_page
from seqfool.commands.audit.record import (
    UNDER,
    Audit,
    ShownAudit,
    is_proved,
    lacks_everyday,
    withstood,
)
from seqfool.commands.audit.row import CHEAP_SECONDS, audit_row, seconds_a_string
from seqfool.commands.audit.searches import AuditedRow, with_everyday_edits
from seqfool.commands.audit.summary import summarise_audit, threat_model
from seqfool.commands.audit.verdict import Gate, no_gate
from seqfool.core.audited import AUDIT, EVERYDAY_RATE
from seqfool.core.errors import BudgetError, InputError
from seqfool.core.example import Example
from seqfool.core.files import write_json
from seqfool.core.result import Result, example_of
from seqfool.data.spool import Inputs, Spool
from seqfool.metrics.gate import wrong_once_graded
from seqfool.options.config import with_options
from seqfool.options.declaring import require_choice, strings_in
from seqfool.options.stored import stored_settings
from seqfool.runs.loading import tuned
from seqfool.runs.rows import deadline_in, paced
from seqfool.runs.run import RUN_FILE, has_rows, read_description
from seqfool.runs.search_job import SearchJob
from seqfool.runs.store import Store
from seqfool.search.pool import run_alone

log = logging.getLogger("seqfool")


def run_audit(
    model: Any, inputs: Inputs, options: AuditOptions, file: Mapping[str, object] | None = None
) -> Audit:
    """`file` holds the command line's options for reading, which the advice repeats."""
    require_choice("gate", options["gate"], UNDER)
    deadline = deadline_in(options["minutes"])
    rows_deadline = deadline_in((options["minutes"] or 0) / (1 + options["advice_share"]))
    examples = Spool(inputs, options["limit"])
    for name in strings_in(options["by"]):
        _require_column(examples, name)
    job = SearchJob.prepare(model, examples, options)
    job = replace(job, plan=replace(job.plan, name=AUDIT))
    columns = {
        name: {example.id: example.columns.get(name) for example in examples.as_read()}
        for name in strings_in(options["by"])
    }
    folder = None if options["out"] is None else Path(options["out"])
    description = job.describe(fingerprinted=folder is not None)
    # Each stage has its own method and edits.
    description["settings"] = stored_settings(job.plan.given, job.options["defence"])
    description["settings"]["method"] = AUDIT
    if options["rate"] != EVERYDAY_RATE:
        description["settings"]["rate"] = options["rate"]
    del description["allowed_edits"]
    was_cheap = _was_cheap(folder) if folder else None
    description["model"]["is_cheap"] = is_cheap = _is_cheap(job, was_cheap)
    attack = partial(audit_row, rate=options["rate"], is_cheap=is_cheap)
    # A sweep would show up stored rows that were only searched, though the model is the same.
    as_stored = job.with_attack(partial(attack, is_cheap=bool(was_cheap)))
    rows: Iterable[Example] = examples
    if options["minutes"]:
        # A file is often sorted by label, so its start is no fair sample.
        rows = Random(options["seed"]).sample(list(examples), examples.rows)
    with as_stored.opened(folder, description, same_model=True, files=FILES) as store:
        log.info("Threat model: %s", threat_model(description))
        store.to_retry |= wrong_once_graded(store, job.model.task, job.plan.goal)
        gate, settled = None, Settled()
        if options["fail_under"] is not None:
            task, labelled = job.model.task, any(row.label is not None for row in examples)
            gate = Gate(options["gate"], options["fail_under"], description, task, labelled)
            settled = GateJob(job, gate, deadline, options["progress"], options["rate"]).decide(
                folder
            )
            store.to_retry |= _outdated_rows(store, settled)
        _complete_older_rows(job, store, options["rate"], rows_deadline)
        auditing = job.with_attack(partial(attack, settled=settled))

        def work(waiting: Iterable[Example]) -> Generator[Result, None, None]:
            # The cap on requests ends an audit, but must not hide the verdict of its gate.
            with suppress(BudgetError) if gate else nullcontext():
                yield from paced(
                    auditing.search(waiting), examples.rows - store.done, rows_deadline
                )

        run = job.collect(
            rows, work, store, description, title="Auditing", progress=options["progress"]
        )
        if gate:
            gate.add_audit(result for result in run if store.is_done(result.id))
        verdict = gate.record() if gate else no_gate(options["gate"])
        record = summarise_audit(run, description, job.model.task, verdict, columns)
        if run and not record["rows"]:
            remedy = "".join(f" {warning}" for warning in run.summary["warnings"])
            raise InputError(f"No row could be audited. Row {run[0].id}: {run[0].error}{remedy}")
        if options["advice_share"] and run:
            wording = Wording(model, inputs, options, file or {})
            earlier = stored_audit(folder, record) if folder else None
            record["advice"] = seek_advice(job, run, record, wording, earlier, deadline)
        if folder:
            write_json(folder / AUDIT_FILE, record)
            write_audit_page(folder, run)
    for warning in record["warnings"]:
        log.warning("%s", warning)
    return cast(Audit, ShownAudit(record))


def _was_cheap(folder: Path) -> bool | None:
    is_begun = (folder / RUN_FILE).exists() and has_rows(folder, FILES)
    return read_description(folder)["model"].get("is_cheap") if is_begun else None


def _is_cheap(job: SearchJob, stored: bool | None) -> bool:
    """A clock decides it once. An audit that resumes keeps to that, so that its rows are alike."""
    if stored is not None:
        return stored
    with tuned(job.model, job.options["threads"], job.options["batch_size"]):
        return (
            job.model.is_small
            or seconds_a_string(job.model, job.examples, job.plan) <= CHEAP_SECONDS
        )


def _outdated_rows(store: Store[Result], settled: Settled) -> set[int]:
    """The stored rows that lack what the gate found, or all if it shows the model has changed."""
    outdated = set()
    for stored in map(store.get, filter(store.is_done, settled)):
        for figure, found in settled[stored.id].items():
            is_robust, holds = found.status == "robust", withstood(stored, figure)
            if (is_robust and not holds) or (not is_robust and is_proved(stored, figure)):
                log.warning("The model has changed since row %d was stored.", stored.id)
                return set(store.numbers())
            if holds and not is_proved(stored, figure):
                outdated.add(stored.id)
    return outdated


def _require_column(examples: Spool, name: str) -> None:
    names = list(dict.fromkeys(each for example in examples.as_read() for each in example.columns))
    if name in names:
        return
    close = difflib.get_close_matches(name, names, n=1)
    known = f"Choose from: {', '.join(names[:20])}." if names else "Give rows that have columns."
    remedy = f"Did you mean {close[0]}?" if close else known
    raise InputError(f"--by names the column {name!r}, and no row has it. {remedy}")


def _complete_older_rows(
    job: SearchJob, store: Store[Result], rate: float, deadline: float
) -> None:
    """The first release stored only the attack on each row. That is kept, and the rest added."""
    older = [result.id for result in store if store.is_done(result.id) and lacks_everyday(result)]
    if older:
        log.info("Adding slips and variations to %d stored rows.", len(older))
    try:
        with job.model.cached():
            for stored in map(store.get, older):
                if time.monotonic() > deadline:
                    break
                row = AuditedRow(job.model, example_of(stored), job.plan)
                completed = run_alone(job.model, with_everyday_edits(row, stored, rate))
                store.append(replace(completed, seconds=stored.seconds))
    finally:
        store.tidy()


@with_options
def audit(model: Any, inputs: Inputs, **options: Unpack[AuditOptions]) -> Audit:
    """Whether users' typos and an attacker's edits break a model, where, and what to do about it.

    Args:
        model: A name, a folder, a function, or anything else that `load` takes or gives.
        inputs: The `Path` of a file, or rows: anything that `read` takes or gives.

    Returns:
        The figures and the `advice`, as a dict that a notebook displays. With `fail_under`,
        `verdict` is "passed", "failed" or "undecided". Unless `passed`, `failure` says why.

    Example:
        >>> def spam(text):
        ...     return "spam" if "prize" in text.split() else "not spam"
        >>> audit = seqfool.audit(spam, ["win a prize"], fail_under=0.9, advice_share=0)
        >>> audit["accuracy"]["typos"]["1"], audit["passed"]
        (0.0, False)
    """
    return run_audit(model, inputs, options)
