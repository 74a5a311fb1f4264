"""What a report of several runs starts with."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from seqfool.commands.audit.exposure import AT_MOST, accuracy_text
from seqfool.commands.audit.record import SIZES, UNDER, Audit
from seqfool.core.audited import ANY_EDIT, HUMAN_TYPOS, NATURAL_TYPOS, TYPOS
from seqfool.core.result import Result
from seqfool.core.utils import counted, percent
from seqfool.metrics.comparison import ATTACK, CLEAN, Comparison
from seqfool.metrics.summary import Summary
from seqfool.reporting.examples import Section
from seqfool.reporting.marks import clipped
from seqfool.reporting.wording import Table, at_most, capitalised

FIGURES = {CLEAN: "clean accuracy", ATTACK: "accuracy under attack"} | {
    figure: f"accuracy under {edits}" for figure, edits in UNDER.items()
}


class Pair(NamedTuple):
    """A run held against the first one."""

    before: str
    after: str
    comparison: Comparison
    worse: Sequence[Result] = ()
    """The first rows that got worse, each as it was broken."""


def overview(sections: Sequence[Section]) -> Table | None:
    summaries = {section.title: section.summary for section in sections if section.summary}
    audits = {section.title: section.audit for section in sections if section.audit}
    if len(sections) < 2 or not summaries:
        return None
    return _of_audits(audits) if len(audits) == len(summaries) else _of_runs(summaries)


def pair_verdict(pair: Pair) -> str:
    comparison = pair.comparison
    if not comparison["rows"]:
        return f"{pair.before} and {pair.after} have no text in common, so nothing is tested."
    figures, headline = comparison["figures"], comparison["headline"]
    sentences: list[str] = []
    for name, each in figures.items():
        if name != headline and not (each["significant"] and each["worse"] > each["better"]):
            continue
        before, after = _sides(comparison, name)
        change = f"goes from {before} ({pair.before}) to {after} ({pair.after})"
        meaning = "more than noise" if each["significant"] else "within the noise"
        sentence = f"{capitalised(FIGURES[name])} {change}: {meaning} ({_p(each['p_value'])})."
        sentences.insert(0 if name == headline else len(sentences), sentence)
    gains = [
        UNDER.get(name, "no edits")
        for name, each in figures.items()
        if name != headline and each["significant"] and each["better"] > each["worse"]
    ]
    if gains:
        sentences.append(f"It gains more than noise under: {'; '.join(gains)}.")
    worse = len(comparison["worse"])
    sentences.append(f"{capitalised(counted(worse, 'row')) if worse else 'No row'} got worse.")
    return " ".join(sentences)


def _sides(comparison: Comparison, name: str) -> list[str]:
    figure = comparison["figures"][name]
    sides = zip((figure["before"], figure["after"]), comparison["searched"][name], strict=True)
    return [at_most(percent(rate), not is_searched) for rate, is_searched in sides]


def _p(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def pair_table(pair: Pair) -> Table:
    rows = [
        [
            capitalised(FIGURES[name]),
            *_sides(pair.comparison, name),
            f"{each['better']:,}",
            f"{each['worse']:,}",
            f"{'yes' if each['significant'] else 'no'} ({_p(each['p_value'])})",
        ]
        for name, each in pair.comparison["figures"].items()
    ]
    note = (
        f"On the {counted(pair.comparison['rows'], 'row')} that both have. McNemar's exact test "
        "weighs the rows that got better against those that got worse."
    )
    header = ["", clipped(pair.before), clipped(pair.after), "Better", "Worse", "Beyond noise?"]
    return Table(f"From {pair.before} to {pair.after}", header, rows, note)


def worse_table(pair: Pair, most: int) -> Table:
    worse = pair.comparison["worse"]
    rows = [
        [f"#{row['id']} {clipped(row['text'], 80)}", lost(row["figure"])] for row in worse[:most]
    ]
    note = f"And {len(worse) - most:,} more." if len(worse) > most else ""
    return Table("Rows that got worse", ["Row", "It is now"], rows, note, text_columns=2)


def lost(figure: str) -> str:
    if figure == CLEAN:
        return "wrong on clean text"
    return "not withstood" if figure == ATTACK else f"not right under {UNDER[figure]}"


def _of_audits(audits: Mapping[str, Audit]) -> Table:
    header = ["Audit", "Clean", "Natural", "Worst slip", *(counted(n, "typo") for n in SIZES)]
    rows = [
        [
            title,
            percent(audit["clean_accuracy"]),
            accuracy_text(audit, NATURAL_TYPOS),
            accuracy_text(audit, HUMAN_TYPOS),
            *(accuracy_text(audit, TYPOS, size) for size in SIZES),
            accuracy_text(audit, ANY_EDIT),
        ]
        for title, audit in audits.items()
    ]
    counts = " and ".join(dict.fromkeys(f"{audit['rows']:,}" for audit in audits.values()))
    note = f"Accuracy on {counts} rows. {AT_MOST}"
    return Table("The audits side by side", [*header, "Any 1 edit"], rows, note)


def _figure(mean: float | None) -> str:
    return "n/a" if mean is None else f"{mean:.2f}"


def _of_runs(summaries: Mapping[str, Summary]) -> Table:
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
    return Table("The runs compared", header, rows)
