"""Models that score each label by itself."""

import math
from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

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
    def label_logits(self, inputs: Sequence[Input]) -> Tensor:
        """[row, label]"""

    def steps_of(self, logits: Tensor) -> Tensor:
        """From [..., label] to [..., label, 2]: each label is a choice between off and on."""
        return nn.functional.pad((logits - self.threshold_logit)[..., None], (1, 0))

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        return settle_near_ties(
            inputs, lambda rows: list(map(self._reply, self.label_logits(rows))), self.tolerance
        )

    def _reply(self, logits: Tensor) -> tuple[Reply, float]:
        margins = self.steps_of(logits)[:, 1]
        on = sorted(label for label, margin in zip(self.labels, margins, strict=True) if margin > 0)
        best = logits.sigmoid().topk(min(TOP, len(logits)))
        ranked = zip(best.indices.tolist(), best.values.tolist(), strict=True)
        top = [Likely(answer=self.labels[number], probability=p) for number, p in ranked]
        return Reply(answer_of(self.labels, on), top, value=on), float(margins.abs().min())

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        forced = torch.tensor([answer.tokens for answer in answers])
        return Ratings.of(self.steps_of(self.label_logits(inputs)), forced)
