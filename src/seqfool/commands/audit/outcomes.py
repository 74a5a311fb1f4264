"""An audit counts, for each line, how its rows broke, and the changes that are reported apart."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from seqfool.commands.audit.built_in import LINES, every_line
from seqfool.commands.audit.record import Audit, AuditedRow
from seqfool.core.errors import CRASHED
from seqfool.reporting.wording import Table, capitalised, first_few, outcome_name

ByLine = dict[str, dict[str, int]]
"""Each line has the number of rows for each outcome."""


def outcomes_by_line(rows: Iterable[AuditedRow]) -> tuple[ByLine, ByLine]:
    """Count the named outcomes of each line's breaks, and then its changes that are no breaks."""
    broken: dict[str, Counter[str]] = defaultdict(Counter)
    apart: dict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        for name in row.findings:
            if (found := LINES[name].breaking_edit(row)) and found.outcome:
                broken[name][found.outcome] += 1
            if changes := row.findings[name].apart:
                apart[name].update(changes.keys())
    return _in_order(broken), _in_order(apart)


def _in_order(counts: Mapping[str, Counter[str]]) -> ByLine:
    return {
        name: dict(sorted(counts[name].items())) for name in every_line(counts) if name in counts
    }


def _commonest(lines: Counter[str]) -> str:
    return first_few([f"{name} ({rows:,})" for name, rows in lines.most_common()])


def outcome_tables(audit: Audit, names: Sequence[str]) -> Iterator[Table]:
    """Give each outcome one row. A crash alone gets no table, since a warning tells it."""

    def rows_of(counts: ByLine) -> list[list[str]]:
        lines_of: dict[str, Counter[str]] = defaultdict(Counter)
        for name in names:
            for outcome, rows in counts.get(name, {}).items():
                lines_of[outcome][name.replace("_", " ")] = rows
        return [
            [capitalised(outcome_name(outcome)), _commonest(lines), f"{lines.total():,}"]
            for outcome, lines in sorted(lines_of.items(), key=lambda each: -each[1].total())
        ]

    header, broken = ["What happened", "Most often under", "Times"], audit.get("outcomes", {})
    if any(own.keys() - {CRASHED} for own in broken.values()) and (rows := rows_of(broken)):
        note = "A row counts once for each line, by its first break. The JSON has every line."
        yield Table("How the rows broke", header, rows, note, text_columns=2)
    if rows := rows_of(audit.get("apart", {})):
        note = (
            "These are no breaks, and lower no accuracy. A search ends at a row's first break, so "
            "more rows may have them."
        )
        yield Table("Reported apart", header, rows, note, text_columns=2)
