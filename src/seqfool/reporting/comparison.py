"""What a page of several runs starts with."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from seqfool.core.phrases import counted, percent
from seqfool.metrics.audit import SIZES, Audit
from seqfool.metrics.summary import Summary
from seqfool.reporting.section import Section
from seqfool.reporting.wording import Table


class Comparison(NamedTuple):
    verdict: str
    table: Table


def comparison(sections: Sequence[Section]) -> Comparison | None:
    summaries = {section.title: section.summary for section in sections if section.summary}
    audits = {section.title: section.audit for section in sections if section.audit}
    if len(sections) < 2 or not summaries:
        return None
    return _of_audits(audits) if len(audits) == len(summaries) else _of_runs(summaries)


def _verdict(what: str, rates: Mapping[str, float | None]) -> str:
    return f"{what}: {', '.join(f'{title} {percent(rate)}' for title, rate in rates.items())}."


def _of_audits(audits: Mapping[str, Audit]) -> Comparison:
    header = ["Audit", "Clean", *(counted(size, "typo") for size in SIZES), "Any 1 edit"]
    rows = [
        [
            title,
            percent(audit["clean_accuracy"]),
            *map(percent, audit["accuracy"]["typos"].values()),
            percent(audit["accuracy"]["any_edit"]["1"]),
        ]
        for title, audit in audits.items()
    ]
    rates = {title: audit["accuracy"]["typos"]["1"] for title, audit in audits.items()}
    table = Table("Accuracy under the worst edits found", header, rows)
    return Comparison(_verdict("Accuracy under one typo", rates), table)


def _figure(mean: float | None) -> str:
    return "n/a" if mean is None else f"{mean:.2f}"


def _of_runs(summaries: Mapping[str, Summary]) -> Comparison:
    header = ["Run", "Attacked", "Broken", "95% interval", "Edits", "Queries", "Seconds"]
    rows = [
        [
            title,
            str(summary["attacked"]),
            percent(summary["success_rate"]),
            " to ".join(map(percent, summary["success_interval"] or ())),
            _figure(summary["mean_edits"]),
            _figure(summary["mean_queries"]),
            _figure(summary["mean_seconds"]),
        ]
        for title, summary in summaries.items()
    ]
    rates = {title: summary["success_rate"] for title, summary in summaries.items()}
    return Comparison(_verdict("Rows broken", rates), Table("The runs compared", header, rows))
