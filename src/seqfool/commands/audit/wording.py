"""Which lines an audit has measured, and how every report words their names and figures."""

from collections.abc import Iterable

from seqfool.commands.audit.built_in import HUMAN_TYPOS, LINES, TYPOS, shown_lines
from seqfool.commands.audit.line import Line
from seqfool.commands.audit.noise import floor_text
from seqfool.commands.audit.record import Audit
from seqfool.core.utils import percent
from seqfool.metrics.paired import CLEAN
from seqfool.reporting.wording import at_most, with_interval


def line_text(name: str) -> str:
    """Complete "accuracy", for a line or for the clean text."""
    return f"under {LINES[name].under}" if name != CLEAN else "on clean text"


def stop_text(audit: Audit) -> str:
    """Say why an audit is unfinished."""
    reasons = {
        "gate": "the verdict was settled",
        "interrupted": "the audit was interrupted",
        "--minutes": "the limit of --minutes was reached",
        "--max-requests": "the limit of --max-requests was reached",
    }
    return reasons.get(audit["stopped"] or "", "the audit stopped early")


def is_finished(audit: Audit) -> bool:
    return not audit["stopped"] and audit["rows"] + audit["errors"] == audit["rows_given"]


def asked_lines(audit: Audit) -> list[Line]:
    return [line for line in shown_lines(audit["lines"]) if line.name in audit["lines"]]


def rows_measured(audit: Audit, line: Line) -> int:
    return audit["measured"].get(line.name, 0)


def leading_line(audit: Audit) -> Line | None:
    """Return the line by which groups are compared. It must have been measured on every row."""
    measured = measured_lines(audit)
    lines = (line for line in (TYPOS, HUMAN_TYPOS, *measured) if line in measured)
    whole = (line for line in lines if rows_measured(audit, line) == audit["rows"])
    return next((line for line in whole if not line.leaves_out_rows), None)


def measured_lines(audit: Audit) -> list[Line]:
    return [line for line in shown_lines(audit["lines"]) if line.score(audit).accuracy is not None]


def accuracy_text(audit: Audit, line: Line, size: int = 1) -> str:
    score = line.score(audit, size)
    return at_most(percent(score.accuracy), score.is_exact)


def accuracy_cell(audit: Audit, line: Line, size: int = 1) -> str:
    score = line.score(audit, size)
    return at_most(with_interval(score.accuracy, score.interval), score.is_exact)


def beside_cell(audit: Audit, line: Line) -> str:
    """Give the share that is proved or, for a model that samples, the noise floor."""
    if audit["noise"]:
        return floor_text(audit, line)
    proved = line.score(audit).proved
    return "" if proved is None else percent(proved)


def rate_text(audit: Audit, times: int = 1) -> str:
    return f"{100 * min(times * (audit['rate'] or 0), 1):.3g}%"


def line_title(audit: Audit, line: Line) -> str:
    return line.title.replace("{rate}", rate_text(audit))


def on_its_rows(audit: Audit, line: Line) -> str:
    own = audit["changes"].get(line.name)
    rows = own["rows"] if own else rows_measured(audit, line)
    some = "" if rows == audit["rows"] else f" (on {rows:,} of the rows)"
    return accuracy_text(audit, line) + some


def gate_bounds(audit: Audit) -> str:
    low, high = map(percent, audit["bounds"] or (0, 1))
    return high if low == high else f"at most {high}" if low == percent(0) else f"{low} to {high}"


def unless_measured(audit: Audit, line: Line) -> str | None:
    """Say what is known of a line that has no accuracy: only a gate's bounds, or nothing."""
    if rows_measured(audit, line):
        return None
    is_bounded = line.name == audit["gate"] and audit["bounds"]
    return f"{gate_bounds(audit)} (from the gate)" if is_bounded else "not measured"


def rows_note(audit: Audit, lines: Iterable[Line]) -> str:
    """Say which of these lines rest on only some of the rows."""
    some = [
        f"{rows:,} {line_text(line.name)}"
        for line in lines
        if 0 < (rows := rows_measured(audit, line)) < audit["rows"]
    ]
    return f" Since {stop_text(audit)}, the rows are only {'; '.join(some)}." if some else ""


def right_share(audit: Audit, name: str, text: str) -> str:
    """Mark the share of right rows under an attack, whose flagged edits are only searched for."""
    is_attacked = name != CLEAN and not LINES[name].is_sampled
    return at_most(text, not (is_attacked and audit["shares"] and audit["shares"][name]["right"]))
