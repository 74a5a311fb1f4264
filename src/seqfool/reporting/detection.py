"""A detector's figures as facts and as a page."""

from seqfool.core.phrases import percent
from seqfool.metrics.detection import DetectionFigures
from seqfool.reporting.section import Section
from seqfool.reporting.wording import with_interval


def detection_rows(record: DetectionFigures) -> list[tuple[str, str]]:
    return [
        ("Rows", f"{record['clean_rows']:,} clean, {record['attacked_rows']:,} attacked"),
        ("AUROC", f"{record['auroc']:.3f}"),
        ("Caught at 5% false alarms", percent(record["caught_at_5_percent"])),
        ("Threshold", f"{record['threshold']:.1f} bits, by {record['judge']}"),
        ("Caught there", with_interval(record["caught"], record["caught_interval"])),
        (
            "False alarms there",
            with_interval(record["false_alarms"], record["false_alarms_interval"]),
        ),
        ("Span on an edit", percent(record["located"])),
    ]


def detection_section(record: DetectionFigures) -> Section:
    verdict = (
        f"The detector catches {percent(record['caught'])} of these attacks, and flags "
        f"{percent(record['false_alarms'])} of clean rows."
    )
    curve = {"name": record["judge"], "points": record["roc"], "auroc": record["auroc"]}
    return Section(
        "Detection",
        verdict=verdict,
        introduction="An attack that knows of the detector can do better: try `attack --evade`.",
        facts=detection_rows(record),
        lead_figures=[{"kind": "roc", "curves": [curve]}],
    )
