"""Giving a text one label."""

from dataclasses import dataclass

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
        return prediction.model.matches(prediction.output, str(example.label))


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
        return edited.model.matches(edited.output, self.label)

    def describe(self) -> str:
        return f"the label becomes {self.label!r}"

    def check(self, model: Model) -> None:
        model.answer(self.label)

    def screen(self, clean: Observation) -> Screen:
        screen = TowardsAnswer(clean)
        screen.answer, screen.decides = clean.model.answer(self.label), True
        return screen
