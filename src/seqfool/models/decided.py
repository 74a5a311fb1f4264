"""For models that decide on a label by their own rule, and whose scores only steer a search."""

import numpy as np

from seqfool.core.arrays import (
    Array,
    softplus,
)
from seqfool.core.ratings import Ratings

LEAST_MARGIN = 0.01
"""Above the tolerance, since a decision that has been made is no near-tie."""


def decided_ratings(is_given: Array, leads: Array) -> Ratings:
    """Margins [row, step] that are above zero where the answer was given, and rise with `leads`."""
    with np.errstate(over="ignore"):
        sizes = LEAST_MARGIN + softplus(np.where(is_given, leads, -leads).astype(np.float32))
    return Ratings.of_margins(np.where(is_given, sizes, -sizes))
