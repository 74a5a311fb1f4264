"""An audit's figures for each class, length, or value of a column."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from seqfool.core.audited import HUMAN_TYPOS, TYPOS
from seqfool.core.result import Result
from seqfool.core.task import Task
from seqfool.core.words import find_words
from seqfool.metrics.audit.record import Group, Grouping
from seqfool.metrics.audit.standing import is_right, lacks_everyday, withstood
from seqfool.metrics.intervals import wilson_interval
from seqfool.metrics.significance import LEVEL, p_of_a_lower_rate

MOST_GROUPS = 12
OTHERS, EMPTY = "(all others)", "(empty)"

Members = Mapping[int, Iterable[str]]
"""By a row's id, the groups that it is in."""


class _Row(NamedTuple):
    is_right: bool
    typos: float
    human_typos: float | None


def groupings(
    results: Sequence[Result], task: Task, columns: Mapping[str, Mapping[int, Any]]
) -> list[Grouping]:
    """`columns` holds each row's value, for the columns that the user named."""
    rows, lengths = {}, {}
    for result in results:
        if result.status != "error":
            slips = None if lacks_everyday(result) else withstood(result, HUMAN_TYPOS)
            rows[result.id] = _Row(is_right(result), withstood(result, TYPOS), slips)
            lengths[result.id] = len(list(find_words(result.text)))
    ways: list[tuple[str, str | None, Members]] = [
        (task.class_noun, None, _classes(results, task)),
        ("Length", None, _thirds(lengths, " words")),
    ]
    ways += [(name, name, _values({n: each[n] for n in rows})) for name, each in columns.items()]
    found = [
        Grouping(by=by, column=column, groups=_groups(rows, members))
        for by, column, members in ways
    ]
    return [each for each in found if each["column"] or len(each["groups"]) > 1]


def _classes(results: Sequence[Result], task: Task) -> Members:
    """By each row's label or, without one, by the model's answer."""
    answered = (result for result in results if result.status != "error")
    if not task.has_labels:
        values = ((r.id, r.value if r.expected is None else r.expected) for r in answered)
        return {number: set(task.classes_in(value or ())) for number, value in values}
    # A file may say 1 where the model says POSITIVE.
    names = {str(result.label): str(result.output) for result in results if result.correct}
    return {
        r.id: [str(r.output) if r.label is None else names.get(str(r.label), str(r.label))]
        for r in answered
        if "choices" not in r.columns  # Each row then has classes of its own.
    }


def _values(values: Mapping[int, Any]) -> Members:
    given = {number: value for number, value in values.items() if value not in (None, "", [])}
    empty = {number: [EMPTY] for number in values if number not in given}
    numbers = _as_numbers(given)
    if len(set(numbers.values())) > MOST_GROUPS:
        return {**_thirds(numbers), **empty}
    listed = {n: value if isinstance(value, list) else [value] for n, value in given.items()}
    return {**{n: set(map(str, each)) for n, each in listed.items()}, **empty}


def _as_numbers(values: Mapping[int, Any]) -> dict[int, float]:
    """Empty unless all of them are numbers. A CSV file holds those as text."""
    try:
        numbers = {number: float(value) for number, value in values.items()}
    except (TypeError, ValueError):
        return {}
    return numbers if np.isfinite(list(numbers.values())).all() else {}


def _thirds(numbers: Mapping[int, float], unit: str = "") -> Members:
    """From the smallest up. Equal numbers stay together, so there may be fewer than three."""
    ordered = sorted(numbers, key=numbers.__getitem__)
    if not ordered:
        return {}
    cuts = np.quantile(list(numbers.values()), [1 / 3, 2 / 3], method="lower")
    thirds: dict[int, list[int]] = defaultdict(list)
    for row in ordered:
        thirds[int(np.searchsorted(cuts, numbers[row]))].append(row)
    members: dict[int, tuple[str]] = {}
    for rows in thirds.values():
        ends = dict.fromkeys(f"{numbers[row]:.10g}" for row in (rows[0], rows[-1]))
        members |= dict.fromkeys(rows, (" to ".join(ends) + unit,))
    return members


def _groups(rows: Mapping[int, _Row], members: Members) -> list[Group]:
    by_name: dict[str, set[int]] = defaultdict(set)
    for number, names in members.items():
        for name in sorted(names):
            by_name[name].add(number)
    if len(by_name) > MOST_GROUPS:
        smaller = sorted(by_name, key=lambda name: -len(by_name[name]))[MOST_GROUPS - 1 :]
        others = set().union(*map(by_name.pop, smaller))
        by_name[OTHERS] = others
    held = round(sum(row.typos for row in rows.values()))
    found = []
    for name, numbers in by_name.items():
        own = [rows[number] for number in numbers]
        kept, slips = round(sum(row.typos for row in own)), [row.human_typos for row in own]
        p_value = p_of_a_lower_rate(kept, len(own), held - kept, len(rows) - len(own))
        found.append(
            Group(
                name=name,
                rows=len(own),
                clean_accuracy=fmean(row.is_right for row in own),
                human_typos=None if None in slips else fmean(each or 0 for each in slips),
                typos=kept / len(own),
                interval=wilson_interval(kept, len(own)),
                # Of many groups, some look weak by chance.
                is_weaker=p_value * len(by_name) < LEVEL,
            )
        )
    return found
