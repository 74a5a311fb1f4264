"""Giving a text one label."""

from dataclasses import dataclass

from seqfool.core.errors import InputError
from seqfool.core.example import CHOICES, Example, choice_named, choices_in
from seqfool.core.goal import Goal, Screen
from seqfool.core.model import Model, Observation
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
        if isinstance(example.label, list):
            raise InputError(
                f"The row's label is the list {example.label!s:.60}, and "
                f"{prediction.model.name} gives one answer. Give the row one label, or add "
                "--label-column none."
            )
        return _is_named(prediction, example.label)


def _has_own_choices(prediction: Observation) -> bool:
    return bool(prediction.input.choices) and not prediction.model.labels


def _choices_shown(prediction: Observation) -> list[str]:
    """The row's choices, where a template shows them to a model that gives labels of its own."""
    if prediction.input.choices or CHOICES not in prediction.model.columns_of(prediction.example):
        return []
    try:
        return choices_in(prediction.example)
    except InputError:
        return []


def _is_named(prediction: Observation, label: object) -> bool:
    model, output = prediction.model, prediction.output
    if _has_own_choices(prediction):
        return output == choice_named(prediction.input.choices, label)
    if choices := _choices_shown(prediction):
        # It may answer with a choice's text, or as the labels do, with a letter or a number.
        if output in choices and (model.gives_strings or not output.isdecimal()):
            name = prediction.example.label_name if label == prediction.example.label else None
            return output == (name if name in choices else choice_named(choices, label))
        if model.gives_strings:
            return output.casefold() == str(label).casefold()
    return model.matches(output, str(label))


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
