"""Taking apart what a function gives for entities, or for the answer to a question."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from seqfool.core.replies import Span
from seqfool.core.tags import PREFIXED_TAG
from seqfool.tasks.entities import Entity, entity_in, span_of
from seqfool.tasks.entity_labels import OUTSIDE
from seqfool.tasks.passages import Quote, places_of, quote_at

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
