"""A Bayesian linear model says which moves to try together, from every score so far.

A candidate's gain in the objective is taken to be the sum of its moves' effects. Before any query,
a move that changes more characters is expected to have more effect, and moves that share a slot or
a trait to have a like one. The next candidate has the highest upper confidence bound. So the first
ones are large and unlike each other, and later ones join the moves that did best. Without scores
every gain is zero, and each candidate is the one about which the least is known. No sum
foresees a break that needs two moves together, so once the moves themselves have shown nothing,
every other candidate starts from a pair that has not been tried.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from seqfool.core.edits import Candidate
from seqfool.core.inputs import Edit
from seqfool.edits.rewrite_space import RewriteSpace
from seqfool.search.methods.guided.priors import Floats
from seqfool.search.protocol import Search

USUAL_EFFECT = 0.3
"""With its promise, this is a move's prior mean, in standard deviations of its effect."""
NOISE = 0.1
"""A gain strays from the sum of the effects by this share of its prior variance."""
EXPLORATION, BEAM = 1.5, 4
EXTENT_OF_ANY_EDIT = 4
"""This is added to the characters that a move changes, since even one changes a token."""
NO_EFFECT = 1e-3
"""A move that gains under this share of the strongest one's is unseen, as most spacing is."""
JITTER = 0.15
"""The prior varies by about this share, or else every row would try the same longest sentences."""

Chosen = tuple[int, ...]
"""These are the numbers of some moves, in rising order."""
Mask = NDArray[np.bool_] | bool


def _likeness(traits: Sequence[Sequence[Hashable]]) -> Floats:
    """Return the cosine of each two moves' traits. A move that has none is like itself alone."""
    having: dict[Hashable, list[int]] = defaultdict(list)
    for number, own in enumerate(traits):
        for trait in dict.fromkeys(own or [object()]):
            having[trait].append(number)
    shared = np.zeros((len(traits), len(traits)))
    for numbers in having.values():
        shared[np.ix_(numbers, numbers)] += 1
    lengths = np.sqrt(shared.diagonal())
    result: Floats = shared / np.outer(lengths, lengths)
    return result


class Effects:
    """Hold the posterior of some moves' effects."""

    def __init__(self, search: Search, moves: Sequence[Edit]) -> None:
        space, output = search.space, search.screen.clean.output
        assert isinstance(space, RewriteSpace)
        self._space, self._moves = space, moves
        self._numbers = {move: number for number, move in enumerate(moves)}
        slots = _likeness([[move[:3]] for move in moves])
        traits = _likeness([getattr(space.rewrite_of(move), "traits", ()) for move in moves])
        spread = np.sqrt([space.extent(move) + EXTENT_OF_ANY_EDIT for move in moves])
        spread *= [search.random.lognormvariate(0, JITTER) for _ in moves]
        promises = np.array([space.promise(move, output) for move in moves])
        self._prior = np.outer(spread, spread) * (np.eye(len(moves)) + slots + traits) / 3
        self._covariance = self._prior.copy()
        # The gains have no known unit, so the mean is kept in two parts that are scaled when used.
        self._guessed = spread * (USUAL_EFFECT + promises)
        self._seen = np.zeros(len(moves))
        self._squares, self._count = 0.0, 0
        self._alone = np.full(len(moves), np.nan)
        self._is_legal, self._clash = np.ones(len(moves), dtype=bool), slots > 0
        # The pairs of two short lists come first, since few queries rule them all out.
        self._new_pairs = np.outer(*[spread / slots.sum(axis=0)] * 2)
        self._smaller: list[Chosen] = []
        self._taken: set[Chosen] = set()
        self._awaited: dict[Chosen, tuple[Floats, float]] = {}

    def _mean(self) -> Floats:
        unit = math.sqrt(self._squares / self._count) if self._squares else 1.0
        mean: Floats = self._guessed + self._seen / unit
        return mean

    def strongest(self, count: int) -> list[Edit]:
        return [self._moves[number] for number in np.argsort(-self._mean(), kind="stable")[:count]]

    def singles(self, moves: Iterable[Edit]) -> list[Candidate]:
        """Take each of some moves by itself."""
        return list(filter(None, (self._take((self._numbers[move],)) for move in moves)))

    def candidates(self, most: int) -> Iterator[Candidate | None]:
        """Take the most hopeful candidate of up to `most` moves, again and again.

        None stands for one that is not legal, so that the caller can count the attempts.
        """
        while chosen := self._smaller.pop() if self._smaller else self._next(most):
            yield None if chosen in self._taken else self._take(chosen)

    def _next(self, most: int) -> Chosen | None:
        is_at_a_loss = not self._squares and len(self._taken) >= len(self._moves)
        if is_at_a_loss and most > 1 and len(self._taken) % 2:
            pairs = self._new_pairs * ~self._clash * np.outer(self._is_legal, self._is_legal)
            if pairs.any():
                pair = tuple(sorted(divmod(int(pairs.argmax()), len(pairs))))
                return self._most_hopeful(most, BEAM, start=pair)
        # A move that the model does not see would only repeat the candidates without it.
        is_seen = ~(self._alone < NO_EFFECT * np.nanmax(self._alone, initial=0))
        return self._most_hopeful(most, BEAM, is_seen) or self._most_hopeful(most, BEAM)

    def observe(self, candidate: Candidate, gain: float | None) -> None:
        """Learn the gains of candidates in the order of their taking. A refused one has none."""
        chosen = tuple(sorted(map(self._numbers.__getitem__, candidate.moves)))
        weights, at_first = self._awaited.pop(chosen)
        if gain is None:
            self._give_up(chosen)
        elif math.isfinite(gain):
            self._seen += weights * (gain - self._seen[list(chosen)].sum())
            self._squares += gain * gain / at_first
            self._count += 1
            if len(chosen) == 1:
                self._alone[chosen] = abs(gain)

    def _take(self, chosen: Chosen) -> Candidate | None:
        """Lower the doubt about a candidate before its score is in, so that a batch is varied."""
        self._taken.add(chosen)
        self._new_pairs[np.ix_(chosen, chosen)] = 0
        if not (candidate := self._built(chosen)):
            self._rule_out(chosen)
            return None
        own = list(chosen)
        shared, at_first = self._covariance[own].sum(axis=0), self._prior[own][:, own].sum()
        weights = shared / (shared[own].sum() + NOISE * at_first)
        self._covariance -= np.outer(weights, shared)
        self._guessed -= weights * self._guessed[own].sum()
        self._awaited[chosen] = weights, at_first
        return candidate

    def _rule_out(self, chosen: Chosen) -> None:
        """Find the moves, or else the pairs of them, that make a candidate illegal."""
        if illegal := [number for number in chosen if not self._built([number])]:
            self._is_legal[illegal] = False
            return
        for one, other in combinations(chosen, 2):
            self._clash[one, other] = self._clash[other, one] = not self._built([one, other])
        self._give_up(chosen)

    def _give_up(self, chosen: Chosen) -> None:
        """Try one move fewer next, since a constraint may allow no candidate as large as this."""
        weakest = min(chosen, key=self._mean().__getitem__)
        if rest := tuple(number for number in chosen if number != weakest):
            self._smaller.append(rest)
        else:
            self._is_legal[weakest] = False

    def _built(self, numbers: Iterable[int]) -> Candidate | None:
        return self._space.build(self._moves[number] for number in numbers)

    def _most_hopeful(
        self, most: int, width: int, among: Mask = True, start: Chosen = ()
    ) -> Chosen | None:
        """Search by a beam, which is widened if it holds only candidates that have been taken."""
        mean, is_cut = self._mean(), False
        beam, bounds = [start], {start: -math.inf} if start else {}
        for _ in range(most - len(start)):
            longer: dict[Chosen, float] = {}
            for base in beam:
                longer |= self._extensions(base, mean, width, among)
            beam = sorted(longer, key=longer.__getitem__, reverse=True)[:width]
            bounds, is_cut = bounds | longer, is_cut or len(beam) == width
        if new := [chosen for chosen in bounds if chosen not in self._taken]:
            return max(new, key=bounds.__getitem__)
        return self._most_hopeful(most, 4 * width, among, start) if is_cut else None

    def _extensions(
        self, base: Chosen, mean: Floats, count: int, among: Mask
    ) -> dict[Chosen, float]:
        """Give the bounds of `base` with one more move, from the highest, until `count` are new."""
        own = list(base)
        shared = self._covariance[own].sum(axis=0)
        variance = self._covariance.diagonal() + 2 * shared + shared[own].sum()
        bounds = mean + mean[own].sum() + EXPLORATION * np.sqrt(np.maximum(variance, 0))
        free = np.flatnonzero(self._is_legal & among & ~self._clash[own].any(axis=0))
        found = {}
        for number in free[np.argsort(-bounds[free], kind="stable")].tolist():
            found[chosen := tuple(sorted((*base, number)))] = bounds[number]
            if not (count := count - (chosen not in self._taken)):
                break
        return found
