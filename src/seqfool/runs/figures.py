"""Choosing the results that a report's figures look at closely."""

import logging
from itertools import islice
from pathlib import Path

from seqfool.core.errors import describe_error
from seqfool.core.files import write_json
from seqfool.core.model import Model
from seqfool.core.result import FORMAT_VERSION, Result
from seqfool.core.settings import Settings
from seqfool.runs.folder import FIGURES_FILE
from seqfool.runs.run import Run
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


def _study(model: Model, run: Run, settings: Settings) -> list[Figure]:
    def first(*statuses: str) -> list[Result]:
        fitting = (r for r in run if r.status in statuses and not r.crash)
        fitting = (r for r in fitting if len(r.text) <= LONGEST_STUDIED)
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
