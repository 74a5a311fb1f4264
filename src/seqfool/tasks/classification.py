"""Giving a text one label."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_lowercase

from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.goal import Goal
from seqfool.core.model import Model
from seqfool.core.observation import Observation
from seqfool.core.screen import Screen
from seqfool.core.task import AnyOtherOutput, Task
from seqfool.tasks.screens import AwayFromAnswer, TowardsAnswer


class Classification(Task):
    name = "classification"
    answers = "labels"
    function_returns = ("probabilities", "logits", "label")
    has_labels = True

    def describe(self) -> str:
        return "the likeliest label"

    def default_goal(self) -> Goal:
        return OtherLabel()

    def goal_towards(self, model: Model, target: str) -> Goal:
        return ChosenLabel(target)

    def is_correct(self, prediction: Observation, example: Example) -> bool | None:
        if example.label is None:
            return None
        return _is_named(prediction, example.label)


def choice_named(choices: Sequence[str], label: object) -> str:
    """The choice that a label names: by its text, its number from 0, or its letter.

    A label that is a number in the data, and not a string, is first taken for a place in the list.
    """
    if isinstance(label, int) and 0 <= label < len(choices):
        return choices[label]
    given = str(label).strip().casefold()
    by_name = {
        **dict(zip(ascii_lowercase, choices, strict=False)),
        **{str(number): choice for number, choice in enumerate(choices)},
        **dict(zip(("false", "true"), choices, strict=False)),
        **{choice.strip().casefold(): choice for choice in choices},
    }
    if label in choices:
        return str(label)
    if given not in by_name:
        listed = ", ".join(f"{choice} ({number})" for number, choice in enumerate(choices[:20]))
        raise InputError(f"The label {label!r} is none of the choices: {listed}.")
    return by_name[given]


def _has_own_choices(prediction: Observation) -> bool:
    return bool(prediction.input.choices) and not prediction.model.labels


def _is_named(prediction: Observation, label: object) -> bool:
    if _has_own_choices(prediction):
        return prediction.output == choice_named(prediction.input.choices, label)
    return prediction.model.matches(prediction.output, str(label))


class OtherLabel(AnyOtherOutput):
    def describe(self) -> str:
        return "the label changes"

    def screen(self, clean: Observation) -> Screen:
        screen = AwayFromAnswer(clean)
        screen.decides = True
        return screen


@dataclass(frozen=True)
class ChosenLabel(Goal):
    label: str

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return _is_named(edited, self.label)

    def describe(self) -> str:
        return f"the label becomes {self.label!r}"

    def check(self, model: Model) -> None:
        model.answer(self.label)

    def screen(self, clean: Observation) -> Screen:
        screen, label = TowardsAnswer(clean), self.label
        if _has_own_choices(clean):
            label = choice_named(clean.input.choices, label)
        screen.answer, screen.decides = clean.model.answer(label), True
        return screen
