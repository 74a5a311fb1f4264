"""A run's figures, gathered one result at a time.

Signs that a file's labels do not fit the model.

What a run's successes cost, and which words they edit.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import accumulate
from typing import TypedDict

from seqfool.core.crashes import CRASHED
from seqfool.core.result import (
    CHANGED_BY_DEFENCE,
    FORMAT_VERSION,
    STATUSES,
    Result,
    is_robust_untested,
    original_input,
)
from seqfool.core.task import Answered, Task
from seqfool.core.utils import counted
from seqfool.core.words import find_words
from seqfool.metrics.statistics import Interval, rate, wilson_interval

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


ROWS_SEARCHED_FOR_WORDS = 10_000
FRAGILE_WORDS = 15


class Curves(TypedDict):
    """Points of the share of rows broken, against the edits allowed and the queries spent."""

    edits: list[tuple[int, float]]
    queries: list[tuple[int, float]]


def success_curves(results: Iterable[Result], summary: Summary) -> Curves | None:
    queries = Counter(max(result.queries, 1) for result in results if result.status == "success")
    if not queries:
        return None
    spent = sorted(queries)
    rates = [total / summary["attacked"] for total in accumulate(queries[n] for n in spent)]
    return Curves(
        edits=[(0, 0.0), *((int(n), rate) for n, rate in summary["success_by_edits"].items())],
        queries=[(spent[0], 0.0), *zip(spent, rates, strict=True), (2 * spent[-1], rates[-1])],
    )


def fragile_words(results: Iterable[Result]) -> list[tuple[str, int]]:
    """The words that were edited more than once, the commonest first."""
    words: Counter[str] = Counter()
    for result in results:
        if result.id >= ROWS_SEARCHED_FOR_WORDS:
            break
        words.update(_edited_words(result))
    return [(word, count) for word, count in words.most_common(FRAGILE_WORDS) if count > 1]


def _edited_words(result: Result) -> list[str]:
    touched = {}
    for edit in result.edits:
        text = original_input(result).field(edit.field)
        around = (
            w for w in find_words(text) if w.run_start <= edit.end and edit.start <= w.run_end
        )
        if word := next(around, None):
            touched[edit.field, word.start] = text[word.start : word.end].lower()
    return list(touched.values())
