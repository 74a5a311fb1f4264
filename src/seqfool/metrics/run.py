"""Every figure that the page of a run shows."""

from collections.abc import Sequence
from dataclasses import dataclass

from seqfool.core.result import Result
from seqfool.metrics.audit.record import Audit
from seqfool.metrics.successes import Curves, fragile_words, success_curves
from seqfool.metrics.summary import Summary, stale_warnings


@dataclass(frozen=True)
class RunFigures:
    summary: Summary
    audit: Audit | None
    warnings: Sequence[str]
    curves: Curves | None
    fragile_words: Sequence[tuple[str, int]]


def run_figures(results: Sequence[Result], summary: Summary, audit: Audit | None) -> RunFigures:
    return RunFigures(
        summary,
        audit,
        audit["warnings"] if audit else [*summary["warnings"], *stale_warnings(results)],
        success_curves(results, summary),
        [] if audit else fragile_words(results),
    )
