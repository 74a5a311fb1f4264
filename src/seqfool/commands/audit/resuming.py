"""An audit that resumes first checks its stored rows, and decides which proofs still count."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from seqfool.commands.audit import AuditOptions
from seqfool.commands.audit.built_in import TYPOS
from seqfool.commands.audit.line import EXHAUSTIVE, QUICK, THOROUGH, Step
from seqfool.commands.audit.record import AuditedRow, with_break
from seqfool.commands.audit.row import Pass, in_error
from seqfool.commands.audit.runner import Runner
from seqfool.commands.audit.search import RowSearch
from seqfool.core.capabilities import Runtime
from seqfool.core.model import Model, input_of
from seqfool.core.result import Result, example_of, with_edits_of
from seqfool.runs import migrate
from seqfool.runs.job import SPOT_CHECKED, ModelJob
from seqfool.runs.rows import (
    require_reproduced,
    rows_to_check,
    spread,
    warn_of_stored_proofs,
)
from seqfool.runs.store import Store
from seqfool.search.attack import INFERRED_OUTPUT_TYPE, RowWork
from seqfool.search.pool import Calls

log = logging.getLogger("seqfool")


def check_stored_rows(runner: Runner, usual: Pass, options: AuditOptions) -> None:
    """Refuse rows that are of another model, and mark those that must be done again."""
    job, store, same_model = runner.job, runner.store, options["same_model"]
    some = spread(store.numbers_done(), rows_to_check(job.model, same_model))
    require_reproduced(store, partial(_has_the_same_answers, job), some)
    again = partial(_searched_again, runner, usual)
    unbroken = job.check_unbroken(store, lambda row: row.result, again)
    # The output type may be stated now, or guessed, where it was not when a row was stored.
    store.to_retry.update(store.numbers_done(_was_guessed if usual.may_prove else _had_proofs))
    results = (row.result for row in store)
    store.to_retry |= migrate.wrong_once_graded(results, job.model.task, job.plan.goal)
    if withheld := _weigh_proofs(store, is_same_model=same_model or job.is_fingerprinted):
        warn_of_stored_proofs(withheld, repeats_proofs(job.model, options))
    if any(map(store.is_done, unbroken)):
        log.warning(SPOT_CHECKED, job.model.name)


def repeats_proofs(model: Model, options: AuditOptions) -> bool:
    """Tell whether withheld proofs are made again. None is paid for twice, unless for a gate."""
    return not Runtime.of(model).is_remote or options["fail_under"] is not None


def _has_the_same_answers(job: ModelJob, row: AuditedRow) -> bool:
    """Ask again for the clean text, and for the break of each line."""
    if not job.has_the_same_answers(row.result):
        return False
    if job.plan.samples:
        return True
    original = input_of(job.model, example_of(row.result), job.options["prefix"])
    breaks = (with_break(row.result, f.example) for f in row.findings.values() if f.example)
    others = {with_edits_of(b, original): b for b in breaks if b.edits != row.result.edits}
    return all(
        job.answers_as_before(edited, found.adversarial_output, found.adversarial_top)
        for edited, found in others.items()
    )


def _was_guessed(row: AuditedRow) -> bool:
    return INFERRED_OUTPUT_TYPE in row.result.notes


def _had_proofs(row: AuditedRow) -> bool:
    return any(each.proved or each.is_withheld for each in row.findings.values())


def _searched_again(runner: Runner, usual: Pass, stored: AuditedRow) -> Result:
    """Repeat just the searches for a typo that the row had, or a harder one would refute it."""
    is_taught = runner.needs_lessons and stored.id not in runner.first_batch
    done = stored.finding(TYPOS.name).searches
    steps = [EXHAUSTIVE] if is_taught else [QUICK, THOROUGH, EXHAUSTIVE]
    work = replace(usual, action=partial(_take, [step for step in steps if step.name in done]))
    (row,) = runner.job.run_here(RowWork(work, in_error), [runner.turn(stored.id)])
    return row.result


def _take(steps: Sequence[Step], search: RowSearch, row: AuditedRow) -> Calls[None]:
    for step in steps:
        yield from TYPOS.take(step, search, row)


def _weigh_proofs(store: Store[AuditedRow], is_same_model: bool) -> int:
    """Withhold the proofs of a model that may have changed unseen, and count their rows."""
    numbers = store.numbers_done(_had_proofs)
    for row in map(store.get, numbers):
        changing = [
            f for f in row.findings.values() if (f.is_withheld if is_same_model else f.proved)
        ]
        for finding in changing:
            finding.proved, finding.is_withheld = is_same_model, not is_same_model
        if changing:
            store.append(row)
    return 0 if is_same_model else len(numbers)
