"""These attacks stay in embedding space. They are a diagnostic, since no text has such embeddings.

They find the least FGSM and DeepFool steps of one token's embedding that change the answer.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TypedDict

import torch
from torch import Tensor

from seqfool.core.arrays import Array
from seqfool.core.capabilities import Gradients
from seqfool.core.edits import Candidate
from seqfool.core.errors import InputError
from seqfool.search.gradients import EmbeddingDeltas, GradientResult, take_gradient
from seqfool.search.methods.greedy import BOUNDARIES, MAX_STEPS, deepfool_step
from seqfool.search.protocol import Gradient, Search

BISECTIONS = 12
SCAN = [quarters / 4 for quarters in range(-20, 13)]
"""The line search tries its scale times two to each of these powers."""


def deepfool_path(
    start: Tensor, linearise: Callable[[Tensor], tuple[Tensor, Tensor]]
) -> tuple[list[Tensor], bool]:
    """Return DeepFool's offsets from `start` on, and whether the last crosses a boundary.

    `linearise` gives the gaps to the boundaries at an offset, and their gradients.
    """
    path = [start]
    while True:
        gaps, gradients = linearise(path[-1])
        if len(path) > MAX_STEPS or (step := deepfool_step(gaps, gradients)) is None:
            return path, bool(gaps.max() > 0)
        path.append(path[-1] + step)


def smallest_crossing(
    direction: Tensor, scale: float, crosses: Callable[[Tensor], bool]
) -> float | None:
    """Find the least multiple of `direction` that `crosses`, by a geometric scan and bisection."""
    if not direction.any():
        return None
    low = 0.0
    for high in (2 ** direction.new_tensor(SCAN) * scale / direction.norm()).tolist():
        if crosses(high * direction):
            for _ in range(BISECTIONS):
                middle = (low + high) / 2
                low, high = (low, middle) if crosses(middle * direction) else (middle, high)  # noqa: PLW2901
            return float(high)
        low = high
    return None


class EmbeddingAttack:
    """Find the steps from one token's embedding that change the answer.

    `at` is the field and the offset of the token. Without it, the most sensitive token that may be
    edited is taken.
    """

    def __init__(self, model: Gradients, search: Search, at: tuple[str, int] | None = None) -> None:
        self.model, self.search, self.screen = model, search, search.screen
        clean = search.space.clean
        self._result = take_gradient(model, self.screen.answer, search.loss_gradient(clean))
        self.tokens = self._result.tokens
        read = [slot for slot in search.space.slots if self._is_read(slot.field, slot.start)]
        by_token = self._result.sensitive_tokens(read, clean)
        token = self.tokens.at(*at) if at else next(iter(by_token), None)
        place = None if token is None else self.tokens.places[token]
        if token is None or place is None or (at and not self._is_read(*at)):
            raise InputError("The model reads no token there. Choose another --position.")
        self.token, self._slots = token, by_token.get(token, [])
        self.text = self.tokens.input.segments()[place.segment][place.start : place.end]
        field = at[0] if at else self._slots[0].field
        self.offset = max(place.start - self.tokens.input.offset(field), 0)
        self._vectors = model.vectors(self.tokens.ids)
        self.embedding = self._vectors[token]
        self.backward_passes = 0

    def _is_read(self, field: str, offset: int) -> bool:
        """Tell whether a token holds an offset, or lies beside it with no letter in between.

        A model may pass over some of a text, and the token before that is no stand-in for it.
        """
        token, strings = self.tokens.at(field, offset), self.tokens.input
        if token is None or (place := self.tokens.places[token]) is None:
            return False
        at, seen = strings.offset(field, offset), strings.seen(field)
        return not any(map(str.isalnum, seen[at : place.start] + seen[place.end : at + 1]))

    def _at_token(self, step: Tensor) -> Tensor:
        """Return an offset [token, width] that is `step` at this token and zero elsewhere."""
        offset = torch.zeros_like(self._vectors)
        offset[self.token] = step
        return offset

    def _differentiate(self, measure: Callable[[Tensor], Tensor], step: Tensor) -> GradientResult:
        request = Gradient(self.tokens.input, measure, self._at_token(step))
        return take_gradient(self.model, self.screen.answer, request)

    def _gaps(self, logits: Tensor) -> Array:
        return self.screen.gaps(logits, self.offset, BOUNDARIES)

    @cached_property
    def gradient(self) -> Tensor:
        """Return the loss's gradient [width] by the token's embedding.

        If the output lines up with the input, as a corrector's does, only the loss of the aligned
        character counts. DeepFool looks at that same character.
        """
        if not self.screen.follows_the_edit:
            return self._result.gradients[0, self.token]

        def loss(logits: Tensor) -> Array:
            log_probs = self.screen.rate(logits[None]).log_probs  # [1, step]
            return -log_probs[:, self.screen.step_for(logits, self.offset)]

        return self._differentiate(loss, torch.zeros_like(self.embedding)).gradients[0, self.token]

    @torch.no_grad()
    def _logits_after(self, step: Tensor) -> Tensor:
        vectors = self._vectors + self._at_token(step)
        return self.model.forced_logits(self.tokens, vectors, self.screen.answer)

    def crosses(self, step: Tensor) -> bool:
        """Tell whether adding `step` to the embedding crosses a decision boundary."""
        return bool(self._gaps(self._logits_after(step)).max() > 0)

    def likelihoods_after(self, step: Tensor) -> tuple[Tensor, int]:
        """Return the probabilities at the attacked step of the answer, and the clean choice."""
        logits = self._logits_after(step)
        attacked = self.screen.step_for(logits, self.offset)
        return logits[attacked].softmax(dim=0), self.screen.answer.tokens[attacked]

    def epsilon_that_flips(self, direction: Tensor) -> float | None:
        return smallest_crossing(direction, float(self.embedding.norm()) or 1.0, self.crosses)

    def deepfool_path(self) -> tuple[list[Tensor], bool]:
        def linearise(step: Tensor) -> tuple[Tensor, Tensor]:
            result = self._differentiate(self._gaps, step)
            self.backward_passes += len(result.values)
            return result.values, result.gradients[:, self.token]

        return deepfool_path(torch.zeros_like(self.embedding), linearise)

    @cached_property
    def _deltas(self) -> EmbeddingDeltas:
        substitutions = [slot for slot in self._slots if slot.kind == "substitute"]
        return self._result.deltas(substitutions or self._slots, self.search.space.clean)

    def nearest_distance(self) -> float | None:
        """Return the distance to the nearest embedding that an edit could put here."""
        return self._deltas.nearest_distance()

    def texts_along(self, direction: Tensor) -> Iterator[tuple[float, Candidate]]:
        """Yield the texts that become nearest in turn, each with its multiple of `direction`."""
        build = self.search.space.build
        for epsilon, move in self._deltas.ray(self._at_token(direction), lambda m: build([m])):
            if candidate := build([move]):
                yield epsilon, candidate

    def epsilon_that_moves(self, direction: Tensor) -> float | None:
        """Return the least multiple of `direction` that is nearer to another token."""
        return next((epsilon for epsilon, _ in self.texts_along(direction)), None)


class StepSizes(TypedDict, total=False):
    """These are the smallest steps of one token's embedding that flip the answer.

    A length is Euclidean. It is None if there is no flip within 8 times the embedding's own length,
    or within DeepFool's 50 steps.

    Attributes:
        id, text, error: The row. One in error has only these.
        output: The clean answer.
        token, offset: The token that was stepped, by default the most sensitive, and its place in
            the text.
        fgsm, fgsm_epsilon: The step's length along the gradient, and its epsilon.
        fgsm_sign, fgsm_sign_epsilon: The same along the gradient's sign.
        deepfool, deepfool_gradients: The length of DeepFool's step, and the backward passes taken.
        cosine: The cosine between DeepFool's direction and the gradient's.
        nearest: The distance to the nearest other symbol.
    """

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


def step_sizes(attack: EmbeddingAttack) -> StepSizes:
    raw, sign = attack.gradient, attack.gradient.sign()
    raw_epsilon, sign_epsilon = attack.epsilon_that_flips(raw), attack.epsilon_that_flips(sign)
    path, crossed = attack.deepfool_path()
    # A tiny gradient is scaled up, or the library's own guard against zero would swamp it.
    unit = raw / raw.norm().clamp(min=1e-30)
    return StepSizes(
        output=attack.screen.clean.output,
        token=attack.text,
        offset=attack.offset,
        fgsm=raw_epsilon and raw_epsilon * float(raw.norm()),
        fgsm_epsilon=raw_epsilon,
        fgsm_sign=sign_epsilon and sign_epsilon * float(sign.norm()),
        fgsm_sign_epsilon=sign_epsilon,
        deepfool=float(path[-1].norm()) if crossed else None,
        deepfool_gradients=attack.backward_passes,
        cosine=float(torch.cosine_similarity(path[-1], unit, dim=0)) if crossed else None,
        nearest=attack.nearest_distance(),
    )
