"""Attacks left in embedding space: a diagnostic, since no text has such embeddings.

The least FGSM and DeepFool steps of one embedding that change the answer.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TypedDict

import torch
from torch import Tensor

from seqfool.core.arrays import (
    Array,
)
from seqfool.core.capabilities import Gradients
from seqfool.core.edits import Candidate, Slot
from seqfool.core.errors import InputError
from seqfool.search.embedding_deltas import EmbeddingDeltas
from seqfool.search.embedding_steps import RIVALS, answered, deepfool, smallest_crossing
from seqfool.search.gradients import take_gradient
from seqfool.search.protocol import Gradient, GradientResult, Search
from seqfool.search.sites import sensitive_sites


class TokenStudy:
    """One token's embedding, and the steps from it that change the answer.

    `at` is the field and the offset of the token. Without it, the most sensitive token that may be
    edited is taken.
    """

    def __init__(self, model: Gradients, search: Search, at: tuple[str, int] | None = None) -> None:
        self.model, self.search, self.screen = model, search, search.screen
        clean = search.space.clean
        self._gradient_result = take_gradient(
            model, self.screen.answer, search.loss_gradient(clean)
        )
        self.tokens = self._gradient_result.tokens
        sites = sensitive_sites(search.space.slots, clean, self._gradient_result)
        token = self.tokens.at(*at) if at else next(iter(sites), None)
        place = None if token is None else self.tokens.places[token]
        if token is None or place is None:
            raise InputError("The model reads no token there. Choose another --position.")
        self.token, self._slots = token, sites.get(token, [])
        self.text = self.tokens.input.segments()[place.segment][place.start : place.end]
        field = at[0] if at else self._slots[0].field
        self.offset = max(place.start - self.tokens.input.offset(field), 0)
        self._vectors = model.vectors(self.tokens.ids)
        self.embedding = self._vectors[token]
        self.backward_passes = 0

    def _at_token(self, step: Tensor) -> Tensor:
        """An offset [token, width] that is `step` [width] at this token and zero elsewhere."""
        offset = torch.zeros_like(self._vectors)
        offset[self.token] = step
        return offset

    def _differentiate(self, measure: Callable[[Tensor], Tensor], step: Tensor) -> GradientResult:
        request = Gradient(self.tokens.input, measure, self._at_token(step))
        return take_gradient(self.model, self.screen.answer, request)

    def _gaps(self, logits: Tensor) -> Array:
        return self.screen.gaps(logits, self.offset, RIVALS)

    @cached_property
    def gradient(self) -> Tensor:
        """The loss's gradient by this embedding: [width].

        If the output lines up with the input, as a corrector's does, only the loss of the aligned
        character counts. DeepFool looks at that same character.
        """
        if not self.screen.follows_the_edit:
            return self._gradient_result.gradients[0, self.token]

        def loss(logits: Tensor) -> Array:
            log_probs = self.screen.rate(logits[None]).log_probs  # [1, step]
            return -log_probs[:, self.screen.step_for(logits, self.offset)]

        return self._differentiate(loss, torch.zeros_like(self.embedding)).gradients[0, self.token]

    @torch.no_grad()
    def _logits_after(self, step: Tensor) -> Tensor:
        vectors = self._vectors + self._at_token(step)
        return self.model.forced_logits(self.tokens, vectors, self.screen.answer)

    def crosses(self, step: Tensor) -> bool:
        """Whether adding `step` to the embedding crosses a decision boundary."""
        return bool(self._gaps(self._logits_after(step)).max() > 0)

    def likelihoods_after(self, step: Tensor) -> tuple[Tensor, int]:
        """The probabilities at the attacked step of the answer, and the clean answer's choice."""
        logits = self._logits_after(step)
        attacked = self.screen.step_for(logits, self.offset)
        return logits[attacked].softmax(dim=0), self.screen.answer.tokens[attacked]

    def epsilon_that_flips(self, direction: Tensor) -> float | None:
        return smallest_crossing(direction, float(self.embedding.norm()) or 1.0, self.crosses)

    def deepfool_path(self) -> tuple[list[Tensor], bool]:
        """The offset after each step, from zero on, and whether the last crosses a boundary."""
        path = []

        def linearise(step: Tensor) -> tuple[Tensor, Tensor]:
            path.append(step)
            gradient_result = self._differentiate(self._gaps, step)
            self.backward_passes += len(gradient_result.values)
            return gradient_result.values, gradient_result.gradients[:, self.token]

        _, crossed = answered(deepfool(torch.zeros_like(self.embedding)), linearise)
        return path, crossed

    def deepfool_step(self) -> Tensor | None:
        path, crossed = self.deepfool_path()
        return path[-1] if crossed else None

    @cached_property
    def _deltas(self) -> EmbeddingDeltas:
        substitutions: list[Slot] = [slot for slot in self._slots if slot.kind == "substitute"]
        return EmbeddingDeltas(
            substitutions or self._slots, self.search.space.clean, self._gradient_result
        )

    def nearest_distance(self) -> float | None:
        """The distance to the nearest embedding that an edit could put here."""
        return self._deltas.nearest_distance()

    def texts_along(self, direction: Tensor) -> Iterator[tuple[float, Candidate]]:
        """The texts that become the nearest in turn, each with its multiple of `direction`."""
        build = self.search.space.build
        for epsilon, move in self._deltas.ray(self._at_token(direction), lambda m: build([m])):
            if candidate := build([move]):
                yield epsilon, candidate

    def epsilon_that_moves(self, direction: Tensor) -> float | None:
        """The least multiple of `direction` that brings the embedding nearer to another token's."""
        return next((epsilon for epsilon, _ in self.texts_along(direction)), None)


class StepSizes(TypedDict, total=False):
    """The fields are described in docs/attacks.md. A row in error has only the first three."""

    id: int
    text: str
    error: str | None
    output: str
    token: str
    offset: int
    fgsm: float | None
    fgsm_epsilon: float | None
    fgsm_sign: float | None
    fgsm_sign_epsilon: float | None
    deepfool: float | None
    deepfool_gradients: int
    cosine: float | None
    nearest: float | None


def step_sizes(study: TokenStudy) -> StepSizes:
    raw, sign = study.gradient, study.gradient.sign()
    raw_epsilon, sign_epsilon = study.epsilon_that_flips(raw), study.epsilon_that_flips(sign)
    step = study.deepfool_step()
    return StepSizes(
        output=study.screen.clean.output,
        token=study.text,
        offset=study.offset,
        fgsm=_length(raw_epsilon, raw),
        fgsm_epsilon=raw_epsilon,
        fgsm_sign=_length(sign_epsilon, sign),
        fgsm_sign_epsilon=sign_epsilon,
        deepfool=None if step is None else float(step.norm()),
        deepfool_gradients=study.backward_passes,
        cosine=None if step is None else _cosine(step, raw),
        nearest=study.nearest_distance(),
    )


def _length(epsilon: float | None, direction: Tensor) -> float | None:
    return None if epsilon is None else epsilon * float(direction.norm())


def _cosine(step: Tensor, gradient: Tensor) -> float:
    # A tiny gradient is scaled up first, or the library's own guard against zero would swamp it.
    return float(torch.cosine_similarity(step, gradient / gradient.norm().clamp(min=1e-30), dim=0))
