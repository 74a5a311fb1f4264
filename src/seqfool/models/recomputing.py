"""Gradient checkpointing over independent segments, so that few are in memory at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from seqfool.core.batches import in_batches

SEGMENTS_A_PASS = 32

RunSegments = Callable[[Sequence[int], Sequence[Tensor]], Sequence[Tensor]]
"""From the numbers of some segments and their embeddings, to their logits."""
Remembered = dict[int, tuple[Tensor, Tensor]]
"""For a segment's number, the embeddings that it last had and the logits that they gave."""


def logits_in_passes(run: RunSegments, sources: Sequence[Tensor], remembered: Remembered) -> Tensor:
    """Every segment's logits, joined, and differentiable by `sources`.

    Only segments that differ from `remembered` are run. No activations are kept: the backward
    pass runs again those segments that the gradient reaches.
    """
    logits: Tensor = _Recomputed.apply(run, remembered, *sources)  # type: ignore[no-untyped-call]
    return logits


class _Recomputed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, run: RunSegments, remembered: Remembered, *sources: Tensor) -> Tensor:
        changed = [
            number
            for number, source in enumerate(sources)
            if number not in remembered or not torch.equal(remembered[number][0], source)
        ]
        for numbers in _passes(changed, sources):
            outputs = run(numbers, [sources[number] for number in numbers])
            for number, logits in zip(numbers, outputs, strict=True):
                # A view would keep the whole text's embeddings alive.
                remembered[number] = (sources[number].clone(), logits.clone())
        parts = [remembered[number][1] for number in range(len(sources))]
        ctx.run, ctx.steps = run, [len(part) for part in parts]
        ctx.save_for_backward(*sources)
        return torch.cat(parts)

    @staticmethod
    def backward(ctx: Any, *output_gradients: Tensor) -> tuple[Tensor | None, ...]:
        sources, logit_gradients = (
            ctx.saved_tensors,
            output_gradients[0].split_with_sizes(ctx.steps),
        )
        reached = [number for number, gradient in enumerate(logit_gradients) if gradient.any()]
        source_gradients: dict[int, Tensor] = {}
        for numbers in _passes(reached, sources):
            own = [sources[number].detach().requires_grad_() for number in numbers]
            with torch.enable_grad():
                outputs = ctx.run(numbers, own)
            gradients = torch.autograd.grad(outputs, own, [logit_gradients[n] for n in numbers])
            source_gradients.update(zip(numbers, gradients, strict=True))
        return None, None, *map(source_gradients.get, range(len(sources)))


def _passes(numbers: Sequence[int], sources: Sequence[Tensor]) -> list[list[int]]:
    """Segments of like length go together, since padding costs as much as text."""
    by_length = sorted(numbers, key=lambda number: len(sources[number]))
    return list(in_batches(by_length, SEGMENTS_A_PASS))
