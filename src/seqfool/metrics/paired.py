"""Two runs are compared row by row. `compare` and an audit's baseline share these parts."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from typing import TypedDict, TypeVar

from seqfool.core.example import Example
from seqfool.core.result import Result
from seqfool.metrics.statistics import LEVEL, paired_p_value, rate

CLEAN = "clean"
OF_THE_MODEL = ("defence", "prefix", "seed")
"""Two runs may differ in these settings, and still face the same attacker."""

Row = TypeVar("Row", Example, Result)
Outcomes = Counter[tuple[float, float]]
"""The rows are counted by the share of a metric's edits that they withstood, before and after."""


class Difference(TypedDict):
    before: float | None
    after: float | None
    better: int
    worse: int
    p_value: float
    significant: bool


class WorseRow(TypedDict):
    id: int
    text: str
    figure: str


def keyed(rows: Iterable[Row]) -> Iterator[tuple[Hashable, Row]]:
    """Give each row a key from its text, so that the order of the rows does not matter."""
    seen: Counter[Hashable] = Counter()
    for row in rows:
        texts = (row.text, row.pair)
        seen[texts] += 1
        yield (texts, seen[texts]), row


def difference(table: Outcomes, p_value: float | None = None) -> Difference:
    """Sum up one metric. Without a `p_value`, McNemar's test gives it."""
    better = sum(rows for (old, new), rows in table.items() if new > old)
    worse = sum(rows for (old, new), rows in table.items() if new < old)
    p_value = paired_p_value(better, worse) if p_value is None else p_value
    return Difference(
        before=rate(sum(old * rows for (old, _), rows in table.items()), table.total()),
        after=rate(sum(new * rows for (_, new), rows in table.items()), table.total()),
        better=better,
        worse=worse,
        p_value=p_value,
        significant=p_value < LEVEL,
    )


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
