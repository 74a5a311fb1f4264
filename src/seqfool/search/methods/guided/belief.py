"""Predicting the gain of untried moves from the scores so far, with a Gaussian process.

Two moves are alike if they are in one word, and two typos more so if they leave the same first or
last token. Scores carry over, at a discount, to the same moves on top of other edits.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from seqfool.core.edit_kind import Candidate

if TYPE_CHECKING:
    from seqfool.search.methods.guided.options import Option

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

NOISE = 0.02
REMEMBERED = 300


def squashed(gain: float, scale: float) -> float:
    """Compress a gain, since gains have a heavy tail. Word and move effects then add up."""
    return min(max(math.asinh(gain / scale), -1.0), 4.0)


@dataclass(frozen=True)
class Moves:
    """Moves as the process sees them, one a row."""

    base: Ints  # [move]: the number of the candidate that the move is added to.
    traits: Ints  # [move, trait]
    features: Floats  # [move, feature]
    prior: Floats  # [move]: the gain expected before any query.

    def __getitem__(self, rows: Sequence[int] | slice) -> "Moves":
        return Moves(*(array[rows] for array in vars(self).values()))

    def __add__(self, other: "Moves") -> "Moves":
        return Moves(
            *map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True))
        )


@dataclass(frozen=True)
class Kernel:
    """How alike the gains of two moves are expected to be."""

    trait_variances: Floats
    """The covariance that two moves get from each trait that they share.

    In order: the word; the word and the first new token; the word and the last new token; the
    position; the last new token in any word; and the whole change. `options.best_options` makes
    the traits.
    """
    feature_weight_variance: float
    offset_variance: float
    carry_over: float

    def covariance(self, a: Moves, b: Moves) -> Floats:
        """The prior covariance of the moves' gains: [move of a, move of b]."""
        same_base = a.base[:, None] == b.base
        alike = (a.traits[:, None] == b.traits) @ self.trait_variances
        alike += self.feature_weight_variance * a.features @ b.features.T
        alike *= np.where(same_base, 1, self.carry_over)
        result: Floats = alike + self.offset_variance * (1 + same_base)
        return result

    def variance(self, moves: Moves) -> Floats:
        shared = self.trait_variances.sum() + 2 * self.offset_variance + NOISE
        of_features = self.feature_weight_variance * np.square(moves.features).sum(axis=1)
        result: Floats = shared + of_features
        return result


OF_TYPOS = Kernel(np.array([0.52, 0.04, 0.04, 0.035, 0.03, 0.04]), 0.01, 0.18, 0.6)
OF_SYNONYMS = Kernel(np.array([0.2, 0, 0, 0, 0, 0.36]), 0.036, 0.08, 0.7)


class Belief:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._numbers: dict[Hashable, int] = {}
        self._seen: Moves | None = None
        self._residuals = np.zeros(0)

    def _number(self, trait: Hashable) -> int:
        """A number that stands for `trait`, so that traits can be compared in arrays."""
        return self._numbers.setdefault(trait, len(self._numbers))

    def moves_of(self, base: Candidate, options: Sequence["Option"]) -> Moves:
        return Moves(
            np.full(len(options), self._number(base.moves)),
            np.array([[self._number(trait) for trait in option.traits] for option in options]),
            np.array([option.features for option in options]),
            np.array([option.prior for option in options]),
        )

    def observe(self, moves: Moves, gains: Floats) -> None:
        self._seen = (self._seen + moves if self._seen else moves)[-REMEMBERED:]
        self._residuals = np.concatenate([self._residuals, gains - moves.prior])[-REMEMBERED:]

    def choose(
        self, moves: Moves, untried: Sequence[int], count: int, optimism: float
    ) -> list[tuple[int, float, float]]:
        """The `count` moves of highest upper confidence bound, as (index, mean, deviation).

        Each pick lowers the uncertainty of moves like it, as if it had been scored, so that a
        round tries varied moves.
        """
        options, covariance = moves[untried], self._kernel.covariance
        mean, explained = options.prior.copy(), np.zeros((0, len(untried)))
        if self._seen:
            known = covariance(self._seen, self._seen) + NOISE * np.eye(len(self._residuals))
            whiten = np.linalg.inv(np.linalg.cholesky(known))
            explained = whiten @ covariance(self._seen, options)
            mean += explained.T @ (whiten @ self._residuals)
        variance = self._kernel.variance(options) - np.square(explained).sum(axis=0)
        before_the_round = np.sqrt(variance)
        picks = []
        for _ in range(min(count, len(untried))):
            pick = int((mean + optimism * np.sqrt(variance.clip(min=0))).argmax())
            picks.append((untried[pick], float(mean[pick]), float(before_the_round[pick])))
            shared = covariance(options[[pick]], options)[0] - explained[:, pick] @ explained
            shared /= np.sqrt(max(variance[pick], NOISE))
            explained, variance = np.vstack([explained, shared]), variance - shared**2
            mean[pick] = -np.inf
        return picks
