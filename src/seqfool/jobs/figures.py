"""Choosing the results that a report's figures look at closely."""

import logging
from itertools import islice
from pathlib import Path

from seqfool.core.constraint import Constraint
from seqfool.core.errors import describe_error
from seqfool.core.files import write_json
from seqfool.core.model import Model
from seqfool.core.result import FORMAT_VERSION, Result
from seqfool.jobs.studies import (
    Figure,
    compare_methods,
    confidence_rows,
    figures_of,
    unlabelled_row,
)
from seqfool.runs.folder import FIGURES_FILE
from seqfool.runs.run import Run
from seqfool.search.plan import Plan
from seqfool.tasks.choosing import default_goal

log = logging.getLogger("seqfool")

ROWS_STUDIED = 8
LONGEST_STUDIED = 2000
LONGEST_COMPARED = 160


def measure_figures(folder: Path, run: Run, model: Model, plan: Plan) -> None:
    """Save the figures that look closely at the first results."""
    if (folder / FIGURES_FILE).exists():
        return
    log.info("Measuring the report's figures. --no-figures skips this.")
    try:
        content = {"format_version": FORMAT_VERSION, "figures": _study(model, run, plan)}
        write_json(folder / FIGURES_FILE, content, indent=None)
    except OSError:
        raise
    except Exception as error:
        log.warning("The results are saved, but some figures are not: %s", describe_error(error))


def _study(model: Model, run: Run, plan: Plan) -> list[Figure]:
    def first(*statuses: str) -> list[Result]:
        fitting = (r for r in run if r.status in statuses and not r.crash)
        fitting = (r for r in fitting if len(r.text) <= LONGEST_STUDIED)
        return list(islice(fitting, ROWS_STUDIED))

    successes, attacked = first("success"), first("success", "failed", "robust")
    if not attacked:
        return []
    subject = (successes or attacked)[0]
    figures: list[Figure] = [
        each | {"row": subject.id} for each in figures_of(model, subject, plan)
    ]
    if rows := confidence_rows(model, successes, plan):
        figures.append({"kind": "confidence", "groups": {model.name: rows}})
    short = [unlabelled_row(each) for each in attacked if len(each.text) <= LONGEST_COMPARED]
    # A chosen goal can keep the exhaustive search busy for a minute a row.
    is_hard = subject.target or plan.goal.describe() != default_goal(model.task).describe()
    # The comparison has no other models at hand, so it would search another space than the run.
    is_costly = any(isinstance(c, Constraint) and c.is_costly for c in plan.rules.constraints)
    is_affordable = model.is_small and not (is_costly or plan.options["masked_lm"])
    if model.gradients and short and is_affordable:
        figures.append(compare_methods(model, short[:1] if is_hard else short, plan))
    return figures
