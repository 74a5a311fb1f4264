"""Every figure that the page of a run shows."""

from collections.abc import Sequence
from dataclasses import dataclass

from seqfool.core.description import Description
from seqfool.core.result import AUDIT, Result
from seqfool.core.task import Task
from seqfool.metrics.audit import Audit, summarise_audit
from seqfool.metrics.successes import Curves, fragile_words, success_curves
from seqfool.metrics.summary import Summary, stale_warnings

FRAGILE_WORDS = 15


@dataclass(frozen=True)
class RunFigures:
    summary: Summary
    audit: Audit | None
    warnings: Sequence[str]
    curves: Curves | None
    fragile_words: Sequence[tuple[str, int]]


def run_figures(
    results: Sequence[Result],
    description: Description,
    task: Task,
    summary: Summary,
    fail_under: float | None,
) -> RunFigures:
    is_audit = description["settings"]["method"] == AUDIT
    audit = summarise_audit(results, description, task, fail_under) if is_audit else None
    return RunFigures(
        summary,
        audit,
        audit["warnings"] if audit else [*summary["warnings"], *stale_warnings(results)],
        success_curves(results, summary),
        fragile_words(results, FRAGILE_WORDS),
    )
