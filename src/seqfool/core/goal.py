"""What counts as broken.

A goal's shortcuts for one row: how to rank candidates, and which of them cannot succeed.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from seqfool.core.arrays import (
    Array,
    namespace,
)
from seqfool.core.errors import JobError
from seqfool.core.inputs import Input
from seqfool.core.model import Model, Observation
from seqfool.core.parts import Part, name_of
from seqfool.core.replies import Answer, Ratings, Reply
from seqfool.core.result import Prediction

if TYPE_CHECKING:
    from torch import Tensor


class Screen:
    """By default it rules nothing out, and ranks by how far the clean answer has fallen."""

    decides = False
    """Whether every suspect is broken, near-ties apart. If not, suspects are decoded."""
    is_complete = True
    """Whether every broken candidate is a suspect. If not, a proof decodes them all."""
    goal_reads_the_text = False
    """Whether two texts that the model cannot tell apart may differ to the goal."""
    helps_a_proof = True
    """If not, a proof does without the ratings."""
    decoding_is_costly = False
    """Whether a search does better to decode only the candidates that rank best."""
    promising = -math.inf
    """Where decoding is costly, the objective under which a success is unlikely."""
    favours_the_last_word = False
    """Whether most edits of the last word meet the goal."""
    follows_the_edit = False
    """Whether `step_for` gives the step that writes the edited place."""

    def __init__(self, clean: Observation) -> None:
        self.clean = clean
        self.answer: Answer = clean.reply.answer
        """The answer that candidates are rated on."""

    def suspects(self, ratings: Ratings) -> Array:
        """For each row, whether it may be broken. Near-ties must be included."""
        return np.ones(len(ratings.margins), dtype=bool)

    def objective(self, ratings: Ratings, inputs: Sequence[Input]) -> Array:
        """For each row, a value that is higher the nearer it is to success.

        Gradients are taken through this and `loss`, so both must work on tensors too.
        """
        return -ratings.soft_margin()

    def progress(self, reply: Reply) -> float:
        """What a decoded output adds to the objective."""
        return 0.0

    def loss(self, ratings: Ratings) -> Array:
        """What FGSM climbs: the cross-entropy of the answer."""
        return -ratings.log_probs.sum(axis=1)

    def step_for(self, logits: "Tensor", offset: int) -> int:
        """The step of the answer to attack, given the offset of the edit in the text."""
        return int(self.rate(logits[None]).margins.argmin())

    def gaps(self, logits: "Tensor", offset: int, rivals: int) -> Array:
        """For DeepFool: one value a boundary, from logits [step, choice]. Crossed above zero."""
        step = self.step_for(logits, offset)
        own = self.answer.tokens[step]
        gaps = logits[step] - logits[step, own]
        others = namespace(gaps).cat([gaps[:own], gaps[own + 1 :]])
        return others.topk(min(rivals, len(others))).values

    def rate(self, logits: "Tensor") -> Ratings:
        return Ratings.differentiable(logits, self.answer.tokens)


class NoScreen(Screen):
    """For a goal that declares none. Every candidate is run and shown to the goal."""

    goal_reads_the_text = True
    helps_a_proof = False


@dataclass(frozen=True)
class Findings:
    """What a result says about a success."""

    outcome: str | None = None
    measures: dict[str, float] = field(default_factory=dict)


class Goal(Part, ABC):
    """A test of the clean and the edited prediction. Only `is_met` must be defined."""

    is_assumed = False
    """Whether seqfool chose how much the output must change. A smaller change may matter too, so
    a row that shows one is neither broken nor proved."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # A screen is made for one test. Under another, it could rule out a success.
        if "is_met" in vars(cls) and "screen" not in vars(cls):
            cls.screen = Goal.screen  # type: ignore[method-assign]

    @abstractmethod
    def is_met(self, clean: Observation, edited: Observation) -> bool: ...

    def describe(self) -> str:
        """It completes "A row is broken when"."""
        return f"the goal {self.name} is met"

    def guarantee(self) -> str:
        """What a model gives while the goal is not met, for a certificate."""
        return f"an answer that does not meet the goal {self.name}"

    def check(self, model: Model) -> None:
        """Raise an InputError if the goal does not fit the model."""

    def screen(self, clean: Observation) -> Screen | None:
        """Shortcuts for one row. With None, every candidate is run."""
        return None

    def findings(self, clean: Observation, edited: Observation) -> Findings:
        return Findings("special" if edited.output in edited.model.special_outputs else None)


GoalFunction = Callable[[Prediction, Prediction], bool]


class FunctionGoal(Goal):
    def __init__(self, function: GoalFunction) -> None:
        self.function, self.name = function, name_of(function)

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return self.function(clean, edited)


def is_met(goal: Goal, clean: Observation, edited: Observation) -> bool:
    """`goal.is_met`, checked. A forgotten `return` would otherwise make every model robust."""
    verdict = goal.is_met(clean, edited)
    if verdict is None:
        raise JobError(f"The goal {goal.name} gave None. It must return True or False.")
    return bool(verdict)
