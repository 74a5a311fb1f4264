"""FGSM (Goodfellow et al. 2015), projected to text: step one token, and take the nearest edit."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from seqfool.search.climb import NextEdit, climb
from seqfool.search.protocol import Method, Requests, Search
from seqfool.search.sites import sensitive_sites

if TYPE_CHECKING:
    from torch import Tensor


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
