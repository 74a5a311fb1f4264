"""Multi-label classification turns each label on or off by itself."""

import re
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from seqfool.core.capabilities import Outputs
from seqfool.core.example import Example
from seqfool.core.goal import Findings, Goal, Screen, TowardsAnswer
from seqfool.core.model import Model, Observation, scores_of
from seqfool.core.replies import Answer
from seqfool.core.result import Description, Result
from seqfool.core.task import Answered, Evaluation, Task
from seqfool.metrics.tasks import match_metrics
from seqfool.tasks.classification import OtherLabel, label_named, label_numbered, unknown_label


class MultiLabel(Task):
    name = "multilabel"
    output_type = "a set of labels"
    answers = "labels"
    class_noun = "Label"
    function_returns = ("multilabel",)
    metrics = ("f1",)
    answer_form = "a list of the names of the labels that are on"

    def is_answer(self, value: Any) -> bool:
        is_a_list = isinstance(value, list | tuple | Set | np.ndarray)
        return is_a_list and all(isinstance(each, str) for each in value)

    def show(self, value: Any) -> str:
        return ", ".join(sorted(map(str, value))) or "(no label)"

    def classes_in(self, value: Any) -> Iterable[str]:
        return map(str, value)

    def default_goal(self) -> Goal:
        return OtherLabels()

    def goal_towards(self, model: Model, target: str) -> Goal:
        is_off = target.startswith("not ") and target not in Outputs.of(model).labels
        return SwitchedLabel(_own_label(model, target[4:] if is_off else target), not is_off)

    def expected(self, model: Model, example: Example) -> list[str] | None:
        """Read a list of names or numbers, a 0 or 1 for each label, or names joined by commas."""
        given: Any = example.label
        if given is None:
            return None
        if not isinstance(given, list):
            # A table holds a list as text, with or without its brackets and quotes.
            written = (
                [str(given)]
                if given in Outputs.of(model).labels
                else re.split(r"[,;|]", str(given))
            )
            given = [name for each in written if (name := each.strip("[]'\" "))]
        names = [str(each) for each in given]
        if len(names) == len(Outputs.of(model).labels) > 1 and set(names) <= {"0", "1"}:
            return sorted(
                own
                for own, flag in zip(Outputs.of(model).labels, names, strict=True)
                if flag == "1"
            )
        return sorted({_own_label(model, name) for name in names})

    def is_correct(self, prediction: Observation, example: Example) -> bool | None:
        model = prediction.model
        expected = self.expected(model, example)
        return None if expected is None else _set(model, expected) == _set(model, prediction.value)

    def right_answer(self, success: Result, run: Description) -> dict[str, Any]:
        return {"label": success.value if success.label is None else success.label}

    def evaluate(self, rows: Iterable[Answered]) -> Evaluation:
        rows = list(rows)
        return super().evaluate(rows) | match_metrics(
            ({*map(str.casefold, row["value"] or ())}, {*map(str.casefold, row["expected"])})
            for row in rows
        )


def _own_label(model: Model, given: str) -> str:
    """Return the model's label of this name or number. A function's labels may be unknown."""
    label = label_named(given, Outputs.of(model).labels) if Outputs.of(model).labels else given
    if label is None and (label := label_numbered(given, Outputs.of(model).labels)) is None:
        raise unknown_label(given, model.name, Outputs.of(model).labels)
    return label


def _set(model: Model, names: Iterable[str]) -> set[str]:
    """Return the names for comparing. A function may write them in another case than the user."""
    return set(names if scores_of(model) else map(str.casefold, names))


def answer_of(labels: Sequence[str], on: Iterable[str]) -> Answer:
    """Return an answer with a step for each label, whose token is 1 if the label is on."""
    chosen = set(on)
    return Answer(MultiLabel().show(chosen), tuple(int(label in chosen) for label in labels))


class OtherLabels(OtherLabel):
    broken_when = "a label goes on or off"
    guaranteed = "the same labels"

    def findings(self, clean: Observation, edited: Observation) -> Findings:
        return Findings("label lost" if set(clean.value) - set(edited.value) else "label gained")


@dataclass(frozen=True)
class SwitchedLabel(Goal):
    label: str
    is_on: bool
    reads_only_the_output = True

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return (_set(edited.model, [self.label]) <= _set(edited.model, edited.value)) == self.is_on

    def describe(self) -> str:
        return f"the label {self.label!r} goes {'on' if self.is_on else 'off'}"

    def screen(self, clean: Observation) -> Screen | None:
        if scores_of(clean.model) is None:
            return None
        labels = Outputs.of(clean.model).labels
        answer = answer_of(labels, [self.label] if self.is_on else [])
        return TowardsAnswer(clean, answer, [labels.index(self.label)], decides=True)
