"""Measure the figures that look closely at an attack's first results. `drawing` draws them."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from seqfool.commands.attack.drawing import Data
from seqfool.commands.attack.report import FIGURES_FILE
from seqfool.core.capabilities import Runtime
from seqfool.core.edits import Constraint
from seqfool.core.errors import describe_error
from seqfool.core.example import Example
from seqfool.core.files import write_json
from seqfool.core.inputs import MAIN_FIELD
from seqfool.core.model import Model, gradients_of
from seqfool.core.result import FORMAT_VERSION, Likely, Result, example_of, original_input
from seqfool.core.words import find_words
from seqfool.edits.rewrite_space import has_rewrites
from seqfool.edits.space import resolve_position, unit_spans
from seqfool.metrics.statistics import wilson_interval
from seqfool.metrics.summary import ATTACKED
from seqfool.runs.run import Run
from seqfool.search.attack import attack_examples, start_search
from seqfool.search.plan import FOR_ANY_UNIT, Plan
from seqfool.tasks.registry import default_goal

log = logging.getLogger("seqfool")

ROWS_MEASURED = 8
LONGEST_MEASURED = 2000
LONGEST_COMPARED = 160
FEW_QUERIES = 8
UNBUDGETED = ("charmer", "exhaustive")


def measure_figures(folder: Path, run: Run, model: Model, plan: Plan) -> None:
    """Save the figures that look closely at the first results."""
    if (folder / FIGURES_FILE).exists():
        return
    log.info("Measuring the report's figures. --no-figures skips this.")
    try:
        content = {"format_version": FORMAT_VERSION, "figures": _measure(model, run, plan)}
        write_json(folder / FIGURES_FILE, content, indent=None)
    except OSError:
        raise
    except Exception as error:
        log.warning("The results are saved, but some figures are not: %s", describe_error(error))


def _measure(model: Model, run: Run, plan: Plan) -> list[Data]:
    def first(*statuses: str) -> list[Result]:
        fitting = (r for r in run if r.status in statuses and not r.crash)
        fitting = (r for r in fitting if len(r.text) <= LONGEST_MEASURED)
        return list(islice(fitting, ROWS_MEASURED))

    successes, attacked = first("success"), first(*ATTACKED)
    if not attacked:
        return []
    subject = (successes or attacked)[0]
    figures = [each | {"row": subject.id} for each in figures_of(model, subject, plan)]
    if rows := confidence_rows(model, successes, plan):
        figures.append({"kind": "confidence", "groups": {model.name: rows}})
    short = [_unlabelled_row(each) for each in attacked if len(each.text) <= LONGEST_COMPARED]
    # A chosen goal can keep the exhaustive search busy for a minute a row.
    is_hard = subject.target or plan.goal.describe() != default_goal(model.task).describe()
    # The comparison has no other models at hand, so it would search another space than the run.
    is_costly = any(isinstance(c, Constraint) and c.is_costly for c in plan.rules.constraints)
    is_affordable = Runtime.of(model).is_small and not (is_costly or plan.options["masked_lm"])
    is_affordable &= not has_rewrites(plan.rules)
    if gradients_of(model) and short and is_affordable:
        figures.append(compare_methods(model, short[:1] if is_hard else short, plan))
    return figures


def _unlabelled_row(result: Result) -> Example:
    return replace(example_of(result), label=None, reference=None)


def _attacked_place(result: Result, plan: Plan) -> tuple[str, int] | None:
    """Return the field and offset of the first edit or, without one, of `--position`."""
    if result.edits:
        return result.edits[0].field, result.edits[0].start
    field, fields = plan.rules.field or MAIN_FIELD, original_input(result).fields
    if field not in fields:
        return None
    text = fields[field]
    position = resolve_position(text, plan.rules)
    return None if position is None else (field, unit_spans(text, plan.rules)[position][0])


def figures_of(model: Model, result: Result, plan: Plan) -> list[Data]:
    """Measure the figures that look closely at one result."""
    before, after = _likeliest_answers(model, result, plan)
    top = {"kind": "top", "what": model.task.answers, "before": before, "after": after}
    figures = [top] if before else []
    if gradients_of(model) and not has_rewrites(plan.rules):
        from seqfool.commands.attack.network_figures import gradient_figures

        search, _ = start_search(model, _unlabelled_row(result), plan)
        figures += gradient_figures(model, search, result, plan, _attacked_place(result, plan))
    return figures


def _likeliest_answers(
    model: Model, result: Result, plan: Plan
) -> tuple[list[Likely] | None, list[Likely] | None]:
    """Return those before the edits and after them, where the model gives probabilities."""
    if gradients_of(model) and (place := _attacked_place(result, plan)):
        from seqfool.commands.attack.network_figures import likeliest_characters

        if found := likeliest_characters(model, result, plan, offset=place[1]):
            return found
    return result.top, result.adversarial_top


def confidence_rows(model: Model, results: Sequence[Result], plan: Plan) -> list[Data]:
    """List the likeliest answer and its probability, before and after each success."""
    rows = []
    for result in results:
        before, after = _likeliest_answers(model, result, plan) if result.edits else (None, None)
        if before and after and result.rewrites:
            kinds = ", ".join(dict.fromkeys(each["kind"] for each in result.rewrites))
            rows.append({"edit": kinds, "before": before[0], "after": after[0]})
        elif before and after:
            edit = result.edits[0]
            original = original_input(result)
            edited = original.edited(result.edits).field(edit.field)
            words = _word_at(original.field(edit.field), edit.start), _word_at(edited, edit.start)
            rows.append({"edit": " \u2192 ".join(words), "before": before[0], "after": after[0]})
    return rows


def _word_at(text: str, offset: int) -> str:
    spans = [(word.start, word.end) for word in find_words(text)]
    start, end = next((span for span in spans if offset <= span[1]), spans[-1])
    return text[start:end]


def compare_methods(
    model: Model, examples: Sequence[Example], plan: Plan, queries: Sequence[int] = (1, FEW_QUERIES)
) -> Data:
    """Measure the success rate of every method with one edit, at each budget in `queries`.

    The methods in UNBUDGETED run once, with no limit.
    """
    rows = []
    for method in FOR_ANY_UNIT:
        budgets: Sequence[int | None] = [None] if method in UNBUDGETED else list(queries)
        waiting, attacked, successes = list(examples), None, 0
        for budget in budgets:
            chosen = plan.changed(
                model, method=method, max_edits=1, max_queries=budget, epsilon=None, effort="medium"
            )
            tried = attack_examples(model, waiting, chosen, pool=1)
            results = [each for each in tried if each.status in ATTACKED]
            attacked = len(results) if attacked is None else attacked
            successes += sum(each.status == "success" for each in results)
            waiting = [_unlabelled_row(each) for each in results if each.status != "success"]
            if attacked:
                rate, interval = successes / attacked, wilson_interval(successes, attacked)
                rows.append(
                    {"method": method, "queries": budget, "rate": rate, "interval": interval}
                )
    return {"kind": "methods", "examples": len(examples), "rows": rows}
