"""Choosing the results that a report's figures look at closely.

Measuring what a report's figures show. Each figure is plain data, with its `kind`.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from seqfool.core.edits import Constraint
from seqfool.core.errors import InputError, describe_error
from seqfool.core.example import Example
from seqfool.core.files import write_json
from seqfool.core.inputs import MAIN_FIELD
from seqfool.core.model import Model
from seqfool.core.result import FORMAT_VERSION, Likely, Result, example_of, original_input
from seqfool.core.words import find_words
from seqfool.edits.space import resolve_position, unit_spans
from seqfool.metrics.figures import (
    ConfidenceFigure,
    ConfidenceRow,
    GradientFigure,
    MethodRate,
    MethodsFigure,
    PlaneFigure,
    RowFigure,
    StepsFigure,
    TopFigure,
)
from seqfool.metrics.statistics import wilson_interval
from seqfool.runs.folder import FIGURES_FILE
from seqfool.runs.run import Run
from seqfool.search.attack import attack_examples, start_search
from seqfool.search.methods import FOR_ANY_UNIT
from seqfool.search.methods.deepfool import DeepFool, DeepFoolTop5
from seqfool.search.plan import Plan
from seqfool.tasks.registry import default_goal

if TYPE_CHECKING:
    import torch

    from seqfool.search.continuous import TokenStudy


Figure = RowFigure | ConfidenceFigure | MethodsFigure

SMALL_EPSILON = 0.01
"""The largest step of the 2018 experiment."""
FEW_QUERIES = 8
UNBUDGETED = ("charmer", "exhaustive")


def unlabelled_row(result: Result) -> Example:
    return replace(example_of(result), label=None, reference=None)


def _attacked_place(result: Result, plan: Plan) -> tuple[str, int] | None:
    """The field and offset of the first edit or, without one, of the position that was set."""
    if result.edits:
        return result.edits[0].field, result.edits[0].start
    field, fields = plan.rules.field or MAIN_FIELD, original_input(result).fields
    if field not in fields:
        return None
    text = fields[field]
    position = resolve_position(text, plan.rules)
    return None if position is None else (field, unit_spans(text, plan.rules)[position][0])


def figures_of(model: Model, result: Result, plan: Plan) -> list[RowFigure]:
    """The figures that look closely at one result."""
    before, after = _likeliest_answers(model, result, plan)
    figures: list[RowFigure] = []
    if before:
        figures.append(TopFigure(kind="top", what=model.task.answers, before=before, after=after))
    if model.gradients is None:
        return figures
    from seqfool.commands.attack.network_figures import (
        attention_figure,
        fragility_figure,
        plane_problems,
    )
    from seqfool.models.backends.bundled.corrector import Corrector
    from seqfool.search.continuous import TokenStudy

    search, _ = start_search(model, unlabelled_row(result), plan)
    try:
        study = TokenStudy(model.gradients, search, _attacked_place(result, plan))
    except InputError:
        return figures  # The model reads no token of this text.
    figures += [
        GradientFigure(kind="gradient", token=study.text, values=study.gradient.tolist()),
        _step_sizes(study, plan.options["epsilon"] or SMALL_EPSILON),
    ]
    if isinstance(model, Corrector):
        edited = search.space.original.edited(result.edits)
        offset = study.offset + len(plan.options["prefix"])
        if attention := attention_figure(model, edited, offset):
            figures.append(attention)
        figures.append(fragility_figure(model, result, plan, study.offset))
    if model.task.copies_its_input or isinstance(plan.method, DeepFool | DeepFoolTop5):
        figures.append(PlaneFigure(kind="plane", problems=plane_problems()))
    return figures


def _likeliest_answers(
    model: Model, result: Result, plan: Plan
) -> tuple[list[Likely] | None, list[Likely] | None]:
    """Before the edits and after them. None where the model gives no probabilities."""
    place = _attacked_place(result, plan)
    if model.gradients and place:
        from seqfool.commands.attack.network_figures import likeliest_characters
        from seqfool.models.backends.bundled.corrector import Corrector

        if isinstance(model, Corrector):
            return likeliest_characters(model, result, plan, offset=place[1])
    return result.top, result.adversarial_top


def _step_sizes(study: "TokenStudy", epsilon: float) -> StepsFigure:
    from seqfool.search.continuous import step_sizes

    raw, sign = study.gradient, study.gradient.sign()
    flips = step_sizes(study)

    def to_move(direction: "torch.Tensor") -> float | None:
        needed = study.epsilon_that_moves(direction)
        return needed and needed * float(direction.norm())

    return {
        "kind": "steps",
        "token": study.text,
        "coordinates": {
            "embedding": float(study.embedding.abs().mean()),
            f"raw step, \u03b5 = {epsilon:g}": epsilon * float(raw.abs().mean()),
            f"sign step, \u03b5 = {epsilon:g}": epsilon * float(sign.abs().mean()),
        },
        "lengths": {
            f"raw step, \u03b5 = {epsilon:g}": epsilon * float(raw.norm()),
            f"sign step, \u03b5 = {epsilon:g}": epsilon * float(sign.norm()),
            "DeepFool step that flips": flips["deepfool"],
            "raw step that flips": flips["fgsm"],
            "sign step that flips": flips["fgsm_sign"],
            "raw step that changes the text": to_move(raw),
            "sign step that changes the text": to_move(sign),
        },
        "nearest": flips["nearest"],
    }


def confidence_rows(model: Model, results: Sequence[Result], plan: Plan) -> list[ConfidenceRow]:
    """The likeliest answer and its probability, before and after each success."""
    rows = []
    for result in results:
        before, after = _likeliest_answers(model, result, plan) if result.edits else (None, None)
        if before and after:
            edit = result.edits[0]
            original = original_input(result)
            edited = original.edited(result.edits).field(edit.field)
            words = _word_at(original.field(edit.field), edit.start), _word_at(edited, edit.start)
            rows.append(
                ConfidenceRow(edit=" \u2192 ".join(words), before=before[0], after=after[0])
            )
    return rows


def _word_at(text: str, offset: int) -> str:
    spans = [(word.start, word.end) for word in find_words(text)]
    start, end = next((span for span in spans if offset <= span[1]), spans[-1])
    return text[start:end]


def compare_methods(
    model: Model,
    examples: Sequence[Example],
    plan: Plan,
    queries: Sequence[int] = (1, FEW_QUERIES),
) -> MethodsFigure:
    """The success rate of every method with one edit, at each budget in `queries`.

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
            results = list(attack_examples(model, waiting, chosen, pool=1))
            results = [
                each for each in results if each.status not in ("skipped", "error", "untested")
            ]
            attacked = len(results) if attacked is None else attacked
            successes += sum(each.status == "success" for each in results)
            waiting = [unlabelled_row(each) for each in results if each.status != "success"]
            if attacked:
                rate, interval = successes / attacked, wilson_interval(successes, attacked)
                rows.append(MethodRate(method=method, queries=budget, rate=rate, interval=interval))
    return {"kind": "methods", "examples": len(examples), "rows": rows}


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
