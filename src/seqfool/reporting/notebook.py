"""Results in a notebook: HTML without scripts, whose styles reach nothing around it."""

from collections.abc import Sequence
from typing import cast

from seqfool.commands.audit.record import Audit, ShownAudit
from seqfool.commands.audit.report import answers, gate_text
from seqfool.core.result import Prediction, Result, notebook_html
from seqfool.metrics.summary import Summary
from seqfool.reporting.examples import TEMPLATES, example_rows
from seqfool.reporting.marks import shortened
from seqfool.reporting.wording import answer_text, summary_rows, verdict_text

ROWS_SHOWN = 10


def _html(
    results: Sequence[Result], facts: Sequence[tuple[str, str]], verdict: str = "", more: int = 0
) -> str:
    template = TEMPLATES.get_template("notebook.html")
    return template.render(rows=example_rows(results), facts=facts, verdict=verdict, more=more)


@notebook_html.register
def record_html(record: Prediction) -> str:
    if isinstance(record, Result):
        return _html([record], [])
    answer = (
        ("error", record.error)
        if record.error
        else ("output", answer_text(record.output, record.top))
    )
    return _html([], [("text", shortened(record.text)), answer])


@notebook_html.register
def audit_html(record: ShownAudit) -> str:
    audit = cast(Audit, record)
    return TEMPLATES.get_template("notebook.html").render(
        verdict=gate_text(audit), warnings=audit["warnings"], answers=answers(audit)
    )


def run_html(results: Sequence[Result], summary: Summary) -> str:
    facts = summary_rows(summary) if len(results) > 1 else []
    return _html(results[:ROWS_SHOWN], facts, verdict_text(summary), len(results) - ROWS_SHOWN)
