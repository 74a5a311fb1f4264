"""What a gate does with one row: a quick search, a sweep, or random draws."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from random import Random

from seqfool.core.audited import ANY_EDIT, HUMAN_TYPOS, NATURAL_TYPOS, TYPOS, Draws
from seqfool.core.errors import BudgetError, InputError
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.result import Result
from seqfool.edits.space import EditSpace
from seqfool.edits.variations import VARIATIONS
from seqfool.search.attack import kinds_without_a_slot
from seqfool.search.audit.battery import with_consistency
from seqfool.search.audit.everyday import natural_draw, try_variation, with_whole_text
from seqfool.search.audit.row import AuditedRow, space_of
from seqfool.search.plan import Plan
from seqfool.search.pool import Calls, replies_to, run_alone

CHEAP_SECONDS = 1e-3
"""At this for a string, a sweep of a sentence takes about as long as the searches do."""
TIMED_BATCHES, TIMED_ROWS = (1, 7, 56), 50
LONGEST_TIMED_BATCH = 0.2


class DeadlineError(BudgetError):
    """The time for a gate is up."""


def seconds_a_string(model: Model, examples: Iterable[Example], plan: Plan) -> float:
    """Timed on typos of the first rows. It is infinite for a server, whose requests cost money."""
    if model.is_remote:
        return math.inf
    strings, least = _some_typos(model, examples, plan), math.inf
    for size in TIMED_BATCHES:
        if not (batch := list(islice(strings, size))):
            break
        started = time.perf_counter()
        try:
            run_alone(model, replies_to(batch))
        except (OSError, MemoryError):
            continue  # The audit itself reports an outage, for the row that meets it.
        seconds = time.perf_counter() - started
        least = min(least, seconds / len(batch))
        if seconds > LONGEST_TIMED_BATCH:
            break
    return least


def _some_typos(model: Model, examples: Iterable[Example], plan: Plan) -> Iterator[Input]:
    for example in islice(examples, TIMED_ROWS):
        with suppress(InputError):  # The audit itself reports a bad row.
            space, random = space_of(model, example, plan, TYPOS), Random(0)
            draws = filter(None, (space.sample(1, random) for _ in range(16)))
            yield from dict.fromkeys(each.input for each in draws)


def swept_figures(model: Model, figure: str) -> list[str]:
    """Edits of any kind take in slips, and also typos where the model's own edits are words."""
    if figure != ANY_EDIT:
        return [figure]
    return [HUMAN_TYPOS, *([TYPOS] if model.default_unit == "word" else []), ANY_EDIT]


def sweep_size(model: Model, example: Example, plan: Plan, figure: str) -> int:
    """The most strings that a proof for the row takes."""
    return sum(
        space_of(model, example, plan, each).size(1) for each in swept_figures(model, figure)
    )


def _allows_no_test(space: EditSpace) -> bool:
    return next(space.at_distance(1), None) is None or bool(kinds_without_a_slot(space))


def searched_row(model: Model, example: Example, plan: Plan, figure: str) -> Calls[Result]:
    """A quick look for one edit that breaks the row."""
    row = AuditedRow(model, example, plan)
    if row.clean.status != "failed":
        return row.clean
    if figure == ANY_EDIT and _allows_no_test(row.space(TYPOS)):
        return replace(row.clean, status="untested")
    if figure not in VARIATIONS:
        result = yield from row.search(figure, "guided", "low", 1, row.random.random())
    elif model.task.copies_its_input:
        return replace(row.clean, status="untested")
    else:
        result = yield from try_variation(row, figure)
    return with_consistency(row, result) if result.status in ("success", "robust") else result


def swept_row(
    model: Model, example: Example, plan: Plan, figure: str, until: float
) -> Calls[Result]:
    """Every single edit. `until` is by `time.time`, since it may run on another machine."""

    def keep_time() -> None:
        if time.time() > until:
            raise DeadlineError

    row = AuditedRow(model, example, plan)
    result = row.clean
    for each in swept_figures(model, figure) if result.status == "failed" else ():
        result = yield from row.sweep_for_a_gate(each, keep_time)
        if each in VARIATIONS:
            result = yield from with_whole_text(row, each, result)
        if result.status in ("success", "failed"):
            break
    return with_consistency(row, result)


def drawn_row(
    model: Model,
    example: Example,
    plan: Plan,
    figure: str,
    rate: float,
    draws: range,
    checked: frozenset[int],
) -> Calls[Result]:
    """The draws of these numbers. The model is checked for consistency on the rows `checked`."""
    row = AuditedRow(model, example, plan)
    if row.clean.status != "failed":
        return row.clean
    space = row.space(HUMAN_TYPOS if figure == NATURAL_TYPOS else TYPOS)
    if _allows_no_test(space):
        return replace(row.clean, status="untested")
    # The row's number is in the seed, or rows of one text would not be independent trials.
    random = Random(f"{row.seed}\0{example.id}\0{draws.start}")
    offered = {edit for slot in space.slots for edit in slot.edits()}
    drawn = [
        natural_draw(space, offered, rate, random)
        if figure == NATURAL_TYPOS
        else space.sample(1, random)
        for _ in draws
    ]
    edited = list(dict.fromkeys(each for each in drawn if each and each.moves))
    broken, changed = map(set, (yield from row.try_all(edited)))
    counts = Draws(
        drawn=len(drawn),
        broken=sum(each is None or each in broken for each in drawn),  # None could not be made.
        changed=sum(each in changed for each in drawn),
    )
    result = replace(row.clean, queries=len(edited), battery={"draws": counts})
    return with_consistency(row, result) if example.id in checked else result
