"""Entities, and what became of them in an edited text."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypedDict

from seqfool.core.replies import Answer, Span
from seqfool.tasks.following import Alignment, aligned, lettered, overlap, trimmed
from seqfool.tasks.spans import HOLDS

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
