"""From one example to its result."""

import math
from collections.abc import Generator, Iterable
from dataclasses import replace
from random import Random
from typing import Any

from rapidfuzz.distance import Levenshtein

from seqfool.attacks.driver import Calls, Driver, require_sweepable
from seqfool.attacks.methods import METHODS
from seqfool.attacks.pool import Drive, run_pooled
from seqfool.attacks.protocol import Search
from seqfool.core.edits import FIELDS
from seqfool.core.errors import describe_error
from seqfool.core.example import Example
from seqfool.core.goals import Goal, check_goal, make_goal
from seqfool.core.model import Differentiable, Model
from seqfool.core.result import Result
from seqfool.core.settings import Settings
from seqfool.core.space import EditSpace

ROWS_POOLED_ON_A_GPU = 32


def default_pool(model: Model) -> int:
    return 1 if model.device.type == "cpu" else ROWS_POOLED_ON_A_GPU


def attack_examples(
    model: Model, examples: Iterable[Example], settings: Settings, pool: int, strict: bool = False
) -> Generator[Result, None, None]:
    """Results as they finish. A row that fails becomes an `error` record, unless `strict`."""
    return run_pooled(model, (_drive(model, each, settings, strict) for each in examples), pool)


def error_result(example: Example, settings: Settings, message: str) -> Result:
    return Result(**_given(example, settings), status="error", error=message)


def check_example(model: Model, example: Example, settings: Settings) -> None:
    """Raise what is wrong with an example or its options, without running the model."""
    space = EditSpace(model, model.input_of(example, settings.prefix), settings)
    if settings.method == "exhaustive":
        require_sweepable(space, settings.max_edits or 1, settings.max_queries or math.inf)


def start_search(model: Model, example: Example, settings: Settings) -> Search:
    original = model.input_of(example, settings.prefix)
    settings = replace(settings, target=settings.target or example.target)
    check_goal(model, settings)
    space = EditSpace(model, original, settings)
    goal = make_goal(model, original, model.describe(original), settings)
    # From the row's text, not its number, so that the order of rows does not matter.
    random = Random(f"{settings.seed}\0{example.text}\0{example.pair}")
    return Search(space, goal, settings, random, isinstance(model, Differentiable))


def _given(example: Example, settings: Settings) -> dict[str, Any]:
    given = {name: getattr(example, name) for name in ("id", "text", "pair", "label", "reference")}
    return given | {"target": settings.target or example.target, "method": settings.method}


def _drive(model: Model, example: Example, settings: Settings, strict: bool) -> Drive:
    try:
        return (yield from _attack(model, example, settings))
    except Exception as error:
        if strict:
            raise
        return error_result(example, settings, describe_error(error))


def _attack(model: Model, example: Example, settings: Settings) -> Calls[Result]:
    search = start_search(model, example, settings)
    goal, original = search.goal, search.space.original
    result = Result(
        **_given(example, settings),
        status="failed",
        output=goal.clean.output,
        top=goal.clean.top,
        correct=model.is_right(goal.clean.output, example.label),
        notes=model.remarks(original),
    )
    if result.correct is False:
        return _noted(result, "The model is already wrong.", status="skipped")
    if goal.is_met(original, goal.clean):
        return _noted(result, "The clean answer already meets the goal.", status="skipped")
    if not search.space.slots:
        return _noted(result, "The options and constraints allow no edit here.", status="robust")
    driver = Driver(model, search)
    yield from driver.run(METHODS[settings.method].run)
    result = _noted(result, *search.notes, queries=search.queries, gradients=search.gradients)
    if driver.best:
        return _success(result, driver, goal)
    return replace(result, status="robust") if driver.cleared == settings.max_edits else result


def _noted(result: Result, *notes: str, **changes: Any) -> Result:
    return replace(result, notes=[*result.notes, *notes], **changes)


def _success(result: Result, driver: Driver, goal: Goal) -> Result:
    assert driver.best
    candidate, verdict = driver.best
    before, after = goal.original, candidate.input
    return replace(
        result,
        status="success",
        adversarial=after.text,
        adversarial_pair=after.pair,
        adversarial_output=verdict.reply.output,
        adversarial_top=verdict.reply.top,
        edits=list(candidate.edits),
        distance=len(candidate.moves),
        levenshtein=sum(Levenshtein.distance(before.field(n), after.field(n)) for n in FIELDS),
        minimal=driver.cleared >= len(candidate.moves) - 1,
        outcome=verdict.outcome,
        measures=verdict.measures,
    )
