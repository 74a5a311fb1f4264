"""An audit in sentences and tables."""

from seqfool.core.phrases import percent
from seqfool.metrics.audit.record import Audit
from seqfool.metrics.audit.standing import UNDER
from seqfool.reporting.audit.advice import what_to_do
from seqfool.reporting.audit.answer import Answer
from seqfool.reporting.audit.exposure import exposure
from seqfool.reporting.audit.weak_spots import weak_spots
from seqfool.reporting.wording import Table


def answers(audit: Audit) -> list[Answer]:
    if audit["untested"] == audit["rows"]:
        return [exposure(audit)]
    return [exposure(audit), weak_spots(audit), what_to_do(audit)]


def gate_text(audit: Audit) -> str | None:
    if audit["passed"] is None:
        return None
    gate = f"The gate of {percent(audit['fail_under'])}"
    if not (audit["passed"] and audit["bounds"]):
        return (
            f"{gate} {'is' if audit['verdict'] == 'undecided' else 'failed:'} {audit['failure']}."
        )
    low, high = map(percent, audit["bounds"])
    if audit["draws"]:
        found = f"lies between {low} and {high}, by a 95% interval on {audit['draws']:,} draws"
    else:
        found = f"is proved to be {low}" if low == high else f"is proved to be {low} to {high}"
    return f"{gate} passed: accuracy under {UNDER[audit['gate']]} {found}."


def stage_table(audit: Audit) -> Table:
    rows = [
        [
            s["stage"].capitalize(),
            f"{s['rows']:,}",
            f"{s['broke']:,}",
            f"{s['queries'] / s['rows']:,.0f}",
        ]
        for s in audit["stages"]
    ]
    note = (
        "A search gets only the rows not yet broken with one edit, and must beat the best result "
        "so far. Random typos are tried on every row, as the control."
    )
    return Table(
        "The methods compared", ["Method", "Rows", "Succeeded", "Queries a row"], rows, note
    )
