"""Edits to train on: a few that are aimed at known weaknesses are tried, and the worst is kept."""

from collections.abc import Sequence
from itertools import chain
from random import Random

import numpy as np

from seqfool.core.capabilities import Gradients, Scores
from seqfool.core.edit_kind import Candidate
from seqfool.core.edits import Edit
from seqfool.core.inputs import Input
from seqfool.core.replies import Answer
from seqfool.defences.lessons import Lesson
from seqfool.defences.sites import MoveTokens, sites_of
from seqfool.defences.weaknesses import FRAGMENTS, Floats, Weaknesses
from seqfool.edits.space import EditSpace

BEST_OF_A_SITE, BEST_WHOLE_WORDS = 6, 4
"""A move is drawn from this many of the most promising, so that rows do not repeat each other."""
TRIES_A_MOVE = 5


class Aim:
    """Draws harmful edits of one row, of two sorts.

    One breaks a word that the answer rests on, into fragments that speak for another answer. The
    other turns any word into a single token that does, as `to` becomes `too`.
    """

    def __init__(
        self,
        space: EditSpace,
        answer: Answer,
        model: Gradients,
        weaknesses: Weaknesses,
        tokens: MoveTokens,
        random: Random,
    ) -> None:
        self._space, self._answer, self._model = space, answer, model
        self._weaknesses, self._tokens = weaknesses, tokens
        self._random = np.random.default_rng(random.getrandbits(64))
        self._sites = list(sites_of(space))
        pieces = model.pieces([site.text for site in self._sites]) if self._sites else []
        ids, counts = list(chain.from_iterable(pieces)), [len(each) for each in pieces]
        self._support = -_sums(weaknesses.harm(ids, answer), counts)
        self._pull = _sums(weaknesses.pull(ids), counts)
        self._whole_words = self._best_whole_words()

    def candidates(self, count: int, edits: int) -> list[Input]:
        """Up to `count` different inputs, each with `edits` legal moves or as many as fit."""
        found: dict[Input, Candidate] = {}
        for number in range(count if self._sites else 0):
            candidate = self._space.clean
            for turn in range(number, number + edits):
                moves = (self._draw(turn + miss) for miss in range(TRIES_A_MOVE))
                longer = self._space.extensions(candidate, filter(None, moves))
                candidate = next((each for each in longer if each.input not in found), candidate)
            if candidate.moves:
                found[candidate.input] = candidate
        drawn = list(found.values())
        return [drawn[number].input for number in self._space.within_limits(drawn)]

    def _draw(self, turn: int) -> Edit | None:
        if turn % 2 and self._whole_words:
            return self._whole_words[self._random.integers(len(self._whole_words))]
        site = self._sites[
            int(np.argmax(self._odds() + self._random.gumbel(size=len(self._sites))))
        ]
        moves = self._tokens.of(site, self._model)
        if not len(moves.counts):
            return None
        whole = self._weaknesses.harm(moves.ids, self._answer)
        broken = self._weaknesses.harm(moves.ids, self._answer, FRAGMENTS)
        harm = np.where(moves.counts == 1, _sums(whole, moves.counts), _sums(broken, moves.counts))
        best = self._best(harm / moves.counts.clip(min=1), BEST_OF_A_SITE)
        return moves.edit(site, best[self._random.integers(len(best))])

    def _odds(self) -> Floats:
        """The log-odds of each site. One with more moves is likelier to have a harmful one."""
        words, sizes = np.array([(site.words, site.size()) for site in self._sites]).T
        weight = _scaled(self._support / words) + _scaled(self._pull / words)
        odds: Floats = weight / np.sqrt(2) + np.log(sizes) / 2
        return odds

    def _best_whole_words(self) -> list[Edit]:
        owners, ids = [], []
        for number, site in enumerate(self._sites):
            if site.words == 1:
                moves = self._tokens.of(site, self._model)
                singles = np.flatnonzero(moves.counts == 1)
                owners += [(number, moves, move) for move in singles.tolist()]
                ids += moves.ids[moves.counts.cumsum()[singles] - 1].tolist()
        gains = self._weaknesses.harm(ids, self._answer) + self._support[[n for n, *_ in owners]]
        best = (owners[at] for at in self._best(gains, BEST_WHOLE_WORDS))
        return [moves.edit(self._sites[number], move) for number, moves, move in best]

    def _best(self, values: Floats, count: int) -> list[int]:
        """Ties fall at random: before the first step, all values are zero."""
        order = np.lexsort((self._random.random(len(values)), -values))
        return [int(at) for at in order[:count]]


def worst_of(
    model: Scores, lessons: Sequence[Lesson], candidates: Sequence[Sequence[Input]]
) -> list[Input]:
    """For each lesson, the candidate that makes its answer least likely, or its own input."""
    asked = [(n, strings) for n, own in enumerate(candidates) if len(own) > 1 for strings in own]
    worst = [own[0] if own else old.input for old, own in zip(lessons, candidates, strict=True)]
    if asked:
        ratings = model.rate([each for _, each in asked], [lessons[n].answer for n, _ in asked])
        for at in (-ratings.log_probs.sum(axis=1)).argsort(kind="stable").tolist():
            number, strings = asked[at]
            worst[number] = strings
    return worst


def _sums(values: Floats, counts: Sequence[int] | np.ndarray) -> Floats:
    """The sum of each run of `values`, whose lengths are `counts`."""
    owners = np.repeat(np.arange(len(counts)), np.asarray(counts, int))
    return np.bincount(owners, values, len(counts)).astype(np.float32)


def _scaled(values: Floats) -> Floats:
    scaled: Floats = (values - values.mean()) / (values.std() + 1e-9)
    return scaled
