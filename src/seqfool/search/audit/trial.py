"""Trying a defence on one row: what it does to the clean answer, and a fresh attack on it."""

import time
from dataclasses import replace
from typing import NamedTuple

from seqfool.core.audited import HUMAN_TYPOS, TYPOS
from seqfool.core.crashes import may_be_the_text
from seqfool.core.edit_kind import Candidate
from seqfool.core.example import Example
from seqfool.core.model import Model
from seqfool.core.observation import Observation, observed
from seqfool.core.result import Result
from seqfool.edits.variations import VARIATIONS
from seqfool.search.attack import is_changed_by_defence, rechecked
from seqfool.search.audit.everyday import try_variation
from seqfool.search.audit.row import AuditedRow
from seqfool.search.plan import Plan
from seqfool.search.pool import Calls


class CleanTrial(NamedTuple):
    is_right: bool
    seconds: float
    bare_seconds: float


def try_clean(bare: Model, defended: Model, example: Example, plan: Plan) -> CleanTrial:
    """A row without a label is right while it gets the bare model's answer."""
    example = replace(example, target=None)
    _, bare_seconds = _timed(bare, example, plan)
    try:
        after, seconds = _timed(defended, example, plan)
    except Exception as error:
        if not may_be_the_text(error):
            raise
        return CleanTrial(False, bare_seconds, bare_seconds)
    is_right = defended.task.is_correct(after, example)
    if is_right is None:
        miss = defended.task.miss(after.output, example, plan.goal)
        is_right = not (miss or is_changed_by_defence(after, plan))
    return CleanTrial(bool(is_right), seconds, bare_seconds)


def _timed(model: Model, example: Example, plan: Plan) -> tuple[Observation, float]:
    strings = model.input_of(example, plan.options["prefix"]).opened(plan.rules.field)
    started = time.perf_counter()
    reply = model.reply(strings)
    return observed(model, example, strings, reply), time.perf_counter() - started


def attack_afresh(row: AuditedRow, figure: str, earlier: Result | None) -> Calls[Result]:
    """One edit of `figure` against a defended model. `earlier` broke the row without a defence."""
    if row.clean.status != "failed":
        return row.clean
    result = yield from _one_edit(row, figure, earlier)
    return rechecked(result, row.clean, row.referee, row.space(figure))


def _one_edit(row: AuditedRow, figure: str, earlier: Result | None) -> Calls[Result]:
    if earlier:
        space, edits = row.space(figure), tuple(earlier.edits)
        replayed = Candidate(edits, edits, space.original.edited(edits))
        if found := row.confirmed(figure, replayed):
            return found
    if figure in VARIATIONS:
        return (yield from try_variation(row, figure))
    quick = yield from row.search(figure, "guided", "low", 1, row.random.random())
    if quick.status != "failed":
        return quick
    thorough = yield from row.search_one_edit(figure, "medium")
    # A search among all edits can miss the non-words that a corrector mends wrongly.
    if figure not in (TYPOS, HUMAN_TYPOS) and thorough.status == "failed" and row.can_sweep(TYPOS):
        non_words = yield from row.search_one_edit(TYPOS, "medium")
        return non_words if non_words.status == "success" else thorough
    return thorough
