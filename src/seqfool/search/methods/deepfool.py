"""DeepFool projected to text, one token at a time, from the most sensitive token down."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from seqfool.search import embedding_steps
from seqfool.search.climb import NextEdit, climb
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
