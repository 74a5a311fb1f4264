"""DeepFool projected to text, one token at a time, from the most sensitive token down."""

from collections.abc import Callable

import torch
from torch import Tensor

from seqfool.attacks import embedding_steps
from seqfool.attacks.climb import Step, climb
from seqfool.attacks.protocol import Gradient, Search, Steps
from seqfool.attacks.shifts import Shifts, sensitive_sites

TOKENS_AN_EDIT = 4
"""Where another edit may follow, so that backward passes are not all spent on the first."""

AtToken = Callable[[Step, Shifts, Tensor, int], Steps[None]]
"""Attack one token, given its moves, a mask of its embedding, and its offset in the text."""


def token_by_token(search: Search, attack_token: AtToken) -> Steps[None]:
    def propose(step: Step) -> Steps[None]:
        slope = yield search.objective_gradient(step.base)
        sites = sensitive_sites(search.space.open_slots(step.base), step.base, slope)
        tried = 0
        for token, slots in sites.items():
            shifts = Shifts(slots, step.base, slope)
            if not shifts.has_legal(search.space, step.base):
                continue
            mask = torch.zeros_like(slope.gradients[0])
            # A tokeniser without offsets gives all the tokens of a word one place.
            places = slope.tokens.places
            mask[[at for at, place in enumerate(places) if place == places[token]]] = 1
            yield from attack_token(step, shifts, mask, slots[0].start)
            tried += 1
            if step.is_over or (tried == TOKENS_AN_EDIT and not step.is_last):
                return

    return climb(search, propose)


def deepfool(search: Search) -> Steps[None]:
    return token_by_token(search, _attack_token)


def _attack_token(step: Step, shifts: Shifts, mask: Tensor, place: int) -> Steps[None]:
    goal = step.search.goal
    walk = embedding_steps.deepfool(torch.zeros_like(mask))
    offset = next(walk)
    try:
        while True:
            slope = yield Gradient(
                step.base.input,
                lambda logits: goal.gaps(logits, place, embedding_steps.RIVALS),
                offset,
            )
            offset = walk.send((slope.values, slope.gradients.mul_(mask)))
    except StopIteration:
        pass
    # The boundary is usually nearer than any other symbol, so carry on in the same direction.
    yield from step.attempt(move for _, move in shifts.ray(offset, step.extend))
