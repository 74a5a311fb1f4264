"""Precision, recall and F1 of sets, such as labels or entities."""

from collections.abc import Hashable, Iterable, Set

from seqfool.core.task import Evaluation
from seqfool.metrics.intervals import rate


def match_figures(pairs: Iterable[tuple[Set[Hashable], Set[Hashable]]]) -> Evaluation:
    """Over all rows together (micro-averaged), from what was found and expected in each."""
    found = expected = right = 0
    for own, wanted in pairs:
        found, expected, right = found + len(own), expected + len(wanted), right + len(own & wanted)
    return Evaluation(
        precision=rate(right, found),
        recall=rate(right, expected),
        f1=rate(2 * right, found + expected),
    )
