"""The pages of run folders."""

from collections.abc import Mapping
from pathlib import Path
from typing import cast

from seqfool.core.files import read_json, write_json
from seqfool.core.result import AUDIT
from seqfool.metrics.quality import Quality
from seqfool.reporting.page import write_page
from seqfool.reporting.run_section import run_section
from seqfool.reporting.section import Section
from seqfool.runs.folder import FIGURES_FILE, QUALITY_FILE
from seqfool.runs.outputs import REPORT_FILE
from seqfool.runs.run import Run


def title_of(run: Run) -> str:
    method, model = run.description["settings"]["method"], run.description["model"]["name"]
    return f"Audit of {model}" if method == AUDIT else f"{method} on {model}"


def write_folder_page(folder: Path, run: Run) -> None:
    sections = [section_of(run, folder, "")]
    write_page(folder / REPORT_FILE, title_of(run), sections, figures_beside=True)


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
    return run_section(title, run, run.summary, run.description, figures, quality)
