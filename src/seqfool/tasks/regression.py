"""Giving a text a number, such as a rating, or a pair their similarity."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor, nn

from seqfool.core.errors import InputError, NoAnswerError
from seqfool.core.example import Example
from seqfool.core.goal import Findings, Goal
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.observation import Observation
from seqfool.core.ratings import CERTAIN, Ratings
from seqfool.core.replies import Answer, Reply
from seqfool.core.screen import Screen
from seqfool.core.task import Answered, Evaluation, Task
from seqfool.metrics.numbers import number_figures

ROUNDING = 1e-6
"""A relative change this small does not count."""


class Regression(Task):
    name = "regression"
    answers = "numbers"
    function_returns = ("number",)
    metrics = ("pearson", "spearman")

    def describe(self) -> str:
        return "a number"

    def default_goal(self) -> Goal:
        return MovedNumber()

    def goal_towards(self, model: Model, target: str) -> Goal:
        return ReachedNumber(_number_in(target, "--target"))

    def expected(self, model: Model, example: Example) -> float | None:
        return None if example.label is None else _number_in(example.label, "The label")

    def is_same_output(self, one: str, other: str) -> bool:
        return math.isclose(float(one), float(other), rel_tol=1e-4, abs_tol=ROUNDING)

    def median_of(self, replies: Sequence[Reply], weights: Sequence[float]) -> int:
        in_order = sorted(range(len(replies)), key=lambda number: float(replies[number].output))
        totals = list(accumulate(weights[number] for number in in_order))
        return in_order[bisect_left(totals, totals[-1] / 2)]

    def evaluate(self, rows: Iterable[Answered]) -> Evaluation:
        return number_figures(
            [(float(row["output"]), row["expected"]) for row in rows if row["output"] is not None]
        )


def _number_in(given: object, what: str) -> float:
    try:
        number = float(str(given).replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{what} {given!r} is no number, and the model gives numbers. Give one.")
    return number


def number_reply(number: float, model_name: str) -> Reply:
    if not math.isfinite(number):
        raise NoAnswerError(f"{model_name} gave {number}, which is not a finite number.")
    return Reply(Answer(repr(number), (1,)), value=number)


def number_logits(number: Tensor, answer: Answer) -> Tensor:
    """A number as one step of two choices, whose margin is how far it lies above `answer`."""
    return nn.functional.pad((number - float(answer.text)).reshape(1, 1), (1, 0))


def number_ratings(numbers: Tensor, answers: Sequence[Answer]) -> Ratings:
    logits = torch.stack([number_logits(*pair) for pair in zip(numbers, answers, strict=True)])
    return Ratings.of(logits, torch.tensor([1]))


def _shift(clean: Observation, output: str) -> float:
    return float(output) - float(clean.output)


class _NumberGoal(Goal):
    def findings(self, clean: Observation, edited: Observation) -> Findings:
        return Findings(measures={"change": abs(_shift(clean, edited.output))})


@dataclass(frozen=True)
class MovedNumber(_NumberGoal):
    """The number moves by at least `least` or, without that, at all."""

    least: float | None = None

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        change = abs(_shift(clean, edited.output))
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
        return _ChangeScreen(clean, self.least or 0.0)


@dataclass(frozen=True)
class ReachedNumber(_NumberGoal):
    target: float

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        start, end = sorted([float(clean.output), float(edited.output)])
        return start <= self.target <= end

    def describe(self) -> str:
        return f"the number reaches or passes {self.target:g}"

    def screen(self, clean: Observation) -> Screen:
        gap = self.target - float(clean.output)
        return _ChangeScreen(clean, abs(gap), math.copysign(1, gap))


class _ChangeScreen(Screen):
    decides = True

    def __init__(self, clean: Observation, needed: float, sign: float | None = None) -> None:
        """With a `sign`, only a change in that direction counts."""
        super().__init__(clean)
        self.needed, self.sign, self.scale = needed, sign, needed or 1.0

    def _change(self, shifts: Tensor) -> Tensor:
        if self.sign is not None:
            return self.sign * shifts
        # `abs` has no slope at the clean text. Downwards is the way that typos mostly go.
        return torch.where(shifts > self.clean.model.tolerance, shifts, -shifts)

    def objective(self, ratings: Ratings, inputs: Sequence[Input]) -> Tensor:
        return self._change(ratings.margins[:, 0]) / self.scale - 1

    def suspects(self, ratings: Ratings) -> Tensor:
        slack = 2 * self.clean.model.tolerance
        return self._change(ratings.margins[:, 0]) >= min(self.needed, CERTAIN) - slack

    def progress(self, reply: Reply) -> float:
        if self.clean.model.scores:
            return 0.0
        shift = _shift(self.clean, reply.output)
        return (abs(shift) if self.sign is None else self.sign * shift) / self.scale - 1

    def loss(self, ratings: Ratings) -> Tensor:
        return self._change(ratings.margins[:, 0])

    def gaps(self, logits: Tensor, offset: int, rivals: int) -> Tensor:
        return self._change(logits[:1, 1]) - max(self.needed, self.clean.model.tolerance)
