"""Marking spans of a text with types, such as names or parts of speech."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from seqfool.core.example import Example
from seqfool.core.goal import Findings, Goal, Screen
from seqfool.core.inputs import Input
from seqfool.core.model import Model, Observation
from seqfool.core.replies import Reply
from seqfool.core.task import Answered, Evaluation, Task
from seqfool.metrics.tasks import match_metrics
from seqfool.tasks.entities import (
    Entity,
    TaggedText,
    changes,
    has_tag_numbers,
    is_edited,
    is_same_place,
    label_columns,
    of_labelled_types,
    right_entities,
    shown,
    span_of,
    type_named,
)
from seqfool.tasks.spans import SpanScreen, aligned, overlap, trimmed

INSIDE, CONTEXT = "edit inside an entity", "edit of the context only"
UNMARKED_TYPE, TAG_NUMBERS = "No row is labelled with", "Tag numbers are read in"


class Tagging(Task):
    name = "tagging"
    answers = "entities"
    function_returns = ("spans",)
    metrics = ("precision", "recall", "f1")
    quotes_its_input = True
    class_noun = "Entity type"

    def describe(self) -> str:
        return "entities in the text"

    def show(self, value: Any) -> str:
        return shown(value)

    def classes_in(self, value: Any) -> Iterable[str]:
        return (str(entity["label"]) for entity in value if entity.get("label"))

    def default_goal(self) -> Goal:
        return OtherEntities()

    def goal_towards(self, model: Model, target: str) -> Goal:
        return NewEntity(type_named(model, target, "Give one of them to --target."))

    def expected(self, model: Model, example: Example) -> list[Entity] | None:
        return right_entities(model, example)

    def is_correct(self, prediction: Observation, example: Example) -> bool | None:
        expected = self.expected(prediction.model, example)
        if expected is None:
            return None
        found = of_labelled_types(prediction.value, label_columns(prediction.model, example))
        return _keys(example.text, found) == _keys(example.text, expected)

    def warnings(self, prediction: Observation) -> list[str]:
        model, example = prediction.model, prediction.example
        if example.label is None:
            return []
        judged = of_labelled_types(prediction.value, label_columns(model, example))
        others = sorted({each["label"] for each in prediction.value if each not in judged})
        warnings = [
            f"{UNMARKED_TYPE} {label}, so the model's {label} entities are not held "
            "against the labels. To count them as wrong, list every type in a column entity_types."
            for label in others
        ]
        if has_tag_numbers(example):
            warnings.append(
                f"{TAG_NUMBERS} the model's order: {', '.join(model.labels[:20])}. If "
                "the data has another, name them with --label-map, as in 0=O,1=B-PER."
            )
        return warnings

    def is_remark(self, note: str) -> bool:
        return note.startswith((UNMARKED_TYPE, TAG_NUMBERS))

    def in_raw_text(self, reply: Reply, raw: Input, cleaned: Input) -> Reply:
        entities = TaggedText.of(cleaned.text, reply.value).moved_to(raw.text)
        return replace(reply, answer=TaggedText.of(raw.text, entities), value=entities)

    def evaluate(self, rows: Iterable[Answered]) -> Evaluation:
        rows = list(rows)
        return super().evaluate(rows) | match_metrics(map(_found_and_expected, rows))


def _keys(text: str, entities: Iterable[Entity]) -> set[Hashable]:
    return {(trimmed(text, span_of(each)), each["label"].casefold()) for each in entities}


def _found_and_expected(row: Answered) -> tuple[set[Hashable], set[Hashable]]:
    """As spans of the row's own text. An entity that only has a typo in it is still right."""
    found, original = of_labelled_types(row["value"] or (), row["columns"]), row["original"]
    expected = _keys(original, row["expected"])
    if row["text"] == original:
        return _keys(original, found), expected
    alignment, keys, taken = aligned(original, row["text"]), set[Hashable](), []
    for number, entity in enumerate(found):
        same = (each for each in row["expected"] if is_same_place(alignment, each, entity))
        if right := next((each for each in same if each not in taken), None):
            taken.append(right)
            keys.add((trimmed(original, span_of(right)), entity["label"].casefold()))
        else:
            keys.add(number)
    return keys, expected


class _EntityGoal(Goal):
    def findings(self, clean: Observation, edited: Observation) -> Findings:
        alignment = aligned(clean.text, edited.text)
        is_inside = any(is_edited(alignment, entity) for entity in clean.value)
        counts = changes(alignment, clean.value, edited.value)
        measures = {f"entities_{kind}": float(count) for kind, count in counts.items()}
        return Findings(INSIDE if is_inside else CONTEXT, measures)


class OtherEntities(_EntityGoal):
    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return bool(changes(aligned(clean.text, edited.text), clean.value, edited.value))

    def describe(self) -> str:
        return "an entity is lost, gained or retyped, or gains or loses a word"

    def guarantee(self) -> str:
        return "the same entities with the same types"

    def screen(self, clean: Observation) -> Screen:
        return SpanScreen(clean, TaggedText.of(clean.text, clean.value))


@dataclass(frozen=True)
class NewEntity(_EntityGoal):
    label: str

    def _of_its_type(self, entities: Sequence[Entity]) -> list[Entity]:
        return [each for each in entities if each["label"].casefold() == self.label.casefold()]

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        old = TaggedText.of(clean.text, self._of_its_type(clean.value)).moved_to(edited.text)
        return any(
            not any(overlap(span_of(new), span_of(each)) for each in old)
            for new in self._of_its_type(edited.value)
        )

    def describe(self) -> str:
        return f"an entity of the type {self.label!r} appears where none was"

    def guarantee(self) -> str:
        return f"no new entity of the type {self.label!r}"

    def screen(self, clean: Observation) -> Screen:
        return SpanScreen(clean, TaggedText.of(clean.text, clean.value, self.label))
