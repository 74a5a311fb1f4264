"""Certified accuracy as a table and as a page."""

from seqfool.core.phrases import counted, percent
from seqfool.metrics.certificates import CertificateSummary
from seqfool.reporting.section import Section
from seqfool.reporting.wording import BRACKETS, Table, with_interval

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
