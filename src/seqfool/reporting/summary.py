"""A run's figures, gathered one result at a time."""

from collections import Counter
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

from seqfool.core.result import FORMAT_VERSION, STATUSES, Result

MAX_CONFUSIONS = 10_000


def wilson_interval(successes: int, trials: int) -> list[float] | None:
    """The 95% interval of a rate."""
    from scipy.stats import binomtest  # Slow to import, and one text needs no interval.

    if not trials:
        return None
    return [float(end) for end in binomtest(successes, trials).proportion_ci(method="wilson")]


def label_order_warning(confusion: Counter[tuple[str, str]], right: int) -> str | None:
    """From counts of (label, output): whether renaming the labels would fit far better."""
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


class Tally:
    def __init__(self, task: str) -> None:
        self.task, self.rows = task, 0
        self.counts: Counter[str] = Counter()
        self.distances: Counter[int] = Counter()
        self.outcomes: Counter[str] = Counter()
        self.confusion: Counter[tuple[str, str]] = Counter()
        self.labelled = self.wrong = 0
        self.totals = dict.fromkeys(("levenshtein", "queries", "gradients", "seconds"), 0.0)

    def add(self, result: Result) -> None:
        self.rows += 1
        self.counts[result.status] += 1
        if result.correct is not None:
            self.labelled += 1
            self.wrong += not result.correct
            if self.task == "classification" and len(self.confusion) < MAX_CONFUSIONS:
                self.confusion[str(result.label), str(result.output)] += 1
        if result.status in ("success", "failed", "robust"):
            for name in self.totals:
                self.totals[name] += getattr(result, name) or 0
        if result.distance:
            self.distances[result.distance] += 1
        if result.outcome:
            self.outcomes[result.outcome] += 1

    def live_counts(self) -> str:
        return ", ".join(f"{self.counts[s]} {s}" for s in STATUSES if self.counts[s])

    def label_warning(self) -> str | None:
        return label_order_warning(self.confusion, self.labelled - self.wrong)

    def summary(self) -> dict[str, Any]:
        successes, answered = self.counts["success"], self.rows - self.counts["error"]
        attacked, right = answered - self.counts["skipped"], answered - self.wrong
        budgets = range(1, max(self.distances, default=0) + 1)
        within = accumulate(self.distances[budget] for budget in budgets)
        totals = self.totals
        return {
            "format_version": FORMAT_VERSION,
            "rows": self.rows,
            "labelled": self.labelled,
            "attacked": attacked,
            "counts": {status: self.counts[status] for status in STATUSES},
            "clean_accuracy": _ratio(right, answered),
            "accuracy_under_attack": _ratio(right - successes, answered),
            "success_rate": _ratio(successes, attacked),
            "success_interval": wilson_interval(successes, attacked),
            "success_by_edits": {
                str(b): n / attacked for b, n in zip(budgets, within, strict=True)
            },
            "outcomes": dict(sorted(self.outcomes.items())),
            "mean_edits": _ratio(sum(d * n for d, n in self.distances.items()), successes),
            "mean_levenshtein": _ratio(totals["levenshtein"], successes),
            "mean_queries": _ratio(totals["queries"], attacked),
            "mean_gradients": _ratio(totals["gradients"], attacked),
            "mean_passes": _ratio(totals["queries"] + 2 * totals["gradients"], attacked),
            "mean_seconds": _ratio(totals["seconds"], attacked),
            "seconds": totals["seconds"],
            "warnings": list(filter(None, [self.label_warning()])),
        }


def _ratio(part: float, whole: int) -> float | None:
    return part / whole if whole else None


def summarise(results: Iterable[Result], task: str) -> dict[str, Any]:
    tally = Tally(task)
    for result in results:
        tally.add(result)
    return tally.summary()
