"""Certified accuracy against radius."""

from collections.abc import Sequence
from typing import TypedDict

from seqfool.core.certificate import Certificate
from seqfool.core.result import FORMAT_VERSION
from seqfool.metrics.intervals import Interval, rate, wilson_interval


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
