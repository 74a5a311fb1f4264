"""Record certificates, and show certified accuracy as a printout, a table and a figure."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NotRequired, TypedDict

from rich.text import Text

from seqfool.core.example import Example, Label
from seqfool.core.inputs import Edit
from seqfool.core.result import (
    FORMAT_VERSION,
    NO_BREAK_FOUND,
    Comparison,
    Suspect,
    Texts,
    input_in,
    verdict_of,
)
from seqfool.core.utils import counted, percent
from seqfool.metrics.statistics import Interval, Shares, rate, wilson_interval
from seqfool.metrics.summary import clean_and_attacked
from seqfool.reporting.figures import Drawing, Figure, canvas, label, line_styles, rates_by_count
from seqfool.reporting.marks import flag_text, shortened, visible
from seqfool.reporting.page import Section
from seqfool.reporting.terminal import (
    edited_lines,
    input_lines,
    labelled,
    print_lines,
    print_prose,
    print_table,
)
from seqfool.reporting.wording import (
    BRACKETS,
    UNDER_ATTACK,
    Table,
    by_stage,
    judged_text,
    shares_table,
    with_interval,
)

ROWS_OF_THE_TABLE = 12


class Counterexample(Texts):
    output: str | None
    edits: list[dict[str, Any]]
    crash: str | None
    columns: dict[str, str]


class Certificate(Texts):
    """A certificate says what was proved of one row. A wrong answer can be certified too.

    Attributes:
        id, text, pair, columns, label, output, notes, error: As in a `seqfool.Result`.
        correct: Whether the answer is right. Without a label, a defended answer is compared with
            the bare model's.
        radius, certified: The number of edits within which the output cannot change, and whether
            that reaches `--radius`.
        covers: Exactly which edits, and for which model.
        counterexample: An input that breaks the row, with its `text`, `pair`, `columns`, `edits`,
            `output` and any `crash`.
        untested: Whether the row allows no edit, and so is not certified.
        bounds, abstained: For deletion, a `lower` bound on the label's share and an `upper` bound
            on any other's, and whether the vote was too close.
        flagged, suspect, flagged_under_attack, comparison: Behind a guard or with a judge, as in a
            result.
        method, format_version: `exact` or `deletion`, and the version of this record.
    """

    id: int
    label: Label | None
    output: str | None
    correct: bool | None
    covers: str | None
    counterexample: Counterexample | None
    bounds: dict[str, float] | None
    error: str | None
    radius: int
    abstained: bool
    untested: bool
    columns: NotRequired[dict[str, Any]]
    flagged: NotRequired[bool]
    suspect: NotRequired[Suspect | None]
    flagged_under_attack: NotRequired[bool]
    comparison: NotRequired[Comparison]
    notes: list[str]
    method: str
    certified: bool
    format_version: int


def uncertified(example: Example, method: str, error: str | None = None) -> Certificate:
    """Return a row's record before anything is proved."""
    return Certificate(
        id=example.id,
        text=example.text,
        pair=example.pair,
        label=example.label,
        output=None,
        correct=None,
        covers=None,
        counterexample=None,
        bounds=None,
        error=error,
        radius=0,
        abstained=False,
        untested=False,
        notes=[],
        method=method,
        certified=False,
        format_version=FORMAT_VERSION,
    )


class CertificateSummary(TypedDict):
    format_version: int
    rows: int
    errors: int
    abstained: int
    untested: int
    radius: int
    covers: str | None
    certified_accuracy: dict[str, float | None]
    intervals: dict[str, Interval]
    judged: NotRequired[dict[str, int]]
    shares: NotRequired[dict[str, Shares | None]]


def summarise_certificates(records: Sequence[Certificate], asked: int) -> CertificateSummary:
    usable = [each for each in records if not each["error"]]
    right = [
        each["radius"] for each in usable if each["correct"] is not False and not each["abstained"]
    ]
    counts = {str(r): sum(own >= r for own in right) for r in range(max([asked, *right]) + 1)}
    summary = CertificateSummary(
        format_version=FORMAT_VERSION,
        rows=len(usable),
        errors=len(records) - len(usable),
        abstained=sum(each["abstained"] for each in usable),
        untested=sum(each["untested"] for each in usable),
        radius=asked,
        covers=usable[0]["covers"] if usable else None,
        certified_accuracy={radius: rate(n, len(usable)) for radius, n in counts.items()},
        intervals={radius: wilson_interval(n, len(usable)) for radius, n in counts.items()},
    )
    passed = (each for each in usable if "comparison" in each and not each["counterexample"])
    if judged := Counter(each["comparison"]["by"] for each in passed):
        summary["judged"] = dict(judged)
    if any("flagged" in each for each in usable):
        proved = [each for each in usable if each["certified"] and each["correct"] is not False]
        summary["shares"] = clean_and_attacked(
            len(usable),
            len(right),
            sum(each["flagged"] for each in usable),
            len(proved),
            sum(each["flagged_under_attack"] for each in proved),
        )
    return summary


def _tables(summary: CertificateSummary) -> list[Table]:
    if "shares" not in summary:
        return [_table(summary)]
    note = f"{UNDER_ATTACK} A right row that is not certified counts as silently wrong."
    return [_table(summary), shares_table(by_stage(summary["shares"]), note)]


def _judged_rows(summary: CertificateSummary) -> str:
    return "".join(
        f" Not certified, though with {NO_BREAK_FOUND} ({judge}): {counted(rows, 'row')}."
        for judge, rows in summary.get("judged", {}).items()
    )


def _table(summary: CertificateSummary) -> Table:
    rates = list(summary["certified_accuracy"].items())[:ROWS_OF_THE_TABLE]
    rows = [[radius, with_interval(rate, summary["intervals"][radius])] for radius, rate in rates]
    note = f"Of {counted(summary['rows'], 'row')}, with {summary['abstained']:,} abstained on"
    if summary["untested"]:
        note += f", and {summary['untested']:,} untested because no edit was possible"
    if summary["errors"]:
        note += f". This leaves out {counted(summary['errors'], 'row')} in error"
    note += f".{_judged_rows(summary)}"
    note += f" Without a label, the bare model's answer counts as right. {BRACKETS}"
    return Table("Certified accuracy", ["Radius", "Right and certified"], rows, note)


def certificate_section(summary: CertificateSummary, terms: str) -> Section:
    rates = summary["certified_accuracy"]
    figure = Figure("certified", partial(draw_certified, {"certified": list(rates.values())}))
    against = "never to be silently wrong under" if "shares" in summary else "against"
    return Section(
        "Certificates",
        verdict=f"{percent(rates[str(summary['radius'])])} of the rows are right, and certified "
        f"{against} {counted(summary['radius'], 'edit')}."
        f"{_judged_rows(summary)}",
        introduction=f"{summary['covers'] or ''} {terms}",
        tables=_tables(summary),
        lead_figures=[figure] if summary["rows"] else [],
    )


def draw_certified(curves: Mapping[str, Sequence[float | None]]) -> Drawing:
    """Draw a line for each name, of its certified accuracy at each radius from 0."""
    figure, axis = canvas(3.2)
    for (name, rates), style in zip(curves.items(), line_styles(), strict=False):
        axis.plot(rates, label=label(name, 40), clip_on=False, **style)
    rates_by_count(axis, "radius, in edits", "certified accuracy")
    if len(curves) > 1:
        axis.legend()
    caption = "The share of rows that are right, and certified to at least each radius."
    return Drawing(figure, "Certified accuracy against radius", caption)


def print_certificate(record: Certificate) -> None:
    verdict = ("certified", "bold green") if record["certified"] else ("not certified", "bold red")
    detail = record["error"] or f"radius {record['radius']}"
    if record["abstained"]:
        detail = "abstained"
    elif record["untested"]:
        detail = "untested"
    elif record.get("flagged"):
        detail = "flagged"
    elif (said := record.get("comparison")) and record["counterexample"]:
        detail += f", {verdict_of(said)}"
    elif said:
        verdict, detail = ("not certified", "bold yellow"), judged_text(said)
    lines = [Text.assemble(f"#{record['id']} ", verdict, f": {visible(detail)}")]
    original, found = input_in(record), record["counterexample"]
    # A certificate does not hold the original of any other column that was edited.
    edits = [Edit(**each) for each in found["edits"]] if found and not found["columns"] else []
    lines += input_lines(original, edits)
    if record["output"] is not None:
        lines.append(labelled("output", shortened(record["output"])))
    if suspect := record.get("suspect"):
        lines.append(labelled("flagged", flag_text(suspect)))
    if found:
        unmarked = labelled("edited", shortened(input_in(found).joined()))
        lines += edited_lines(original, edits) if edits else [unmarked]
        lines.append(labelled("gives", shortened(found["crash"] or found["output"] or "")))
    print_lines(*lines, *(labelled("note", visible(note)) for note in record["notes"]), Text())


def print_certified(summary: CertificateSummary) -> None:
    if summary["rows"] + summary["errors"] > 1:
        for table in _tables(summary):
            print_table(table)
    if summary["covers"]:
        print_prose(f"What a certificate says: {summary['covers']}")
