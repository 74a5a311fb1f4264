"""Giving a text a number, such as a rating."""

import math
from dataclasses import dataclass

from seqfool.core.errors import InputError
from seqfool.core.goal import Findings, Goal
from seqfool.core.model import Model
from seqfool.core.observation import Observation
from seqfool.core.replies import Reply
from seqfool.core.screen import Screen
from seqfool.core.task import Task

ROUNDING = 1e-6
"""A relative change this small does not count."""


class Regression(Task):
    name = "regression"
    answers = "numbers"
    function_returns = ("number",)

    def describe(self) -> str:
        return "a number"

    def default_goal(self) -> Goal:
        return MovedNumber()

    def is_same_output(self, one: str, other: str) -> bool:
        return math.isclose(float(one), float(other), rel_tol=1e-4, abs_tol=ROUNDING)


def _change(clean: Observation, output: str) -> float:
    return abs(float(output) - float(clean.output))


@dataclass(frozen=True)
class MovedNumber(Goal):
    """The number moves by at least `least` or, without that, at all."""

    least: float | None = None

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        change = _change(clean, edited.output)
        if self.least is None:
            return change > ROUNDING * max(1.0, abs(float(clean.output)))
        return change >= self.least or math.isclose(change, self.least)

    def describe(self) -> str:
        return f"the number moves by {self.least:g} or more" if self.least else "the number changes"

    def guarantee(self) -> str:
        return f"a number within {self.least:g} of its own" if self.least else "the same number"

    def check(self, model: Model) -> None:
        if not isinstance(model.task, Regression):
            raise InputError(
                f"--min-change is for a model that gives a number, and {model.name} is not read "
                "as one. Add --returns number."
            )

    def screen(self, clean: Observation) -> Screen:
        return _ChangeScreen(clean, self.least or 1.0)

    def findings(self, clean: Observation, edited: Observation) -> Findings:
        return Findings(measures={"change": _change(clean, edited.output)})


class _ChangeScreen(Screen):
    def __init__(self, clean: Observation, scale: float) -> None:
        super().__init__(clean)
        self.scale = scale

    def progress(self, reply: Reply) -> float:
        return _change(self.clean, reply.output) / self.scale - 1
