"""The pages of run folders.

The part of a page that shows one run.

Every figure that the page of a run shows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, cast

from seqfool.commands.audit.exposure import edits_table
from seqfool.commands.audit.record import UNDER, Audit, GateRecord, breaking_edit
from seqfool.commands.audit.report import answers, gate_text, stage_table
from seqfool.commands.audit.summary import summarise_audit
from seqfool.commands.audit.verdict import UNDECIDED, no_gate
from seqfool.commands.quality.report import Quality, quality_rows, quality_text
from seqfool.commands.report import documents as latex
from seqfool.commands.report import documents as markdown
from seqfool.commands.report.comparison import Pair
from seqfool.core.audited import AUDIT, TYPOS
from seqfool.core.errors import InputError
from seqfool.core.files import read_json, write_atomically, write_json
from seqfool.core.result import Description, Result, describe_verdict
from seqfool.metrics.summary import Curves, Summary, fragile_words, stale_warnings, success_curves
from seqfool.options.declaring import flag
from seqfool.options.stored import default_settings
from seqfool.reporting.examples import MAX_EXAMPLES, Data, Section, example_rows
from seqfool.reporting.marks import shortened
from seqfool.reporting.page import has_title, write_page
from seqfool.reporting.wording import capitalised, summary_rows, verdict_text
from seqfool.runs.folder import AUDIT_FILE, FIGURES_FILE, QUALITY_FILE, folder_names
from seqfool.runs.outputs import REPORT_FILE, require_replaceable
from seqfool.runs.run import Run, compare_runs, load_run, task_of
from seqfool.tasks.registry import default_goal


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


def run_section(
    title: str,
    results: Sequence[Result],
    description: Description,
    measured: RunFigures,
    studies: Sequence[Data],
    quality: Quality | None,
) -> Section:
    summary = measured.summary
    section = Section(title, summary=summary, figures=studies, about=_about(description))
    section.warnings = measured.warnings
    if measured.audit:
        _lead_with_the_audit(section, measured.audit)
    else:
        section.verdict, section.introduction = verdict_text(summary), describe_verdict(description)
        section.facts = summary_rows(summary) if summary["rows"] > 1 else []
    judged = {}
    if quality:
        section.quality = quality_rows(quality)
        judged = {row["id"]: quality_text(row) for row in quality["results"]}
    if len(results) == 1 and not measured.audit:
        section.headline = example_rows(results, judged)
        return section
    if measured.curves:
        section.curve = {"name": title, **measured.curves}
    section.fragile_words = [(shortened(w), n) for w, n in measured.fragile_words]
    section.examples = example_rows(islice(results, MAX_EXAMPLES), judged)
    return section


def _lead_with_the_audit(section: Section, audit: Audit) -> None:
    section.audit, section.introduction = audit, audit["threat_model"]
    section.verdict, section.answers = gate_text(audit) or "", answers(audit)
    if audit["rows"]:
        section.search_tables = [edits_table(audit), stage_table(audit)]
        section.search_figures = [{"kind": "accuracy", "audit": audit}]


def _about(description: Description) -> list[tuple[str, str]]:
    defaults = default_settings()
    chosen = (
        f"{flag(name)} {','.join(value) if isinstance(value, list) else repr(value)}"
        for name, value in (description["settings"] | description.get("loading", {})).items()
        if name == "method" or (value != defaults.get(name) and value is not False)
    )
    facts = [("Model", description["model"]["name"])]
    if read_as := description["input"].get("read_as"):
        facts.append(("Input", read_as))
    if allowed := description.get("allowed_edits"):
        facts.append(("Edits", capitalised(allowed)))
    versions = ", ".join(f"{name} {v}" for name, v in description["versions"].items())
    return [*facts, ("Settings", " ".join(chosen)), ("Versions", versions)]


TEXT_FORMATS = {
    ".md": (markdown.first_line, markdown.markdown),
    ".tex": (latex.first_line, latex.latex),
}
WORSE_ROWS_SHOWN = 200
PASSED_BY_SEARCH = (
    f"{UNDECIDED}an earlier version let a search alone pass it. Repeat the audit's command"
)


def title_of(run: Run) -> str:
    method, model = run.description["settings"]["method"], run.description["model"]["name"]
    return f"Audit of {model}" if method == AUDIT else f"{method} on {model}"


def write_folder_page(folder: Path, run: Run) -> None:
    sections = [section_of(run, folder, "")]
    write_page(folder / REPORT_FILE, title_of(run), sections, figures_beside=True)


def write_report(folders: Sequence[Path], path: Path) -> list[Pair]:
    """One report of several runs, in the format of its name. Gives each run against the first."""
    suffix = path.suffix.lower()
    if suffix not in (".html", ".htm", *TEXT_FORMATS) or not folders:
        raise InputError(
            "Give at least one run folder, and an --out file that ends in .html, .md or .tex."
        )
    loaded, names = [load_run(folder) for folder in folders], folder_names(folders)
    title = " against ".join(names) if len(names) == 2 else ", ".join(names)
    titles = [title]
    if suffix in TEXT_FORMATS and len(loaded) == 1:
        titles = [title := title_of(loaded[0])]
    elif [path.resolve().parent] == [folder.resolve() for folder in folders]:
        titles.append(title_of(loaded[0]))
    require_replaceable(
        path, "a report of these runs", lambda file: any(_is_titled(file, each) for each in titles)
    )
    sections = list(map(section_of, loaded, folders, names))
    pairs = [
        _pair(names[0], loaded[0], *later) for later in zip(names[1:], loaded[1:], strict=True)
    ]
    if suffix in TEXT_FORMATS:
        _, text_of = TEXT_FORMATS[suffix]
        write_atomically(path, text_of(title, sections, pairs).encode())
    else:
        write_page(path, title, sections, figures_beside=False, pairs=pairs)
    return pairs


def _is_titled(path: Path, title: str) -> bool:
    if path.suffix.lower() not in TEXT_FORMATS:
        return has_title(path, title)
    first_line, _ = TEXT_FORMATS[path.suffix.lower()]
    start = first_line(title).encode()
    with path.open("rb") as file:
        return file.read(len(start) + 1).rstrip() == start


def _pair(first_name: str, first: Run, name: str, run: Run) -> Pair:
    comparison = compare_runs(first, run)
    figures = {row["id"]: row["figure"] for row in comparison["worse"][:WORSE_ROWS_SHOWN]}
    rows = {result.id: result for result in run if result.id in figures}
    worse = [_as_broken(rows[number], figure) for number, figure in figures.items()]
    return Pair(first_name, name, comparison, worse)


def _as_broken(result: Result, figure: str) -> Result:
    return (figure in UNDER and breaking_edit(result, figure)) or result


def write_findings(path: Path, record: Mapping[str, object], section: Section) -> None:
    """A command's record as JSON, and beside it a page of one section."""
    write_json(path, record)
    write_page(path.with_name(REPORT_FILE), section.title, [section], figures_beside=True)


def section_of(run: Run, folder: Path, title: str) -> Section:
    is_studied = run.description["settings"]["method"] != AUDIT and (folder / FIGURES_FILE).exists()
    figures = read_json(folder / FIGURES_FILE)["figures"] if is_studied else []
    quality = None
    if (folder / QUALITY_FILE).exists():
        quality = cast(Quality, read_json(folder / QUALITY_FILE, "mean"))
        if quality["successes"] != run.summary["counts"]["success"]:
            quality = None  # The run went on after it was judged.
    audit = _audit_of(run, folder) if run.description["settings"]["method"] == AUDIT else None
    measured = run_figures(run, run.summary, audit)
    return run_section(title, run, run.description, measured, figures, quality)


def _audit_of(run: Run, folder: Path) -> Audit:
    """From the results, with the gate, the columns and the advice of the last audit there."""
    description, task, path = run.description.copy(), task_of(run), folder / AUDIT_FILE
    if "broken_when" not in description:
        # The first release did not store the goal, but its audits had only the task's default.
        description["broken_when"] = default_goal(task).describe()
    gate = _stored_gate(read_json(path) if path.exists() else {}, run)
    audit = summarise_audit(run, description, task, gate)
    if stored := stored_audit(folder, audit):
        audit["groupings"], audit["advice"] = stored["groupings"], stored["advice"]
    return audit


def _stored_gate(last: Mapping[str, Any], run: Run) -> GateRecord:
    """The verdict in `audit.json`, unless the audit has gone on since."""
    gate = no_gate(last.get("gate", TYPOS))
    if last.get("fail_under") is None or last["seconds"] != run.summary["seconds"]:
        return gate
    stored = gate | {name: last[name] for name in gate if name in last}
    if "verdict" not in last:
        stored["verdict"] = "undecided" if last["passed"] else "failed"
        stored["passed"], stored["failure"] = False, last.get("failure") or PASSED_BY_SEARCH
    return cast(GateRecord, stored)


def stored_audit(folder: Path, audit: Audit) -> Audit | None:
    """The folder's `audit.json`, if it was made from the same results as `audit`."""
    path = folder / AUDIT_FILE
    stored = read_json(path) if path.exists() else {}
    is_current = all(stored.get(name) == audit[name] for name in ("rows", "seconds"))
    return cast(Audit, stored) if is_current and "advice" in stored else None
