"""A function gives entities, or the answer to a question."""

import hashlib
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from seqfool.core.errors import NoAnswerError, OutputTypeError
from seqfool.core.example import PREFIXED_TAG
from seqfool.core.inputs import PAIR_FIELD, Input
from seqfool.core.parts import fingerprint_of
from seqfool.core.replies import Reply, Span
from seqfool.models.backends.function.arguments import takes_two_arguments
from seqfool.models.backends.function.calling import OUTAGES, Call, FunctionModel
from seqfool.models.backends.function.outputs import SCORE_FIELDS, Sample, unwrapped
from seqfool.models.uses.answers import AnsweringModel, TaggingModel, tagged_reply
from seqfool.tasks.question_answering import AnswerInPassage, Quote, places_of, quote_at
from seqfool.tasks.spans import SpanReply
from seqfool.tasks.tagging import OUTSIDE, Entity, entity_in, span_of

SENTENCE = "Maria Garcia of Siemens met John Smith in Paris on 3 May 2021."
"""This test sentence has entities, which the usual ones lack."""


class _SpanFunction(FunctionModel):
    probe: Input

    @abstractmethod
    def _reply_to(self, strings: Input, sample: Sample) -> Reply: ...

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        outputs = zip(inputs, self._outputs(inputs), strict=True)
        return [self._reply_to(each, Sample(self.name, each.seen(), out)) for each, out in outputs]

    def probed(self) -> Reply | None:
        """Return the reply to the test sentence. If it fails there, it may still read the rows."""
        try:
            return self.reply(self.probe)
        except OUTAGES:
            raise
        except Exception:
            return None

    def fingerprint(self) -> str:
        # The `repr` of an output that is an object may differ from process to process.
        reply = self.probed()
        content = (self.task.name, fingerprint_of(self.call.function), reply and reply.output)
        return hashlib.sha256(repr(content).encode()).hexdigest()


class TaggingFunction(_SpanFunction, TaggingModel):
    output_type = "entities in the text, with any B- and I- tags joined"
    probe = Input.of(SENTENCE)

    def _reply_to(self, strings: Input, sample: Sample) -> Reply:
        if sample.output is None:
            raise NoAnswerError(f"{self.name} gave None. For no entities, give an empty list.")
        if not isinstance(sample.output, list | tuple | set | frozenset):
            raise OutputTypeError(
                f"{sample}, but with --returns spans it must give a list of entities, such as "
                "spaCy's `doc.ents`."
            )
        found = (_entity(record, sample) for record in sample.output)
        entities = _joined([each for each in found if each["label"] != OUTSIDE], sample.text)
        confidence = min(map(_confidence, sample.output), default=1.0)
        return tagged_reply(strings, entities, confidence=confidence)


def _entity(record: Any, sample: Sample) -> Entity:
    """Parse a spaCy span, a record, or a tuple of two offsets, a label and perhaps the text."""
    text = sample.text
    if isinstance(record, list | tuple) and not hasattr(record, "_fields"):
        start, end, *_ = *(each for each in record if isinstance(each, Integral)), None, None
        strings = [each for each in record if isinstance(each, str)]
        labels = [each for each in strings if each != text[start:end]] or strings
        record = {"start": start, "end": end, "label": labels[-1] if labels else None}
    span = _span(record, text, sample)
    label = _field(record, ("label_", "entity_group", "label", "type", "entity"), str)
    if span is None or label is None:
        raise OutputTypeError(f"{sample}, but each entity needs a `start`, an `end` and a `label`.")
    written = _field(record, ("text",), str)
    if written is not None and not _are_alike(written, text[span[0] : span[1]]):
        raise OutputTypeError(f"{sample}, but {written!r} is not at {span}. Count in characters.")
    return entity_in(text, span, label)


def _joined(pieces: list[Entity], text: str) -> list[Entity]:
    """Sort the pieces, and join those with tags such as B-PER and I-PER into whole entities."""
    entities: list[Entity] = []
    for piece in sorted(pieces, key=lambda each: (*span_of(each), each["label"])):
        start, label = piece["start"], piece["label"]
        if tag := PREFIXED_TAG.fullmatch(label):
            prefix, label = tag.groups()
            if entities and entities[-1]["label"] == label:
                gap = text[entities[-1]["end"] : start]
                if not gap or (gap.isspace() and prefix in "IMEL"):
                    start = entities.pop()["start"]
        entities.append(entity_in(text, (start, piece["end"]), label))
    return entities


class AnsweringFunction(_SpanFunction, AnsweringModel):
    output_type = 'the answer to a question, where None or an empty string is "no answer"'
    probe = Input.of("Who met John Smith?", SENTENCE)

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        call.takes_two_arguments = takes_two_arguments(call.function)

    def _reply_to(self, strings: Input, sample: Sample) -> Reply:
        passage, record = strings.field(PAIR_FIELD), unwrapped(sample.output)
        quotes = _quotes(record, passage, sample)
        answer, value = AnswerInPassage.of(passage, quotes), next(iter(quotes), None)
        return SpanReply(answer, value=value, confidence=_confidence(record))


def _quotes(record: Any, passage: str, sample: Sample) -> list[Quote]:
    """Return the answer at every place that it may mean. "No answer" has none."""
    if record is None or isinstance(record, str):
        record = {"answer": record}
    written = _field(record, ("answer", "text"), str)
    if written is None and isinstance(record, Mapping) and record.get("answer", "") is None:
        return []
    if written is not None and not (written := written.strip()):
        return []
    span = _span(record, passage, sample)
    if span and (written is None or _are_alike(written, passage[span[0] : span[1]])):
        return [quote_at(passage, span)] if passage[span[0] : span[1]].strip() else []
    if written is None:
        raise OutputTypeError(
            f"{sample}, but it must give a string, or a record with `answer`, `start` and `end`."
        )
    return [quote_at(passage, at) for at in places_of(written, passage)] or [Quote(text=written)]


def _field(record: Any, names: Sequence[str], kind: type) -> Any:
    """Return the first of these keys or attributes that has a value of this kind."""
    for name in names:
        value = record.get(name) if isinstance(record, Mapping) else getattr(record, name, None)
        if isinstance(value, kind):
            return value
    return None


def _span(record: Any, text: str, sample: Sample) -> Span | None:
    # In spaCy, `start` and `end` count tokens, so its other names come first.
    start, end = (_field(record, (f"{name}_char", name), Integral) for name in ("start", "end"))
    if start is None or end is None:
        return None
    if not 0 <= start <= end <= len(text):
        raise OutputTypeError(f"{sample}, but {start} to {end} is outside {len(text)} characters.")
    return int(start), int(end)


def _are_alike(one: str, other: str) -> bool:
    return "".join(one.casefold().split()) == "".join(other.casefold().split())


def _confidence(record: Any) -> float:
    score = _field(record, SCORE_FIELDS, Real)
    return float(score) if score is not None and 0 <= score <= 1 else 1.0
