"""Attacks left in embedding space: a diagnostic, since no text has such embeddings."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from seqfool.attacks.embedding_steps import RIVALS, answered, deepfool, smallest_crossing
from seqfool.attacks.gradients import take_gradient
from seqfool.attacks.protocol import Gradient, Search, Slope
from seqfool.attacks.shifts import Shifts, sensitive_sites
from seqfool.core.errors import InputError
from seqfool.core.model import Differentiable
from seqfool.core.slots import Slot


class TokenStudy:
    """One token's embedding, and the steps from it that change the answer.

    It is the token at `offset`, or else the most sensitive one that may be edited.
    """

    def __init__(
        self, model: Differentiable, search: Search, at: tuple[str, int] | None = None
    ) -> None:
        self.model, self.search, self.goal = model, search, search.goal
        clean = search.space.clean
        self._slope = take_gradient(model, self.goal.answer, search.loss_gradient(clean))
        self.tokens = self._slope.tokens
        sites = sensitive_sites(search.space.slots, clean, self._slope)
        token = self.tokens.at(*at) if at else next(iter(sites), None)
        place = None if token is None else self.tokens.places[token]
        if token is None or place is None:
            raise InputError("The model reads no token there. Choose another --position.")
        self.token, self._slots = token, sites.get(token, [])
        self.text = self.tokens.input.seen(place.field)[place.start : place.end]
        self.offset = max(place.start - self.tokens.input.offset(place.field), 0)
        self._vectors = model.vectors(self.tokens.ids)
        self.embedding = self._vectors[token]
        self.backward_passes = 0

    def _spread(self, step: Tensor) -> Tensor:
        offset = torch.zeros_like(self._vectors)
        offset[self.token] = step
        return offset

    def _differentiate(self, measure: Callable[[Tensor], Tensor], step: Tensor) -> Slope:
        request = Gradient(self.tokens.input, measure, self._spread(step))
        return take_gradient(self.model, self.goal.answer, request)

    def _gaps(self, logits: Tensor) -> Tensor:
        return self.goal.gaps(logits, self.offset, RIVALS)

    @cached_property
    def gradient(self) -> Tensor:
        """Of the loss. For a corrector, that of the aligned character, as DeepFool's rivals are."""
        if not self.model.corrects_spelling or self.search.settings.target:
            return self._slope.gradients[0, self.token]

        def loss(logits: Tensor) -> Tensor:
            return -self.goal.rate(logits[None]).log_probs[
                :, self.goal.step_for(logits, self.offset)
            ]

        return self._differentiate(loss, torch.zeros_like(self.embedding)).gradients[0, self.token]

    def crosses(self, step: Tensor) -> bool:
        with torch.no_grad():
            vectors = self._vectors + self._spread(step)
            logits = self.model.forced_logits(self.tokens, vectors, self.goal.answer)
            return bool(self._gaps(logits).max() > 0)

    def epsilon_that_flips(self, direction: Tensor) -> float | None:
        return smallest_crossing(direction, float(self.embedding.norm()) or 1.0, self.crosses)

    def deepfool_step(self) -> Tensor | None:
        def linearise(step: Tensor) -> tuple[Tensor, Tensor]:
            slope = self._differentiate(self._gaps, step)
            self.backward_passes += len(slope.values)
            return slope.values, slope.gradients[:, self.token]

        step, crossed = answered(deepfool(torch.zeros_like(self.embedding)), linearise)
        return step if crossed else None

    @cached_property
    def _shifts(self) -> Shifts:
        substitutions: list[Slot] = [slot for slot in self._slots if slot.kind == "substitute"]
        return Shifts(substitutions or self._slots, self.search.space.clean, self._slope)

    def nearest_distance(self) -> float | None:
        """To the nearest embedding that an edit could put here."""
        return self._shifts.nearest_distance()

    def epsilon_that_moves(self, direction: Tensor) -> float | None:
        """The least step after which another symbol is the nearest."""
        ray = self._shifts.ray(
            self._spread(direction), lambda move: self.search.space.build([move])
        )
        return next((epsilon for epsilon, _ in ray), None)
