"""A Gaussian process predicts the gains of untried moves from the scores so far.

Two moves are alike if they are in one word, and two typos more so if they leave the same first or
last token. Scores carry over, at a discount, to the same moves on top of other edits.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqfool.core.edits import Candidate
from seqfool.core.inputs import Edit
from seqfool.search.methods.guided.priors import Floats, Proposal

NOISE = 0.02
MOST_OBSERVATIONS = 300

Scored = tuple[float, tuple[Edit, ...]]
"""An objective is paired with the moves that reached it together."""


def squashed(gain: float, scale: float) -> float:
    """Compress a gain, since gains have a heavy tail. Word and move effects then add up."""
    return min(max(math.asinh(gain / scale), -1.0), 4.0)


@dataclass(frozen=True)
class _Points:
    """Hold proposals as the process sees them, one a row."""

    base: NDArray[np.int64]  # [move]: the number of the candidate that the move is added to.
    traits: NDArray[np.int64]  # [move, trait]
    features: Floats  # [move, feature]
    prior: Floats  # [move]: the gain expected before any query.

    def __getitem__(self, rows: Sequence[int] | slice) -> "_Points":
        return _Points(*(array[rows] for array in vars(self).values()))

    def __add__(self, other: "_Points") -> "_Points":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return _Points(*map(np.concatenate, pairs))


@dataclass(frozen=True)
class Kernel:
    """A kernel says how alike the gains of two moves are expected to be."""

    trait_variances: Floats
    """Two moves get this covariance from each of the `Proposal.traits` that they share."""
    feature_weight_variance: float
    offset_variance: float
    carry_over: float

    def covariance(self, a: _Points, b: _Points) -> Floats:
        """Return the prior covariance of the moves' gains: [move of a, move of b]."""
        same_base = a.base[:, None] == b.base
        alike = (a.traits[:, None] == b.traits) @ self.trait_variances
        alike += self.feature_weight_variance * a.features @ b.features.T
        alike *= np.where(same_base, 1, self.carry_over)
        result: Floats = alike + self.offset_variance * (1 + same_base)
        return result

    def variance(self, points: _Points) -> Floats:
        shared = self.trait_variances.sum() + 2 * self.offset_variance + NOISE
        of_features = self.feature_weight_variance * np.square(points.features).sum(axis=1)
        result: Floats = shared + of_features
        return result


TYPO_KERNEL = Kernel(np.array([0.52, 0.04, 0.04, 0.035, 0.03, 0.04]), 0.01, 0.18, 0.6)
SYNONYM_KERNEL = Kernel(np.array([0.2, 0, 0, 0, 0, 0.36]), 0.036, 0.08, 0.7)


class Pick(NamedTuple):
    row: int
    mean: float
    deviation: float


class GaussianProcess:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._numbers: dict[Hashable, int] = {}
        self._seen: _Points | None = None
        self._residuals = np.zeros(0)

    def points(self, base: Candidate, proposals: Sequence[Proposal]) -> _Points:
        def number(trait: Hashable) -> int:
            return self._numbers.setdefault(trait, len(self._numbers))

        return _Points(
            np.full(len(proposals), number(base.moves)),
            np.array([list(map(number, each.traits)) for each in proposals]),
            np.array([each.features for each in proposals]),
            np.array([each.prior for each in proposals]),
        )

    def observe(self, points: _Points, gains: Sequence[float]) -> None:
        self._seen = (self._seen + points if self._seen else points)[-MOST_OBSERVATIONS:]
        residuals = np.array(gains) - points.prior
        self._residuals = np.concatenate([self._residuals, residuals])[-MOST_OBSERVATIONS:]

    def choose(self, points: _Points, count: int, exploration: float) -> list[Pick]:
        """Pick the `count` points of highest upper confidence bound.

        Each pick lowers the uncertainty of points like it, as if it had been scored, so that a
        round tries varied moves.
        """
        covariance = self._kernel.covariance
        mean, explained = points.prior.copy(), np.zeros((0, len(points.prior)))
        if self._seen:
            known = covariance(self._seen, self._seen) + NOISE * np.eye(len(self._residuals))
            whiten = np.linalg.inv(np.linalg.cholesky(known))
            explained = whiten @ covariance(self._seen, points)
            mean += explained.T @ (whiten @ self._residuals)
        variance = self._kernel.variance(points) - np.square(explained).sum(axis=0)
        before_the_round = np.sqrt(variance)
        picks = []
        for _ in range(min(count, len(mean))):
            row = int((mean + exploration * np.sqrt(variance.clip(min=0))).argmax())
            picks.append(Pick(row, float(mean[row]), float(before_the_round[row])))
            shared = covariance(points[[row]], points)[0] - explained[:, row] @ explained
            shared /= np.sqrt(max(variance[row], NOISE))
            explained, variance = np.vstack([explained, shared]), variance - shared**2
            mean[row] = -np.inf
        return picks


class Neighbourhood:
    """Hold the proposals that have one edit more than `base`, each under its row number."""

    def __init__(self, process: GaussianProcess, base: Candidate, objective: float) -> None:
        self._process, self.base, self.objective = process, base, objective
        self._points = process.points(base, [])
        self.proposals: list[Proposal] = []
        self.untried: list[int] = []
        self.scored: list[Scored] = []
        self.unranked: list[Proposal] = []
        """These proposals wait for approximate scores, and only those that get one are added."""

    def add(self, proposals: list[Proposal]) -> None:
        points = self._process.points(self.base, proposals)
        self._points = self._points + points if self.proposals else points
        self.untried += range(len(self.proposals), len(self.proposals) + len(proposals))
        self.proposals += proposals

    def choose(self, count: int, exploration: float) -> list[Pick]:
        picks = self._process.choose(self._points[self.untried], count, exploration)
        return [pick._replace(row=self.untried[pick.row]) for pick in picks]

    def observe(self, rows: list[int], gains: Sequence[float], scale: float) -> None:
        self._process.observe(self._points[rows], [squashed(gain, scale) for gain in gains])
        self.untried = [row for row in self.untried if row not in rows]
