"""An audit's figures, from its results.

What should make a reader doubt an audit's figures.

The few broken rows that best show what an audit found.

An audit's figures for each class, length, or value of a column.

What an audit's attacker may do, in words.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from seqfool.commands.audit.record import (
    OF_THE_ATTACK,
    SIZES,
    TRACKS,
    UNDER,
    Audit,
    GateRecord,
    Group,
    Grouping,
    StageTotals,
    TellingExample,
    VariationMetrics,
    breaking_edit,
    everyday_of,
    is_proved,
    is_right,
    is_untested,
    lacks_everyday,
    task_metrics,
    withstood,
)
from seqfool.core.audited import (
    ANY_EDIT,
    AUDITED_EDITS,
    HUMAN_TYPOS,
    NATURAL_TYPOS,
    RANDOM_TYPOS,
    TYPOS,
)
from seqfool.core.crashes import CRASHED
from seqfool.core.result import FORMAT_VERSION, Description, Result, describe_verdict
from seqfool.core.task import Task
from seqfool.core.utils import counted
from seqfool.core.words import find_words
from seqfool.edits.variations import VARIATIONS
from seqfool.metrics.gate import misreading
from seqfool.metrics.statistics import LEVEL, Interval, p_of_a_lower_rate, rate, wilson_interval
from seqfool.metrics.summary import Tally, fragile_words, is_at_chance

FEWEST_ROWS = 50
RANDOM_MAY_WIN = 0.1


class Doubts:
    def __init__(self, description: Description, task: Task, language_doubt: str | None) -> None:
        self.language_doubt = language_doubt
        self.tally, self.given = Tally(task), description["input"]["rows"]
        self._doubt = description["model"].get("doubt")
        self.untested = self.without_slips = self.incomplete = 0
        self.unstable = self.depends_on_batch = self.zero_gradient = self.random_did_better = 0

    @property
    def rows(self) -> int:
        return self.tally.rows - self.tally.counts["error"]

    @property
    def misreading(self) -> str | None:
        tally = self.tally
        return misreading(self._doubt, tally.task, tally.labelled > 0, tally.may_be_misread())

    def add(self, result: Result) -> None:
        self.tally.add(result)
        battery = result.battery or {}
        if battery.get("unstable"):
            self.unstable += 1
        if battery.get("depends_on_batch"):
            self.depends_on_batch += 1
        if battery.get("zero_gradient"):
            self.zero_gradient += 1
        if battery.get("random_did_better"):
            self.random_did_better += 1
        if is_untested(result, TYPOS):
            self.untested += 1
        if lacks_everyday(result):
            self.incomplete += 1
        elif is_untested(result, HUMAN_TYPOS) and not is_untested(result, TYPOS):
            self.without_slips += 1

    def warnings(self) -> list[str]:
        return [
            *filter(None, [self.language_doubt, self.misreading]),
            *self.tally.reading_warnings(),
            *self._of_rows_left_out(),
            *self.tally.crash_warnings(),
            *self._of_the_model(),
        ]

    def _of_rows_left_out(self) -> list[str]:
        tally, found = self.tally, []
        if 0 < self.rows < FEWEST_ROWS:
            found.append(
                f"Only {counted(self.rows, 'row')} could be audited, so the figures are rough: "
                f"read their intervals, and give {FEWEST_ROWS} or more."
            )
        if tally.rows < self.given:
            found.append(
                f"The audit stopped after {tally.rows:,} of {self.given:,} rows. Repeat it with "
                "the same --out to go on. A gate may need a larger budget."
            )
        if tally.counts["error"]:
            found.append(
                f"{counted(tally.counts['error'], 'row')} gave an error. The figures leave such "
                "rows out, and a gate counts them as not withstood."
            )
        if self.untested:
            found.append(
                f"No typo could be tried in {counted(self.untested, 'row')}. What is untested "
                "counts as not withstood."
            )
        if self.without_slips:
            found.append(
                f"No word of {counted(self.without_slips, 'row')} can take a slip that people "
                "make. Such rows count as not withstood under slips and natural typos."
            )
        if self.incomplete:
            found.append(
                f"Slips and variations have not been tried on {counted(self.incomplete, 'row')}. "
                "Repeat the audit's command to add them."
            )
        return found

    def _of_the_model(self) -> list[str]:
        tally, found = self.tally, []
        if tally.fell_short:
            found.append(
                f"On {counted(tally.fell_short, 'row')} that no typo broke, edits changed the "
                "output, but by too little to count as broken."
            )
        if self.unstable:
            found.append(
                f"The model answers at random: {counted(self.unstable, 'text')} got another "
                "answer or score when asked twice. Turn off dropout and sampling."
            )
        if self.depends_on_batch:
            found.append(
                f"On {counted(self.depends_on_batch, 'row')}, the model answered a text otherwise "
                "in a batch than alone, so the figures may be too high. Check its padding and "
                "pooling, or give a function of one text."
            )
        if self.zero_gradient:
            found.append(
                f"The gradient was zero on {counted(self.zero_gradient, 'row')}, so it could not "
                "guide the search. The model may be weaker than it looks."
            )
        if self.random_did_better >= max(2, RANDOM_MAY_WIN * tally.attacked):
            found.append(
                f"Random typos beat the guided search on {counted(self.random_did_better, 'row')}, "
                "so the model's gradients or scores mislead it. The model may be weaker than it "
                "looks."
            )
        if is_at_chance(tally.confusion, tally.labelled_right, tally.labelled):
            found.append(
                "The model's clean accuracy cannot be told from answering at random, or from "
                "always giving the commonest label. Check the model and the labels."
            )
        return found


EXAMPLES = 3
COMMON_VARIATIONS = ("case", "punctuation", "quotes", "accents", "contractions", "spaces")
RARE_VARIATIONS = ("forms", "ocr", "confusables")
IN_TURN = ((HUMAN_TYPOS,), COMMON_VARIATIONS, (TYPOS,))
OTHERWISE = ((NATURAL_TYPOS,), RARE_VARIATIONS, (ANY_EDIT,))


def telling_examples(results: Sequence[Result], failed_gate: str | None) -> list[TellingExample]:
    """A slip, a variation and a typo, of different rows. Those that failed a gate come first."""
    kinds: list[Sequence[str]] = [*IN_TURN * EXAMPLES, *OTHERWISE * EXAMPLES]
    if failed_gate:
        kinds[:0] = [(TYPOS if failed_gate == RANDOM_TYPOS else failed_gate,)] * EXAMPLES
    best: dict[Sequence[str], list[tuple[str, Result]]] = {}
    chosen: dict[int, TellingExample] = {}
    for kind in kinds:
        if len(chosen) == EXAMPLES:
            break
        if kind not in best:
            best[kind] = heapq.nsmallest(EXAMPLES, _broken(results, kind), key=_dullness)
        if fresh := [(figure, found) for figure, found in best[kind] if found.id not in chosen]:
            figure, found = fresh[0]
            plain = replace(found, battery=None, queries=0, gradients=0, seconds=0.0)
            chosen[found.id] = TellingExample(figure=figure, result=plain.to_dict())
    return list(chosen.values())


def _broken(results: Sequence[Result], figures: Sequence[str]) -> Iterator[tuple[str, Result]]:
    for result in results:
        each = ((figure, breaking_edit(result, figure)) for figure in figures)
        for figure, found in each:
            if found:
                yield figure, found
                break


def _dullness(example: tuple[str, Result]) -> tuple[bool, float]:
    """Least for a crash, and then for a short row whose sure answer a likely edit turned."""
    _, result = example
    sure = result.top[0]["probability"] if result.top else 1.0
    likely = result.measures.get("likelihood", 1.0) ** 0.25
    return not result.crash, (50 + len(result.text)) / max(sure**4 * likely, 1e-9)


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


def threat_model(description: Description) -> str:
    model = description["model"]
    basis = describe_verdict(description)
    if constraints := description["settings"].get("constraints"):
        basis = f"Every edit must also be allowed by {' and '.join(constraints)}. {basis}"
    if description["settings"].get("protect") or description["settings"].get("protect_pattern"):
        basis = f"Protected words are left alone. {basis}"
    if field := description["settings"].get("field"):
        basis = f"Only the {field} is edited. {basis}"
    language, others = description.get("language"), "make real words or touch spaces"
    letters = language["letters"] if language else "a to z"
    non_word = f"a non-word in {language['name']}" if language else "a non-word"
    typo = f"inserts, deletes or replaces one letter ({letters}) of a word, or swaps two,"
    if language and language["slips_by_sound"]:
        typo = "replaces one character by another of the same sound, or one Latin letter,"
        others = "make real words, or drop, double or swap characters"
    typo += f" and leaves {non_word}"
    if model["unit"] == "word":
        others = "replace whole words"
    return (
        f"The attacker knows the model and may make up to {AUDITED_EDITS} edits to a text. A typo "
        f"{typo}. Edits of any kind may also {others}, which can change the right answer, so "
        f"they are counted apart. {basis}"
    )


def summarise_audit(
    results: Sequence[Result],
    description: Description,
    task: Task,
    gate: GateRecord,
    columns: Mapping[str, Mapping[int, Any]] | None = None,
) -> Audit:
    """All but the advice. `columns` holds each row's value of those that the user named."""
    doubts = Doubts(description, task, description["language_doubt"])
    counts = _Counts(doubts)
    for result in results:
        doubts.add(result)
        counts.add(result)
    tally, rows = doubts.tally, doubts.rows
    return Audit(
        format_version=FORMAT_VERSION,
        model=description["model"]["name"],
        threat_model=threat_model(description),
        rows=rows,
        rows_given=description["input"]["rows"],
        labelled=tally.labelled,
        errors=tally.counts["error"],
        untested=doubts.untested,
        crashed=tally.outcomes[CRASHED],
        fell_short=tally.fell_short,
        clean_accuracy=rate(rows - tally.wrong, rows),
        clean_interval=wilson_interval(rows - tally.wrong, rows),
        rate=counts.rate,
        accuracy={t: {str(size): counts.accuracy(t, size) for size in SIZES} for t in TRACKS},
        intervals={t: {str(size): counts.interval(t, size) for size in SIZES} for t in TRACKS},
        proved={figure: counts.proved(figure) for figure in (TYPOS, ANY_EDIT, HUMAN_TYPOS)},
        variations={name: counts.of_variation(name) for name in VARIATIONS},
        metrics=task_metrics(results, task),
        groupings=groupings(results, task, columns or {}),
        fragile_words=dict(fragile_words(results)),
        examples=telling_examples(results, gate["gate"] if gate["failure"] else None),
        advice=None,
        stages=list(counts.stages.values()),
        seconds=tally.seconds,
        warnings=doubts.warnings(),
        **gate,
    )


class _Counts:
    def __init__(self, doubts: Doubts) -> None:
        self._doubts = doubts
        self.rate: float | None = None
        self.stages: dict[str, StageTotals] = {}
        self._withstood = dict.fromkeys([(figure, n) for figure in UNDER for n in SIZES], 0.0)
        self._proved: Counter[str] = Counter()
        self._varied: Counter[str] = Counter()
        self._broken_by: Counter[str] = Counter()

    def add(self, result: Result) -> None:
        for figure, size in self._withstood:
            self._withstood[figure, size] += withstood(result, figure, size)
        self._proved.update(figure for figure in UNDER if is_proved(result, figure))
        if everyday := everyday_of(result):
            self.rate, tried = everyday["rate"], everyday["variations"]
            self._varied.update(tried.keys())
            self._broken_by.update(name for name in tried if tried[name]["broken"])
        if result.status != "untested":
            self._add_stages(result)

    def _add_stages(self, result: Result) -> None:
        for name, stage in (result.battery or {}).get("stages", {}).items():
            totals = self.stages.setdefault(
                name, StageTotals(stage=name, rows=0, broke=0, queries=0)
            )
            totals["rows"] += 1
            totals["queries"] += stage["queries"]
            if stage["edits"]:
                totals["broke"] += 1

    def _rows(self, figure: str) -> int:
        """0 where the figure was not measured."""
        if figure not in OF_THE_ATTACK and self._doubts.incomplete:
            return 0
        return self._doubts.rows if figure in TRACKS or self._varied[figure] else 0

    def accuracy(self, figure: str, size: int = 1) -> float | None:
        return rate(self._withstood[figure, size], self._rows(figure))

    def interval(self, figure: str, size: int = 1) -> Interval:
        return wilson_interval(round(self._withstood[figure, size]), self._rows(figure))

    def proved(self, figure: str) -> float | None:
        """The bound from below, or None if no proof was affordable."""
        is_known = self._proved[figure] or not self._withstood[figure, 1]
        return rate(self._proved[figure], self._rows(figure)) if is_known else None

    def of_variation(self, name: str) -> VariationMetrics:
        return VariationMetrics(
            description=VARIATIONS[name].description,
            rows=self._varied[name],
            broke=self._broken_by[name],
            accuracy=self.accuracy(name),
            interval=self.interval(name),
            proved=self.proved(name),
        )
