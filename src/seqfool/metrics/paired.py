"""Two runs are compared row by row. `compare` and an audit's baseline share these parts."""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable
from typing import NotRequired, TypedDict

from seqfool.core.conversation import MESSAGES, earlier_turns
from seqfool.core.example import Example
from seqfool.core.result import Result
from seqfool.metrics.statistics import LEVEL, paired_p_value, rate

CLEAN = "clean"
OF_THE_MODEL = ("defence", "prefix", "seed")
"""Two runs may differ in these settings, and still face the same attacker."""

Row = Example | Result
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
    answers: NotRequired[list[str]]
    """Against a baseline, these are its answer and the new model's, clean and edited."""


def paired_places(olds: Iterable[Row], news: Iterable[Row]) -> dict[int, int]:
    """Map the place of each new row to that of the old one with its text and its history.

    A result has no history if the model read none, or if the row was in error. Any then fits it.
    """
    waiting: defaultdict[Hashable, dict[str | None, deque[int]]] = defaultdict(dict)
    for place, row in enumerate(olds):
        waiting[row.text, row.pair].setdefault(_history(row), deque()).append(place)
    found, left = {}, []
    for place, row in enumerate(news):
        same_text, history = waiting[row.text, row.pair], _history(row)
        if same_text.get(history):
            found[place] = same_text[history].popleft()
        else:
            left.append((place, same_text, history))
    for place, same_text, history in left:
        fitting = [own for other, own in same_text.items() if own and None in (history, other)]
        if fitting:
            found[place] = min(fitting).popleft()
    return dict(sorted(found.items()))


def _history(row: Row) -> str | None:
    return earlier_turns(row.columns) if MESSAGES in row.columns else None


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
