"""Telling the scores of rival classes from multi-label scores and from embeddings."""

import math
from collections.abc import Sequence

import numpy as np

Vector = Sequence[float]

SUM_TOLERANCE = 0.02
"""Probabilities that were rounded, or made in half precision, miss 1 by about this much."""
ROUNDING = 1e-6


def is_in_unit_range(row: Vector) -> bool:
    return all(-ROUNDING <= value <= 1 + ROUNDING for value in row)


def sums_to_one(row: Vector) -> bool:
    return is_in_unit_range(row) and abs(sum(row) - 1) <= SUM_TOLERANCE


def is_embedding_wide(width: int) -> bool:
    """Whether so many outputs suggest an embedding: 256 or more, or 64, 96, 128 and so on."""
    return width >= 256 or (width >= 64 and width % 32 == 0)


def _are_log_probabilities(rows: Sequence[Vector]) -> bool:
    return all(abs(np.logaddexp.reduce(row)) <= SUM_TOLERANCE for row in rows)


def are_rivals(rows: Sequence[Vector]) -> bool:
    """Whether logits show that they choose one class, where they might be multi-label."""
    # As in [0.5, score].
    has_a_threshold = len(rows[0]) == 2 and any(
        min(column) == max(column) >= 0 for column in zip(*rows, strict=True)
    )
    has_one_on = all(sum(value > 0 for value in row) == 1 for row in rows)
    return has_a_threshold or has_one_on or _are_log_probabilities(rows)


def are_mostly_off(rows: Sequence[Vector]) -> bool:
    """Whether logits look multi-label, as most rows have none above 0."""
    off = sum(max(row) < 0 for row in rows)
    return off > len(rows) / 2 and not _are_log_probabilities(rows)


def are_embeddings(rows: Sequence[Vector]) -> bool:
    """Whether rows that are not probabilities look like embeddings: wide, or of unit length."""
    if is_embedding_wide(len(rows[0])):
        return not _are_log_probabilities(rows)
    # A row such as [0, -1] has length 1 too, so one row alone proves little.
    spread = {tuple(row) for row in rows if np.count_nonzero(row) > 1}
    return len(spread) > 1 and all(abs(math.hypot(*row) - 1) < 2e-3 for row in rows)


class MultiLabelSigns:
    """Watches rows of scores from 0 to 1 for signs that each label is scored by itself."""

    def __init__(self) -> None:
        self._saw_no_label = self._saw_first_label = False

    def found_in(self, row: Vector) -> bool:
        if min(row) < -ROUNDING:
            return False
        # A row of zeros and a row for the first label have the same argmax, so a change from one to
        # the other would be missed.
        if not any(row):
            self._saw_no_label = True
        if row[0] > 0:
            self._saw_first_label = True
        if self._saw_no_label and self._saw_first_label:
            return True
        if sums_to_one(row) or not is_in_unit_range(row):
            return False
        if len(row) == 2 and 0.5 in row:
            return False  # One score beside its threshold.
        fractions = sum(0 < value < 1 for value in row)
        ones = sum(value == 1 for value in row)
        return fractions > 1 or ones > 1
