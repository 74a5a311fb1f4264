"""Regression gives a text a number, such as a rating, or gives a pair their similarity."""

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from itertools import accumulate
from numbers import Real
from statistics import pstdev
from typing import Any

import numpy as np

from seqfool.core.arrays import Array, against_zero, is_tensor, namespace
from seqfool.core.capabilities import Runtime
from seqfool.core.errors import InputError, NoAnswerError
from seqfool.core.example import Example
from seqfool.core.goal import Findings, Goal, Screen
from seqfool.core.inputs import Input
from seqfool.core.model import Model, Observation, scores_of
from seqfool.core.replies import CERTAIN, Answer, Ratings, Reply
from seqfool.core.result import Description, Result
from seqfool.core.task import MISSED, Answered, Evaluation, Task
from seqfool.metrics.tasks import number_metrics

ROUNDING = 1e-14
"""Adding in another order may change a float by this share of it."""
MAX_ERROR = "max_error"
"""A row may have this column. A right number is nearer to its label than that."""


class Regression(Task):
    name = "regression"
    output_type = "a number"
    answers = "numbers"
    function_returns = ("number",)
    is_graded = True
    metrics = ("pearson", "spearman")
    answer_form = "one number"

    def __init__(self, probe: Callable[[], list[float]] | None = None) -> None:
        """`probe` gives the bare model's numbers, so that a defence does not change the goal."""
        self.probe = probe

    @cached_property
    def spread(self) -> float:
        """Return the standard deviation of the numbers for the test sentences, to two digits.

        The job's own rows have no say, so a row's verdict does not depend on the others.
        """
        numbers = self.probe() if self.probe else []
        deviation = pstdev(numbers) if numbers else 0.0
        is_rounding = deviation <= ROUNDING * max(map(abs, numbers), default=0)
        return 0.0 if is_rounding else float(f"{deviation:.2g}")

    def is_answer(self, value: object) -> bool:
        return isinstance(value, Real | Decimal) and not isinstance(value, bool)

    def default_goal(self) -> Goal:
        return MovedNumber(self.spread, is_assumed=True)

    def goal_towards(self, model: Model, target: str) -> Goal:
        return ReachedNumber(_number_in(target, "--target"))

    def expected(self, model: Model, example: Example) -> float | None:
        return None if example.label is None else _number_in(example.label, "The label")

    def miss(self, output: str, example: Example, goal: Goal) -> str | None:
        if example.label is None:
            return None
        label = _number_in(example.label, "The label")
        # No model hits its labels to the last digit, so a goal of no size takes the spread.
        least = (goal.least if isinstance(goal, MovedNumber) else 0) or self.spread
        least, error = example.threshold(MAX_ERROR, least), abs(float(output) - label)
        if not _reaches(error, least) or (not least and self.is_same_output(output, repr(label))):
            return None
        distance = f"is {least:.15g} or more from" if least else "differs from"
        return (
            f"{MISSED}if its clean number {distance} its label. --min-change sets that distance. "
            "If the labels are on another scale than the model's, such as 0 to 5 against a "
            "cosine, rescale them, or leave them out to test only that the number stays."
        )

    def right_answer(self, success: Result, run: Description) -> dict[str, Any] | None:
        """Choose a label, and an error that the clean number stays under and the broken one not."""
        clean, broken = float(success.output or 0), success.adversarial_output
        moved = math.inf if broken is None else abs(float(broken) - clean)
        # A run stores the default distance only in the words of its goal.
        stated = re.search(r"moves by (\S+) or more", run["broken_when"])
        least = float(stated[1]) if stated else 0.0
        least = least if _reaches(moved, least) else moved / 2
        label = clean if success.expected is None else success.expected
        is_missed = broken is None or _reaches(abs(float(broken) - label), least)
        is_told_apart = is_missed and not _reaches(abs(clean - label), least)
        return {"label": label if is_told_apart else clean, MAX_ERROR: least} if moved else None

    def is_same_output(self, one: str, other: str) -> bool:
        first, second = float(one), float(other)
        # A share of a double's value, or a fixed amount, may be far more than its rounding.
        with np.errstate(over="ignore"):
            is_single = np.array([first, second], np.float32).tolist() == [first, second]
        if math.isclose(first, second, rel_tol=1e-4 if is_single else ROUNDING):
            return True
        is_close = math.isclose(first, second, rel_tol=1e-4, abs_tol=1e-6)
        return is_close and abs(first - second) <= self.spread / 100

    def median_of(self, replies: Sequence[Reply], weights: Sequence[float]) -> int:
        in_order = sorted(range(len(replies)), key=lambda number: float(replies[number].output))
        totals = list(accumulate(weights[number] for number in in_order))
        return in_order[bisect_left(totals, totals[-1] / 2)]

    def evaluate(self, rows: Iterable[Answered]) -> Evaluation:
        return number_metrics(
            [(float(row["output"]), row["expected"]) for row in rows if row["output"] is not None]
        )


def _reaches(change: float, least: float) -> bool:
    return change >= least or math.isclose(change, least)


def _number_in(given: object, what: str) -> float:
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", str(given).strip()):
        raise InputError(
            f"{what} {given!r} may have a decimal comma or a thousands separator. Write it with a "
            "decimal point, or with no comma."
        )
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
    number += 0  # -0.0 is the same number as 0.0.
    return Reply(Answer(repr(number), (1,)), value=number)


def number_logits(number: Array, answer: Answer) -> Array:
    """Return one step of two choices, whose margin is how far `number` lies above `answer`."""
    return against_zero((number - float(answer.text)).reshape(1))


def number_ratings(numbers: Array, answers: Sequence[Answer]) -> Ratings:
    logits = [number_logits(*pair) for pair in zip(numbers, answers, strict=True)]
    return Ratings.of(namespace(numbers).stack(logits), 1)


def _shift(clean: Observation, output: str) -> float:
    return float(_exact(output) - _exact(clean.output))


def _exact(output: str) -> Fraction:
    """Parse a number without rounding, since an integer may have more digits than a float."""
    return Fraction(int(output) if output.lstrip("-").isdecimal() else float(output))


class _NumberGoal(Goal):
    def findings(self, clean: Observation, edited: Observation) -> Findings:
        return Findings(measures={"change": abs(_shift(clean, edited.output))})


@dataclass(frozen=True)
class MovedNumber(_NumberGoal):
    """The number moves by at least `least`."""

    least: float = 0.0
    is_assumed: bool = False
    reads_only_the_output = True

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        change = abs(_shift(clean, edited.output))
        rounding = ROUNDING * abs(float(clean.output)) if self.is_assumed else 0
        return change > rounding and _reaches(change, self.least)

    def describe(self) -> str:
        if not self.least:
            return "the number changes"
        source = " (its spread over the test sentences; --min-change sets another)"
        return f"the number moves by {self.least:.15g} or more{source if self.is_assumed else ''}"

    def guarantee(self) -> str:
        if self.is_assumed or not self.least:
            return "the same number"
        return f"a number within {self.least:.15g} of its own"

    def screen(self, clean: Observation) -> Screen:
        return _ChangeScreen(clean, self.least)

    @property
    def is_any_change(self) -> bool:  # type: ignore[override]
        return not (self.least or self.is_assumed)

    def implies(self, other: Goal, clean: Observation) -> bool:
        if type(other) is not MovedNumber or other.is_any_change:
            return super().implies(other, clean)
        is_no_rounding = self.least > 2 * ROUNDING * abs(float(clean.output))
        return not self.is_assumed and self.least >= other.least and is_no_rounding

    def is_close(self, clean: Observation, edited: Observation) -> bool:
        gap = abs(abs(_shift(clean, edited.output)) - self.least)
        return gap <= 2 * Runtime.of(clean.model).tolerance


@dataclass(frozen=True)
class ReachedNumber(_NumberGoal):
    target: float
    broken_when = "the number reaches or passes {goal.target:.15g}"
    reads_only_the_output = True

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        start, end = sorted([float(clean.output), float(edited.output)])
        return start <= self.target <= end

    def screen(self, clean: Observation) -> Screen:
        gap = self.target - float(clean.output)
        return _ChangeScreen(clean, abs(gap), math.copysign(1, gap))


class _ChangeScreen(Screen):
    grades_answers = True

    def __init__(self, clean: Observation, needed: float, sign: float | None = None) -> None:
        """With a `sign`, only a change in that direction counts."""
        super().__init__(clean, decides=True)
        self.needed, self.sign, self.scale = needed, sign, needed or 1.0

    def _change(self, shifts: Array) -> Array:
        if self.sign is not None:
            return self.sign * shifts
        if not (is_tensor(shifts) and shifts.requires_grad):
            return abs(shifts)
        # `abs` has no slope at the clean text. Downwards is the way that typos mostly go.
        return shifts.where(shifts > Runtime.of(self.clean.model).tolerance, -shifts)

    def objective(self, ratings: Ratings, inputs: Sequence[Input]) -> Array:
        return self._change(ratings.margins[:, 0]) / self.scale - 1

    def suspects(self, ratings: Ratings) -> Array:
        slack = 2 * Runtime.of(self.clean.model).tolerance
        return self._change(ratings.margins[:, 0]) >= min(self.needed, CERTAIN) - slack

    def progress(self, reply: Reply) -> float:
        if scores_of(self.clean.model):
            return 0.0
        shift = _shift(self.clean, reply.output)
        return (abs(shift) if self.sign is None else self.sign * shift) / self.scale - 1

    def loss(self, ratings: Ratings) -> Array:
        return self._change(ratings.margins[:, 0])

    def gaps(self, logits: Array, offset: int, boundaries: int) -> Array:
        return self._change(logits[:1, 1]) - max(
            self.needed, Runtime.of(self.clean.model).tolerance
        )
