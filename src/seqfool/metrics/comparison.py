"""Two runs on the same rows: whether they differ by more than noise, and which rows got worse."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, TypedDict

from seqfool.commands.audit.record import (
    everyday_of,
    is_proved,
    is_right,
    lacks_everyday,
    withstood,
)
from seqfool.core.audited import ANY_EDIT, AUDIT, HUMAN_TYPOS, NATURAL_TYPOS, TYPOS
from seqfool.core.result import FORMAT_VERSION, Description, Result, is_robust_untested
from seqfool.core.utils import counted
from seqfool.edits.variations import VARIATIONS
from seqfool.metrics.statistics import LEVEL, paired_p_value, rate

CLEAN, ATTACK = "clean", "attack"
OF_THE_MODEL = ("defence", "prefix", "seed")
"""Settings in which two runs may differ, and still face the same attacker."""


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


class Comparison(TypedDict):
    """The fields are described in docs/comparing.md."""

    format_version: int
    rows: int
    headline: str
    figures: dict[str, Difference]
    searched: dict[str, list[bool]]
    """For each figure, whether `before` and `after` rest on a search, and are upper bounds."""
    worse: list[WorseRow]
    warnings: list[str]


def _withstood_the_attack(result: Result) -> bool:
    return (
        is_right(result)
        and result.status in ("failed", "robust")
        and not is_robust_untested(result)
    )


def _keyed(results: Iterable[Result]) -> Iterator[tuple[Hashable, int]]:
    """Each row's place, by its text. So the order of the rows does not matter."""
    seen: Counter[Hashable] = Counter()
    for place, result in enumerate(results):
        texts = (result.text, result.pair)
        seen[texts] += 1
        yield (texts, seen[texts]), place


def _figures_of_audits(*runs: Sequence[Result]) -> list[str]:
    """Those that both have, less the variations that cannot occur in any row."""
    occurring: set[str] = set()
    for result in chain(*runs):
        if lacks_everyday(result):
            return [TYPOS, ANY_EDIT]
        if everyday := everyday_of(result):
            occurring.update(everyday["variations"])
    variations = [name for name in VARIATIONS if name in occurring]
    return [HUMAN_TYPOS, TYPOS, ANY_EDIT, NATURAL_TYPOS, *variations]


def compare_results(
    before: Sequence[Result], after: Sequence[Result], descriptions: Sequence[Description]
) -> Comparison:
    tests: dict[str, Callable[[Result], Any]] = {CLEAN: is_right, ATTACK: _withstood_the_attack}
    headline = ATTACK
    if all(each["settings"]["method"] == AUDIT for each in descriptions):
        figures = _figures_of_audits(before, after)
        tests = {CLEAN: is_right} | {name: partial(withstood, figure=name) for name in figures}
        headline = TYPOS
    places = dict(_keyed(before))
    pairs = [(places[key], place) for key, place in _keyed(after) if key in places]
    tables: dict[str, Counter[tuple[float, float]]] = {name: Counter() for name in tests}
    searched = {name: [False, False] for name in tests}
    worse = []
    for old, new in ((before[first], after[second]) for first, second in pairs):
        held = {name: (float(test(old)), float(test(new))) for name, test in tests.items()}
        for name, table in tables.items():
            table[held[name]] += 1
            for side, result in enumerate((old, new)):
                searched[name][side] |= bool(held[name][side]) and not _is_certain(result, name)
        if lost := [name for name in tests if held[name][0] > held[name][1]]:
            worse.append(WorseRow(id=new.id, text=new.text, figure=lost[0]))
    return Comparison(
        format_version=FORMAT_VERSION,
        rows=len(pairs),
        headline=headline,
        figures={name: _difference(table) for name, table in tables.items()},
        searched=searched,
        worse=sorted(worse, key=lambda row: list(tests).index(row["figure"])),
        warnings=_warnings(len(before) + len(after) - 2 * len(pairs), descriptions),
    )


def _is_certain(result: Result, figure: str) -> bool:
    """Whether a row that withstood `figure` did so under more than a search."""
    if figure == ATTACK:
        return result.status == "robust"
    return figure in (CLEAN, NATURAL_TYPOS) or is_proved(result, figure)


def _difference(table: Counter[tuple[float, float]]) -> Difference:
    """Under natural typos a row holds for a share of its draws, and else for 0 or 1."""
    better = sum(rows for (old, new), rows in table.items() if new > old)
    worse = sum(rows for (old, new), rows in table.items() if new < old)
    p_value = paired_p_value(better, worse)
    return Difference(
        before=rate(sum(old * rows for (old, _), rows in table.items()), table.total()),
        after=rate(sum(new * rows for (_, new), rows in table.items()), table.total()),
        better=better,
        worse=worse,
        p_value=p_value,
        significant=p_value < LEVEL,
    )


def _warnings(unpaired: int, descriptions: Sequence[Description]) -> list[str]:
    found = []
    if unpaired:
        found.append(f"The comparison leaves out {counted(unpaired, 'row')} that only one run has.")
    first, second = (each["settings"] for each in descriptions)
    differing = [
        f"--{name.replace('_', '-')}"
        for name in first | second
        if name not in OF_THE_MODEL and (first.get(name) or None) != (second.get(name) or None)
    ]
    if differing:
        found.append(
            f"The runs differ in {', '.join(differing)}, so a difference need not be the models'."
        )
    return found
