"""An audit's figures, from its results."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from seqfool.core.audited import ANY_EDIT, HUMAN_TYPOS, TYPOS
from seqfool.core.crashes import CRASHED
from seqfool.core.description import Description
from seqfool.core.result import FORMAT_VERSION, Result
from seqfool.core.task import Task
from seqfool.edits.languages.recognising import doubt_of_run
from seqfool.edits.variations import VARIATIONS
from seqfool.metrics.audit.doubts import Doubts
from seqfool.metrics.audit.examples import telling_examples
from seqfool.metrics.audit.groups import groupings
from seqfool.metrics.audit.record import Audit, GateRecord, StageTotals, VariationFigures
from seqfool.metrics.audit.standing import (
    OF_THE_ATTACK,
    SIZES,
    TRACKS,
    UNDER,
    everyday_of,
    is_proved,
    withstood,
)
from seqfool.metrics.audit.threat_model import threat_model
from seqfool.metrics.intervals import Interval, rate, wilson_interval
from seqfool.metrics.successes import fragile_words
from seqfool.metrics.task_metrics import task_metrics


def summarise_audit(
    results: Sequence[Result],
    description: Description,
    task: Task,
    gate: GateRecord,
    columns: Mapping[str, Mapping[int, Any]] | None = None,
) -> Audit:
    """All but the advice. `columns` holds each row's value of those that the user named."""
    doubts = Doubts(description, task, doubt_of_run(results, description))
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

    def of_variation(self, name: str) -> VariationFigures:
        return VariationFigures(
            description=VARIATIONS[name].description,
            rows=self._varied[name],
            broke=self._broken_by[name],
            accuracy=self.accuracy(name),
            interval=self.interval(name),
            proved=self.proved(name),
        )
