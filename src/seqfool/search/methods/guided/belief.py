"""Predicting the gain of untried moves from the scores so far, with a Gaussian process.

Two moves are alike if they are in one word, and more so if they leave the same first or last
token. Scores carry over, at a discount, to the same moves on top of other edits.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

TRAIT_VARIANCES = np.array([0.52, 0.04, 0.04, 0.035, 0.03, 0.04])
"""The covariance that two moves get from each trait that they share.

In order: the word; the word and the first new token; the word and the last new token; the position;
the last new token in any word; and the whole change. `options.best_options` makes the traits.
"""
FEATURE_WEIGHT_VARIANCE = 0.01
OFFSET_VARIANCE = 0.18
CARRY_OVER = 0.6
NOISE = 0.02
REMEMBERED = 300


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


def covariance(a: Moves, b: Moves) -> Floats:
    """The prior covariance of the moves' gains: [move of a, move of b]."""
    same_base = a.base[:, None] == b.base
    alike = (a.traits[:, None] == b.traits) @ TRAIT_VARIANCES
    alike += FEATURE_WEIGHT_VARIANCE * a.features @ b.features.T
    result: Floats = alike * np.where(same_base, 1, CARRY_OVER) + OFFSET_VARIANCE * (1 + same_base)
    return result


class Belief:
    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._seen: Moves | None = None
        self._residuals = np.zeros(0)

    def number(self, trait: Hashable) -> int:
        """A number that stands for `trait`, so that traits can be compared in arrays."""
        return self._numbers.setdefault(trait, len(self._numbers))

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
        options = moves[untried]
        mean, explained = options.prior.copy(), np.zeros((0, len(untried)))
        if self._seen:
            known = covariance(self._seen, self._seen) + NOISE * np.eye(len(self._residuals))
            whiten = np.linalg.inv(np.linalg.cholesky(known))
            explained = whiten @ covariance(self._seen, options)
            mean += explained.T @ (whiten @ self._residuals)
        variance = TRAIT_VARIANCES.sum() + 2 * OFFSET_VARIANCE + NOISE
        variance += FEATURE_WEIGHT_VARIANCE * np.square(options.features).sum(axis=1)
        variance -= np.square(explained).sum(axis=0)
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
