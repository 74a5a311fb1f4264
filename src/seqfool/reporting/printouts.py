"""Audits, quality, transfer and defences in a terminal."""

from collections.abc import Sequence

from rich.text import Text

from seqfool.commands.audit.record import Audit
from seqfool.commands.audit.report import answers, gate_text
from seqfool.commands.certify.report import Certificate, CertificateSummary, certificate_table
from seqfool.commands.detect.job import Detection
from seqfool.commands.detect.report import DetectionMetrics, detection_rows
from seqfool.commands.quality.report import Quality, quality_rows
from seqfool.commands.report.comparison import Pair, pair_table, pair_verdict, worse_table
from seqfool.commands.transfer.report import TransferCell, transfer_table
from seqfool.core.result import input_in
from seqfool.reporting.marks import shortened, visible
from seqfool.reporting.terminal import (
    labelled,
    print_facts,
    print_lines,
    print_prose,
    print_result,
    print_table,
)

WORSE_ROWS_PRINTED = 10


def print_audit(audit: Audit) -> None:
    """The evidence first, since a terminal ends on what was printed last."""
    found = answers(audit)
    for answer in found:
        for table in answer.tables:
            print_table(table)
        for caption, result in answer.examples:
            print_result(result, caption)
    for answer in found:
        print_prose(answer.question, "bold")
        print_prose(f"{answer.verdict} {answer.note}".strip() + "\n")
        for code in answer.code:
            lines = (Text(f"  {visible(line)}") for line in code.text.split("\n") if line)
            print_lines(Text(f"{code.caption}:"), *lines, Text())
    if audit["passed"]:
        print_prose(gate_text(audit) or "", "bold green")


def print_pair(pair: Pair) -> None:
    if pair.comparison["rows"]:
        print_table(pair_table(pair))
    if pair.comparison["worse"]:
        print_table(worse_table(pair, WORSE_ROWS_PRINTED))
    print_prose(pair_verdict(pair), "bold")
    for warning in pair.comparison["warnings"]:
        print_prose(f"Warning: {warning}")


def print_quality(quality: Quality) -> None:
    print_facts(quality_rows(quality))


def print_transfer(cells: Sequence[TransferCell]) -> None:
    print_table(transfer_table(cells))


def print_roc(record: DetectionMetrics) -> None:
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
