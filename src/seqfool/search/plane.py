"""FGSM and DeepFool on toy classifiers in the plane, where their paths can be seen."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from seqfool.metrics.figure_data import PlaneProblem
from seqfool.search.embedding_steps import answered, deepfool, smallest_crossing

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
