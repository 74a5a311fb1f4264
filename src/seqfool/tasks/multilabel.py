"""Giving a text any number of labels, each on or off by itself."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.goal import Findings, Goal, Screen
from seqfool.core.model import Model, Observation
from seqfool.core.replies import Answer
from seqfool.core.task import Answered, AnyOtherOutput, Evaluation, Task
from seqfool.metrics.tasks import match_metrics
from seqfool.tasks.screens import AwayFromAnswer, TowardsAnswer

NO_LABEL = "(no label)"


class MultiLabel(Task):
    name = "multilabel"
    answers = "labels"
    function_returns = ("multilabel",)
    metrics = ("f1",)
    class_noun = "Label"

    def describe(self) -> str:
        return "a set of labels"

    def show(self, value: Any) -> str:
        return ", ".join(sorted(map(str, value))) or NO_LABEL

    def classes_in(self, value: Any) -> Iterable[str]:
        return map(str, value)

    def default_goal(self) -> Goal:
        return OtherLabels()

    def goal_towards(self, model: Model, target: str) -> Goal:
        is_off = target.startswith("not ") and target not in model.labels
        return SwitchedLabel(_named(model, target[4:] if is_off else target), not is_off)

    def expected(self, model: Model, example: Example) -> list[str] | None:
        """From a list of names or numbers, a 0 or 1 for each label, or names joined by commas."""
        given: Any = example.label
        if given is None:
            return None
        if not isinstance(given, list):
            # A table holds a list as text, with or without its brackets and quotes.
            written = [str(given)] if given in model.labels else re.split(r"[,;|]", str(given))
            given = [name for each in written if (name := each.strip("[]'\" "))]
        names = [str(each) for each in given]
        if len(names) == len(model.labels) > 1 and set(names) <= {"0", "1"}:
            return sorted(own for own, flag in zip(model.labels, names, strict=True) if flag == "1")
        return sorted({_named(model, name) for name in names})

    def is_correct(self, prediction: Observation, example: Example) -> bool | None:
        expected = self.expected(prediction.model, example)
        if expected is None:
            return None
        return _folded(prediction.model, expected) == _folded(prediction.model, prediction.value)

    def evaluate(self, rows: Iterable[Answered]) -> Evaluation:
        rows = list(rows)
        pairs = [
            ({*map(str.casefold, row["value"] or ())}, {*map(str.casefold, row["expected"])})
            for row in rows
        ]
        return super().evaluate(rows) | match_metrics(pairs)


def _named(model: Model, given: str) -> str:
    """A label by its name in any case, or by its number. A function's labels may be unknown."""
    if not model.labels or given in model.labels:
        return given
    for number, label in enumerate(model.labels):
        if given.casefold() in (label.casefold(), str(number)):
            return label
    raise InputError(
        f"{given!r} is not a label of {model.name}. Its labels are: {', '.join(model.labels[:20])}."
    )


def _folded(model: Model, names: Iterable[str]) -> set[str]:
    """A function that gives names may write them in another case than the user does."""
    return set(names if model.scores else map(str.casefold, names))


def answer_of(labels: Sequence[str], on: Iterable[str]) -> Answer:
    """Each label is a step, whose token is 1 if it is on."""
    chosen = set(on)
    return Answer(MultiLabel().show(chosen), tuple(int(label in chosen) for label in labels))


class OtherLabels(AnyOtherOutput):
    def describe(self) -> str:
        return "a label goes on or off"

    def guarantee(self) -> str:
        return "the same labels"

    def screen(self, clean: Observation) -> Screen:
        screen = AwayFromAnswer(clean)
        screen.decides = True
        return screen

    def findings(self, clean: Observation, edited: Observation) -> Findings:
        return Findings("label lost" if set(clean.value) - set(edited.value) else "label gained")


@dataclass(frozen=True)
class SwitchedLabel(Goal):
    label: str
    is_on: bool

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return (
            _folded(edited.model, [self.label]) <= _folded(edited.model, edited.value)
        ) == self.is_on

    def describe(self) -> str:
        return f"the label {self.label!r} goes {'on' if self.is_on else 'off'}"

    def screen(self, clean: Observation) -> Screen | None:
        labels = clean.model.labels
        if clean.model.scores is None:
            return None
        screen = TowardsAnswer(clean)
        screen.answer = answer_of(labels, [self.label] if self.is_on else [])
        screen.steps, screen.decides = [labels.index(self.label)], True
        return screen
