"""Signs that a file's labels do not fit the model."""

from collections import Counter
from collections.abc import Iterable

from seqfool.core.task import Answered
from seqfool.metrics.intervals import wilson_interval

MAX_CONFUSIONS = 10_000

Confusion = Counter[tuple[str, str]]
"""Counts of (label, output)."""


def label_order_warning(confusion: Confusion, right: int) -> str | None:
    """A warning if renaming the labels would fit far better."""
    usual: dict[str, str] = {}
    for (label, output), _ in confusion.most_common():
        usual.setdefault(label, output)
    rows, fitting = confusion.total(), sum(confusion[pair] for pair in usual.items())
    if rows < 4 or fitting - right < 0.3 * rows or len(set(usual.values())) < len(usual):
        return None
    mapping = ",".join(f"{label}={output}" for label, output in sorted(usual.items()))
    return (
        f"Clean accuracy is only {right / rows:.0%} on {rows} rows: the labels may be in another "
        f"order than the model's. With --label-map {mapping} it would be {fitting / rows:.0%}."
    )


def label_order_warning_of(rows: Iterable[Answered]) -> str | None:
    confusion: Confusion = Counter()
    right = 0
    for row in rows:
        if row["output"] is not None and len(confusion) < MAX_CONFUSIONS:
            confusion[row["truth"], row["output"]] += 1
        if row["correct"]:
            right += 1
    return label_order_warning(confusion, right)


def is_at_chance(confusion: Confusion, right: int, labelled: int) -> bool:
    """Whether always giving the commonest label might do as well as the model."""
    labels: Counter[str] = Counter()
    for (label, _), count in confusion.items():
        labels[label] += count
    interval = wilson_interval(right, labelled)
    if len(labels) < 2 or not interval or right == labelled:
        return False
    return interval[0] <= max(labels.values()) / labels.total()
