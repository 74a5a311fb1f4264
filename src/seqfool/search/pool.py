"""A row's search yields its model calls, so that the calls of many rows can share a batch."""

import math
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, islice
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

from seqfool.core.capabilities import Speedups
from seqfool.core.errors import may_be_the_text
from seqfool.core.inputs import Input
from seqfool.core.model import Model, scores_of
from seqfool.core.replies import Answer, Ratings, Reply


class Call(NamedTuple):
    """Rate `answer` for each input or, with no answer, predict."""

    inputs: Sequence[Input]
    answer: Answer | None = None
    is_plain: bool = False
    """If true, each prediction must be just what `Model.reply` gives."""


Out = TypeVar("Out")
Calls = Generator[Call, Any, Out]


class CrashError(Exception):
    """The model raised on a call, and one of its inputs may be why."""


def ask(call: Call) -> Calls[Any]:
    """Return the model's response to `call`."""
    try:
        return (yield call)
    except Exception as error:
        if may_be_the_text(error):
            raise CrashError from error
        raise


def isolating_crashes(
    run: Callable[[Sequence[Input]], Calls[list[Out]]],
    inputs: Sequence[Input],
    on_crash: Callable[[Input, CrashError], Out],
) -> Calls[list[Out]]:
    """Run a batch. If the model raises, halve the batch until the inputs at fault are found."""
    try:
        return (yield from run(inputs)) if inputs else []
    except CrashError as crash:
        if len(inputs) == 1:
            return [on_crash(inputs[0], crash)]
    half = len(inputs) // 2
    first = yield from isolating_crashes(run, inputs[:half], on_crash)
    return first + (yield from isolating_crashes(run, inputs[half:], on_crash))


def replies_to(inputs: Sequence[Input], is_plain: bool = False) -> Calls[list[Reply | None]]:
    """Return the model's reply to each input, or None where that input crashes it."""
    return isolating_crashes(lambda some: ask(Call(some, None, is_plain)), inputs, lambda *_: None)


def pooled_reply(model: Model, strings: Input) -> Calls[Reply | None]:
    """Return the plain prediction, made beside other rows', or None where it must be made alone."""
    if not Speedups.of(model).can_batch_exactly:
        return None
    return (yield from replies_to([strings], is_plain=True))[0]


class OutOfTimeError(Exception):
    pass


def respond(model: Model, call: Call) -> Any:
    return _merged(model, [call])[0]


def run_alone(model: Model, calls: Calls[Out], deadline: float = math.inf) -> Out:
    """Serve one generator's calls as they come, until `time.monotonic` passes `deadline`."""
    return run_with(partial(respond, model), calls, deadline)


def run_with(serve: Callable[[Call], Any], calls: Calls[Out], deadline: float = math.inf) -> Out:
    try:
        call = next(calls)
        while True:
            if time.monotonic() > deadline:
                calls.close()
                raise OutOfTimeError
            try:
                response = serve(call)
            except Exception as error:
                call = calls.throw(error)
            else:
                call = calls.send(response)
    except StopIteration as finished:
        result: Out = finished.value
        return result


class RowRecord(Protocol):
    """The work on a row ends in a dataclass with these members."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def error(self) -> str | None: ...
    @property
    def seconds(self) -> float: ...


Done = TypeVar("Done", bound=RowRecord)


@dataclass
class _Running(Generic[Done]):
    """A row under way holds the call that it waits for, or the response to its last."""

    calls: Calls[Done]
    call: Call | None = None
    response: Any = None
    seconds: float = 0.0


def run_pooled(model: Model, rows: Iterable[Calls[Done]], width: int) -> Iterator[Done]:
    """Yield results as they finish, with `width` searches under way at a time."""
    waiting = iter(rows)
    running: list[_Running[Done]] = []
    while running := running + [_Running(each) for each in islice(waiting, width - len(running))]:
        is_exhausted, unfinished = len(running) < width, []
        for each in running:
            result = None if each.call else _advance(each)
            if result is None:
                unfinished.append(each)
            else:
                yield replace(result, seconds=round(each.seconds, 4))
        running = unfinished
        # Predictions gain most from a full batch, so they wait until every row needs one.
        ratings = [each for each in running if each.call and each.call.answer]
        if ratings or len(running) == width or is_exhausted:
            predictions = [each for each in running if each.call and not each.call.is_plain]
            _serve(model, ratings or predictions or running)


def _advance(running: _Running[Done]) -> Done | None:
    started = time.perf_counter()
    try:
        if isinstance(running.response, Exception):
            running.call = running.calls.throw(running.response)
        else:
            running.call = running.calls.send(running.response)
    except StopIteration as finished:
        result: Done = finished.value
        return result
    finally:
        running.seconds += time.perf_counter() - started
    return None


def _serve(model: Model, group: list[_Running[Done]]) -> None:
    calls = [each.call for each in group if each.call]
    if not calls:
        return
    started = time.perf_counter()
    responses: list[Any]
    try:
        responses = _merged(model, calls)
    except Exception as error:
        if len(group) > 1:
            # Only the search that caused the error should hear of it.
            for each in group:
                _serve(model, [each])
            return
        responses = [error]
    a_row = (time.perf_counter() - started) / sum(len(call.inputs) for call in calls)
    for each, call, response in zip(group, calls, responses, strict=True):
        each.call, each.response = None, response
        each.seconds += a_row * len(call.inputs)


def _merged(model: Model, calls: list[Call]) -> list[Any]:
    inputs = [strings for call in calls for strings in call.inputs]
    ends = accumulate(len(call.inputs) for call in calls)
    rows = [slice(end - len(call.inputs), end) for call, end in zip(calls, ends, strict=True)]
    answers = [call.answer for call in calls if call.answer for _ in call.inputs]
    if not answers:
        replies = (Speedups.of(model).plain_replies if calls[0].is_plain else model.replies)(inputs)
        return [replies[own] for own in rows]
    scores = scores_of(model)
    assert scores  # The driver asks for ratings only of a model that gives them.
    ratings = scores.rate(inputs, answers)
    return [
        Ratings(*(table[own, : len(answers[own.start].tokens)] for table in ratings))
        for own in rows
    ]
