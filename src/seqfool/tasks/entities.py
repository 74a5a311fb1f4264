"""Entities, and what became of them in an edited text.

A row's right entities, from spans or from a tag for each token.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from seqfool.core.errors import InputError
from seqfool.core.example import ENTITY_TYPES, PREFIXED_TAG, Example, place_tokens, spans_of
from seqfool.core.model import Model
from seqfool.core.replies import Answer, Span
from seqfool.tasks.spans import HOLDS, Alignment, aligned, lettered, overlap, trimmed

NO_ENTITIES = "(no entities)"


class Entity(TypedDict):
    start: int
    end: int
    text: str
    label: str


def entity_in(text: str, span: Span, label: str) -> Entity:
    return Entity(start=span[0], end=span[1], text=text[span[0] : span[1]], label=label)


def span_of(entity: Entity) -> Span:
    return entity["start"], entity["end"]


def without_prefix(entities: Iterable[Entity], prefix: str, text: str) -> list[Entity]:
    """From entities in `prefix + text` to those in `text`."""
    shift = len(prefix)
    return [
        entity_in(text, (max(each["start"] - shift, 0), each["end"] - shift), each["label"])
        for each in entities
        if each["end"] > shift
    ]


def shown(entities: Iterable[Entity]) -> str:
    written = (f"{each['text'].strip()} [{each['label']}]" for each in entities)
    return ", ".join(written) or NO_ENTITIES


@dataclass(frozen=True)
class TaggedText(Answer):
    """Entities with the text that they point into, so that they can be found in an edited one."""

    source: str = ""
    labels: tuple[str, ...] = ()
    target: str | None = None
    """If given, the answer holds for as long as no new entity has this type."""

    @classmethod
    def of(cls, text: str, entities: Sequence[Entity], target: str | None = None) -> "TaggedText":
        labels = tuple(each["label"] for each in entities)
        return cls(shown(entities), HOLDS, tuple(map(span_of, entities)), text, labels, target)

    def moved_to(self, text: str) -> list[Entity]:
        moved = map(aligned(self.source, text).moved, self.spans)
        return [entity_in(text, *each) for each in zip(moved, self.labels, strict=True)]


def is_same_place(alignment: Alignment, old: Entity, new: Entity) -> bool:
    """Whether `new` has all the words of `old` and no others. Punctuation at its ends is free."""
    start, end = alignment.core(span_of(old))
    if new["text"] == old["text"] and new["start"] <= end and start <= new["end"]:
        return True  # Of a doubled letter, either may be the new one.
    first, last = alignment.reach(span_of(old))
    new_start, new_end = lettered(alignment.after, span_of(new))
    has_no_more = first <= new_start and new_end <= last
    return has_no_more and new["start"] <= start < end <= new["end"]


def changes(alignment: Alignment, old: Sequence[Entity], new: Sequence[Entity]) -> Counter[str]:
    """How many entities were lost, gained, retyped, or resized (which includes split and merged).

    An entity that the edits deleted whole is no loss.
    """
    spare, missing = list(new), []
    for entity in old:
        of_its_type = (each for each in spare if each["label"] == entity["label"])
        kept = next((each for each in of_its_type if is_same_place(alignment, entity, each)), None)
        if kept:
            spare.remove(kept)
        else:
            missing.append(entity)
    counts: Counter[str] = Counter()
    gained = spare
    for entity in missing:
        core = alignment.core(span_of(entity))
        if core[0] == core[1]:
            continue
        there = [each for each in new if overlap(core, span_of(each))]
        if any(each["label"] == entity["label"] for each in there):
            counts["resized"] += 1
        else:
            counts["retyped" if there else "lost"] += 1
        gained = [each for each in gained if each not in there]
    return counts + Counter(gained=len(gained))


def is_edited(alignment: Alignment, entity: Entity) -> bool:
    """Whether the entity's own characters changed, or letters were joined to it."""
    start, end = trimmed(alignment.after, alignment.reach(span_of(entity)))
    return alignment.after[start:end] != entity["text"].strip()


OUTSIDE = "O"


def type_of(tag: str) -> str:
    found = PREFIXED_TAG.fullmatch(tag)
    if found:
        return found[2]
    return "entity" if tag in ("B", "I") else tag


def type_named(model: Model, given: str, remedy: str) -> str:
    """One of the model's types, by its name in any case. A function's types are unknown."""
    types = [each for each in dict.fromkeys(map(type_of, model.labels)) if each != OUTSIDE]
    if not types or given in types:
        return given
    for each in types:
        if each.casefold() == given.casefold():
            return each
    raise InputError(
        f"{given!r} is not a type that {model.name} tags. Its types are: {', '.join(types[:20])}. "
        f"{remedy}"
    )


def has_tags(example: Example) -> bool:
    label = example.label
    return isinstance(label, list) and any(not isinstance(each, dict) for each in label)


def has_tag_numbers(example: Example) -> bool:
    return isinstance(example.label, list) and any(str(n).isdecimal() for n in example.label)


def right_entities(model: Model, example: Example) -> list[Entity] | None:
    if example.label is None:
        return None
    if not isinstance(example.label, list):
        raise InputError(
            f"The label {str(example.label)[:40]!r} holds no entities. Give a list of spans with "
            "a start, an end and a label, or a tag for each of the row's `tokens`."
        )
    spans: Any = _spans_from_tags(model, example) if has_tags(example) else example.label
    entities = []
    for span in spans:
        start, end = span["start"], span["end"]
        is_inside = 0 <= start < end <= len(example.text)
        if not is_inside or span.get("text") not in (None, example.text[start:end]):
            raise InputError(f"The label {span} does not fit the text. Count in characters from 0.")
        if "label" not in span:
            raise InputError(f"The entity {span} has no type. Give it a `label`.")
        remedy = f"Rename it with --label-map, or drop it with --label-map {span['label']}=."
        label = type_named(model, span["label"], remedy)
        entities.append(entity_in(example.text, (start, end), label))
    return sorted(entities, key=lambda each: (each["start"], each["end"]))


def _spans_from_tags(model: Model, example: Example) -> Any:
    tags: Any = example.label
    tokens = example.columns.get("tokens")
    if not isinstance(tokens, list) or len(tokens) != len(tags):
        raise InputError(f"The row has {len(tags)} tags. Give it as many `tokens`, or give spans.")
    words = [str(token) for token in tokens]
    text, starts = place_tokens(words, example.text)
    if text != example.text:
        raise InputError("The row's `tokens` do not spell its text. Leave the text out.")
    names = [_tag_named(model, str(tag)) for tag in tags]
    return spans_of(text, words, starts, names)


def _tag_named(model: Model, tag: str) -> str:
    if not tag.isdecimal():
        return tag
    if int(tag) >= len(model.labels):
        raise InputError(
            f"{model.name} has no tag number {tag}. Name the tags with --label-map, as in "
            "0=O,1=B-PER,2=I-PER."
        )
    return model.labels[int(tag)]


def label_columns(model: Model, example: Example) -> dict[str, Any]:
    """The columns that a row's label is read with. Tag numbers in its types become names."""
    columns = {}
    if has_tags(example) and "tokens" in example.columns:
        columns["tokens"] = example.columns["tokens"]
    given = example.columns.get(ENTITY_TYPES)
    if isinstance(given, list):
        by_number = {str(number): tag for number, tag in enumerate(model.labels)}
        types = {type_of(by_number.get(str(each), str(each))) for each in given}
        columns[ENTITY_TYPES] = sorted(types - {OUTSIDE})
    return columns


def is_marked(label: str, columns: Mapping[str, Any]) -> bool:
    """Whether the data marks this type. If not, it cannot tell whether such an entity is right."""
    types = [each.casefold() for each in columns.get(ENTITY_TYPES, ())]
    return not types or label.casefold() in types


def of_labelled_types(entities: Iterable[Entity], columns: Mapping[str, Any]) -> list[Entity]:
    return [each for each in entities if is_marked(each["label"], columns)]
