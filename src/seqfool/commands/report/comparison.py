"""Test whether two runs on the same rows differ by more than noise, and find what got worse."""

from collections import Counter
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple, TypedDict

from seqfool.commands.audit import page as audit_page
from seqfool.commands.audit.built_in import LINES
from seqfool.commands.audit.record import AuditedRow
from seqfool.commands.audit.rows import rows_of
from seqfool.core.result import FORMAT_VERSION, NO_LEGAL_EDIT, Result
from seqfool.core.utils import counted, percent
from seqfool.metrics.paired import (
    CLEAN,
    OF_THE_MODEL,
    Difference,
    Outcomes,
    WorseRow,
    difference,
    p_text,
    paired_places,
)
from seqfool.options.declaring import flag
from seqfool.reporting.marks import clipped
from seqfool.reporting.page import Details, Section
from seqfool.reporting.terminal import print_prose, print_table
from seqfool.reporting.wording import Table, at_most, first_few
from seqfool.runs.run import Run

ATTACK = "attack"
UNDER = {CLEAN: "no edits", ATTACK: "attack"}
"""Each metric's phrase completes "accuracy under"."""
OTHER_SETTINGS = "The runs differ in"
WORSE_ON_A_PAGE, WORSE_IN_TEXT, WORSE_PRINTED, WORSE_UNFOLDED = 200, 20, 10, 5


class Comparison(TypedDict):
    """A comparison pairs the rows of two runs by their text, and tests each difference.

    Attributes:
        rows: How many both runs have.
        figures: The metrics: `clean`, and `attack` or each line that both audits have finished.
            Each has the accuracy `before` and `after`, the rows that got `better` and `worse`, the
            `p_value` of an exact test, and whether that is `significant` at 5%.
        searched: For each metric, whether `before` and `after` rest on a search, and so are upper
            bounds.
        headline: The metric that a report leads with.
        worse: For each row that got worse, its `id` in the later run, its `text`, and as `figure`
            the first metric that it lost.
        warnings, format_version: As they are printed, and the version of this record.
    """

    format_version: int
    rows: int
    headline: str
    figures: dict[str, Difference]
    searched: dict[str, list[bool]]
    worse: list[WorseRow]
    warnings: list[str]


class Pair(NamedTuple):
    """A pair holds the names of two runs, and their comparison."""

    before: str
    after: str
    comparison: Comparison
    answers: Mapping[int, tuple[str, str]] = MappingProxyType({})
    """These are both runs' answers to the first rows that are worse, by the later run's id."""


def compare_runs(before: Run, after: Run) -> Comparison:
    metrics, headline, left_out = [CLEAN, ATTACK], ATTACK, []
    olds: Sequence[Result | AuditedRow] = before
    news: Sequence[Result | AuditedRow] = after
    if all(audit_page.is_audit(run.description) for run in (before, after)):
        olds, news = audits = rows_of(before), rows_of(after)
        metrics = [CLEAN, *(shared := audit_page.shared_metrics(*audits))]
        headline = audit_page.HEADLINE if audit_page.HEADLINE in shared else [*shared, CLEAN][0]
        finished = (name for run in audits for name in audit_page.shared_metrics(run))
        left_out = [name for name in dict.fromkeys(finished) if name not in shared]
    places = paired_places(map(_result, olds), map(_result, news))
    pairs = [(old, new) for new, old in places.items()]
    tables: dict[str, Outcomes] = {name: Counter() for name in metrics}
    searched = {name: [False, False] for name in metrics}
    worse = []
    for old, new in ((olds[first], news[second]) for first, second in pairs):
        lost = []
        for name, table in tables.items():
            if is_left_out(name, old, new):
                continue
            sides = _withstood(old, name), _withstood(new, name)
            then, now = (share for share, _ in sides)
            table[then, now] += 1
            if then > now:
                lost.append(name)
            for side, (share, is_certain) in enumerate(sides):
                searched[name][side] |= bool(share) and not is_certain
        if lost:
            worse.append(WorseRow(id=new.id, text=_result(new).text, figure=lost[0]))
    return Comparison(
        format_version=FORMAT_VERSION,
        rows=len(pairs),
        headline=headline,
        figures={name: difference(table) for name, table in tables.items()},
        searched=searched,
        worse=sorted(worse, key=lambda row: metrics.index(row["figure"])),
        warnings=_warnings(before, after, len(pairs), left_out),
    )


def pair_of(names: tuple[str, str], before: Run, after: Run) -> Pair:
    """Compare two runs, and look up what each answered on the rows where the later is worse."""
    comparison, answers = compare_runs(before, after), {}
    are_audits = all(audit_page.is_audit(run.description) for run in (before, after))
    olds: Sequence[Result | AuditedRow] = rows_of(before) if are_audits else before
    news: Sequence[Result | AuditedRow] = rows_of(after) if are_audits else after
    lost = {row["id"]: row["figure"] for row in comparison["worse"][:WORSE_ON_A_PAGE]}
    places = paired_places(map(_result, olds), map(_result, news)) if lost else {}
    for place, new in enumerate(news if lost else ()):
        if metric := lost.get(new.id):
            answers[new.id] = answer_of(olds[places[place]], metric), answer_of(new, metric)
    return Pair(*names, comparison, answers)


def answer_of(row: Result | AuditedRow, metric: str) -> str:
    """Give a row's clean answer, and what the edits of one metric made of it."""
    result = _result(row)
    if result.status == "error":
        return "an error"
    clean = clipped(result.output or "") + " (flagged)" * result.flagged
    if metric == CLEAN:
        return clean
    if _withstood(row, metric)[0] == 1:
        return f"{clean}, withstood"
    broken = audit_page.as_broken(row, metric) if isinstance(row, AuditedRow) else row
    if not broken.edits:
        return f"{clean}, not withstood"
    edited = "a crash" if broken.crash else clipped(broken.adversarial_output or "")
    return f"{clean} \u2192 {edited}"


def is_left_out(metric: str, *rows: Result | AuditedRow) -> bool:
    """Tell whether a kind of edit cannot occur in a row, by every audit that could answer it."""
    answered = [row for row in rows if isinstance(row, AuditedRow) and not row.error]
    return metric not in UNDER and bool(answered) and all(map(LINES[metric].leaves_out, answered))


def _result(row: Result | AuditedRow) -> Result:
    return row.result if isinstance(row, AuditedRow) else row


def _withstood(row: Result | AuditedRow, metric: str) -> tuple[float, bool]:
    """Return the share of a metric's edits that a row withstood, and whether that is certain."""
    result = _result(row)
    is_right = result.status != "error" and result.correct is not False
    if metric == CLEAN:
        return float(is_right), True
    if isinstance(row, AuditedRow):
        return audit_page.withstood_under(row, metric)
    is_unbroken = result.status in ("failed", "robust") and NO_LEGAL_EDIT not in result.notes
    return float(is_right and is_unbroken), result.status == "robust"


def _warnings(before: Run, after: Run, paired: int, left_out: Sequence[str]) -> list[str]:
    found = []
    if left_out:
        found.append(
            f"These lines are not compared, since one audit has not finished them: "
            f"{', '.join(left_out)}."
        )
    if unpaired := len(before) + len(after) - 2 * paired:
        found.append(f"The comparison leaves out {counted(unpaired, 'row')} that only one run has.")
    first, second = before.description["settings"], after.description["settings"]
    differing = [
        flag(name)
        for name in first | second
        if name not in OF_THE_MODEL and (first.get(name) or None) != (second.get(name) or None)
    ]
    if differing:
        found.append(
            f"{OTHER_SETTINGS} {', '.join(differing)}, so a difference need not be the models'."
        )
    return found


def pair_section(pair: Pair, after: Run, as_text: bool) -> Section:
    """Show a comparison. The rows that got worse are in a table `as_text`, or else in full."""
    worse = pair.comparison["worse"]
    section = Section("", verdict=_verdict(pair), warnings=pair.comparison["warnings"])
    section.tables = _tables(pair, WORSE_IN_TEXT if as_text else 0)
    if worse and not as_text:
        lost = {row["id"]: row["figure"] for row in worse[:WORSE_ON_A_PAGE]}
        rows = rows_of(after) if audit_page.is_audit(after.description) else None
        shown = [
            (
                f"{pair.after} is {_lost(m)}",
                audit_page.as_broken(rows.row(n), m) if rows else after.row(n),
            )
            for n, m in lost.items()
        ]
        note = f"These are the first {len(shown)}. seqfool.compare lists them all."
        section.details = Details(
            _worse_title(pair),
            tables=[_worse_table(pair, WORSE_ON_A_PAGE)._replace(title="Both answers", note="")],
            examples=shown,
            note=note if len(worse) > len(shown) else "",
            is_open=len(shown) <= WORSE_UNFOLDED,
        )
    return section


def print_pair(pair: Pair) -> None:
    for table in _tables(pair, WORSE_PRINTED):
        print_table(table)
    print_prose(_verdict(pair), "bold")
    for warning in pair.comparison["warnings"]:
        print_prose(f"Warning: {warning}")


def _tables(pair: Pair, worse_listed: int) -> list[Table]:
    tables = [_pair_table(pair)] if pair.comparison["rows"] else []
    if pair.comparison["worse"][:worse_listed]:
        tables.append(_worse_table(pair, worse_listed))
    return tables


def _worse_title(pair: Pair) -> str:
    return f"Rows where {pair.after} is worse than {pair.before}"


def _worse_table(pair: Pair, most: int) -> Table:
    worse = pair.comparison["worse"]
    rows = [
        [
            f"#{row['id']} {clipped(row['text'], 80)}",
            _under(row["figure"]),
            *pair.answers.get(row["id"], ()),
        ]
        for row in worse[:most]
    ]
    header = ["Row", "Under", *(map(clipped, (pair.before, pair.after)) if pair.answers else ())]
    note = f"And {len(worse) - len(rows):,} more." if len(worse) > len(rows) else ""
    return Table(_worse_title(pair), header, rows, note, len(header))


def _the_better(pair: Pair) -> str:
    """Name the better run, by the metrics that differ by more than noise."""
    if any(each.startswith(OTHER_SETTINGS) for each in pair.comparison["warnings"]):
        return "The runs differ in their settings, so neither model can be called the better."
    figures = pair.comparison["figures"].values()
    gains = {each["better"] > each["worse"] for each in figures if each["significant"]}
    if not gains:
        return f"Neither {pair.before} nor {pair.after} is clearly better."
    if len(gains) > 1:
        return f"Each of {pair.before} and {pair.after} is better under some edits."
    return f"The better of the two is {pair.after if True in gains else pair.before}."


def _verdict(pair: Pair) -> str:
    comparison = pair.comparison
    if not comparison["rows"]:
        return f"{pair.before} and {pair.after} have no text in common, so nothing is tested."
    metrics, headline = comparison["figures"], comparison["headline"]
    others = {n: each for n, each in metrics.items() if n != headline and each["significant"]}
    losses = [name for name, each in others.items() if each["worse"] > each["better"]]
    sentences: list[str] = []
    for name in (headline, *losses[:1]):
        (before, after), each = _sides(comparison, name), metrics[name]
        change = f"goes from {before} ({pair.before}) to {after} ({pair.after})"
        meaning = "more than noise" if each["significant"] else "within the noise"
        sentences.append(f"{_title(name)} {change}: {meaning} ({p_text(each['p_value'])}).")
    gains = [name for name in others if name not in losses]
    for verb, names in (("also loses", losses[1:]), ("gains", gains)):
        if names:
            under = first_few([_under(name) for name in names])
            sentences.append(f"{pair.after} {verb} more than noise under {under}.")
    worse = len(comparison["worse"])
    rows = counted(worse, "row") if worse else "no row"
    sentences.append(f"{pair.after} is worse than {pair.before} on {rows}.")
    return " ".join([_the_better(pair), *sentences])


def _sides(comparison: Comparison, name: str) -> list[str]:
    metric = comparison["figures"][name]
    sides = zip((metric["before"], metric["after"]), comparison["searched"][name], strict=True)
    return [at_most(percent(rate), not is_searched) for rate, is_searched in sides]


def _pair_table(pair: Pair) -> Table:
    rows = [
        [
            _title(name),
            *_sides(pair.comparison, name),
            f"{each['better']:,}",
            f"{each['worse']:,}",
            f"{'yes' if each['significant'] else 'no'} ({p_text(each['p_value'])})",
        ]
        for name, each in pair.comparison["figures"].items()
    ]
    note = (
        f"On the {counted(pair.comparison['rows'], 'row')} that both have. McNemar's exact test "
        f"weighs the rows where {pair.after} is better against those where it is worse."
    )
    header = ["", clipped(pair.before), clipped(pair.after), "Better", "Worse", "Beyond noise?"]
    return Table(f"From {pair.before} to {pair.after}", header, rows, note)


def _title(metric: str) -> str:
    return "Clean accuracy" if metric == CLEAN else f"Accuracy under {_under(metric)}"


def _lost(metric: str) -> str:
    plain = {CLEAN: "wrong on clean text", ATTACK: "not withstood"}
    return plain.get(metric, f"not right under {_under(metric)}")


def runs_table(runs: Mapping[str, Run]) -> Table:
    header = ["Run", "Attacked", "Broken", "95% interval", "Edits", "Queries", "Seconds"]
    rows = []
    for name, summary in ((name, run.summary) for name, run in runs.items()):
        interval = " to ".join(map(percent, summary["success_interval"] or ()))
        means = (summary["mean_edits"], summary["mean_queries"], summary["mean_seconds"])
        rows.append([name, str(summary["attacked"]), percent(summary["success_rate"]), interval])
        rows[-1] += ["n/a" if mean is None else f"{mean:.2f}" for mean in means]
    return Table("The runs compared", header, rows)


def _under(metric: str) -> str:
    return UNDER.get(metric) or audit_page.under(metric)
