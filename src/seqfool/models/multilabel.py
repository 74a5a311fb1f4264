"""Models that score each label by itself."""

import math
from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from seqfool.core.arrays import (
    Array,
    against_zero,
    best_first,
    sigmoid,
    to_numpy,
)
from seqfool.core.capabilities import Scores
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.ratings import Ratings
from seqfool.core.replies import TOP, Answer, Reply
from seqfool.core.result import Likely
from seqfool.models.batching import settle_near_ties
from seqfool.tasks.multilabel import MultiLabel, answer_of


class MultiLabelModel(Model, Scores):
    task = MultiLabel()
    threshold = 0.5

    @property
    def reading(self) -> str:  # type: ignore[override]
        return f"{len(self.labels)} labels, each on if its probability is above {self.threshold:g}"

    @property
    def threshold_logit(self) -> float:
        return math.log(self.threshold) - math.log1p(-self.threshold)

    @abstractmethod
    def label_logits(self, inputs: Sequence[Input]) -> Array:
        """[row, label]"""

    def steps_of(self, logits: Array) -> Array:
        """From [..., label] to [..., label, 2]: each label is a choice between off and on."""
        return against_zero(logits - self.threshold_logit)

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        def run(rows: Sequence[Input]) -> list[tuple[Reply, float]]:
            return list(map(self._reply, to_numpy(self.label_logits(rows))))

        return settle_near_ties(inputs, run, self.tolerance)

    def _reply(self, logits: Array) -> tuple[Reply, float]:
        margins = self.steps_of(logits)[:, 1]
        on = sorted(label for label, margin in zip(self.labels, margins, strict=True) if margin > 0)
        shares = sigmoid(logits)
        ranked = best_first(shares, TOP)
        top = [Likely(answer=self.labels[n], probability=float(shares[n])) for n in ranked]
        return Reply(answer_of(self.labels, on), top, value=on), float(abs(margins).min())

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        forced = np.array([answer.tokens for answer in answers])
        return Ratings.of(self.steps_of(self.label_logits(inputs)), forced)
