"""For models that decide on a label by their own rule, and whose scores only steer a search."""

import torch
from torch import Tensor, nn

from seqfool.core.ratings import Ratings

LEAST_MARGIN = 0.01
"""Above the tolerance, since a decision that has been made is no near-tie."""


def decided_ratings(is_given: Tensor, leads: Tensor) -> Ratings:
    """Margins [row, step] that are above zero where the answer was given, and rise with `leads`."""
    sizes = LEAST_MARGIN + nn.functional.softplus(torch.where(is_given, leads, -leads).float())
    margins = torch.where(is_given, sizes, -sizes)
    return Ratings(nn.functional.logsigmoid(margins), margins)
