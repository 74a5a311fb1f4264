"""FGSM (Goodfellow et al. 2015), projected to text: step one token, and take the nearest edit."""

import heapq
from collections.abc import Callable

from torch import Tensor

from seqfool.attacks.climb import Step, climb
from seqfool.attacks.protocol import Search, Steps
from seqfool.attacks.shifts import Shifts, sensitive_sites


def fgsm(search: Search) -> Steps[None]:
    return climb(search, lambda step: _propose(step, lambda gradient: gradient))


def fgsm_sign(search: Search) -> Steps[None]:
    return climb(search, lambda step: _propose(step, Tensor.sign))


def _propose(step: Step, direction_of: Callable[[Tensor], Tensor]) -> Steps[None]:
    search, epsilon = step.search, step.search.settings.epsilon
    slope = yield search.loss_gradient(step.base)
    direction = direction_of(slope.gradients[0])
    sites = sensitive_sites(search.space.open_slots(step.base), step.base, slope)
    everywhere = [Shifts(slots, step.base, slope) for slots in sites.values()]
    if epsilon is None:
        rays = [shifts.ray(direction, step.extend) for shifts in everywhere]
        yield from step.attempt(move for _, move in heapq.merge(*rays))
        return
    moves = [shifts.nearest(epsilon * direction, step.extend) for shifts in everywhere]
    if not any(moves):
        unit = "word" if search.settings.unit == "word" else "character"
        search.note(
            f"The {unit} did not move: after a step of epsilon {epsilon:g} it is still its own "
            "nearest. Raise --epsilon, or leave it out to let the step grow."
        )
    yield from step.attempt(filter(None, moves))
