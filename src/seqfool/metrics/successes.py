"""What a run's successes cost, and which words they edit."""

from collections import Counter
from collections.abc import Iterable
from itertools import accumulate
from typing import TypedDict

from seqfool.core.result import Result, original_input
from seqfool.core.words import find_words
from seqfool.metrics.summary import Summary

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
