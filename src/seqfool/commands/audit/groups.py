"""Split an audit's rows by class, length and the user's columns, to find where a model is weak.

A group is weaker if Fisher's exact test says so, after allowing for the number of groups.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, median
from typing import Any, NamedTuple

import numpy as np

from seqfool.commands.audit.built_in import HUMAN_TYPOS, TYPOS, shown_lines
from seqfool.commands.audit.line import Line
from seqfool.commands.audit.record import AuditedRow, Confusion, Group, Grouping
from seqfool.commands.audit.rows import AuditRun
from seqfool.core.result import Result
from seqfool.core.task import Task
from seqfool.core.words import find_words
from seqfool.metrics.statistics import LEVEL, p_of_a_lower_rate, wilson_interval
from seqfool.reporting.wording import changed_words

MOST_GROUPS, FEW_CLASSES, MOST_CONFUSIONS = 12, 4, 200
OTHERS, EMPTY, NONE = "(all others)", "(empty)", "(none)"

Columns = Mapping[str, Mapping[int, Any]]
"""Each column that `--by` names maps to every row's value."""
Members = Mapping[int, Iterable[str]]
"""Each row's id maps to the names of its groups."""


class _Scores(NamedTuple):
    is_right: bool
    withstood: float
    typos: float | None
    human_typos: float | None


def groupings(run: AuditRun, task: Task, columns: Columns, line: Line) -> list[Grouping]:
    """Compare the groups under one line, which has been measured on every row."""
    rows, lengths = {}, {}
    for row in (each for each in run if each.result.status != "error"):
        typos, human = (
            None if each.is_unmeasured(row) else each.withstood(row)
            for each in (TYPOS, HUMAN_TYPOS)
        )
        rows[row.id] = _Scores(row.is_right, line.withstood(row), typos, human)
        lengths[row.id] = len(list(find_words(row.result.text)))
    classes = _classes(run.results, task)
    ways: list[tuple[str, str | None, Members, int]] = [
        (task.class_noun, None, classes, 0 if _are_many(classes) else MOST_GROUPS),
        ("Length", None, _thirds(lengths, " words"), MOST_GROUPS),
        *(
            (name, name, _values({number: each[number] for number in rows}), MOST_GROUPS)
            for name, each in columns.items()
        ),
    ]
    found = (
        Grouping(by=by, column=name, line=line.name, groups=_groups(rows, members, most))
        for by, name, members, most in ways
    )
    return [each for each in found if each["column"] or len(each["groups"]) > 1]


def _are_many(classes: Members) -> bool:
    """Tell whether a table of the classes would be too long, or have a row or two in each."""
    sizes = Counter(name for names in classes.values() for name in names).values()
    return len(sizes) > MOST_GROUPS or (len(sizes) > FEW_CLASSES and median(sizes) <= 2)


def confusions(run: AuditRun, task: Task) -> list[Confusion]:
    """Count which label one edit turns into which, if the classes are too many for a table."""
    if not _are_many(_classes(run.results, task)):
        return []
    found: dict[tuple[str, str], Confusion] = {}
    for row in run:
        for (label, becomes), success in _turns(row, task).items():
            example = ", ".join(changed_words(success)[:1])
            first = Confusion(label=label, becomes=becomes, rows=0, example=example)
            found.setdefault((label, becomes), first)["rows"] += 1
    # Among pairs that are equally common, those of a label that draws many rows go first.
    drawn = Counter(becomes for (_, becomes), each in found.items() for _ in range(each["rows"]))
    ranked = sorted(found.values(), key=lambda e: (-e["rows"], -drawn[e["becomes"]], e["becomes"]))
    return ranked[:MOST_CONFUSIONS]


def _turns(row: AuditedRow, task: Task) -> dict[tuple[str, str], Result]:
    """Return the row's likeliest break for each pair of a label and what it becomes."""
    turns: dict[tuple[str, str], Result] = {}
    for line in shown_lines():
        # An edit that changes the meaning may rightly change the label.
        if not line.keeps_the_meaning or not (success := line.breaking_edit(row)) or success.crash:
            continue
        before, after = {str(success.output)}, {str(success.adversarial_output)}
        if not task.has_labels:
            values = (success.value, success.adversarial_value)
            before, after = (set(task.classes_in(value or ())) for value in values)
        if before != after:
            lost, gained = (", ".join(sorted(e)) or NONE for e in (before - after, after - before))
            turns.setdefault((lost, gained), success)
    return turns


def _classes(results: Sequence[Result], task: Task) -> Members:
    """Group by each row's label or, without one, by the model's answer."""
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
    """Group by a column's values or, if it holds many numbers, by thirds."""
    given = {number: value for number, value in values.items() if value not in (None, "", [])}
    empty = {number: [EMPTY] for number in values if number not in given}
    try:
        numbers = {number: float(value) for number, value in given.items()}  # CSV holds text.
    except (TypeError, ValueError):
        numbers = {}
    if len(set(numbers.values())) > MOST_GROUPS and np.isfinite(list(numbers.values())).all():
        return {**_thirds(numbers), **empty}
    listed = {n: value if isinstance(value, list) else [value] for n, value in given.items()}
    return {**{n: set(map(str, each)) for n, each in listed.items()}, **empty}


def _thirds(numbers: Mapping[int, float], unit: str = "") -> Members:
    """Cut from the smallest up. Equal numbers stay together, so there may be fewer than three."""
    if not numbers:
        return {}
    cuts = np.quantile(list(numbers.values()), [1 / 3, 2 / 3], method="lower")
    thirds: dict[int, list[int]] = defaultdict(list)
    for row in sorted(numbers, key=numbers.__getitem__):
        thirds[int(np.searchsorted(cuts, numbers[row]))].append(row)
    members: dict[int, tuple[str]] = {}
    for rows in thirds.values():
        ends = dict.fromkeys(f"{numbers[row]:.10g}" for row in (rows[0], rows[-1]))
        members |= dict.fromkeys(rows, (" to ".join(ends) + unit,))
    return members


def _groups(rows: Mapping[int, _Scores], members: Members, most: int) -> list[Group]:
    """Measure each group. Past `most`, all but the weaker ones and the largest are merged."""
    by_name: dict[str, set[int]] = defaultdict(set)
    for number, names in members.items():
        for name in sorted(names):
            by_name[name].add(number)
    held = sum(row.withstood for row in rows.values())

    def group(name: str, numbers: set[int]) -> Group:
        own = [rows[number] for number in numbers]
        kept, others = sum(row.withstood for row in own), len(rows) - len(own)
        # Of many groups, some look weak by chance.
        p_value = p_of_a_lower_rate(math.ceil(kept), len(own), math.floor(held - kept), others)
        return Group(
            name=name,
            rows=len(own),
            clean_accuracy=fmean(row.is_right for row in own),
            human_typos=_mean([row.human_typos for row in own]),
            typos=_mean([row.typos for row in own]),
            accuracy=kept / len(own),
            interval=wilson_interval(round(kept), len(own)),
            is_weaker=name != OTHERS and p_value * len(by_name) < LEVEL,
        )

    found = [group(name, numbers) for name, numbers in by_name.items()]
    if len(found) <= most:
        return found
    ranked = sorted(found, key=lambda each: (not each["is_weaker"], -each["rows"]))
    count = min(max(sum(each["is_weaker"] for each in found), most - 1), MOST_GROUPS - 1)
    merged = set[int]().union(*(by_name[each["name"]] for each in ranked[count:]))
    return [*ranked[:count], *([group(OTHERS, merged)] if merged else [])]


def _mean(shares: Sequence[float | None]) -> float | None:
    return None if None in shares else fmean(each or 0 for each in shares)
