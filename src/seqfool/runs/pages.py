"""The pages of run folders."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast

from seqfool.core.files import read_json, write_json
from seqfool.core.result import AUDIT
from seqfool.metrics.quality import Quality
from seqfool.metrics.run import run_figures
from seqfool.reporting.page import has_title, write_page
from seqfool.reporting.run_section import run_section
from seqfool.reporting.section import Section
from seqfool.runs.folder import AUDIT_FILE, FIGURES_FILE, QUALITY_FILE, folder_names
from seqfool.runs.outputs import REPORT_FILE, require_replaceable
from seqfool.runs.run import Run, load_run, task_of
from seqfool.tasks.choosing import default_goal


def title_of(run: Run) -> str:
    method, model = run.description["settings"]["method"], run.description["model"]["name"]
    return f"Audit of {model}" if method == AUDIT else f"{method} on {model}"


def write_folder_page(folder: Path, run: Run) -> None:
    sections = [section_of(run, folder, "")]
    write_page(folder / REPORT_FILE, title_of(run), sections, figures_beside=True)


def write_report(folders: Sequence[Path], path: Path) -> None:
    """One page of several runs."""
    loaded, names = [load_run(folder) for folder in folders], folder_names(folders)
    title = " against ".join(names) if len(names) == 2 else ", ".join(names)
    is_the_runs_own = [path.resolve().parent] == [folder.resolve() for folder in folders]
    titles = [title, title_of(loaded[0])] if is_the_runs_own else [title]
    require_replaceable(
        path, "a report of these runs", lambda page: any(has_title(page, each) for each in titles)
    )
    write_page(path, title, list(map(section_of, loaded, folders, names)), figures_beside=False)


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
    description, task = run.description.copy(), task_of(run)
    if description["settings"]["method"] == AUDIT and "broken_when" not in description:
        # The first release did not store the goal, but its audits had only the task's default.
        description["broken_when"] = default_goal(task).describe()
    gate = _gate_of(folder) if description["settings"]["method"] == AUDIT else None
    measured = run_figures(run, description, task, run.summary, gate)
    return run_section(title, run, description, measured, figures, quality)


def _gate_of(folder: Path) -> float | None:
    """The `fail_under` of the last audit in the folder."""
    path = folder / AUDIT_FILE
    return read_json(path).get("fail_under") if path.exists() else None
