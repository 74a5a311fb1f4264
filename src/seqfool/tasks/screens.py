"""The two screens that several tasks share."""

from collections.abc import Sequence

from seqfool.core.arrays import (
    Array,
)
from seqfool.core.goal import Screen
from seqfool.core.inputs import Input
from seqfool.core.replies import Ratings


class AwayFromAnswer(Screen):
    """Rules out the candidates for which every step of the clean answer is still the likeliest."""

    def suspects(self, ratings: Ratings) -> Array:
        return ratings.margins.min(axis=1) < self.clean.model.tolerance


class TowardsAnswer(Screen):
    """Rules out the candidates for which `answer` is not the likeliest, at the steps `steps`."""

    steps: slice | list[int] = slice(None)

    def _chosen(self, ratings: Ratings) -> Ratings:
        return Ratings(ratings.log_probs[:, self.steps], ratings.margins[:, self.steps])

    def objective(self, ratings: Ratings, inputs: Sequence[Input]) -> Array:
        return self._chosen(ratings).soft_margin()

    def suspects(self, ratings: Ratings) -> Array:
        return self._chosen(ratings).margins.min(axis=1) > -self.clean.model.tolerance

    def loss(self, ratings: Ratings) -> Array:
        return self._chosen(ratings).log_probs.sum(axis=1)

    def gaps(self, logits: Array, offset: int, rivals: int) -> Array:
        return self._chosen(self.rate(logits[None])).margins.amin(dim=1)
