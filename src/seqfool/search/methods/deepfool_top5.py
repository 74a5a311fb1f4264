"""The 2018 variant of DeepFool: repeated steps that favour the 2nd to 5th likeliest outputs."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from seqfool.core.arrays import (
    Array,
)
from seqfool.core.edits import Edit
from seqfool.search.climb import NextEdit
from seqfool.search.embedding_steps import MAX_STEPS
from seqfool.search.methods.deepfool import token_by_token
from seqfool.search.protocol import Gradient, Method, Requests, Search

if TYPE_CHECKING:
    from torch import Tensor

    from seqfool.search.embedding_deltas import EmbeddingDeltas


RIVALS = 4
STRIDE = 0.15
"""The default step, as a share of the distance to the nearest other symbol."""


@dataclass(frozen=True)
class DeepFoolTop5(Method):
    epsilon: float | None = None
    needs_gradients = True
    name = "deepfool-top5"

    def run(self, search: Search) -> Requests[None]:
        return token_by_token(search, partial(_attack_token, self.epsilon))


def _attack_token(
    epsilon: float | None,
    next_edit: NextEdit,
    deltas: "EmbeddingDeltas",
    mask: "Tensor",
    text_offset: int,
) -> Requests[None]:
    search = next_edit.search
    stride = STRIDE * (deltas.nearest_distance() or 0.0)
    offset = mask.new_zeros(mask.shape)
    tried: set[Edit] = set()

    def lead_of_rivals(logits: "Tensor") -> Array:
        return search.screen.gaps(logits, text_offset, RIVALS).mean(dim=0, keepdim=True)

    for _ in range(MAX_STEPS):
        gradient_result = yield Gradient(next_edit.base.input, lead_of_rivals, offset)
        gradient = gradient_result.gradients[0] * mask
        if not gradient.any():
            break
        offset = offset + gradient * (epsilon or stride / gradient.norm())
        move = deltas.nearest(offset, next_edit.extend)
        if move and move not in tried:
            tried.add(move)
            yield from next_edit.attempt([move])
            if next_edit.is_over:
                return
    if tried:
        return
    if epsilon:
        search.note(
            f"A symbol did not move in {MAX_STEPS} steps of epsilon {epsilon:g}. Raise --epsilon, "
            "or leave it out."
        )
    else:
        yield from next_edit.attempt(move for _, move in deltas.ray(offset, next_edit.extend))
