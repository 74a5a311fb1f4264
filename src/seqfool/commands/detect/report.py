"""How well scores tell attacked text from clean.

A detector's figures as facts and as a page.
"""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from seqfool.core.utils import percent
from seqfool.metrics.statistics import Interval, wilson_interval
from seqfool.reporting.examples import Section
from seqfool.reporting.wording import with_interval

USUAL_FALSE_ALARMS = 0.05


class Roc(TypedDict):
    clean_rows: int
    attacked_rows: int
    auroc: float
    caught_at_5_percent: float
    threshold: float
    false_alarms: float
    false_alarms_interval: Interval
    caught: float
    caught_interval: Interval
    roc: list[list[float]]


class DetectionMetrics(Roc):
    """The fields are described in docs/defences.md."""

    format_version: int
    judge: str
    located: float


def roc_metrics(clean: Sequence[float], attacked: Sequence[float], threshold: float) -> Roc:
    cuts = [*np.unique([*clean, *attacked])[::-1], -np.inf]
    alarms, catches = (
        (len(scores) - np.searchsorted(np.sort(scores), cuts, side="right")) / len(scores)
        for scores in (clean, attacked)
    )
    flagged, caught = (sum(score > threshold for score in scores) for scores in (clean, attacked))
    return Roc(
        clean_rows=len(clean),
        attacked_rows=len(attacked),
        auroc=float((np.diff(alarms) * (catches[1:] + catches[:-1]) / 2).sum()),
        caught_at_5_percent=float(catches[alarms <= USUAL_FALSE_ALARMS].max()),
        threshold=threshold,
        false_alarms=flagged / len(clean),
        false_alarms_interval=wilson_interval(flagged, len(clean)),
        caught=caught / len(attacked),
        caught_interval=wilson_interval(caught, len(attacked)),
        roc=np.stack([alarms, catches], axis=1).tolist(),
    )


def detection_rows(record: DetectionMetrics) -> list[tuple[str, str]]:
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


def detection_section(record: DetectionMetrics) -> Section:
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
