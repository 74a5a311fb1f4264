"""An audit shows its lines for changes that are not typos, and ranks every line by its cost."""

from collections.abc import Callable, Iterator, Sequence

from seqfool.commands.audit.built_in import LINES
from seqfool.commands.audit.line import Line
from seqfool.commands.audit.record import Audit
from seqfool.core.utils import counted, percent
from seqfool.reporting.wording import Table

Cell = Callable[[Line], str]


def is_for_review(audit: Audit, line: Line) -> bool:
    own = audit["changes"].get(line.name)
    return bool(own and own["for_review"]) or not line.keeps_the_meaning


def _marked(audit: Audit, line: Line, title: str) -> str:
    return title + " (for review)" * is_for_review(audit, line)


def _cost_text(audit: Audit, line: Line) -> str:
    """A search can miss an edit, so the cost that it finds is a lower bound."""
    points = f"{100 * audit['costs'][line.name]:.1f}"
    return points if line.score(audit).is_exact else f"at least {points}"


def _costly(audit: Audit) -> list[Line]:
    return [LINES[name] for name, cost in audit["costs"].items() if cost > 0]


def cost_table(audit: Audit, title: Cell) -> Iterator[Table]:
    rows = [[_marked(audit, e, title(e)), _cost_text(audit, e)] for e in _costly(audit)]
    note = "The points of accuracy that each line takes, over all the rows."
    if free := len(audit["costs"]) - len(rows):
        note += f" No loss was found under {counted(free, 'other line')}."
    if rows and len(audit["costs"]) > 1:
        yield Table("What costs the most", ["Line", "Points"], rows, note)


def costliest_change(audit: Audit) -> Iterator[str]:
    changes = (line for line in _costly(audit) if line.table == "changes")
    if line := next((line for line in changes if not is_for_review(audit, line)), None):
        yield (
            f"Of the changes that are not typos, {line.name} costs the most: "
            f"{_cost_text(audit, line)} points."
        )


def change_tables(
    audit: Audit, lines: Sequence[Line], accuracy: Cell, beside: tuple[str, Cell], note: str
) -> Iterator[Table]:
    """Show the lines that were measured. `beside` is the last column's heading and its cells."""
    measured = [line for line in lines if line.name in audit["measured"]]
    rows, absent = [], []
    for line in measured:
        if not (each := audit["changes"][line.name])["rows"]:
            absent.append(line.name)
            continue
        counts = [f"{each['rows']:,}", f"{each['broke']:,} of {each['right']:,}"]
        rows.append([_marked(audit, line, line.title), *counts, accuracy(line), beside[1](line)])
    note = "Each line has only the rows where it can occur, and breaks only right ones." + note
    if absent:
        note += f" These occur in no row: {', '.join(absent)}."
    if any(is_for_review(audit, line) for line in measured):
        note += " A change for review may alter the meaning, so read its breaks."
    header = ["Change", "Rows", "Broke", "Accuracy", beside[0]]
    if measured:
        shown = rows or [[line.title, "0", "", "cannot occur", ""] for line in measured]
        yield Table("Changes that are not typos", header, shown, note)
    for line in measured:
        groups = audit["changes"][line.name]["groups"]
        if any(broke for _, broke in groups.values()):
            cells = [[name, f"{n:,}", percent(broke / n)] for name, (n, broke) in groups.items()]
            about = "The share of the edits of each group that broke a row by themselves."
            yield Table(f"{line.title} by group", ["Group", "Tried", "Broke"], cells, about)
