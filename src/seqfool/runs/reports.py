"""The report of a run folder, and the `report` command."""

import logging
import os
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from seqfool.core.errors import InputError, describe_error
from seqfool.core.model import Model
from seqfool.core.result import AUDIT, FORMAT_VERSION, Result
from seqfool.core.settings import Settings
from seqfool.reporting.page import write_page
from seqfool.reporting.run_section import run_section
from seqfool.reporting.section import Section
from seqfool.runs.folder import (
    FIGURES_FILE,
    QUALITY_FILE,
    REPORT_FILE,
    folder_names,
    read_json,
    write_json,
)
from seqfool.runs.run import Run, load_run
from seqfool.runs.studies import Figure, compare_methods, confidence_rows, example_of, figures_of

log = logging.getLogger("seqfool")

ROWS_STUDIED = 8
LONGEST_STUDIED = 2000
LONGEST_COMPARED = 160


def measure_figures(folder: Path, run: Run, model: Model, settings: Settings) -> None:
    """Save the figures that look closely at the first results."""
    if (folder / FIGURES_FILE).exists():
        return
    log.info("Measuring the report's figures. --no-figures skips this.")
    try:
        content = {"format_version": FORMAT_VERSION, "figures": _study(model, run, settings)}
        write_json(folder / FIGURES_FILE, content, indent=None)
    except OSError:
        raise
    except Exception as error:
        log.warning("The results are saved, but some figures are not: %s", describe_error(error))


def write_folder_page(folder: Path, run: Run) -> None:
    method, model = run.description["settings"]["method"], run.description["model"]["name"]
    title = f"Audit of {model}" if method == AUDIT else f"{method} on {model}"
    write_page(folder / REPORT_FILE, title, [_section(run, folder, "")], figures_beside=True)


def write_findings(path: Path, record: dict[str, Any], section: Section) -> None:
    """A command's record as JSON, and beside it a page of one section."""
    write_json(path, record)
    write_page(path.with_name(REPORT_FILE), section.title, [section], figures_beside=True)


def _study(model: Model, run: Run, settings: Settings) -> list[Figure]:
    def first(*statuses: str) -> list[Result]:
        fitting = (r for r in run if r.status in statuses and len(r.text) <= LONGEST_STUDIED)
        return list(islice(fitting, ROWS_STUDIED))

    successes, attacked = first("success"), first("success", "failed", "robust")
    if not attacked:
        return []
    subject = (successes or attacked)[0]
    figures = [each | {"row": subject.id} for each in figures_of(model, subject, settings)]
    if rows := confidence_rows(model, successes, settings):
        figures.append({"kind": "confidence", "groups": {model.name: rows}})
    short = [example_of(each) for each in attacked if len(each.text) <= LONGEST_COMPARED]
    # A chosen goal can keep the exhaustive search busy for a minute a row.
    is_hard = subject.target or settings.remove or settings.chrf or settings.damage
    # The comparison has no other models at hand, so it would search another space than the run.
    is_aided = settings.masked_lm or settings.min_similarity or settings.max_perplexity_ratio
    if model.is_small and short and not (is_aided or settings.evade):
        figures.append(compare_methods(model, short[:1] if is_hard else short, settings))
    return figures


def _section(run: Run, folder: Path, title: str) -> Section:
    saved = read_json(folder / FIGURES_FILE) if (folder / FIGURES_FILE).exists() else {}
    quality = read_json(folder / QUALITY_FILE, "mean") if (folder / QUALITY_FILE).exists() else None
    if quality and quality["successes"] != run.summary["counts"]["success"]:
        quality = None  # The run went on after it was judged.
    return run_section(title, run, run.summary, run.description, saved.get("figures", []), quality)


def report(
    runs: str | os.PathLike[str] | Sequence[str | os.PathLike[str]], out: str | os.PathLike[str]
) -> Path:
    """Write one offline page from run folders. With several, it starts by comparing them."""
    folders = [Path(each) for each in ([runs] if isinstance(runs, str | os.PathLike) else runs)]
    path = Path(out)
    if path.suffix.lower() not in (".html", ".htm") or not folders:
        raise InputError("Give at least one run folder, and an --out file that ends in .html.")
    titles = folder_names(folders)
    sections = [_section(load_run(f), f, title) for f, title in zip(folders, titles, strict=True)]
    title = " against ".join(titles) if len(titles) == 2 else ", ".join(titles)
    write_page(path, title, sections, figures_beside=False)
    return path
