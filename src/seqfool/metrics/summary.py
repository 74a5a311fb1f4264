"""A run's figures, gathered one result at a time."""

from collections import Counter
from collections.abc import Iterable
from itertools import accumulate
from typing import TypedDict

from seqfool.core.crashes import CRASHED
from seqfool.core.phrases import counted
from seqfool.core.result import (
    CHANGED_BY_DEFENCE,
    FORMAT_VERSION,
    STATUSES,
    Result,
    is_robust_untested,
)
from seqfool.core.task import Task
from seqfool.metrics.intervals import Interval, rate, wilson_interval
from seqfool.metrics.labels import MAX_CONFUSIONS, Confusion, label_order_warning

ATTACKED = ("success", "failed", "robust")
FEWEST_ROWS_FOR_ONE_ANSWER = 5


class Summary(TypedDict):
    """The fields are described in docs/runs.md."""

    format_version: int
    rows: int
    labelled: int
    attacked: int
    counts: dict[str, int]
    clean_accuracy: float | None
    accuracy_under_attack: float | None
    success_rate: float | None
    success_interval: Interval
    success_by_edits: dict[str, float]
    outcomes: dict[str, int]
    fell_short: int
    mean_edits: float | None
    mean_levenshtein: float | None
    mean_queries: float | None
    mean_gradients: float | None
    mean_passes: float | None
    mean_seconds: float | None
    seconds: float
    warnings: list[str]


class Tally:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.counts: Counter[str] = Counter()
        self.distances: Counter[int] = Counter()
        self.outcomes: Counter[str] = Counter()
        self.confusion: Confusion = Counter()
        self.labelled = self.labelled_right = self.wrong = self.lost = self.fell_short = 0
        self.levenshtein = self.queries = self.gradients = 0
        self.seconds = 0.0
        self._first_crash: str | None = None
        self._remarks: set[str] = set()
        self._outputs: set[str] = set()
        """Up to two of the clean answers."""

    @property
    def rows(self) -> int:
        return self.counts.total()

    @property
    def attacked(self) -> int:
        return sum(self.counts[status] for status in ATTACKED)

    def add(self, result: Result) -> None:
        self.counts[result.status] += 1
        self._remarks.update(filter(self.task.is_remark, result.notes))
        if result.status != "error" and result.output is not None and len(self._outputs) < 2:
            self._outputs.add(result.output)
        if result.correct is not None and CHANGED_BY_DEFENCE not in result.notes:
            self.labelled += 1
            self.labelled_right += result.correct
        if result.correct is False:
            self.wrong += 1
        elif result.status in ("success", "untested"):
            self.lost += 1
        if result.label is not None and result.output is not None:
            self._add_label(result)
        if result.status in ATTACKED:
            self.levenshtein += result.levenshtein or 0
            self.queries += result.queries
            self.gradients += result.gradients
            self.seconds += result.seconds
        if result.distance:
            self.distances[result.distance] += 1
        if result.outcome:
            self.outcomes[result.outcome] += 1
        self._first_crash = self._first_crash or result.crash
        if result.fell_short:
            self.fell_short += 1

    def _add_label(self, result: Result) -> None:
        # A row whose label the model lacks is in error, but a label map must cover it too.
        if self.task.has_labels and len(self.confusion) < MAX_CONFUSIONS:
            self.confusion[str(result.label), str(result.output)] += 1

    def label_warning(self) -> str | None:
        return label_order_warning(self.confusion, self.labelled_right)

    def may_be_misread(self) -> bool:
        """Whether the rows look as they would if a wrong reading hid every break."""
        if self.counts["success"] > self.outcomes[CRASHED]:
            return False
        return len(self._outputs) == 1 if self.task.has_labels else self.fell_short > 0

    def reading_warnings(self) -> list[str]:
        """Signs that the model's output, or the file's labels, are being misread."""
        found = sorted(self._remarks)
        if warning := self.label_warning():
            found.append(warning)
        never_changes = len(self._outputs) == 1 and not self.counts["success"]
        if never_changes and self.attacked >= FEWEST_ROWS_FOR_ONE_ANSWER:
            found.append(
                "The model gave one answer to every text, edited or not. Check how its output "
                "is read; for a function, --returns says it."
            )
        return found

    def crash_warnings(self) -> list[str]:
        if not self.outcomes[CRASHED]:
            return []
        rows = counted(self.outcomes[CRASHED], "row")
        return [
            f"An edit made the model raise or give no answer on {rows}. That counts as broken, and "
            f"the results hold the strings that did it. The first error: {self._first_crash}"
        ]

    def summary(self) -> Summary:
        successes, attacked = self.counts["success"], self.attacked
        answered = self.rows - self.counts["error"]
        right = answered - self.wrong
        budgets = range(1, max(self.distances, default=0) + 1)
        within = accumulate(self.distances[budget] for budget in budgets)
        counts = {str(status): self.counts[status] for status in STATUSES}
        if not counts["untested"]:
            del counts["untested"]  # Programs compare this whole dict with the five first keys.
        return Summary(
            format_version=FORMAT_VERSION,
            rows=self.rows,
            labelled=self.labelled,
            attacked=attacked,
            counts=counts,
            clean_accuracy=rate(right, answered),
            accuracy_under_attack=rate(right - self.lost, answered),
            success_rate=rate(successes, attacked),
            success_interval=wilson_interval(successes, attacked),
            success_by_edits={str(b): n / attacked for b, n in zip(budgets, within, strict=True)},
            outcomes=dict(sorted(self.outcomes.items())),
            fell_short=self.fell_short,
            mean_edits=rate(sum(d * n for d, n in self.distances.items()), successes),
            mean_levenshtein=rate(self.levenshtein, successes),
            mean_queries=rate(self.queries, attacked),
            mean_gradients=rate(self.gradients, attacked),
            mean_passes=rate(self.queries + 2 * self.gradients, attacked),
            mean_seconds=rate(self.seconds, attacked),
            seconds=self.seconds,
            warnings=self.reading_warnings() + self.crash_warnings(),
        )


def stale_warnings(results: Iterable[Result]) -> list[str]:
    """For a run that an earlier version stored, and that has not been resumed since."""
    count = sum(map(is_robust_untested, results))
    if not count:
        return []
    return [
        f"This run calls {counted(count, 'row')} robust on which no edit was possible. That is "
        "untested: repeat the run's command to mark it so."
    ]


def summarise(results: Iterable[Result], task: Task) -> Summary:
    tally = Tally(task)
    for result in results:
        tally.add(result)
    return tally.summary()
