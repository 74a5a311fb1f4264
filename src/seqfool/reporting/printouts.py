"""Audits, quality, transfer and defences in a terminal."""

from collections.abc import Sequence
from typing import Any

from rich.text import Text

from seqfool.core.edits import FIELDS, Input
from seqfool.reporting.audit import accuracy_table, audit_verdict
from seqfool.reporting.certificates import certificate_table, summarise_certificates
from seqfool.reporting.detection import detection_rows
from seqfool.reporting.marks import shortened, visible
from seqfool.reporting.quality import quality_rows
from seqfool.reporting.terminal import labelled, print_facts, print_lines, print_prose, print_table
from seqfool.reporting.transfer import transfer_table


def print_audit(audit: dict[str, Any]) -> None:
    print_prose(f"{audit_verdict(audit)}\n", "bold")
    print_table(accuracy_table(audit))


def print_hardening(record: dict[str, Any]) -> None:
    for name in ("before", "after"):
        if record[name]:
            print_prose(f"{name.capitalize()}: {audit_verdict(record[name])}\n", "bold")
            print_table(accuracy_table(record[name]))


def print_quality(quality: dict[str, Any]) -> None:
    print_facts(quality_rows(quality))


def print_transfer(cells: Sequence[dict[str, Any]]) -> None:
    print_table(transfer_table(cells))


def print_roc(record: dict[str, Any]) -> None:
    print_facts(detection_rows(record))


def print_detection(record: dict[str, Any]) -> None:
    if record["error"]:
        return print_lines(Text(f"#{record['id']} error: {visible(record['error'])}"), Text())
    span, verdict = (
        record["span"],
        ("flagged", "bold red") if record["flagged"] else ("passed", "green"),
    )
    figures = f", score {record['score']:.1f}, threshold {record['threshold']:.1f}"
    lines = [Text.assemble(f"#{record['id']} ", verdict, figures)]
    lines += [
        labelled(name, shortened(record[name])) for name in FIELDS if record[name] is not None
    ]
    if record["flagged"]:
        lines.append(labelled("suspect", f"[{shortened(span['text'])}] at {span['start']}"))
    return print_lines(*lines, labelled("output", shortened(record["output"])), Text())


def print_certificate(record: dict[str, Any]) -> None:
    verdict = ("certified", "bold green") if record["certified"] else ("not certified", "bold red")
    detail = record["error"] or (
        "abstained" if record["abstained"] else f"radius {record['radius']}"
    )
    lines = [Text.assemble(f"#{record['id']} ", verdict, f": {visible(detail)}")]
    shown = {name: record[name] for name in (*FIELDS, "output")}
    if found := record["counterexample"]:
        shown |= {"edited": Input(found["text"], found["pair"]).joined(), "gives": found["output"]}
    lines += [labelled(name, shortened(text)) for name, text in shown.items() if text is not None]
    print_lines(*lines, *(labelled("note", visible(note)) for note in record["notes"]), Text())


def print_certified(records: Sequence[dict[str, Any]], radius: int) -> None:
    summary = summarise_certificates(records, radius)
    if len(records) > 1:
        print_table(certificate_table(summary))
    if summary["covers"]:
        print_prose(f"What a certificate says: {summary['covers']}")
