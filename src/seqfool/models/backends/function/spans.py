"""Functions that give entities, or the answer to a question.

Taking apart what a function gives for entities, or for the answer to a question.
"""

import hashlib
import inspect
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

from seqfool.core.errors import NoAnswerError, OutputTypeError
from seqfool.core.example import PREFIXED_TAG
from seqfool.core.inputs import PAIR_FIELD, Input
from seqfool.core.model import Model
from seqfool.core.parts import fingerprint_of
from seqfool.core.replies import Reply, Span
from seqfool.models.backends.function.calling import OUTAGES, Call, exit_as_error
from seqfool.models.backends.function.outputs import Sample, gave
from seqfool.models.batching import run_in_batches
from seqfool.models.uses.spans import AnsweringModel, TaggingModel, tagged_reply
from seqfool.tasks.question_answering import AnswerInPassage, Quote, places_of, quote_at
from seqfool.tasks.spans import SpanReply
from seqfool.tasks.tagging import OUTSIDE, Entity, entity_in, span_of

# In spaCy, `start` counts tokens and `label` is a hash, so its other names come first.
_STARTS = ("start_char", "start_position", "start", "answer_start")
_ENDS = ("end_char", "end_position", "end")
_LABELS = ("label_", "entity_group", "entity_type", "label", "type", "tag", "entity")


class MisreadError(Exception):
    """The message completes "The function gave this, but"."""


def _first(record: Any, names: Sequence[str], kind: type) -> Any:
    for name in names:
        value = record.get(name) if isinstance(record, Mapping) else getattr(record, name, None)
        if isinstance(value, kind):
            return value
    return None


def _as_record(item: Any) -> Any:
    """A plain tuple's two whole numbers are the offsets, and its strings are kept in order."""
    if not isinstance(item, list | tuple) or hasattr(item, "_fields"):
        return item
    numbers = [each for each in item if isinstance(each, Integral)]
    strings = [each for each in item if isinstance(each, str)]
    return {**dict(zip(("start", "end"), numbers, strict=False)), "strings": strings}


def _span_in(record: Any, text: str) -> Span | None:
    start, end = _first(record, _STARTS, Integral), _first(record, _ENDS, Integral)
    if start is None or end is None:
        return None
    if not 0 <= start <= end <= len(text):
        raise MisreadError(f"{start} to {end} is no span of a text of {len(text)} characters")
    return int(start), int(end)


def _are_alike(one: str, other: str) -> bool:
    return "".join(one.casefold().split()) == "".join(other.casefold().split())


def confidence_of(record: Any) -> float:
    score = _first(record, ("score", "confidence", "probability"), Real)
    return float(score) if score is not None and 0 <= score <= 1 else 1.0


def entity_records(output: Any) -> list[Any]:
    """From a list, a spaCy document, or a record that holds the list."""
    inner = _first(output, ("ents", "entities", "spans"), Sequence)
    records = output if inner is None else inner
    if not isinstance(records, list | tuple | set | frozenset):
        raise MisreadError("it must give a list of entities, each with a start, an end and a label")
    return list(records)


def as_entities(records: Sequence[Any], text: str) -> list[Entity]:
    entities = []
    for record in map(_as_record, records):
        span, label = _span_in(record, text), _first(record, _LABELS, str)
        if span and (strings := _first(record, ("strings",), list)):
            others = [each for each in strings if each != text[span[0] : span[1]]]
            label = (others or strings)[-1]
        if span is None or label is None:
            raise MisreadError("each entity needs a start, an end and a label")
        written = _first(record, ("text",), str)
        if written is not None and not _are_alike(written, text[span[0] : span[1]]):
            raise MisreadError(f"{written!r} is not at {span[0]} to {span[1]}. Count in characters")
        if label != OUTSIDE:
            entities.append(entity_in(text, span, label))
    return _joined(sorted(entities, key=lambda each: (*span_of(each), each["label"])), text)


def _joined(pieces: list[Entity], text: str) -> list[Entity]:
    """Tokens with tags such as B-PER and I-PER, as whole entities."""
    entities: list[Entity] = []
    for piece in pieces:
        start, label = piece["start"], piece["label"]
        if tag := PREFIXED_TAG.fullmatch(label):
            prefix, label = tag.groups()
            if entities and entities[-1]["label"] == label:
                gap = text[entities[-1]["end"] : start]
                if not gap or (gap.isspace() and prefix in "IMEL"):
                    start = entities.pop()["start"]
        entities.append(entity_in(text, (start, piece["end"]), label))
    return entities


def best_answer(output: Any) -> Any:
    """The first of a list of answers."""
    while isinstance(output, list) and not any(isinstance(each, Integral) for each in output):
        output = output[0] if output else None
    return output


def as_quotes(output: Any, passage: str) -> list[Quote]:
    """The answer at every place that it may mean. There is none for "no answer"."""
    if output is None:
        return []
    record = {"answer": output} if isinstance(output, str) else _as_record(output)
    strings = _first(record, ("strings",), list)
    written = strings[0] if strings else _first(record, ("answer", "text"), str)
    if written is None and isinstance(record, Mapping) and record.get("answer", "") is None:
        return []
    if written is not None and not written.strip():
        return []
    span = _span_in(record, passage)
    if span is None and written is None:
        raise MisreadError("it must give a string, or a record with an answer, a start and an end")
    if span and (written is None or _are_alike(written, passage[span[0] : span[1]])):
        return [quote_at(passage, span)] if passage[span[0] : span[1]].strip() else []
    places = places_of(written.strip(), passage)
    return [quote_at(passage, place) for place in places] or [Quote(text=written.strip())]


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
            raise OutputTypeError(f"{what}, but {problem}.") from None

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
