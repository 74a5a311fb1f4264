"""The 2018 variant of DeepFool: repeated steps that favour the 2nd to 5th likeliest outputs."""

import torch
from torch import Tensor

from seqfool.attacks.climb import Step
from seqfool.attacks.embedding_steps import MAX_STEPS
from seqfool.attacks.methods.deepfool import token_by_token
from seqfool.attacks.protocol import Gradient, Search, Steps
from seqfool.attacks.shifts import Shifts
from seqfool.core.edits import Edit

RIVALS = 4
STRIDE = 0.15
"""The default step, as a share of the distance to the nearest other symbol."""


def deepfool_top5(search: Search) -> Steps[None]:
    return token_by_token(search, _attack_token)


def _attack_token(step: Step, shifts: Shifts, mask: Tensor, place: int) -> Steps[None]:
    search, epsilon = step.search, step.search.settings.epsilon
    stride = STRIDE * (shifts.nearest_distance() or 0.0)
    offset = torch.zeros_like(mask)
    tried: set[Edit] = set()

    def lead_of_rivals(logits: Tensor) -> Tensor:
        return search.goal.gaps(logits, place, RIVALS).mean(dim=0, keepdim=True)

    for _ in range(MAX_STEPS):
        gradient = (yield Gradient(step.base.input, lead_of_rivals, offset)).gradients[0] * mask
        if not gradient.any():
            break
        offset = offset + gradient * (epsilon or stride / gradient.norm())
        move = shifts.nearest(offset, step.extend)
        if move and move not in tried:
            tried.add(move)
            yield from step.attempt([move])
            if step.is_over:
                return
    if tried:
        return
    if epsilon:
        search.note(
            f"A symbol did not move in {MAX_STEPS} steps of epsilon {epsilon:g}. Raise --epsilon, "
            "or leave it out."
        )
    else:
        yield from step.attempt(move for _, move in shifts.ray(offset, step.extend))
