"""Tagging marks spans of a text with types, such as names or parts of speech.

Each entity is followed into the edited text. It must still be found, with its type, all of its
letters and no other word. So "in [Paris]" may become "in [Par is]" or "[inParis]", while
"[New York]" to "Nxw [York]" and "[Ann] [Bob]" to "[AnnBob]" are resized.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypedDict

from seqfool.core.capabilities import Outputs
from seqfool.core.errors import InputError
from seqfool.core.example import ENTITY_TYPES, PREFIXED_TAG, Example, place_tokens, spans_of
from seqfool.core.goal import Findings, Goal, Screen
from seqfool.core.inputs import Input
from seqfool.core.model import Model, Observation
from seqfool.core.replies import Answer, Reply, Span
from seqfool.core.result import Description, Result
from seqfool.core.task import Answered, Evaluation, Task
from seqfool.metrics.tasks import match_metrics
from seqfool.tasks.classification import label_named
from seqfool.tasks.spans import HOLDS, Alignment, SpanScreen, aligned, lettered, overlap, trimmed

OUTSIDE = "O"
_UNMARKED_TYPE, _TAG_NUMBERS = "No row is labelled with", "Tag numbers are read in"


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
    """Move entities that point into `prefix + text` so that they point into `text`."""
    shift = len(prefix)
    return [
        entity_in(text, (max(each["start"] - shift, 0), each["end"] - shift), each["label"])
        for each in entities
        if each["end"] > shift
    ]


@dataclass(frozen=True)
class TaggedText(Answer):
    """This answer keeps the text of its entities, so that they can be found in an edited one."""

    source: str = ""
    labels: tuple[str, ...] = ()
    target: str | None = None
    """If it is given, the answer holds for as long as no new entity has this type."""

    @classmethod
    def of(cls, text: str, entities: Sequence[Entity], target: str | None = None) -> "TaggedText":
        spans, labels = tuple(map(span_of, entities)), tuple(each["label"] for each in entities)
        return cls(Tagging().show(entities), HOLDS, spans, text, labels, target)

    def moved_to(self, text: str) -> list[Entity]:
        moved = map(aligned(self.source, text).moved, self.spans)
        return [entity_in(text, *each) for each in zip(moved, self.labels, strict=True)]


class Tagging(Task):
    name = "tagging"
    output_type = "entities in the text"
    answers = "entities"
    class_noun = "Entity type"
    warning_starts = (_UNMARKED_TYPE, _TAG_NUMBERS)
    function_returns = ("spans",)
    metrics = ("precision", "recall", "f1")
    quotes_its_input = True
    answer_form = "a list of dicts, each with a start, an end, a text and a label"

    def is_answer(self, value: object) -> bool:
        return isinstance(value, list | tuple) and all(
            isinstance(each, dict) and each.keys() >= Entity.__required_keys__ for each in value
        )

    def show(self, value: Any) -> str:
        written = (f"{each['text'].strip()} [{each['label']}]" for each in value)
        return ", ".join(written) or "(no entities)"

    def classes_in(self, value: Any) -> Iterable[str]:
        return (str(entity["label"]) for entity in value if entity.get("label"))

    def default_goal(self) -> Goal:
        return OtherEntities()

    def goal_towards(self, model: Model, target: str) -> Goal:
        return NewEntity(_own_type(model, target, "Give one of them to --target."))

    def expected(self, model: Model, example: Example) -> list[Entity] | None:
        return right_entities(model, example)

    def is_correct(self, prediction: Observation, example: Example) -> bool | None:
        expected = self.expected(prediction.model, example)
        if expected is None:
            return None
        found = _marked(prediction.value, label_columns(prediction.model, example))
        return _keys(example.text, found) == _keys(example.text, expected)

    def warnings(self, prediction: Observation) -> list[str]:
        model, label = prediction.model, prediction.example.label
        if label is None:
            return []
        columns = label_columns(model, prediction.example)
        warnings = [
            f"{_UNMARKED_TYPE} {name}, so the model's {name} entities are not held "
            "against the labels. To count them as wrong, list every type in a column entity_types."
            for name in sorted({each["label"] for each in prediction.value})
            if not is_marked(name, columns)
        ]
        if isinstance(label, list) and any(str(tag).isdecimal() for tag in label):
            warnings.append(
                f"{_TAG_NUMBERS} the model's order: {', '.join(Outputs.of(model).labels[:20])}. If "
                "the data has another, name them with --label-map, as in 0=O,1=B-PER."
            )
        return warnings

    def right_answer(self, success: Result, run: Description) -> dict[str, Any] | None:
        text, is_labelled = success.adversarial or "", success.expected is not None
        clean = TaggedText.of(success.text, success.expected if is_labelled else success.value)
        entities = [each for each in clean.moved_to(text) if each["text"]]
        # Without this column, a type that no other case has would not be held against the labels.
        types = {ENTITY_TYPES: success.columns.get(ENTITY_TYPES, []) if is_labelled else []}
        found = _marked(success.adversarial_value or (), types)
        if not success.crash and _keys(text, found) == _keys(text, entities):
            return None
        return {"label": entities, **types, "tokens": None}

    def in_raw_text(self, reply: Reply, raw: Input, cleaned: Input) -> Reply:
        entities = TaggedText.of(cleaned.text, reply.value).moved_to(raw.text)
        return replace(reply, answer=TaggedText.of(raw.text, entities), value=entities)

    def evaluate(self, rows: Iterable[Answered]) -> Evaluation:
        rows = list(rows)
        return super().evaluate(rows) | match_metrics(map(_found_and_expected, rows))


def _keys(text: str, entities: Iterable[Entity]) -> set[Hashable]:
    return {(trimmed(text, span_of(each)), each["label"].casefold()) for each in entities}


def _found_and_expected(row: Answered) -> tuple[set[Hashable], set[Hashable]]:
    """Return both as spans of the row's own text. An entity with only a typo is still right."""
    found, original = _marked(row["value"] or (), row["columns"]), row["original"]
    expected = _keys(original, row["expected"])
    if row["text"] == original:
        return _keys(original, found), expected
    alignment, keys, taken = aligned(original, row["text"]), set[Hashable](), []
    for number, entity in enumerate(found):
        same = (each for each in row["expected"] if _is_same_place(alignment, each, entity))
        if right := next((each for each in same if each not in taken), None):
            taken.append(right)
            keys.add((trimmed(original, span_of(right)), entity["label"].casefold()))
        else:
            keys.add(number)
    return keys, expected


# Goals


class _EntityGoal(Goal):
    def findings(self, clean: Observation, edited: Observation) -> Findings:
        alignment = aligned(clean.text, edited.text)
        is_inside = any(is_edited(alignment, entity) for entity in clean.value)
        counts = changes(alignment, clean.value, edited.value)
        return Findings(
            "edit inside an entity" if is_inside else "edit of the context only",
            {f"entities_{kind}": float(count) for kind, count in counts.items()},
        )


class OtherEntities(_EntityGoal):
    broken_when = "an entity is lost, gained or retyped, or gains or loses a word"
    guaranteed = "the same entities with the same types"

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return bool(changes(aligned(clean.text, edited.text), clean.value, edited.value))

    def screen(self, clean: Observation) -> Screen:
        return SpanScreen(clean, TaggedText.of(clean.text, clean.value))

    def implies(self, other: Goal, clean: Observation) -> bool:
        return type(other) is OtherEntities


@dataclass(frozen=True)
class NewEntity(_EntityGoal):
    label: str
    broken_when = "an entity of the type {goal.label!r} appears where none was"
    guaranteed = "no new entity of the type {goal.label!r}"

    def _spans(self, entities: Sequence[Entity]) -> list[Span]:
        label = self.label.casefold()
        return [span_of(each) for each in entities if each["label"].casefold() == label]

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        old = list(map(aligned(clean.text, edited.text).moved, self._spans(clean.value)))
        return any(not any(overlap(new, each) for each in old) for new in self._spans(edited.value))

    def screen(self, clean: Observation) -> Screen:
        return SpanScreen(clean, TaggedText.of(clean.text, clean.value, self.label))


def _is_same_place(alignment: Alignment, old: Entity, new: Entity) -> bool:
    """Return whether `new` has just the words of `old`. Punctuation at its ends is free."""
    start, end = alignment.core(span_of(old))
    if new["text"] == old["text"] and new["start"] <= end and start <= new["end"]:
        return True  # Of a doubled letter, either may be the new one.
    first, last = alignment.reach(span_of(old))
    new_start, new_end = lettered(alignment.after, span_of(new))
    has_no_more = first <= new_start and new_end <= last
    return has_no_more and new["start"] <= start < end <= new["end"]


def changes(alignment: Alignment, old: Sequence[Entity], new: Sequence[Entity]) -> Counter[str]:
    """Count the entities that were lost, gained, retyped, or resized (split or merged too).

    An entity that the edits deleted whole is no loss.
    """
    gained, missing = list(new), []
    for entity in old:
        of_its_type = (each for each in gained if each["label"] == entity["label"])
        if kept := next((e for e in of_its_type if _is_same_place(alignment, entity, e)), None):
            gained.remove(kept)
        else:
            missing.append(entity)
    counts: Counter[str] = Counter()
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
    """Return whether the entity's own characters changed, or letters were joined to it."""
    start, end = trimmed(alignment.after, alignment.reach(span_of(entity)))
    return alignment.after[start:end] != entity["text"].strip()


# Labels, which are a list of spans or a tag for each token


def type_of(tag: str) -> str:
    if found := PREFIXED_TAG.fullmatch(tag):
        return found[2]
    return "entity" if tag in ("B", "I") else tag


def _own_type(model: Model, given: str, remedy: str) -> str:
    """Return the model's entity type of this name. A function's types are unknown."""
    types = [
        each for each in dict.fromkeys(map(type_of, Outputs.of(model).labels)) if each != OUTSIDE
    ]
    found = label_named(given, types)
    if found is None and types:
        raise InputError(
            f"{given!r} is not a type that {model.name} tags. Its types are: "
            f"{', '.join(types[:20])}. {remedy}"
        )
    return found or given


def _has_tags(example: Example) -> bool:
    label = example.label
    return isinstance(label, list) and any(not isinstance(each, dict) for each in label)


def right_entities(model: Model, example: Example) -> list[Entity] | None:
    if example.label is None:
        return None
    if not isinstance(example.label, list):
        raise InputError(
            f"The label {str(example.label)[:40]!r} holds no entities. Give a list of spans with "
            "a start, an end and a label, or a tag for each of the row's `tokens`."
        )
    spans: Any = _spans_from_tags(model, example) if _has_tags(example) else example.label
    entities = []
    for span in spans:
        start, end = span["start"], span["end"]
        is_inside = 0 <= start < end <= len(example.text)
        if not is_inside or span.get("text") not in (None, example.text[start:end]):
            raise InputError(f"The label {span} does not fit the text. Count in characters from 0.")
        if "label" not in span:
            raise InputError(f"The entity {span} has no type. Give it a `label`.")
        remedy = f"Rename it with --label-map, or drop it with --label-map {span['label']}=."
        label = _own_type(model, span["label"], remedy)
        entities.append(entity_in(example.text, (start, end), label))
    return sorted(entities, key=span_of)


def _spans_from_tags(model: Model, example: Example) -> Any:
    tags: Any = example.label
    tokens = example.columns.get("tokens")
    if not isinstance(tokens, list) or len(tokens) != len(tags):
        raise InputError(f"The row has {len(tags)} tags. Give it as many `tokens`, or give spans.")
    words = [str(token) for token in tokens]
    text, starts = place_tokens(words, example.text)
    if text != example.text:
        raise InputError("The row's `tokens` do not spell its text. Leave the text out.")
    return spans_of(text, words, starts, [_tag_named(model, str(tag)) for tag in tags])


def _tag_named(model: Model, tag: str) -> str:
    if tag.isdecimal() and int(tag) >= len(Outputs.of(model).labels):
        raise InputError(
            f"{model.name} has no tag number {tag}. Name the tags with --label-map, as in "
            "0=O,1=B-PER,2=I-PER."
        )
    return Outputs.of(model).labels[int(tag)] if tag.isdecimal() else tag


def label_columns(model: Model, example: Example) -> dict[str, Any]:
    """Return the columns that a row's label is read with. Tag numbers in them become names."""
    columns = {}
    if _has_tags(example) and "tokens" in example.columns:
        columns["tokens"] = example.columns["tokens"]
    given = example.columns.get(ENTITY_TYPES)
    if isinstance(given, list):
        by_number = {str(number): tag for number, tag in enumerate(Outputs.of(model).labels)}
        types = {type_of(by_number.get(str(each), str(each))) for each in given}
        columns[ENTITY_TYPES] = sorted(types - {OUTSIDE})
    return columns


def is_marked(label: str, columns: Mapping[str, Any]) -> bool:
    """Return whether the data marks this type. If not, it cannot tell a right entity of it."""
    types = [each.casefold() for each in columns.get(ENTITY_TYPES, ())]
    return not types or label.casefold() in types


def _marked(entities: Iterable[Entity], columns: Mapping[str, Any]) -> list[Entity]:
    return [each for each in entities if is_marked(each["label"], columns)]
