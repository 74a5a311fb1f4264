"""Measuring what a report's figures show. Each figure is plain data, with its `kind`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from seqfool.attacks.continuous import TokenStudy
from seqfool.attacks.example import attack_examples, start_search
from seqfool.attacks.methods import METHODS, resolve
from seqfool.attacks.plane import plane_problems
from seqfool.attacks.step_sizes import step_sizes
from seqfool.core.alignment import aligned_offset
from seqfool.core.edits import Input
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.model import TOP, Differentiable, Model
from seqfool.core.result import Likely, Result
from seqfool.core.settings import Settings
from seqfool.core.space import resolve_position, unit_spans
from seqfool.metrics.intervals import wilson_interval
from seqfool.models.corrector import Corrector

Figure = dict[str, Any]

SMALL_EPSILON = 0.01
"""The largest step of the 2018 experiment."""
FEW_QUERIES = 8
UNBUDGETED = ("charmer", "exhaustive")
FRAGILITY_WIDTH = 80


def example_of(result: Result) -> Example:
    return Example(result.id, result.text, result.pair, target=result.target)


def _attacked_place(result: Result, settings: Settings) -> tuple[str, int] | None:
    if result.edits:
        return result.edits[0].field, result.edits[0].start
    field = settings.field or "text"
    text = Input(result.text, result.pair).field(field)
    position = resolve_position(text, settings)
    return None if position is None else (field, unit_spans(text, settings.unit)[position][0])


def figures_of(model: Model, result: Result, settings: Settings) -> list[Figure]:
    """A close look at one result."""
    before, after = _tops(model, result, settings)
    figures: list[Figure] = []
    if before:
        what = {"next_word": "next words", "classification": "labels"}.get(
            model.task, "output characters at the edit"
        )
        figures.append({"kind": "top", "what": what, "before": before, "after": after})
    if not isinstance(model, Differentiable):
        return figures
    search = start_search(model, example_of(result), settings)
    try:
        study = TokenStudy(model, search, _attacked_place(result, settings))
    except InputError:
        return figures  # The model reads no token of this text.
    figures += [
        {"kind": "gradient", "token": study.text, "values": study.gradient.tolist()},
        _step_sizes(study, settings.epsilon or SMALL_EPSILON),
    ]
    if isinstance(model, Corrector):
        edited = search.space.original.edited(result.edits)
        if attention := model.attention(edited, study.offset + len(settings.prefix)):
            figures.append(
                {
                    "kind": "attention",
                    **dict(zip(("source", "output", "weights"), attention, strict=True)),
                }
            )
        figures.append(_fragility(model, result, settings, study.offset))
    if model.corrects_spelling or settings.method.startswith("deepfool"):
        figures.append({"kind": "plane", "problems": plane_problems()})
    return figures


def _tops(
    model: Model, result: Result, settings: Settings
) -> tuple[list[Likely] | None, list[Likely] | None]:
    place = _attacked_place(result, settings)
    if not isinstance(model, Corrector) or place is None:
        return result.top, result.adversarial_top
    original = Input(result.text, prefix=settings.prefix)
    answer = model.predict([original])[0].answer
    at = aligned_offset(original.seen(), answer.text, len(settings.prefix) + place[1])
    step = max((n for n, (start, _) in enumerate(answer.spans) if start <= at), default=0)

    def characters(strings: Input) -> list[Likely]:
        """Given the clean output up to the attacked position."""
        tokens = model.tokenise(strings)
        with torch.no_grad():
            best = (
                model.forced_logits(tokens, model.vectors(tokens.ids), answer)[step]
                .softmax(0)
                .topk(TOP)
            )
        pairs = zip(best.indices.tolist(), best.values.tolist(), strict=True)
        return [Likely(answer=model.choice_name(choice), probability=p) for choice, p in pairs]

    return characters(original), characters(original.edited(result.edits)) if result.edits else None


def _step_sizes(study: TokenStudy, epsilon: float) -> Figure:
    raw, sign = study.gradient, study.gradient.sign()
    flips = step_sizes(study)

    def to_move(direction: torch.Tensor) -> float | None:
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


def _fragility(model: Corrector, result: Result, settings: Settings, around: int) -> Figure:
    """For each character, the share of its legal substitutions that change the output."""
    start = max(0, min(around - FRAGILITY_WIDTH // 2, len(result.text) - FRAGILITY_WIDTH))
    text = result.text[start : start + FRAGILITY_WIDTH]
    plain = Settings(
        edits="substitute", non_word=bool(settings.non_word), word_list=settings.word_list
    )
    search = start_search(model, Example(0, text), resolve(plain, model))
    shares: list[float | None] = [None] * len(text)
    for slot in search.space.slots:
        inputs = [each.input for each in search.space.extensions(search.space.clean, slot.edits())]
        if inputs:
            ratings = model.rate(inputs, [search.goal.answer] * len(inputs))
            shares[slot.start] = float(search.goal.suspects(ratings).float().mean())
    return {"kind": "fragility", "text": text, "shares": shares}


def confidence_rows(
    model: Model, results: Sequence[Result], settings: Settings
) -> list[dict[str, Any]]:
    """The likeliest answer and its probability, before and after each success."""
    rows = []
    for result in results:
        before, after = _tops(model, result, settings) if result.edits else (None, None)
        if before and after:
            edit = result.edits[0]
            original = Input(result.text, result.pair)
            edited = original.edited(result.edits).field(edit.field)
            words = _word_at(original.field(edit.field), edit.start), _word_at(edited, edit.start)
            rows.append({"edit": " \u2192 ".join(words), "before": before[0], "after": after[0]})
    return rows


def _word_at(text: str, offset: int) -> str:
    spans = unit_spans(text, "word")
    start, end = next((span for span in spans if offset <= span[1]), spans[-1])
    return text[start:end]


def compare_methods(
    model: Model,
    examples: Sequence[Example],
    settings: Settings,
    queries: Sequence[int] = (1, FEW_QUERIES),
) -> Figure:
    """Every method with one edit: at each budget of `queries`, but for those that take none."""
    rows = []
    for method in METHODS:
        budgets: Sequence[int | None] = [None] if method in UNBUDGETED else list(queries)
        waiting, attacked, successes = list(examples), None, 0
        for budget in budgets:
            chosen = replace(
                settings,
                method=method,
                max_edits=1,
                max_queries=budget,
                epsilon=None,
                effort="medium",
            )
            results = list(attack_examples(model, waiting, resolve(chosen, model), pool=1))
            results = [
                each for each in results if each.status not in ("skipped", "error", "untested")
            ]
            attacked = len(results) if attacked is None else attacked
            successes += sum(each.status == "success" for each in results)
            waiting = [example_of(each) for each in results if each.status != "success"]
            if attacked:
                interval = wilson_interval(successes, attacked)
                rows.append(
                    {
                        "method": method,
                        "queries": budget,
                        "rate": successes / attacked,
                        "interval": interval,
                    }
                )
    return {"kind": "methods", "examples": len(examples), "rows": rows}
