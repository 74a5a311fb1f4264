"""How a model rates an answer that it is forced to give."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

CERTAIN = 1e4
"""The margin of a step that cannot go otherwise, such as padding."""


class Ratings(NamedTuple):
    """Tensors of shape [row, step]."""

    log_probs: Tensor
    margins: Tensor
    """The forced choice's logit less the best rival's: above zero where it is the likeliest."""

    @classmethod
    def of(cls, logits: Tensor, choices: Tensor) -> "Ratings":
        """From logits [..., choice] and the forced choices [...]."""
        index = choices.to(logits.device).expand(logits.shape[:-1])[..., None]
        forced = logits.gather(-1, index)[..., 0]
        rivals = logits.scatter(-1, index, -torch.inf)
        # Through the odds, so that a probability within rounding of 1 keeps its gradient.
        log_probs = -torch.nn.functional.softplus(rivals.logsumexp(-1) - forced)
        return cls(log_probs.cpu(), (forced - rivals.amax(-1)).clamp(-CERTAIN, CERTAIN).cpu())

    @classmethod
    def join(cls, rows: Sequence["Ratings"]) -> "Ratings":
        """Stack one-dimensional rows of any lengths."""
        log_probs, margins = zip(*rows, strict=True)
        return cls(
            pad_sequence(list(log_probs), batch_first=True),
            pad_sequence(list(margins), batch_first=True, padding_value=CERTAIN),
        )

    def split(self, lengths: Sequence[int]) -> list["Ratings"]:
        """Cut one-dimensional ratings into rows."""
        parts = (tensor.split_with_sizes(list(lengths)) for tensor in self)
        return [Ratings(*row) for row in zip(*parts, strict=True)]

    def soft_margin(self) -> Tensor:
        """A smooth minimum of each row's margins."""
        return -(-self.margins).logsumexp(dim=-1)
