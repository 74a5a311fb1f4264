"""The report of a run folder, and the `report` command."""

import logging
import os
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from seqfool.core.errors import InputError, describe_error
from seqfool.core.model import Model
from seqfool.core.result import FORMAT_VERSION, Result
from seqfool.core.settings import Settings
from seqfool.reporting.page import Section, run_section, write_page
from seqfool.runs.folder import FIGURES_FILE, REPORT_FILE, read_json, write_json
from seqfool.runs.run import Run, load_run
from seqfool.runs.studies import Figure, compare_methods, confidence_rows, example_of, figures_of

log = logging.getLogger("seqfool")

ROWS_STUDIED = 8
LONGEST_STUDIED = 2000
LONGEST_COMPARED = 160


def write_run_report(folder: Path, run: Run, model: Model | None, settings: Settings) -> None:
    """With a model, also measure the figures that look closely at the first results."""
    if model and not (folder / FIGURES_FILE).exists():
        log.info("Measuring the report's figures. --no-figures skips this.")
        try:
            figures = _study(model, run, settings)
            content = {"format_version": FORMAT_VERSION, "figures": figures}
            write_json(folder / FIGURES_FILE, content, indent=None)
        except OSError:
            raise
        except Exception as error:
            log.warning(
                "The results are saved, but some figures are not: %s", describe_error(error)
            )
    title = f"{settings.method} on {run.description['model']['name']}"
    write_page(folder / REPORT_FILE, title, [_section(run, folder, "")], figures_beside=True)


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
    if model.is_small and short:
        figures.append(compare_methods(model, short[:1] if is_hard else short, settings))
    return figures


def _section(run: Run, folder: Path, title: str) -> Section:
    saved = read_json(folder / FIGURES_FILE) if (folder / FIGURES_FILE).exists() else {}
    return run_section(title, run, run.summary, run.description, saved.get("figures", []))


def report(
    runs: str | os.PathLike[str] | Sequence[str | os.PathLike[str]], out: str | os.PathLike[str]
) -> Path:
    """Write one offline page from run folders. With several, it starts by comparing them."""
    folders = [Path(each) for each in ([runs] if isinstance(runs, str | os.PathLike) else runs)]
    path = Path(out)
    if path.suffix.lower() not in (".html", ".htm") or not folders:
        raise InputError("Give at least one run folder, and an --out file that ends in .html.")
    names = [folder.resolve().name for folder in folders]
    titles = names if len(set(names)) == len(names) else [str(folder) for folder in folders]
    sections = [_section(load_run(f), f, title) for f, title in zip(folders, titles, strict=True)]
    write_page(path, ", ".join(titles), sections, figures_beside=False)
    return path
