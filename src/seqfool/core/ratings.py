"""How a model rates an answer that it is forced to give."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from seqfool.core.arrays import Array, is_tensor, logsumexp, softplus, to_numpy

if TYPE_CHECKING:
    from torch import Tensor

CERTAIN = 1e4
"""The margin of a step that cannot go otherwise, such as padding."""


class Ratings(NamedTuple):
    """NumPy arrays of shape [row, step]. Only `differentiable` gives tensors."""

    log_probs: Array
    margins: Array
    """The forced choice's logit less the best rival's: above zero where it is the likeliest."""

    @classmethod
    def of(cls, logits: Array, choices: Array) -> "Ratings":
        """From logits [..., choice] and the forced choices [...]."""
        if is_tensor(logits):
            # Logits over a whole vocabulary are too many to copy from their device.
            return cls(*map(to_numpy, cls.differentiable(logits, choices)))
        index = np.broadcast_to(choices, logits.shape[:-1])[..., None]
        forced, rivals = np.take_along_axis(logits, index, -1)[..., 0], logits.copy()
        np.put_along_axis(rivals, index, -np.inf, -1)
        with np.errstate(all="ignore"):
            margins = (forced - rivals.max(axis=-1)).clip(-CERTAIN, CERTAIN)
            return cls(-softplus(logsumexp(rivals) - forced), margins)

    @classmethod
    def differentiable(cls, logits: "Tensor", choices: Array) -> "Ratings":
        """The same, as tensors on the CPU."""
        import torch

        index = torch.as_tensor(choices, device=logits.device).expand(logits.shape[:-1])[..., None]
        forced = logits.gather(-1, index)[..., 0]
        rivals = logits.scatter(-1, index, -torch.inf)
        # Through the odds, so that a probability within rounding of 1 keeps its gradient.
        log_probs = -torch.nn.functional.softplus(rivals.logsumexp(-1) - forced)
        return cls(log_probs.cpu(), (forced - rivals.amax(-1)).clamp(-CERTAIN, CERTAIN).cpu())

    @classmethod
    def of_margins(cls, margins: Array) -> "Ratings":
        """For steps that have one rival each."""
        return cls(-softplus(-margins), margins)

    @classmethod
    def join(cls, rows: Sequence["Ratings"]) -> "Ratings":
        """Stack one-dimensional rows of any lengths."""
        log_probs, margins = zip(*rows, strict=True)
        return cls(padded(log_probs, 0), padded(margins, CERTAIN))

    def split(self, lengths: Sequence[int]) -> list["Ratings"]:
        """Cut one-dimensional ratings into rows."""
        spans = pairwise(accumulate(lengths, initial=0))
        return [Ratings(self.log_probs[start:end], self.margins[start:end]) for start, end in spans]

    def soft_margin(self) -> Array:
        """A smooth minimum of each row's margins."""
        return -logsumexp(-self.margins)


def padded(rows: Sequence[Array], value: float) -> Array:
    """One-dimensional rows, filled on the right to the longest of them."""
    table = np.full((len(rows), max(map(len, rows))), value, rows[0].dtype)
    for number, row in enumerate(rows):
        table[number, : len(row)] = row
    return table
