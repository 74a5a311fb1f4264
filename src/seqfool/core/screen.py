"""A goal's shortcuts for one row: how to rank candidates, and which of them cannot succeed."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from seqfool.core.arrays import (
    Array,
    namespace,
)
from seqfool.core.inputs import Input
from seqfool.core.observation import Observation
from seqfool.core.ratings import Ratings
from seqfool.core.replies import Answer, Reply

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
