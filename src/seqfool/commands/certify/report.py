"""The record of a certificate.

Certified accuracy against radius.

Certified accuracy as a table and as a page.
"""

from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

from seqfool.core.example import Example, Label
from seqfool.core.result import FORMAT_VERSION, Texts
from seqfool.core.utils import counted, percent
from seqfool.metrics.statistics import Interval, rate, wilson_interval
from seqfool.reporting.examples import Section
from seqfool.reporting.wording import BRACKETS, Table, with_interval


class Counterexample(Texts):
    output: str | None
    edits: list[dict[str, Any]]
    crash: NotRequired[str | None]
    columns: NotRequired[dict[str, str]]


class Bounds(TypedDict):
    lower: float
    upper: float


class Certificate(Texts):
    """The fields are described in docs/defences.md."""

    id: int
    label: Label | None
    output: str | None
    correct: bool | None
    covers: str | None
    counterexample: Counterexample | None
    bounds: Bounds | None
    error: str | None
    radius: int
    abstained: bool
    untested: NotRequired[bool]
    columns: NotRequired[dict[str, Any]]
    notes: list[str]
    method: str
    certified: bool
    format_version: int


def uncertified(example: Example, method: str, error: str | None = None) -> Certificate:
    """A row's record before anything is proved."""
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


def summarise_certificates(records: Sequence[Certificate], asked: int) -> CertificateSummary:
    usable = [each for each in records if not each["error"]]
    right = [
        each["radius"] for each in usable if each["correct"] is not False and not each["abstained"]
    ]
    counts = {str(r): sum(own >= r for own in right) for r in range(max([asked, *right]) + 1)}
    return CertificateSummary(
        format_version=FORMAT_VERSION,
        rows=len(usable),
        errors=len(records) - len(usable),
        abstained=sum(each["abstained"] for each in usable),
        untested=sum(each.get("untested", False) for each in usable),
        radius=asked,
        covers=usable[0]["covers"] if usable else None,
        certified_accuracy={radius: rate(n, len(usable)) for radius, n in counts.items()},
        intervals={radius: wilson_interval(n, len(usable)) for radius, n in counts.items()},
    )


ROWS_OF_THE_TABLE = 12


def certificate_table(summary: CertificateSummary) -> Table:
    rates = list(summary["certified_accuracy"].items())[:ROWS_OF_THE_TABLE]
    rows = [[radius, with_interval(rate, summary["intervals"][radius])] for radius, rate in rates]
    note = f"Of {counted(summary['rows'], 'row')}, with {summary['abstained']:,} abstained on"
    if summary["untested"]:
        note += f", and {summary['untested']:,} untested because no edit was possible"
    if summary["errors"]:
        note += f". This leaves out {counted(summary['errors'], 'row')} in error"
    note += f". Without a label, the bare model's answer counts as right. {BRACKETS}"
    return Table("Certified accuracy", ["Radius", "Right and certified"], rows, note)


def certificate_section(summary: CertificateSummary, basis: str) -> Section:
    rates = summary["certified_accuracy"]
    curve = {"name": "certified", "points": [(int(r), rate) for r, rate in rates.items()]}
    return Section(
        "Certificates",
        verdict=f"{percent(rates[str(summary['radius'])])} of the rows are right, and certified "
        f"against {counted(summary['radius'], 'edit')}.",
        introduction=f"{summary['covers'] or ''} {basis}",
        tables=[certificate_table(summary)],
        lead_figures=[{"kind": "certified", "curves": [curve]}] if summary["rows"] else [],
    )
