"""From one example to its result."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import replace
from random import Random
from typing import Any

from rapidfuzz.distance import Levenshtein

from seqfool.attacks.driver import Driver, require_sweepable
from seqfool.attacks.methods import METHODS
from seqfool.attacks.pool import Calls, Drive, run_pooled
from seqfool.attacks.protocol import Search
from seqfool.core.aids import NO_AIDS, Aids
from seqfool.core.batches import in_batches
from seqfool.core.edits import FIELDS, Input
from seqfool.core.errors import InputError, JobError, describe_error
from seqfool.core.example import Example
from seqfool.core.goals import Verdict, check_goal, make_goal
from seqfool.core.model import Differentiable, Model
from seqfool.core.result import NO_LEGAL_EDIT, Result
from seqfool.core.settings import Settings
from seqfool.core.space import Candidate, EditSpace

ROWS_POOLED_ON_A_GPU = 32
CANDIDATES_JUDGED_AT_ONCE = 16


def default_pool(model: Model) -> int:
    return 1 if model.device.type == "cpu" else ROWS_POOLED_ON_A_GPU


Attack = Callable[[Model, Example, Settings, Aids], Calls[Result]]


def attack_examples(
    model: Model,
    examples: Iterable[Example],
    settings: Settings,
    pool: int,
    *,
    aids: Aids = NO_AIDS,
    attack: Attack | None = None,
    strict: bool = False,
) -> Generator[Result, None, None]:
    """Results as they finish. A row that fails becomes an `error` record, unless `strict`."""

    def drive(example: Example) -> Drive:
        try:
            result = yield from (attack or _attack)(model, example, settings, aids)
        except Exception as error:
            if strict or isinstance(error, JobError):
                raise
            return error_result(example, settings, describe_error(error))
        if strict and result.error:
            raise InputError(result.error)
        return result

    return run_pooled(model, map(drive, examples), pool)


def error_result(example: Example, settings: Settings, message: str) -> Result:
    return Result(**_given(example, settings), status="error", error=message)


def check_example(model: Model, example: Example, settings: Settings) -> None:
    """Raise what is wrong with an example or its options, without running the model."""
    space = EditSpace(model, model.input_of(example, settings.prefix), settings)
    if settings.method == "exhaustive":
        require_sweepable(space, settings.max_edits or 1, settings.max_queries or math.inf)


def start_search(
    model: Model, example: Example, settings: Settings, aids: Aids = NO_AIDS
) -> Search:
    original = model.input_of(example, settings.prefix)
    settings = replace(settings, target=settings.target or example.target)
    check_goal(model, settings)
    space = EditSpace(model, original, settings, aids)
    goal = make_goal(model, original, model.describe(original), settings)
    # From the row's text, not its number, so that the order of rows does not matter.
    random = Random(f"{settings.seed}\0{example.text}\0{example.pair}")
    return Search(space, goal, settings, random, isinstance(model, Differentiable))


def _given(example: Example, settings: Settings) -> dict[str, Any]:
    given = {name: getattr(example, name) for name in ("id", "text", "pair", "label", "reference")}
    return given | {"target": settings.target or example.target, "method": settings.method}


def clean_result(example: Example, search: Search) -> Result:
    """The row before any search. It is `failed` so far, if there is anything to break."""
    goal, model = search.goal, search.goal.model
    result = Result(
        **_given(example, search.settings),
        status="failed",
        output=goal.clean.output,
        top=goal.clean.top,
        notes=model.remarks(goal.original),
    )
    try:
        result = replace(result, correct=model.is_right(goal.clean.output, example.label))
    except JobError:
        raise
    except InputError as error:
        # The record keeps the output, from which a label map can be advised.
        return replace(result, status="error", error=str(error))
    if result.correct is False:
        return _noted(result, "The model is already wrong.", status="skipped")
    if goal.is_met(goal.original, goal.clean):
        return _noted(result, "The clean answer already meets the goal.", status="skipped")
    return result


def _attack(model: Model, example: Example, settings: Settings, aids: Aids) -> Calls[Result]:
    search = start_search(model, example, settings, aids)
    result = clean_result(example, search)
    return (yield from run_search(search, result)) if result.status == "failed" else result


def run_search(search: Search, clean: Result) -> Calls[Result]:
    if not search.space.slots:
        return _noted(clean, NO_LEGAL_EDIT, status="untested")
    driver = Driver(search.goal.model, search)
    yield from driver.run(METHODS[search.settings.method].run)
    result = _noted(clean, *search.notes, queries=search.queries, gradients=search.gradients)
    if driver.best:
        return success(result, *driver.best, driver.cleared)
    if not driver.tried and (search.refusals or next(search.space.at_distance(1), None) is None):
        return _noted(result, NO_LEGAL_EDIT, status="untested")
    result = _noted(result, *_kinds_left_out(search), fell_short=_fell_short(driver))
    if driver.cleared != search.settings.max_edits:
        return result
    # A sweep asks the costly limits only about its successes, and they may allow nothing.
    batches = in_batches(_every_candidate(search), CANDIDATES_JUDGED_AT_ONCE)
    if not any(map(search.space.within_limits, batches)):
        return _noted(result, NO_LEGAL_EDIT, status="untested", fell_short=False)
    return replace(result, status="robust")


def _every_candidate(search: Search) -> Iterator[Candidate]:
    for distance in range(1, (search.settings.max_edits or 1) + 1):
        yield from search.space.at_distance(distance)


def _kinds_left_out(search: Search) -> list[str]:
    """A note if nothing could be put in, as when a Latin keyboard meets Russian text."""
    offered = {slot.kind for slot in search.space.slots}
    asked = [kind for kind in ("substitute", "insert") if kind in (search.settings.edits or ())]
    if not asked or offered.intersection(asked):
        return []
    return [f"No edit here can {' or '.join(asked)}, so only the other kinds were tried."]


def _fell_short(driver: Driver) -> bool:
    """Whether some edit changed the output, though none met the goal."""
    goal, (_, nearest) = driver.goal, driver.strongest
    if driver.saw_a_change or not nearest.moves:
        return driver.saw_a_change
    if not driver.search.space.within_limits([nearest]):
        return False
    # A screen rules candidates out without seeing their outputs, so look at the best of them.
    return goal.model.describe(nearest.input).output != goal.clean.output


def strongest_edit(model: Model, example: Example, settings: Settings, aids: Aids) -> Calls[Result]:
    """For training: `adversarial` is the string nearest to success, even if it falls short."""
    search = start_search(model, example, settings, aids)
    driver = Driver(model, search)
    if search.space.slots:
        yield from driver.run(METHODS[settings.method].run)
    text, pair, _ = (driver.best[0] if driver.best else driver.strongest[1]).input
    given = _given(example, settings)
    return Result(**given, status="failed", adversarial=text, adversarial_pair=pair)


def _noted(result: Result, *notes: str, **changes: Any) -> Result:
    return replace(result, notes=[*result.notes, *notes], **changes)


def success(result: Result, candidate: Candidate, verdict: Verdict, cleared: int = 0) -> Result:
    """`cleared` is the number of edits up to which no candidate succeeds."""
    before, after = Input(result.text, result.pair), candidate.input
    return replace(
        result,
        status="success",
        adversarial=after.text,
        adversarial_pair=after.pair,
        adversarial_output=verdict.reply.output if verdict.reply else None,
        adversarial_top=verdict.reply.top if verdict.reply else None,
        crash=verdict.crash,
        edits=list(candidate.edits),
        distance=len(candidate.moves),
        levenshtein=sum(Levenshtein.distance(before.field(n), after.field(n)) for n in FIELDS),
        minimal=cleared >= len(candidate.moves) - 1,
        outcome=verdict.outcome,
        measures=verdict.measures,
    )
