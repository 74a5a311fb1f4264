"""Rating in batches, for a model that has no such checks of its own."""

import math
from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from seqfool.core.capabilities import Scores
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.ratings import Ratings
from seqfool.core.replies import Answer
from seqfool.models import noise
from seqfool.models.batching import run_in_batches
from seqfool.models.shortcuts import Shortcuts, margin_error

Forced = tuple[Input, Answer]


def ratings_of(logits: Sequence[Tensor], answers: Sequence[Answer]) -> Ratings:
    """From each row's own logits [1, choice]."""
    rows = zip(logits, answers, strict=True)
    return Ratings.join([Ratings.of(own, torch.tensor(answer.tokens)) for own, answer in rows])


class CheckedBatches(Model, Scores):
    """Its batches are used only while they agree with rows that run alone."""

    def __init__(self, source: Model, module: nn.Module | None) -> None:
        self.name, self.device, self.batch_size = source.name, source.device, source.batch_size
        self.shortcuts, self._module = Shortcuts(), module
        self._measured_as_coarse: bool | None = None

    @abstractmethod
    def batch_logits(self, rows: list[Forced]) -> list[Tensor]:
        """[1, choice] for each row."""

    @abstractmethod
    def probes(self) -> list[Forced]:
        """Rows to measure the noise on."""

    def lengths(self, inputs: Sequence[Input]) -> list[int]:
        return [1] * len(inputs)

    def measure_noise(self) -> None:
        module = self._module
        coarse = module is not None and noise.rounds_coarsely(module, torch.device(self.device))
        if coarse == self._measured_as_coarse:
            return
        try:
            rows = self.probes()
            together = zip(self.batch_logits(rows), rows, strict=True)
            seen = max(margin_error(logits, self._alone(row)) for logits, row in together)
        except Exception:  # A model that fails on a probe may still read the user's own rows.
            seen = math.inf
        self.shortcuts, self._measured_as_coarse = Shortcuts(), coarse
        self.tolerance = noise.LEAST_COARSE_TOLERANCE if coarse else noise.LEAST_TOLERANCE
        is_rounding = math.isfinite(seen) and (coarse or seen <= noise.MOST_ROUNDING_NOISE)
        if is_rounding and not (module is not None and noise.scales_by_batch(module)):
            self.tolerance = max(self.tolerance, noise.SAFETY * seen)
        else:
            self.shortcuts.allowed = False

    def _alone(self, row: Forced) -> Tensor:
        return self.batch_logits([row])[0]

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        def run(batch: list[tuple[Forced, int]]) -> list[Tensor]:
            rows, lengths = [row for row, _ in batch], [length for _, length in batch]
            ways = {"batches": self.batch_logits}
            return list(self.shortcuts.run(rows, lengths, ways, self._alone, self.tolerance))

        rows = list(zip(zip(inputs, answers, strict=True), self.lengths(inputs), strict=True))
        return ratings_of(run_in_batches(self, rows, run, lambda row: row[1]), answers)
