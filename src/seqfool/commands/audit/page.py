"""An audit on a page, in a terminal, in a notebook and in a comparison."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, cast

import numpy as np
from rich.text import Text

from seqfool.commands.attack.report import rows_section, success_curves
from seqfool.commands.audit import record
from seqfool.commands.audit.exposure import (
    AT_MOST,
    BY_EDITS,
    accuracy_table,
    accuracy_text,
    edits_table,
)
from seqfool.commands.audit.record import (
    SIZES,
    Audit,
    GateRecord,
    breaking_edit,
    everyday_of,
    is_proved,
    lacks_everyday,
    withstood,
)
from seqfool.commands.audit.report import answers, gate_text, stage_table
from seqfool.commands.audit.summary import summarise_audit
from seqfool.commands.audit.verdict import no_gate
from seqfool.core.audited import ANY_EDIT, AUDIT, HUMAN_TYPOS, NATURAL_TYPOS, TYPOS
from seqfool.core.files import read_json
from seqfool.core.result import Description, Result
from seqfool.core.utils import counted, percent
from seqfool.edits.variations import VARIATIONS
from seqfool.reporting.figures import Drawing, Figure, canvas, line_styles, rates_by_count
from seqfool.reporting.marks import visible
from seqfool.reporting.page import Details, Section, notebook_html, write_page
from seqfool.reporting.terminal import print_lines, print_prose, print_result, print_table
from seqfool.reporting.wording import Table, outcome_parts
from seqfool.runs import migrate
from seqfool.runs.outputs import REPORT_FILE, pictures
from seqfool.runs.run import Run, task_of

AUDIT_FILE = "audit.json"
GATE_FILES = "gate-*.jsonl"
FILES = [AUDIT_FILE, GATE_FILES, *pictures("accuracy")]
HEADLINE, UNDER = TYPOS, record.UNDER


def is_audit(description: Description) -> bool:
    return bool(description["settings"]["method"] == AUDIT)


def load_audit(run: Run, folder: Path) -> Audit:
    """Summarise the results, with the gate, the columns and the advice of the last audit there."""
    audit = summarise_audit(run, run.description, task_of(run), _stored_gate(folder, run))
    if stored := stored_audit(folder, audit):
        audit["groupings"], audit["advice"] = stored["groupings"], stored["advice"]
    return audit


def _read(folder: Path) -> dict[str, Any]:
    return migrate.audit(read_json(folder / AUDIT_FILE)) if (folder / AUDIT_FILE).exists() else {}


def _stored_gate(folder: Path, run: Run) -> GateRecord:
    """Return the verdict in `audit.json`, unless the audit has gone on since."""
    last = _read(folder)
    gate = no_gate(last.get("gate", TYPOS))
    if last.get("fail_under") is None or last["seconds"] != run.summary["seconds"]:
        return gate
    return cast(GateRecord, {name: last[name] for name in gate})


def stored_audit(folder: Path, audit: Audit) -> Audit | None:
    """Return the folder's `audit.json`, if it was made from the same results as `audit`."""
    stored = _read(folder)
    is_current = all(stored.get(name) == audit[name] for name in ("rows", "seconds"))
    return cast(Audit, stored) if is_current and stored["groupings"] is not None else None


def audit_title(run: Run) -> str:
    return f"Audit of {run.description['model']['name']}"


def write_audit_page(folder: Path, run: Run) -> None:
    sections = [audit_section(load_audit(run, folder), run, folder, "")]
    write_page(folder / REPORT_FILE, audit_title(run), sections, figures_beside=True)


def audit_section(audit: Audit, run: Run, folder: Path, title: str) -> Section:
    section = rows_section(run, folder, title, _outcome_text)
    section.introduction, section.warnings = audit["threat_model"], audit["warnings"]
    section.verdict, section.answers = gate_text(audit) or "", answers(audit)
    if audit["rows"]:
        figures = [
            Figure("accuracy", partial(_draw_accuracy, audit)),
            *success_curves({title: run}),
        ]
        tables = [edits_table(audit), stage_table(audit)]
        section.details = Details("How the search went", tables, figures)
    section.main_table = accuracy_table(audit)
    return section


def _outcome_text(result: Result) -> str:
    parts = outcome_parts(result)
    if result.battery and result.distance:
        is_plain = result.battery["typo_edits"] == result.distance
        parts.insert(1, "plain typos" if is_plain else "not a plain typo")
    return ", ".join([*parts, *_everyday_breaks(result)])


def _everyday_breaks(result: Result) -> list[str]:
    if not (everyday := everyday_of(result)):
        return []
    causes = [name for name, tried in everyday["variations"].items() if tried["broken"]]
    if everyday["slips"]:
        causes.insert(0, counted(everyday["slips"]["distance"], "human slip"))
    joined = "also" if result.status == "success" else "but"
    return [f"{joined} broken by: {', '.join(causes)}"] if causes else []


def _draw_accuracy(audit: Audit) -> Drawing:
    figure, axis = canvas(3.2)
    for (track, title), style in zip(BY_EDITS.items(), line_styles(), strict=False):
        if audit["accuracy"][track]["1"] is None:
            continue
        rates = [audit["clean_accuracy"], *audit["accuracy"][track].values()]
        intervals = [audit["clean_interval"], *audit["intervals"][track].values()]
        low, high = np.array(intervals, dtype=float).T
        axis.plot(rates, label=title, clip_on=False, **style)
        axis.fill_between(range(len(rates)), low, high, color=style["color"], alpha=0.12, lw=0)
    rates_by_count(axis, "edits", "accuracy")
    figure.legend(loc="outside upper right", ncols=2)
    caption = (
        "The bands are 95% intervals. Where a worst case rests on a search, accuracy is at most "
        "what is drawn."
    )
    return Drawing(figure, "Accuracy against edits", caption)


def print_audit(audit: Audit) -> None:
    """The evidence first, since a terminal ends on what was printed last."""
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
    if audit["passed"]:
        print_prose(gate_text(audit) or "", "bold green")


def audit_html(audit: Audit) -> str:
    verdict, warnings = gate_text(audit) or "", audit["warnings"]
    return notebook_html(Section("", verdict=verdict, warnings=warnings, answers=answers(audit)))


def audits_table(audits: Mapping[str, Audit]) -> Table:
    header = ["Audit", "Clean", "Natural", "Worst slip", *(counted(n, "typo") for n in SIZES)]
    rows = [
        [
            title,
            percent(audit["clean_accuracy"]),
            accuracy_text(audit, NATURAL_TYPOS),
            accuracy_text(audit, HUMAN_TYPOS),
            *(accuracy_text(audit, TYPOS, size) for size in SIZES),
            accuracy_text(audit, ANY_EDIT),
        ]
        for title, audit in audits.items()
    ]
    counts = " and ".join(dict.fromkeys(f"{audit['rows']:,}" for audit in audits.values()))
    note = f"Accuracy on {counts} rows. {AT_MOST}"
    return Table("The audits side by side", [*header, "Any 1 edit"], rows, note)


def shared_metrics(*runs: Sequence[Result]) -> list[str]:
    """Return the metrics that all have, less the variations that cannot occur in any row."""
    occurring: set[str] = set()
    for result in chain(*runs):
        if lacks_everyday(result):
            return [TYPOS, ANY_EDIT]
        if everyday := everyday_of(result):
            occurring.update(everyday["variations"])
    variations = [name for name in VARIATIONS if name in occurring]
    return [HUMAN_TYPOS, TYPOS, ANY_EDIT, NATURAL_TYPOS, *variations]


def withstood_under(result: Result, metric: str) -> tuple[float, bool]:
    """Return the share of a metric's edits that a row withstood, and whether that is certain."""
    return float(withstood(result, metric)), metric == NATURAL_TYPOS or is_proved(result, metric)


def as_broken(result: Result, metric: str) -> Result:
    """Return the row as an edit of `metric` broke it, or as it is if the audit has no such edit."""
    return (metric in UNDER and breaking_edit(result, metric)) or result
