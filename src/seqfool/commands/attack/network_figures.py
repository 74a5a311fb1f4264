"""Measuring the figures that only the character corrector has.

FGSM and DeepFool on toy classifiers in the plane, where their paths can be seen.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.replies import TOP
from seqfool.core.result import Likely, Result
from seqfool.metrics.figures import AttentionFigure, FragilityFigure, PlaneProblem
from seqfool.models.backends.bundled.corrector import Corrector
from seqfool.options.declaring import picked
from seqfool.options.shared import SearchOptions
from seqfool.search.attack import start_search
from seqfool.search.embedding_steps import answered, deepfool, smallest_crossing
from seqfool.search.plan import Plan, make_plan
from seqfool.tasks.seq2seq import aligned_offset

FRAGILITY_WIDTH = 80


def likeliest_characters(
    model: Corrector, result: Result, plan: Plan, offset: int
) -> tuple[list[Likely], list[Likely] | None]:
    """The likeliest output characters for the one at `offset`, before and after the edits."""
    original = Input.of(result.text, prefix=plan.options["prefix"])
    answer = model.predict([original])[0].answer
    at = aligned_offset(original.seen(), answer.text, len(plan.options["prefix"]) + offset)
    step = max((n for n, (start, _) in enumerate(answer.spans) if start <= at), default=0)

    def characters(strings: Input) -> list[Likely]:
        """The model is forced to write the clean output up to that character."""
        tokens = model.tokenise(strings)
        with torch.no_grad():
            logits = model.forced_logits(tokens, model.vectors(tokens.ids), answer)
        best = logits[step].softmax(0).topk(TOP)
        pairs = zip(best.indices.tolist(), best.values.tolist(), strict=True)
        return [Likely(answer=model.choice_name(choice), probability=p) for choice, p in pairs]

    before = characters(original)
    after = characters(original.edited(result.edits)) if result.edits else None
    return before, after


def attention_figure(model: Corrector, strings: Input, offset: int) -> AttentionFigure | None:
    attention = model.attention(strings, offset)
    if attention is None:
        return None
    source, output, weights = attention
    return AttentionFigure(kind="attention", source=source, output=output, weights=weights)


def fragility_figure(model: Corrector, result: Result, plan: Plan, around: int) -> FragilityFigure:
    """For each character, the share of its legal substitutions that change the output."""
    start = max(0, min(around - FRAGILITY_WIDTH // 2, len(result.text) - FRAGILITY_WIDTH))
    text = result.text[start : start + FRAGILITY_WIDTH]
    plain = picked(SearchOptions, {})
    plain["edits"], plain["word_list"] = "substitute", plan.options["word_list"]
    plain["non_word"] = bool(plan.options["non_word"])
    search, _ = start_search(model, Example(0, text), make_plan(plain, model))
    shares: list[float | None] = [None] * len(text)
    for slot in search.space.slots:
        inputs = [each.input for each in search.space.extensions(search.space.clean, slot.edits())]
        if inputs:
            ratings = model.rate(inputs, [search.screen.answer] * len(inputs))
            shares[slot.start] = float(search.screen.suspects(ratings).mean(dtype="float32"))
    return {"kind": "fragility", "text": text, "shares": shares}


EXTENT = 3.0
GRID = 31
jacobian: Any = torch.autograd.functional.jacobian

Classifier = Callable[[Tensor], Tensor]


def two_classes(points: Tensor) -> Tensor:
    x, y = points.unbind(-1)
    return torch.stack([torch.zeros_like(x), 1.4 * x + 0.6 * y - 1.0], dim=-1)


def three_classes(points: Tensor) -> Tensor:
    x, y = points.unbind(-1)
    return torch.stack(
        [torch.zeros_like(x), 1.1 * x + 0.12 * y**2 - 1.3, 0.8 * y - 0.12 * x**2 - 1.0], dim=-1
    )


def trace_paths(title: str, classify: Classifier, start: Tensor) -> PlaneProblem:
    """The points that each method visits from `start`, and the logits on a grid around it."""
    own = int(classify(start).argmax())

    def gaps(step: Tensor) -> Tensor:
        logits = classify(start + step)
        return torch.cat([logits[:own], logits[own + 1 :]]) - logits[own]

    visited = []

    def linearise(step: Tensor) -> tuple[Tensor, Tensor]:
        visited.append((start + step).tolist())
        return gaps(step), jacobian(gaps, step)

    answered(deepfool(torch.zeros(2)), linearise)
    paths = {"DeepFool": visited}
    gradient = jacobian(lambda point: -classify(point).log_softmax(-1)[own], start)
    for name, direction in (("FGSM, raw gradient", gradient), ("FGSM, sign", gradient.sign())):
        epsilon = smallest_crossing(direction, 1.0, lambda step: bool(gaps(step).max() > 0))
        if epsilon is not None:
            paths[name] = [start.tolist(), (start + epsilon * direction).tolist()]
    axis = torch.linspace(-EXTENT, EXTENT, GRID)
    grid = torch.stack(torch.meshgrid(axis, axis, indexing="xy"), dim=-1)
    logits = classify(grid).permute(2, 0, 1).double().round(decimals=3)
    return {"title": title, "paths": paths, "axis": axis.tolist(), "logits": logits.tolist()}


def plane_problems() -> list[PlaneProblem]:
    start = torch.tensor([-1.0, -0.8])
    return [
        trace_paths("Two classes, linear", two_classes, start),
        trace_paths("Three classes, curved", three_classes, start),
    ]
