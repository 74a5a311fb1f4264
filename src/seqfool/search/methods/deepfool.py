"""DeepFool projected to text, one token at a time, from the most sensitive token down.

The 2018 variant of DeepFool: repeated steps that favour the 2nd to 5th likeliest outputs.

FGSM (Goodfellow et al. 2015), projected to text: step one token, and take the nearest edit.
"""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from seqfool.core.arrays import (
    Array,
)
from seqfool.core.inputs import Edit
from seqfool.search import embedding_steps
from seqfool.search.embedding_steps import MAX_STEPS
from seqfool.search.methods.climb import NextEdit, climb
from seqfool.search.protocol import Gradient, Method, Requests, Search
from seqfool.search.sites import sensitive_sites

if TYPE_CHECKING:
    from torch import Tensor

    from seqfool.search.embedding_deltas import EmbeddingDeltas


TOKENS_AN_EDIT = 4
"""How many tokens are attacked for each edit but the last, so that backward passes are shared."""

TokenAttack = Callable[[NextEdit, "EmbeddingDeltas", "Tensor", int], Requests[None]]
"""Attacks one token, given its moves' deltas, a mask [token, width] of it, and its text offset."""


def token_by_token(search: Search, attack_token: TokenAttack) -> Requests[None]:
    from seqfool.search.embedding_deltas import EmbeddingDeltas

    def propose(next_edit: NextEdit) -> Requests[None]:
        gradient_result = yield search.objective_gradient(next_edit.base)
        sites = sensitive_sites(
            search.space.open_slots(next_edit.base), next_edit.base, gradient_result
        )
        tried = 0
        for token, slots in sites.items():
            deltas = EmbeddingDeltas(slots, next_edit.base, gradient_result)
            if not deltas.has_legal(search.space, next_edit.base):
                continue
            mask = gradient_result.gradients.new_zeros(gradient_result.gradients.shape[1:])
            # A tokeniser without offsets gives all the tokens of a word one place.
            places = gradient_result.tokens.places
            mask[[at for at, place in enumerate(places) if place == places[token]]] = 1
            yield from attack_token(next_edit, deltas, mask, slots[0].start)
            tried += 1
            if next_edit.is_over or (tried == TOKENS_AN_EDIT and not next_edit.is_last):
                return

    return climb(search, propose)


class DeepFool(Method):
    needs_gradients = True
    name = "deepfool"

    def run(self, search: Search) -> Requests[None]:
        return token_by_token(search, _attack_token)


def _attack_token(
    next_edit: NextEdit, deltas: "EmbeddingDeltas", mask: "Tensor", text_offset: int
) -> Requests[None]:
    screen = next_edit.search.screen
    walk = embedding_steps.deepfool(mask.new_zeros(mask.shape))
    offset = next(walk)
    try:
        while True:
            gradient_result = yield Gradient(
                next_edit.base.input,
                lambda logits: screen.gaps(logits, text_offset, embedding_steps.RIVALS),
                offset,
            )
            offset = walk.send((gradient_result.values, gradient_result.gradients.mul_(mask)))
    except StopIteration:
        pass
    # The boundary is usually nearer than any other symbol, so carry on in the same direction.
    yield from next_edit.attempt(move for _, move in deltas.ray(offset, next_edit.extend))


RIVALS = 4
STRIDE = 0.15
"""The default step, as a share of the distance to the nearest other symbol."""


@dataclass(frozen=True)
class DeepFoolTop5(Method):
    epsilon: float | None = None
    needs_gradients = True
    name = "deepfool-top5"

    def run(self, search: Search) -> Requests[None]:
        return token_by_token(search, partial(_attack_token_top5, self.epsilon))


def _attack_token_top5(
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


@dataclass(frozen=True)
class Fgsm(Method):
    epsilon: float | None = None
    """The length of the step. By default it grows until the text changes."""
    name = "fgsm"
    needs_gradients = True

    def direction_of(self, gradient: "Tensor") -> "Tensor":
        return gradient

    def run(self, search: Search) -> Requests[None]:
        return climb(search, lambda next_edit: _propose(next_edit, self.direction_of, self.epsilon))


class FgsmSign(Fgsm):
    name = "fgsm-sign"

    def direction_of(self, gradient: "Tensor") -> "Tensor":
        return gradient.sign()


def _propose(
    next_edit: NextEdit, direction_of: "Callable[[Tensor], Tensor]", epsilon: float | None
) -> Requests[None]:
    from seqfool.search.embedding_deltas import EmbeddingDeltas

    search = next_edit.search
    gradient_result = yield search.loss_gradient(next_edit.base)
    direction = direction_of(gradient_result.gradients[0])
    sites = sensitive_sites(
        search.space.open_slots(next_edit.base), next_edit.base, gradient_result
    )
    deltas_by_token = [
        EmbeddingDeltas(slots, next_edit.base, gradient_result) for slots in sites.values()
    ]
    if epsilon is None:
        rays = [deltas.ray(direction, next_edit.extend) for deltas in deltas_by_token]
        yield from next_edit.attempt(move for _, move in heapq.merge(*rays))
        return
    moves = [deltas.nearest(epsilon * direction, next_edit.extend) for deltas in deltas_by_token]
    if not any(moves):
        unit = "word" if search.space.rules.unit == "word" else "character"
        search.note(
            f"The {unit} did not move: after a step of epsilon {epsilon:g} it is still its own "
            "nearest. Raise --epsilon, or leave it out to let the step grow."
        )
    yield from next_edit.attempt(filter(None, moves))
