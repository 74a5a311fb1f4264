"""Audits, quality, transfer and defences in a terminal."""

from collections.abc import Sequence

from rich.text import Text

from seqfool.core.certificate import Certificate
from seqfool.core.detection import Detection
from seqfool.core.result import input_in
from seqfool.metrics.audit import Audit, Hardening
from seqfool.metrics.certificates import CertificateSummary
from seqfool.metrics.detection import DetectionFigures
from seqfool.metrics.quality import Quality
from seqfool.metrics.transfer import TransferCell
from seqfool.reporting.audit import accuracy_table, audit_tables, audit_verdict
from seqfool.reporting.certificates import certificate_table
from seqfool.reporting.detection import detection_rows
from seqfool.reporting.marks import shortened, visible
from seqfool.reporting.quality import quality_rows
from seqfool.reporting.terminal import labelled, print_facts, print_lines, print_prose, print_table
from seqfool.reporting.transfer import transfer_table


def print_audit(audit: Audit) -> None:
    print_prose(f"{audit_verdict(audit)}\n", "bold")
    for table in audit_tables(audit):
        print_table(table)


def print_hardening(record: Hardening) -> None:
    for title, audit in (("Before", record["before"]), ("After", record["after"])):
        if audit:
            print_prose(f"{title}: {audit_verdict(audit)}\n", "bold")
            print_table(accuracy_table(audit))


def print_quality(quality: Quality) -> None:
    print_facts(quality_rows(quality))


def print_transfer(cells: Sequence[TransferCell]) -> None:
    print_table(transfer_table(cells))


def print_roc(record: DetectionFigures) -> None:
    print_facts(detection_rows(record))


def _given(record: Detection | Certificate) -> list[Text]:
    fields = input_in(record).fields
    return [labelled(name, shortened(text)) for name, text in fields.items()]


def print_detection(record: Detection) -> None:
    span = record["span"]
    if span is None:
        print_lines(Text(f"#{record['id']} error: {visible(record['error'] or '')}"), Text())
        return
    verdict = ("flagged", "bold red") if record["flagged"] else ("passed", "green")
    figures = f", score {record['score']:.1f}, threshold {record['threshold']:.1f}"
    lines = [Text.assemble(f"#{record['id']} ", verdict, figures), *_given(record)]
    if record["flagged"]:
        lines.append(labelled("suspect", f"[{shortened(span['text'])}] at {span['start']}"))
    print_lines(*lines, labelled("output", shortened(record["output"] or "")), Text())


def print_certificate(record: Certificate) -> None:
    verdict = ("certified", "bold green") if record["certified"] else ("not certified", "bold red")
    detail = record["error"] or f"radius {record['radius']}"
    if record["abstained"]:
        detail = "abstained"
    elif record.get("untested"):
        detail = "untested"
    lines = [Text.assemble(f"#{record['id']} ", verdict, f": {visible(detail)}"), *_given(record)]
    if record["output"] is not None:
        lines.append(labelled("output", shortened(record["output"])))
    if found := record["counterexample"]:
        edited = input_in(found).joined()
        lines.append(labelled("edited", shortened(edited)))
        lines.append(labelled("gives", shortened(found.get("crash") or found["output"] or "")))
    print_lines(*lines, *(labelled("note", visible(note)) for note in record["notes"]), Text())


def print_certified(summary: CertificateSummary) -> None:
    if summary["rows"] + summary["errors"] > 1:
        print_table(certificate_table(summary))
    if summary["covers"]:
        print_prose(f"What a certificate says: {summary['covers']}")
