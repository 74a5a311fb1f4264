"""A greedy search adds the best edit until one succeeds. The classic gradient methods are such."""

import heapq
import math
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice
from typing import TYPE_CHECKING

from seqfool.core.arrays import Array
from seqfool.core.edits import Candidate, Slot
from seqfool.core.inputs import Edit
from seqfool.edits.enumerator import MAX_EXHAUSTIVE
from seqfool.search.protocol import REFUSED, Gradient, Method, Requests, Search, Try, TryAll

if TYPE_CHECKING:
    from torch import Tensor

    from seqfool.search.gradients import EmbeddingDeltas, GradientResult

LARGEST_ROUND = 64
TOKENS_AN_EDIT = 4
"""DeepFool attacks this many tokens for each edit but the last, to share its backward passes."""
BOUNDARIES, BOUNDARIES_OF_TOP5 = 10, 4
OVERSHOOT = 0.02
MAX_STEPS = 50
STRIDE = 0.15
"""By default deepfool-top5 steps this share of the distance to the nearest other symbol."""

SlotsByToken = dict[int, list[Slot]]


class GreedyStep:
    """Look for one more edit on top of `base`, with one of `shares` of the queries left."""

    def __init__(self, search: Search, base: Candidate, shares: int) -> None:
        self.search, self.base, self.extend = search, base, search.space.extender(base)
        self.best: Candidate | None = None
        self.score = REFUSED
        self._stop_at = search.queries + search.share(shares)

    @property
    def is_over(self) -> bool:
        return self.score.broken or self.search.queries >= self._stop_at

    def try_moves(self, moves: Iterable[Edit]) -> Requests[None]:
        return self.try_candidates(filter(None, map(self.extend, moves)))

    def try_candidates(self, candidates: Iterable[Candidate]) -> Requests[None]:
        """Score candidates in order, until one succeeds or the share is spent.

        Batches double in size, so that an early success wastes few queries.
        """
        waiting, earlier = iter(candidates), self.search.work
        while not self.is_over:
            spent, left = self.search.work - earlier, self._stop_at - self.search.queries
            batch = list(islice(waiting, int(min(max(spent, 1), LARGEST_ROUND, left))))
            if not batch:
                return
            for candidate, score in zip(batch, (yield Try(batch)), strict=True):
                if (score.broken, score.objective) > (self.score.broken, self.score.objective):
                    self.best, self.score = candidate, score


def drop_needless_edits(
    search: Search, found: Candidate, decode_above: float | None = None
) -> Requests[Candidate]:
    for move in found.moves:
        moves = list(found.moves)
        moves.remove(move)
        smaller = search.space.build(moves) if moves else None
        if smaller and (yield Try([smaller], decode_above))[0].broken:
            found = smaller
    return found


def try_every_edit(search: Search) -> Requests[bool]:
    """Tell whether some single edit succeeds. If none does, that is proved where it can be."""
    if min(search.space.size(1), search.remaining) <= MAX_EXHAUSTIVE:
        return bool((yield TryAll(1)))
    search.note("There are too many single edits to try them all for a proof.")
    return False


class GradientMethod(Method):
    """Take one gradient for each edit, and keep the best of the moves that `propose` tries."""

    needs_gradients = True
    ascends_the_loss = False
    """If true, the gradient is that of the cross-entropy, and not of the goal's objective."""

    @abstractmethod
    def propose(
        self, step: GreedyStep, result: "GradientResult", by_token: SlotsByToken
    ) -> Requests[None]: ...

    def run(self, search: Search) -> Requests[None]:
        base = search.space.clean
        gradient_at = search.loss_gradient if self.ascends_the_loss else search.objective_gradient
        for edits_left in range(search.max_edits, 0, -1):
            step = GreedyStep(search, base, edits_left)
            result = yield gradient_at(base)
            by_token = result.sensitive_tokens(search.space.open_slots(base), base)
            yield from self.propose(step, result, by_token)
            if step.best is None:
                return
            if step.score.broken:
                yield from drop_needless_edits(search, step.best)
                return
            base = step.best


class HotFlip(GradientMethod):
    """HotFlip (Ebrahimi et al. 2018) tries the edits in the order of their first-order gain."""

    name = "hotflip"

    def propose(
        self, step: GreedyStep, result: "GradientResult", by_token: SlotsByToken
    ) -> Requests[None]:
        deltas = result.deltas(list(chain(*by_token.values())), step.base)
        ranked = deltas.along(result.gradients[0]).argsort(descending=True, stable=True)
        return step.try_moves(map(deltas.edit, ranked.tolist()))


@dataclass(frozen=True)
class Fgsm(GradientMethod):
    """FGSM (Goodfellow et al. 2015) steps one token's embedding, and takes the nearest edit."""

    epsilon: float | None = None
    """The step has this length. By default it grows until the text changes."""
    name = "fgsm"
    option_names = ("epsilon",)
    ascends_the_loss = True
    takes_the_sign = False

    def propose(
        self, step: GreedyStep, result: "GradientResult", by_token: SlotsByToken
    ) -> Requests[None]:
        direction = result.gradients[0].sign() if self.takes_the_sign else result.gradients[0]
        deltas = [result.deltas(slots, step.base) for slots in by_token.values()]
        if self.epsilon is None:
            rays = [each.ray(direction, step.extend) for each in deltas]
            return step.try_moves(move for _, move in heapq.merge(*rays))
        moves = [each.nearest(self.epsilon * direction, step.extend) for each in deltas]
        if not any(moves):
            step.search.note(
                f"The {step.search.space.rules.noun} did not move: after a step of epsilon "
                f"{self.epsilon:g} it is still its own nearest. Raise --epsilon, or leave it out "
                "to let the step grow."
            )
        return step.try_moves(filter(None, moves))


class FgsmSign(Fgsm):
    name = "fgsm-sign"
    takes_the_sign = True


def deepfool_step(gaps: "Tensor", gradients: "Tensor") -> "Tensor | None":
    """Return the step across the nearest linearised boundary, or None if no step is to be made.

    `gaps` [boundary] are above zero once crossed, and `gradients` [boundary, ...] are theirs.
    """
    norms = gradients.flatten(1).norm(dim=1)
    if gaps.max() > 0 or not norms.any():
        return None
    distances = (gaps.abs() / norms).masked_fill(norms == 0, math.inf)
    nearest = int(distances.argmin())
    # The small extra keeps a point that lies on the boundary from stalling there.
    step: Tensor = (distances[nearest] + 1e-5) * gradients[nearest] / norms[nearest]
    return (1 + OVERSHOOT) * step


class DeepFool(GradientMethod):
    """DeepFool (Moosavi-Dezfooli et al. 2016) steps one token at a time, most sensitive first."""

    name = "deepfool"

    def propose(
        self, step: GreedyStep, result: "GradientResult", by_token: SlotsByToken
    ) -> Requests[None]:
        is_last_edit = len(step.base.moves) + 1 == step.search.max_edits
        places, tried = result.tokens.places, 0
        for token, slots in by_token.items():
            deltas = result.deltas(slots, step.base)
            if not deltas.has_legal(step.search.space, step.base):
                continue
            mask = result.gradients.new_zeros(result.gradients.shape[1:])
            # A tokeniser without offsets gives all the tokens of a word one place.
            mask[[at for at, place in enumerate(places) if place == places[token]]] = 1
            yield from self._attack_token(step, deltas, mask, slots[0].start)
            tried += 1
            if step.is_over or (tried == TOKENS_AN_EDIT and not is_last_edit):
                return

    def _attack_token(
        self, step: GreedyStep, deltas: "EmbeddingDeltas", mask: "Tensor", text_offset: int
    ) -> Requests[None]:
        """Attack the token that `mask` [token, width] picks out, whose moves are `deltas`."""

        def gaps(logits: "Tensor") -> Array:
            return step.search.screen.gaps(logits, text_offset, BOUNDARIES)

        offset = mask.new_zeros(mask.shape)
        for steps_left in range(MAX_STEPS, -1, -1):
            result = yield Gradient(step.base.input, gaps, offset)
            further = deepfool_step(result.values, result.gradients.mul_(mask))
            if further is None or not steps_left:
                break
            offset = offset + further
        # The boundary is usually nearer than any other symbol, so carry on in the same direction.
        yield from step.try_moves(move for _, move in deltas.ray(offset, step.extend))


@dataclass(frozen=True)
class DeepFoolTop5(DeepFool):
    """This variant repeats small steps that favour the 2nd to 5th likeliest outputs."""

    epsilon: float | None = None
    name = "deepfool-top5"
    option_names = ("epsilon",)

    def _attack_token(
        self, step: GreedyStep, deltas: "EmbeddingDeltas", mask: "Tensor", text_offset: int
    ) -> Requests[None]:
        def mean_gap(logits: "Tensor") -> Array:
            gaps = step.search.screen.gaps(logits, text_offset, BOUNDARIES_OF_TOP5)
            return gaps.mean(dim=0, keepdim=True)

        stride, offset = STRIDE * (deltas.nearest_distance() or 0.0), mask.new_zeros(mask.shape)
        tried: set[Edit] = set()
        for _ in range(MAX_STEPS):
            gradient = (yield Gradient(step.base.input, mean_gap, offset)).gradients[0] * mask
            if not gradient.any():
                break
            offset = offset + gradient * (self.epsilon or stride / gradient.norm())
            if (move := deltas.nearest(offset, step.extend)) and move not in tried:
                tried.add(move)
                yield from step.try_moves([move])
                if step.is_over:
                    return
        if self.epsilon and not tried:
            step.search.note(
                f"A symbol did not move in {MAX_STEPS} steps of epsilon {self.epsilon:g}. Raise "
                "--epsilon, or leave it out."
            )
        elif not tried:
            yield from step.try_moves(move for _, move in deltas.ray(offset, step.extend))
