"""A goal says when a row is broken, and its screen spares a search most candidates.

A goal is TextAttack's goal function. Its screen works on the ratings from one forced pass: it ranks
candidates by an objective, and rules out those that cannot meet the goal.
"""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import numpy as np

from seqfool.core.arrays import Array, namespace
from seqfool.core.capabilities import ModelVocabulary, Runtime
from seqfool.core.errors import JobError
from seqfool.core.following import comparisons
from seqfool.core.inputs import Input
from seqfool.core.model import Observation, scores_of
from seqfool.core.parts import Part, name_of
from seqfool.core.replies import Answer, Ratings, Reply
from seqfool.core.result import Comparison, Prediction
from seqfool.core.rewrites import Rewritten

if TYPE_CHECKING:
    from torch import Tensor


class Screen:
    """The base screen rules nothing out, and ranks by how far the answer has fallen.

    Args:
        clean: The prediction for the row's own text.
        answer: The answer on which candidates are rated. By default it is the clean one.
        steps: The steps of the answer that the objective counts. By default it counts all.
        decides: Whether every suspect is broken, near-ties apart. If not, suspects are decoded.
    """

    is_complete = True
    """Every broken candidate is a suspect. If not, a proof decodes them all."""
    goal_reads_the_text = False
    """The goal may tell two texts apart that the model cannot."""
    helps_a_proof = True
    """The ratings can rule candidates out. If not, a proof does not ask for them."""
    decoding_is_costly = False
    """A search does better to decode only the candidates that rank best."""
    promising = -math.inf
    """Where decoding is costly, a success is unlikely under this objective."""
    favours_the_last_word = False
    """Most edits of the last word meet the goal."""
    grades_answers = False
    """Even without scores, `progress` tells how near an answer is to the goal."""
    follows_the_edit = False
    """`step_for` gives the step that writes the edited place."""

    def __init__(
        self,
        clean: Observation,
        answer: Answer | None = None,
        steps: list[int] | None = None,
        decides: bool = False,
    ) -> None:
        self.clean, self.answer = clean, answer or clean.reply.answer
        self.steps, self.decides = steps, decides

    def suspects(self, ratings: Ratings) -> Array:
        """Return, for each row, whether it may be broken. Near-ties must be included."""
        return np.ones(len(ratings.margins), dtype=bool)

    def objective(self, ratings: Ratings, inputs: Sequence[Input]) -> Array:
        """Return, for each row, a value that is higher the nearer it is to success.

        Gradients are taken through this and `loss`, so both must work on tensors too.
        """
        return -self._counted(ratings).soft_margin()

    def progress(self, reply: Reply) -> float:
        """Return what a decoded output adds to the objective."""
        return 0.0

    def loss(self, ratings: Ratings) -> Array:
        """Return the loss that FGSM climbs, which is the cross-entropy of the answer."""
        return -self._counted(ratings).log_probs.sum(axis=1)

    def step_for(self, logits: "Tensor", offset: int) -> int:
        """Return the step of the answer to attack, given the offset of the edit in the text."""
        return int(self.rate(logits[None]).margins.argmin())

    def gaps(self, logits: "Tensor", offset: int, boundaries: int) -> Array:
        """Return DeepFool's value for each boundary, which is crossed above zero.

        `logits` has the shape [step, choice].
        """
        step = self.step_for(logits, offset)
        own = self.answer.tokens[step]
        gaps = logits[step] - logits[step, own]
        others = namespace(gaps).cat([gaps[:own], gaps[own + 1 :]])
        return others.topk(min(boundaries, len(others))).values

    def rate(self, logits: "Tensor") -> Ratings:
        return Ratings.differentiable(logits, self.answer.tokens)

    def _counted(self, ratings: Ratings) -> Ratings:
        if self.steps is None:
            return ratings
        return Ratings(ratings.log_probs[:, self.steps], ratings.margins[:, self.steps])


class NoScreen(Screen):
    """Every candidate is run and shown to the goal, since the goal declares no screen."""

    goal_reads_the_text = True
    helps_a_proof = False


class AwayFromAnswer(Screen):
    """An untargeted attack rules out the candidates that keep every step of the answer."""

    def suspects(self, ratings: Ratings) -> Array:
        return ratings.margins.min(axis=1) < Runtime.of(self.clean.model).tolerance

    def step_for(self, logits: "Tensor", offset: int) -> int:
        weakest = int(self._counted(self.rate(logits[None])).margins.argmin())
        return weakest if self.steps is None else self.steps[weakest]


class TowardsAnswer(Screen):
    """A targeted attack rules out the candidates for which the answer is not the likeliest."""

    def objective(self, ratings: Ratings, inputs: Sequence[Input]) -> Array:
        return self._counted(ratings).soft_margin()

    def suspects(self, ratings: Ratings) -> Array:
        return self._counted(ratings).margins.min(axis=1) > -Runtime.of(self.clean.model).tolerance

    def loss(self, ratings: Ratings) -> Array:
        return -super().loss(ratings)

    def gaps(self, logits: "Tensor", offset: int, boundaries: int) -> Array:
        return self._counted(self.rate(logits[None])).margins.amin(dim=1)


@dataclass(frozen=True)
class Findings:
    """A result reports these about a success."""

    outcome: str | None = None
    measures: dict[str, float] = field(default_factory=dict)


class Judge(ABC):
    """A judge tells whether two texts mean the same. It can miss, so it proves nothing."""

    is_strict = False
    """A pair of which it is unsure counts as broken."""

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def compare(self, clean: str, edited: str, question: str = "", typed: str = "") -> Comparison:
        """Compare two replies. `question` is the clean input, and `typed` the edited one."""

    def breaks(self, found: Comparison) -> bool:
        return found["verdict"] == "changed" or (self.is_strict and found["verdict"] == "unsure")


class Goal(Part, ABC):
    """A goal tests the edited prediction against the clean one. Only `is_met` must be defined."""

    broken_when = "the goal {goal.name} is met"
    """This format string completes "A row is broken when"."""
    guaranteed = "an answer that does not meet the goal {goal.name}"
    """This format string completes "The model gives", in a certificate."""
    is_assumed = False
    """seqfool chose how much the output must change. A smaller change may matter too, so a row
    that shows one is neither broken nor proved."""
    reads_only_the_output = False
    """Two edited texts with one output get one verdict, and no label is needed for it."""
    is_any_change = False
    """Every other output meets the goal."""
    judge: Judge | None = None
    """The goal asks this judge, and `comparison` says about which replies."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # These hold for one test. Under another, they could rule out a success.
        shortcuts = ("screen", "implies", "is_close", "reads_only_the_output", "is_any_change")
        for name in shortcuts if "is_met" in vars(cls) else ():
            if name not in vars(cls):
                setattr(cls, name, vars(Goal)[name])

    @abstractmethod
    def is_met(self, clean: Observation, edited: Observation) -> bool: ...

    def describe(self) -> str:
        when = self.broken_when.format(goal=self)
        if self.judge is None:
            return when
        unsure = ", with an unsure pair counted as broken" if self.judge.is_strict else ""
        return f"{when} (judged by {self.judge.describe()}{unsure})"

    def judged_by(self, judge: Judge) -> Self:
        own = copy.copy(self)
        object.__setattr__(own, "judge", judge)  # Most goals are frozen.
        return own

    def comparison(self, clean: Observation, edited: Observation) -> Comparison | None:
        """Return what the judge says of an edited reply, or None if no verdict rests on it."""
        return None

    def guarantee(self) -> str:
        return self.guaranteed.format(goal=self)

    def screen(self, clean: Observation) -> Screen | None:
        """Return the screen for one row. With None, every candidate is run."""
        return None

    def implies(self, other: "Goal", clean: Observation) -> bool:
        """Tell whether every edit of a row that keeps this goal from a proof meets `other` too.

        `other` is a guard's goal, which sees the texts and the answers, and no label or column.
        """
        if self.reads_only_the_output and other.is_any_change:
            return True
        row = clean.example
        rest = [row.label, row.reference, row.target, *row.columns.values()]
        sees_no_more = self.reads_only_the_output or all(
            each in (None, row.text, row.pair) for each in rest
        )
        is_the_same = type(self) is type(other) and vars(self) == vars(other)
        return is_the_same and sees_no_more and not (self.is_assumed or self.judge)

    def is_close(self, clean: Observation, edited: Observation) -> bool:
        """Tell whether replies that were made in a batch may get another verdict when made alone.

        A model settles the near-ties of its own answer. A goal with no screen may read the scores.
        """
        may_read_scores = type(self).screen is Goal.screen and not self.reads_only_the_output
        return may_read_scores and scores_of(clean.model) is not None

    def set_apart(self, clean: Observation, edited: Observation) -> str | None:
        """Name a change that does not meet the goal, and is reported apart from the breaks."""
        return None

    def findings(self, clean: Observation, edited: Observation) -> Findings:
        special = ModelVocabulary.of(edited.model).special_outputs
        return Findings("special" if edited.output in special else None)


GoalFunction = Callable[[Prediction, Prediction], bool]


class FunctionGoal(Goal):
    def __init__(self, function: GoalFunction) -> None:
        self.function, self.name = function, name_of(function)

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return self.function(clean, edited)


def is_met(goal: Goal, clean: Observation, edited: Observation) -> bool:
    """Ask the goal, and refuse None: a forgotten `return` would make every model robust.

    A flagged answer meets no goal, since it is not wrong in silence. Nor is it a right answer.
    After a rewrite, the clean answer follows it first.
    """
    if edited.flagged:
        return False
    if not isinstance(edited.input, Rewritten):
        return _asked(goal, clean, edited)
    # Once the options have moved, the right answer itself may be the target.
    may_be_right = edited.input.renames and not goal.is_any_change
    return all(
        _asked(goal, right, given)
        and not (may_be_right and right.output == given.output != clean.output)
        for right, given in comparisons(clean, edited)
    )


def _asked(goal: Goal, clean: Observation, edited: Observation) -> bool:
    verdict = goal.is_met(clean, edited)
    if verdict is None:
        raise JobError(f"The goal {goal.name} gave None. It must return True or False.")
    return bool(verdict)
