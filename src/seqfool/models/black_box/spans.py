"""Functions that give entities, or the answer to a question."""

import hashlib
import inspect
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from seqfool.core.edits import PAIR_FIELD
from seqfool.core.errors import NoAnswerError, ReadingError
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.parts import fingerprint_of
from seqfool.core.replies import Reply
from seqfool.models.batching import run_in_batches
from seqfool.models.black_box.calling import OUTAGES, Call, exit_as_error
from seqfool.models.black_box.outputs import Sample, gave
from seqfool.models.black_box.span_outputs import (
    MisreadError,
    as_entities,
    as_quotes,
    best_answer,
    confidence_of,
    entity_records,
)
from seqfool.models.spans import AnsweringModel, TaggingModel, tagged_reply
from seqfool.tasks.passages import AnswerInPassage
from seqfool.tasks.spans import SpanReply

SENTENCE = "Maria Garcia of Siemens met John Smith in Paris on 3 May 2021."
"""A test sentence with entities, which the usual ones lack."""


class _SpanFunction(Model):
    probe: Input

    def __init__(self, call: Call) -> None:
        self.call, self.name = call, call.name

    @abstractmethod
    def _reply_to(self, strings: Input, output: Any) -> Reply: ...

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        outputs = run_in_batches(self, inputs, self.call.outputs, lambda _: 1)
        return list(map(self._checked_reply, inputs, outputs))

    def _checked_reply(self, strings: Input, output: Any) -> Reply:
        try:
            return self._reply_to(strings, output)
        except MisreadError as problem:
            what = gave(self.name, Sample(strings.seen(), output))
            raise ReadingError(f"{what}, but {problem}.") from None

    def fingerprint(self) -> str:
        """Not by the outputs' `repr`, which for an object may differ from process to process."""
        try:
            answer = self.reply(self.probe).output
        except OUTAGES:
            raise
        except Exception:  # It may still read the user's own rows.
            answer = None
        content = (self.task.name, fingerprint_of(self.call.function), answer)
        return hashlib.sha256(repr(content).encode()).hexdigest()


class TaggingFunction(TaggingModel, _SpanFunction):
    reading = "entities in the text, with any B- and I- tags joined"
    probe = Input.of(SENTENCE)

    def _reply_to(self, strings: Input, output: Any) -> Reply:
        if output is None:
            raise NoAnswerError(f"{self.name} gave None. For no entities, give an empty list.")
        records = entity_records(output)
        confidence = min(map(confidence_of, records), default=1.0)
        return tagged_reply(strings, as_entities(records, strings.seen()), confidence=confidence)


class AnsweringFunction(AnsweringModel, _SpanFunction):
    reading = 'the answer to a question, where None or an empty string is "no answer"'
    probe = Input.of("Who met John Smith?", SENTENCE)

    def _reply_to(self, strings: Input, output: Any) -> Reply:
        passage, best = strings.field(PAIR_FIELD), best_answer(output)
        quotes = as_quotes(best, passage)
        answer, value = AnswerInPassage.of(passage, quotes), next(iter(quotes), None)
        return SpanReply(answer, value=value, confidence=confidence_of(best))


class _WithAListOfOne(Call):
    """For a function that takes a list of texts, and gives all their entities in one list."""

    def __init__(self, call: Call) -> None:
        self.function, self.name, self.pairs = call.function, call.name, False
        self.form = "one text"

    def _run(self, argument: Any) -> Any:
        return super()._run([argument])


class _WithTwoArguments(Call):
    """For `function(question, passage)`. With batched=True, it is given two lists."""

    def __init__(self, call: Call, is_batched: bool) -> None:
        self.function, self.name, self.pairs = call.function, call.name, True
        self.form = "rows" if is_batched else "one text"

    def _run(self, argument: Any) -> Any:
        both = argument if self.form == "one text" else map(list, zip(*argument, strict=True))
        with exit_as_error(self.name):
            return self.function(*both)


def _takes_two_arguments(function: Callable[..., Any]) -> bool:
    with suppress(TypeError, ValueError):  # Some built-in functions have no signature.
        parameters = inspect.signature(function).parameters.values()
        own = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        if len(own) > 1:
            return own[1].default is own[1].empty or own[1].name in ("context", "passage")
    return False


def _finds_entities(call: Call) -> bool:
    try:
        return bool(TaggingFunction(call).reply(TaggingFunction.probe).value)
    except OUTAGES:
        raise
    except Exception:
        return False


def tagging_function(call: Call) -> Model:
    # Given a string for a list, a function would tag each character, and never find anything.
    if call.form == "one text" and not _finds_entities(call):
        in_a_list = _WithAListOfOne(call)
        call = in_a_list if _finds_entities(in_a_list) else call
    return TaggingFunction(call)


def answering_function(call: Call) -> Model:
    if _takes_two_arguments(call.function):
        call = _WithTwoArguments(call, is_batched=call.form == "rows")
    return AnsweringFunction(call)
