"""Gather a run's metrics and warnings, one result at a time."""

from collections import Counter
from collections.abc import Iterable
from itertools import accumulate
from typing import NotRequired, TypedDict

from seqfool.core.cost import Usage
from seqfool.core.errors import CRASHED
from seqfool.core.result import (
    CHANGED_BY_DEFENCE,
    FORMAT_VERSION,
    STATUSES,
    TOO_NOISY,
    Result,
    original_input,
)
from seqfool.core.task import Answered, Task
from seqfool.core.utils import counted
from seqfool.core.words import find_words
from seqfool.metrics.groups import Groups, add_groups, by_each_trait
from seqfool.metrics.statistics import Interval, Shares, rate, shares, wilson_interval

ATTACKED = ("success", "failed", "robust")
FEWEST_ROWS_FOR_ONE_ANSWER = 5
MAX_CONFUSIONS = 10_000
ROWS_SEARCHED_FOR_WORDS = 10_000
FRAGILE_WORDS = 15

Confusion = Counter[tuple[str, str]]
"""A confusion matrix counts each pair of a label and an output."""


def _label_order_warning(confusion: Confusion, right: int) -> str | None:
    """Warn if renaming the labels would fit far better."""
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
        right += bool(row["correct"])
    return _label_order_warning(confusion, right)


def is_at_chance(confusion: Confusion, right: int, labelled: int) -> bool:
    """Tell whether always giving the commonest label might do as well as the model."""
    labels: Counter[str] = Counter()
    for (label, _), count in confusion.items():
        labels[label] += count
    interval = wilson_interval(right, labelled)
    if len(labels) < 2 or not interval or right == labelled:
        return False
    return interval[0] <= max(labels.values()) / labels.total()


class Summary(TypedDict):
    """A summary holds a run's metrics, and is stored as `summary.json`. Rates are from 0 to 1.

    Attributes:
        rows, labelled, attacked, counts: The rows in all, with a label, searched, and by status.
        clean_accuracy, accuracy_under_attack: These are over the rows without an error. An untested
            row counts as not withstood. If any row is `failed`, the second is an upper bound.
        success_rate, success_interval: The share of the attacked rows that broke, with a 95% Wilson
            interval.
        success_by_edits, outcomes: That rate within one edit, two and so on, and the successes by
            outcome.
        fell_short: The unbroken rows on which an edit changed the output. Many may mean that the
            goal does not fit the model.
        mean_edits, mean_levenshtein: Means over the successes.
        mean_queries, mean_gradients, mean_passes, mean_seconds, seconds: Means over the attacked
            rows, and their whole time. A pass is a query, and a gradient counts as two.
        warnings: Doubts about the run, such as labels in the wrong order.
        usage: If any were sent, the `requests`, `prompt_tokens` and `completion_tokens`.
            `estimated` counts the replies whose tokens were guessed from their length.
        judged: If there are any, the rows with no break found by each judge.
        shares: Behind a guard, the shares `right`, `flagged` and `silently_wrong`, for `clean` and
            `under_attack`.
        apart, groups: If there are any, the totals of those fields of the results.
        noise, mean_replies: For a model that samples, the means of the results' `rate` and
            `replies`.
        format_version: The version of this record.
    """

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
    usage: NotRequired[Usage]
    judged: NotRequired[dict[str, int]]
    shares: NotRequired[dict[str, Shares | None]]
    apart: NotRequired[dict[str, int]]
    groups: NotRequired[Groups]
    noise: NotRequired[float]
    mean_replies: NotRequired[float]


def clean_and_attacked(
    rows: int, right: int, flagged: int, withstood: int, flagged_under_attack: int
) -> dict[str, Shares | None]:
    """Return the three shares on clean text and under attack.

    Of the `rows`, some are `right` and some `flagged` when clean. Of the right ones, some
    `withstood` the attack, and of those some were `flagged_under_attack`.
    """
    return {
        "clean": shares(right, flagged, rows),
        "under_attack": shares(
            withstood - flagged_under_attack, flagged + flagged_under_attack, rows
        ),
    }


class Tally:
    """A tally keeps running totals of results, and computes the summary from them."""

    def __init__(self, task: Task, results: Iterable[Result] = ()) -> None:
        self.task = task
        self.counts: Counter[str] = Counter()
        self.distances: Counter[int] = Counter()
        self.outcomes: Counter[str] = Counter()
        self.apart: Counter[str] = Counter()
        self.groups: Groups = {}
        self.judged: Counter[str] = Counter()
        self.confusion: Confusion = Counter()
        self.labelled = self.labelled_right = self.wrong = self.lost = self.fell_short = 0
        self.levenshtein = self.queries = self.gradients = 0
        self.flagged = self.flagged_under_attack = 0
        self.seconds = self.noise = 0.0
        self.sampled = self.replies = self.too_noisy = 0
        self._first_crash: str | None = None
        self._warnings: set[str] = set()
        self._outputs: set[str] = set()  # Up to two of the clean answers.
        for result in results:
            self.add(result)

    @property
    def rows(self) -> int:
        return self.counts.total()

    @property
    def attacked(self) -> int:
        return sum(self.counts[status] for status in ATTACKED)

    def add(self, result: Result) -> None:
        self.counts[result.status] += 1
        self._warnings.update(n for n in result.notes if n.startswith(self.task.warning_starts))
        if result.status != "error" and result.output is not None and len(self._outputs) < 2:
            self._outputs.add(result.output)
        if result.flagged:
            self.flagged += 1
            self.labelled += result.label is not None
        elif result.correct is not None and CHANGED_BY_DEFENCE not in result.notes:
            self.labelled += 1
            self.labelled_right += result.correct
        if result.correct is False:
            self.wrong += 1
        elif result.status in ("success", "untested"):
            self.lost += 1
        elif result.status != "error":
            self.flagged_under_attack += result.flagged_under_attack
        # A row whose label the model lacks is in error, but a label map must cover it too.
        is_comparable = self.task.has_labels and None not in (result.label, result.output)
        if is_comparable and not result.flagged and len(self.confusion) < MAX_CONFUSIONS:
            self.confusion[str(result.label), str(result.output)] += 1
        if result.status in ATTACKED:
            self.levenshtein += result.levenshtein or 0
            self.queries += result.queries
            self.gradients += result.gradients
            self.seconds += result.seconds
        if result.distance:
            self.distances[result.distance] += 1
        if result.outcome:
            self.outcomes[result.outcome] += 1
        add_groups(self.groups, result.groups)
        self.apart.update(result.apart.keys())
        if result.comparison and result.status == "failed":
            self.judged[result.comparison["by"]] += 1
        self._first_crash = self._first_crash or result.crash
        self.fell_short += result.fell_short
        if result.noise and result.status != "error":
            self.sampled, self.noise = self.sampled + 1, self.noise + result.noise["rate"]
            self.replies += result.noise["replies"]
            self.too_noisy += TOO_NOISY in result.notes

    def label_warning(self) -> str | None:
        return _label_order_warning(self.confusion, self.labelled_right)

    def may_be_misread(self) -> bool:
        """Tell whether the rows look as they would if a wrong output type hid every break."""
        if self.counts["success"] > self.outcomes[CRASHED]:
            return False
        if self.task.has_labels:
            return len(self._outputs) == 1
        return bool(self.fell_short or self.judged)

    def output_warnings(self) -> list[str]:
        """Warn of signs that the model's output, or the file's labels, are being misread."""
        found = sorted(self._warnings)
        if warning := self.label_warning():
            found.append(warning)
        never_changes = len(self._outputs) == 1 and not (self.counts["success"] or self.noise)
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

    def noise_warnings(self) -> list[str]:
        rows = counted(self.too_noisy, "row")
        return [f"No edit could be tested in {rows}. {TOO_NOISY}"] if self.too_noisy else []

    def summary(self, may_flag: bool = False) -> Summary:
        """Return the summary, with the three shares if a guard `may_flag` the answers."""
        successes, attacked = self.counts["success"], self.attacked
        answered = self.rows - self.counts["error"]
        right = answered - self.wrong
        budgets = range(1, max(self.distances, default=0) + 1)
        within = accumulate(self.distances[budget] for budget in budgets)
        counts = {str(status): self.counts[status] for status in STATUSES}
        if not counts["untested"]:
            del counts["untested"]
        summary = Summary(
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
            warnings=self.output_warnings() + self.crash_warnings() + self.noise_warnings(),
        )
        if self.apart:
            summary["apart"] = dict(sorted(self.apart.items()))
        if self.sampled:
            summary["noise"] = self.noise / self.sampled
            summary["mean_replies"] = self.replies / self.sampled
        if self.judged:
            summary["judged"] = dict(self.judged)
        if self.groups:
            summary["groups"] = by_each_trait(self.groups)
        if may_flag:
            summary["shares"] = clean_and_attacked(
                answered, right, self.flagged, right - self.lost, self.flagged_under_attack
            )
        return summary


def fragile_words(results: Iterable[Result]) -> list[tuple[str, int]]:
    """Return the words that were edited more than once, the commonest first."""
    words: Counter[str] = Counter()
    for result in results:
        if result.id >= ROWS_SEARCHED_FOR_WORDS:
            break
        words.update(_edited_words(result))
    return [(word, count) for word, count in words.most_common(FRAGILE_WORDS) if count > 1]


def _edited_words(result: Result) -> list[str]:
    touched = {}
    for edit in () if result.rewrites else result.edits:
        text = original_input(result).field(edit.field)
        for word in find_words(text):
            if word.run_start <= edit.end and edit.start <= word.run_end:
                touched[edit.field, word.start] = text[word.start : word.end].lower()
                break
    return list(touched.values())
