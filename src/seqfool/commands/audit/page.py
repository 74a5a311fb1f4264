"""An audit is shown on a page, in a terminal, in a notebook, and beside other audits."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, cast

import numpy as np
from rich.text import Text

from seqfool.commands.attack.report import rows_section, success_curves
from seqfool.commands.audit.advice.record import TRAINING_FILE
from seqfool.commands.audit.built_in import (
    ANY_EDIT,
    HUMAN_TYPOS,
    LINES,
    NATURAL_TYPOS,
    TYPOS,
    every_line,
    shown_lines,
)
from seqfool.commands.audit.gate import no_gate
from seqfool.commands.audit.line import Line
from seqfool.commands.audit.record import (
    AUDIT_FILE,
    METHOD,
    ROWS_FILE,
    SIZES,
    Audit,
    AuditedRow,
    GateRecord,
)
from seqfool.commands.audit.report import (
    AT_MOST,
    accuracy_table,
    answers,
    edits_tables,
    lines_of_more_edits,
    stage_table,
)
from seqfool.commands.audit.rows import AuditRun
from seqfool.commands.audit.summary import summarise_audit
from seqfool.commands.audit.verdict import headline, status_of
from seqfool.commands.audit.wording import accuracy_text, asked_lines
from seqfool.core.files import read_json
from seqfool.core.result import Description, Result
from seqfool.core.utils import counted, percent
from seqfool.reporting.examples import MAX_EXAMPLES, example_rows
from seqfool.reporting.figures import Drawing, Figure, canvas, line_styles, rates_by_count
from seqfool.reporting.marks import visible
from seqfool.reporting.page import Details, Section, notebook_html, write_page
from seqfool.reporting.terminal import (
    print_lines,
    print_prose,
    print_result,
    print_table,
    print_verdict,
)
from seqfool.reporting.wording import Table, judged_text, outcome_parts
from seqfool.runs import migrate
from seqfool.runs.outputs import REPORT_FILE, pictures
from seqfool.runs.run import Run, task_of

FILES = [AUDIT_FILE, ROWS_FILE, migrate.GATE_FILES, TRAINING_FILE, *pictures("accuracy")]
"""An audit may write these, beside the files of any run."""
HEADLINE = TYPOS.name


def under(name: str) -> str:
    """Complete "accuracy under", for a line of the audit."""
    return LINES[name].under


def is_audit(description: Description) -> bool:
    return bool(description["settings"]["method"] == METHOD)


def load_audit(run: AuditRun, folder: Path) -> Audit:
    """Summarise the results, and add what only the audit itself knew, unless they are newer."""
    last = _read(folder)
    gate = no_gate(last.get("gate", TYPOS.name))
    # An audit that was killed has stored more rows since it last wrote its record.
    is_current = last.get("seconds") == run.seconds or last.get("stopped") == "interrupted"
    if last.get("verdict") and is_current:
        gate = cast(GateRecord, {name: last[name] for name in gate})
    lines = last.get("lines") or run.lines
    audit = summarise_audit(run, task_of(run.results), gate, None, lines, last.get("stopped"))
    if is_current and (baseline := last.get("baseline")):
        audit["baseline"] = baseline
        audit["warnings"] += baseline["warnings"]
    if "usage" in last:
        audit["usage"] = last["usage"]
    if stored := stored_audit(folder, audit):
        audit["groupings"] += [each for each in stored["groupings"] if each["column"]]
        audit["advice"] = stored["advice"]
        # The results may hold proofs that the audit had no time to repeat, and did not count.
        audit["proved"] |= stored["proved"]
        audit["variations"] |= stored["variations"]
        audit["changes"] |= stored.get("changes", {})
    return audit


def stored_audit(folder: Path, audit: Audit) -> Audit | None:
    """Return the folder's `audit.json`, if it was made from the same results as `audit`."""
    stored = _read(folder)
    is_current = all(stored.get(name) == audit[name] for name in ("rows", "seconds"))
    return cast(Audit, stored) if is_current and stored["groupings"] is not None else None


def _read(folder: Path) -> dict[str, Any]:
    return migrate.audit(read_json(folder / AUDIT_FILE)) if (folder / AUDIT_FILE).exists() else {}


def audit_title(run: Run | AuditRun) -> str:
    return f"Audit of {run.description['model']['name']}"


def write_audit_page(folder: Path, run: AuditRun, audit: Audit | None = None) -> None:
    sections = [audit_section(audit or load_audit(run, folder), run, folder, "")]
    write_page(folder / REPORT_FILE, audit_title(run), sections, figures_beside=True)


def audit_section(audit: Audit, run: AuditRun, folder: Path, title: str) -> Section:
    lines = asked_lines(audit)
    section = rows_section(
        run.results, folder, title, lambda r: _outcome_text(run.row(r.id), lines)
    )
    if any(TYPOS.is_unmeasured(row) and not row.error for row in run):
        # A row's own status is the attacker's, and says nothing where that search was not run.
        section.counts = Counter(_shown(row, lines).status for row in run)
        section.examples = example_rows(
            (_shown(row, lines) for row in islice(run, MAX_EXAMPLES)),
            outcome=lambda result: _outcome_text(run.row(result.id), lines),
        )
    section.introduction, section.warnings = audit["threat_model"], audit["warnings"]
    section.verdict, section.status = headline(audit), status_of(audit) or "ungated"
    section.answers = answers(audit)
    section.main_table = accuracy_table(audit)
    tables, figures = [*edits_tables(audit), *([stage_table(audit)] if audit["stages"] else [])], []
    if any(line.plural for line in lines_of_more_edits(audit)):
        figures = [Figure("accuracy", partial(_draw, audit)), *success_curves({title: run.results})]
    section.details = Details("How the search went", tables, figures)
    return section


def _is_open(row: AuditedRow) -> bool:
    """Tell whether the row is right, and the attacker has not searched it to the end."""
    return row.result.status in ("failed", "robust") and TYPOS.is_unmeasured(row)


def _withstood_lines(row: AuditedRow, lines: Sequence[Line]) -> list[Line]:
    held = (line for line in lines if line.withstood(row) == 1 or line.is_proved(row))
    return [line for line in held if row.finding(line.name).tested]


def _shown(row: AuditedRow, lines: Sequence[Line]) -> Result:
    if not _is_open(row):
        return row.result
    if found := next(filter(None, (line.breaking_edit(row) for line in lines)), None):
        return found
    return replace(row.result, status="failed" if _withstood_lines(row, lines) else "untested")


def _outcome_text(row: AuditedRow, lines: Sequence[Line]) -> str:
    """Say what the attacker did to a row, and which other lines broke it."""
    result, findings = row.result, row.findings
    if _is_open(row):
        broken = [line for line in lines if line.breaking_edit(row)]
        names = ", ".join(line.under for line in broken or _withstood_lines(row, lines))
        if names and result.comparison and not broken:
            return f"under {names}: {judged_text(result.comparison)}"
        return f"under {names}" if names else "no line was finished on this row"
    parts = outcome_parts(result)
    if result.distance:
        is_plain = TYPOS.name in findings and findings[TYPOS.name].edits == result.distance
        parts.insert(1, "plain typos" if is_plain else "not a plain typo")
    causes = [
        name.replace("_", " ") + (f" ({edits} edits)" if edits > 1 else "")
        for name, line in every_line(findings).items()
        if name in findings and not (line.by_an_attacker or line.is_sampled)
        if (edits := findings[name].edits)
    ]
    if causes:
        parts.append(f"{'also' if result.distance else 'but'} broken by: {', '.join(causes)}")
    return ", ".join(parts)


def _draw(audit: Audit) -> Drawing:
    figure, axis = canvas(3.2)
    lines = (line for line in lines_of_more_edits(audit) if line.plural)
    for line, style in zip(lines, line_styles(), strict=False):
        rates = [audit["clean_accuracy"], *audit["accuracy"][line.name].values()]
        intervals = [audit["clean_interval"], *audit["intervals"][line.name].values()]
        low, high = np.array(intervals, dtype=float).T
        axis.plot(rates, label=line.plural, clip_on=False, **style)
        axis.fill_between(range(len(rates)), low, high, color=style["color"], alpha=0.12, lw=0)
    rates_by_count(axis, "edits", "accuracy")
    figure.legend(loc="outside upper right", ncols=2)
    caption = (
        "The bands are 95% intervals. Where a worst case rests on a search, accuracy is at most "
        "what is drawn."
    )
    return Drawing(figure, "Accuracy against edits", caption)


def print_audit(audit: Audit) -> None:
    """Print the verdict, the evidence and last the answers, on which a terminal ends."""
    print_verdict(headline(audit), status_of(audit))
    found = answers(audit)
    for answer in found:
        for table in answer.tables:
            print_table(table)
        for caption, result in answer.examples:
            print_result(result, caption)
    for answer in found:
        print_prose(answer.question, "bold")
        print_prose(f"{answer.verdict} {answer.note}".strip() + "\n")
        for code in answer.code:
            lines = (Text(f"  {visible(line)}") for line in code.text.split("\n") if line)
            print_lines(Text(f"{code.caption}:"), *lines, Text())


class ShownAudit(dict[str, Any]):
    """Wrap an `Audit`, so that a notebook can display it."""

    def _repr_html_(self) -> str:
        audit = cast(Audit, self)
        section = Section("", verdict=headline(audit), answers=answers(audit))
        section.warnings = audit["warnings"]
        return notebook_html(section)


def audits_table(audits: Mapping[str, Audit]) -> Table:
    columns = {
        "Natural": (NATURAL_TYPOS, 1),
        "Human typo": (HUMAN_TYPOS, 1),
        **{counted(size, "typo"): (TYPOS, size) for size in SIZES},
        "Any 1 edit": (ANY_EDIT, 1),
    }
    columns = {
        heading: (line, size)
        for heading, (line, size) in columns.items()
        if any(line.score(audit, size).accuracy is not None for audit in audits.values())
    }
    rows = [
        [
            title,
            percent(audit["clean_accuracy"]),
            *(accuracy_text(audit, *c) for c in columns.values()),
        ]
        for title, audit in audits.items()
    ]
    counts = " and ".join(dict.fromkeys(f"{audit['rows']:,}" for audit in audits.values()))
    note = f"Accuracy on {counts} rows. {AT_MOST}"
    return Table("The audits side by side", ["Audit", "Clean", *columns], rows, note)


def shared_metrics(*runs: AuditRun) -> list[str]:
    """Name the lines that every run has, less the variations that cannot occur in any row."""
    lines, occurring = [line for line in shown_lines(runs[0].lines) if line.table], set[str]()
    for row in chain(*runs):
        lines = [line for line in lines if row.error or not line.is_unmeasured(row)]
        occurring.update(name for name, finding in row.findings.items() if finding.tested)
    lines.sort(key=lambda line: (line.may_be_absent, line.is_sampled))
    return [line.name for line in lines if line.name in occurring or not line.may_be_absent]


def withstood_under(row: AuditedRow, name: str) -> tuple[float, bool]:
    """Return the share of a line's edits that a row withstood, and whether that is certain."""
    line = LINES[name]
    return float(line.withstood(row)), line.is_sampled or line.is_proved(row)


def as_broken(row: AuditedRow, name: str) -> Result:
    """Return the row as the line `name` broke it, or as it is if there is no such break."""
    return (name in row.findings and LINES[name].breaking_edit(row)) or row.result
