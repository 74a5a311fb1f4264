"""Measure the figures that need gradients, and so PyTorch.

They show one token's gradient and steps, the character corrector's attention and fragility, and
the paths of FGSM and DeepFool on toy classifiers in the plane.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from seqfool.commands.attack.drawing import Data
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import Model, gradients_of
from seqfool.core.replies import TOP
from seqfool.core.result import Likely, Result
from seqfool.models.backends.bundled.corrector import Corrector
from seqfool.options.declaring import picked
from seqfool.options.shared import SearchOptions
from seqfool.search.attack import start_search
from seqfool.search.continuous import EmbeddingAttack, deepfool_path, smallest_crossing, step_sizes
from seqfool.search.methods.greedy import DeepFool
from seqfool.search.plan import Plan, make_plan
from seqfool.search.protocol import Search
from seqfool.tasks.seq2seq import aligned_offset

SMALL_EPSILON = 0.01
"""The classic experiment took no larger step than this."""
FRAGILITY_WIDTH = 80
EXTENT = 3.0
GRID = 31
jacobian: Any = torch.autograd.functional.jacobian

Classifier = Callable[[Tensor], Tensor]


def gradient_figures(
    model: Model, search: Search, result: Result, plan: Plan, place: tuple[str, int] | None
) -> list[Data]:
    """Measure the token at `place`, which is a field and an offset."""
    gradients = gradients_of(model)
    assert gradients
    try:
        attack = EmbeddingAttack(gradients, search, place)
    except InputError:
        return []  # The model reads no token of this text.
    figures = [
        {"kind": "gradient", "token": attack.text, "values": attack.gradient.tolist()},
        _steps_figure(attack, plan.options["epsilon"] or SMALL_EPSILON),
    ]
    if isinstance(model, Corrector):
        edited = search.space.original.edited(result.edits)
        if found := model.attention(edited, attack.offset + len(plan.options["prefix"])):
            source, output, weights = found
            figures.append(
                {"kind": "attention", "source": source, "output": output, "weights": weights}
            )
        figures.append(_fragility_figure(model, result, plan, attack.offset))
    if model.task.copies_its_input or isinstance(plan.method, DeepFool):
        figures.append({"kind": "plane", "problems": plane_problems()})
    return figures


def _steps_figure(attack: EmbeddingAttack, epsilon: float) -> Data:
    raw, sign = attack.gradient, attack.gradient.sign()
    flips = step_sizes(attack)

    def to_move(direction: Tensor) -> float | None:
        needed = attack.epsilon_that_moves(direction)
        return needed and needed * float(direction.norm())

    return {
        "kind": "steps",
        "token": attack.text,
        "coordinates": {
            "embedding": float(attack.embedding.abs().mean()),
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


def likeliest_characters(
    model: Model, result: Result, plan: Plan, offset: int
) -> tuple[list[Likely], list[Likely] | None] | None:
    """Return a corrector's likeliest characters at `offset`, before and after the edits."""
    if not isinstance(model, Corrector):
        return None
    original = Input.of(result.text, prefix=plan.options["prefix"])
    answer = model.predict([original])[0].answer
    at = aligned_offset(original.seen(), answer.text, len(plan.options["prefix"]) + offset)
    step = max((n for n, (start, _) in enumerate(answer.spans) if start <= at), default=0)

    def characters(strings: Input) -> list[Likely]:
        # The model is forced to write the clean output up to that character.
        tokens = model.tokenise(strings)
        with torch.no_grad():
            logits = model.forced_logits(tokens, model.vectors(tokens.ids), answer)
        best = logits[step].softmax(0).topk(TOP)
        pairs = zip(best.indices.tolist(), best.values.tolist(), strict=True)
        return [Likely(answer=model.choice_name(choice), probability=p) for choice, p in pairs]

    return characters(original), characters(original.edited(result.edits)) if result.edits else None


def _fragility_figure(model: Corrector, result: Result, plan: Plan, around: int) -> Data:
    """Measure, for each character, the share of its legal substitutions that change the output."""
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


def _two_classes(points: Tensor) -> Tensor:
    x, y = points.unbind(-1)
    return torch.stack([torch.zeros_like(x), 1.4 * x + 0.6 * y - 1.0], dim=-1)


def _three_classes(points: Tensor) -> Tensor:
    x, y = points.unbind(-1)
    return torch.stack(
        [torch.zeros_like(x), 1.1 * x + 0.12 * y**2 - 1.3, 0.8 * y - 0.12 * x**2 - 1.0], dim=-1
    )


def _trace_paths(title: str, classify: Classifier, start: Tensor) -> Data:
    """Return the points that each method visits from `start`, and the logits on a grid."""
    own = int(classify(start).argmax())

    def gaps(step: Tensor) -> Tensor:
        logits = classify(start + step)
        return torch.cat([logits[:own], logits[own + 1 :]]) - logits[own]

    steps, _ = deepfool_path(torch.zeros(2), lambda step: (gaps(step), jacobian(gaps, step)))
    paths = {"DeepFool": [(start + step).tolist() for step in steps]}
    gradient = jacobian(lambda point: -classify(point).log_softmax(-1)[own], start)
    for name, direction in (("FGSM, raw gradient", gradient), ("FGSM, sign", gradient.sign())):
        epsilon = smallest_crossing(direction, 1.0, lambda step: bool(gaps(step).max() > 0))
        if epsilon is not None:
            paths[name] = [start.tolist(), (start + epsilon * direction).tolist()]
    axis = torch.linspace(-EXTENT, EXTENT, GRID)
    grid = torch.stack(torch.meshgrid(axis, axis, indexing="xy"), dim=-1)
    logits = classify(grid).permute(2, 0, 1).double().round(decimals=3)
    return {"title": title, "paths": paths, "axis": axis.tolist(), "logits": logits.tolist()}


def plane_problems() -> list[Data]:
    start = torch.tensor([-1.0, -0.8])
    return [
        _trace_paths("Two classes, linear", _two_classes, start),
        _trace_paths("Three classes, curved", _three_classes, start),
    ]
