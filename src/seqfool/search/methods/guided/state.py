"""Predicting the gain of untried moves from the scores so far, with a Gaussian process.

Two moves are alike if they are in one word, and two typos more so if they leave the same first or
last token. Scores carry over, at a discount, to the same moves on top of other edits.

The moves that the search weighs, grouped by the word that they change.

What the guided search knows of the next edit after some others.

Better guesses, from the model's own estimates of the most promising moves.

First guesses at each move's gain for a black box, from blanking one word at a time.
"""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqfool.core.edits import Candidate, Slot
from seqfool.core.inputs import Edit, Input, in_order
from seqfool.core.words import find_words
from seqfool.edits.space import EditSpace
from seqfool.search.methods.guided.efforts import Effort
from seqfool.search.protocol import Estimate, Probe, Requests, Search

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


LONGEST_REGION = 20
SWAP_PENALTY = 2.5


@dataclass(frozen=True)
class Region:
    """A word of the original, or a stretch of a very long one, with the slots in it."""

    field: str
    start: int
    end: int
    slots: list[Slot]

    def identity(self, base: Candidate) -> Hashable:
        """A key for the word. It changes with an edit there, which outdates what was learnt."""
        inside = (
            m for m in base.moves if m.field == self.field and self.start <= m.start <= self.end
        )
        return (self.field, self.start, *inside)


class Guess(NamedTuple):
    """A move, with the gain that is expected of it before any query (`prior`)."""

    move: Edit
    first: Hashable
    """The first token that it puts in. For a black box, the kind of edit."""
    last: Hashable
    """The last token that it puts in. For a black box, the replacement."""
    whole: Hashable
    """The whole change. The model cannot tell apart two moves that agree in this."""
    features: Floats
    prior: float


class Option(NamedTuple):
    """A candidate to try. It holds no text, since a search keeps thousands of them."""

    moves: tuple[Edit, ...]
    traits: tuple[Hashable, ...]
    features: Floats
    prior: float


def swap_penalty(search: Search, base: Candidate) -> float:
    """A swap counts twice in Levenshtein distance, so it is put off until the last edit."""
    is_last = len(base.moves) + 1 == search.max_edits
    return 0.0 if is_last else SWAP_PENALTY


def regions_of(space: EditSpace, base: Candidate) -> list[Region]:
    """The slots that are still open in `base`, grouped by word."""
    spans = {
        name: [
            (start, min(start + LONGEST_REGION, word.run_end))
            for word in find_words(space.original.field(name))
            for start in range(word.run_start, word.run_end, LONGEST_REGION)
        ]
        or [(0, 0)]
        for name in space.fields
    }
    regions: dict[tuple[str, int, int], Region] = {}
    for slot in space.open_slots(base):
        own = spans[slot.field]
        key = (slot.field, *own[max(bisect_right(own, (slot.start + 1, 0)) - 1, 0)])
        regions.setdefault(key, Region(*key, [])).slots.append(slot)
    return list(regions.values())


def best_options(
    space: EditSpace, base: Candidate, region: Region, guesses: Iterable[Guess], count: int
) -> list[Option]:
    """The first `count` guesses that are legal, and that the model can tell apart."""
    word, extend = region.identity(base), space.extender(base)
    kept: dict[Hashable, Option] = {}
    for move, first, last, whole, features, prior in guesses:
        if whole not in kept and (candidate := extend(move)):
            traits = (
                word,
                (word, "first", first),
                (word, "last", last),
                (word, move.start),
                ("last", last),
                (word, "whole", whole),
            )
            kept[whole] = Option(candidate.moves, traits, features, prior)
            if len(kept) == count:
                break
    return list(kept.values())


SCALES_IN_THE_BEST_GAIN = 8
LIKELY_SUCCESS = -0.3
"""Success is above zero, and an estimate mostly falls short of the truth."""


class Estimator:
    """Estimates of the moves on top of `base`, whose objective is `objective`.

    They are chosen as real queries are, in rounds, so that the later ones go to the best words.
    """

    def __init__(
        self, search: Search, base: Candidate, objective: float, options: list[Option], scale: float
    ) -> None:
        self._search, self._base, self._objective = search, base, objective
        self._options, self._scale, self._own_scale = options, scale, 0.0
        self._belief = Belief(OF_TYPOS)
        self._moves = self._belief.moves_of(base, options)
        self.untried = list(range(len(options)))
        self.gains: list[float] = []
        """Of each option that `next_round` has given, in the same order."""

    def next_round(self, effort: Effort) -> Requests[list[Option]]:
        """More options, each with its estimated gain as its prior. If the model fails, the rest."""
        count, options = effort.estimates_a_round, self._options
        picks = self._belief.choose(self._moves, self.untried, count, effort.optimism)
        rows = [row for row, _, _ in picks]
        candidates = filter(None, (self._search.space.build(options[row].moves) for row in rows))
        objectives = yield Estimate(self._base.input, [each.input for each in candidates])
        if objectives is None:
            rest, self.untried = [options[row] for row in self.untried], []
            return rest
        self.untried = [row for row in self.untried if row not in rows]
        gains = [each - self._objective for each in objectives]
        self.gains += gains
        # Where a model is sure, every gain is tiny, and the differences still tell.
        largest = max(*gains, 0.01 * self._scale)
        self._own_scale = self._own_scale or min(largest / SCALES_IN_THE_BEST_GAIN, self._scale)
        seen = np.array([squashed(gain, self._own_scale) for gain in gains])
        self._belief.observe(self._moves[rows], seen)
        return [
            option._replace(prior=squashed(gain, self._scale), features=0 * option.features)
            for option, gain in zip(map(options.__getitem__, rows), gains, strict=True)
        ]

    def worth_trying(self, effort: Effort) -> list[int]:
        """Before the next round. Indices into `gains`."""
        ranked = sorted(range(len(self.gains)), key=lambda row: -self.gains[row])
        needed = LIKELY_SUCCESS - self._objective
        likely = [row for row in ranked[: effort.round_size] if self.gains[row] > needed]
        return ranked[: effort.best_tried] or likely


WAY_LEFT = 0.7
"""An edit is promising if it leaves less than this share of the way to success."""

Scored = tuple[float, tuple[Edit, ...]]
"""The objective that some moves reached together."""


@dataclass
class Node:
    """A candidate, and the search for one more edit on top of it."""

    base: Candidate
    objective: float
    effort: Effort
    options: list[Option]
    moves: Moves
    """The options as the Gaussian process sees them, in the same order."""
    untried: list[int]
    """Indices into `options`."""
    scored: list[Scored] = field(default_factory=list)
    estimator: Estimator | None = None
    """While it is set, the options are yet to come from it."""

    def add(self, options: list[Option], moves: Moves) -> None:
        self.untried += range(len(self.options), len(self.options) + len(options))
        self.moves = self.moves + moves if self.options else moves
        self.options += options

    def best_of_each_word(self) -> list[tuple[Edit, ...]]:
        """Of what was scored, the best first."""
        word_of = {option.moves: option.traits[0] for option in self.options}
        best: dict[Hashable, tuple[Edit, ...]] = {}
        for _, moves in sorted(self.scored, key=lambda pair: -pair[0]):
            best.setdefault(word_of[moves], moves)
        return list(best.values())

    def added(self, moves: tuple[Edit, ...]) -> list[Edit]:
        return list(Counter(moves) - Counter(self.base.moves))

    def is_promising(self) -> bool:
        return any(found > WAY_LEFT * self.objective for found, _ in self.scored)


PROBES = 32
GAIN_OF_THE_BEST_WORD = 1.6

Shares = dict[Hashable, float]
"""For a word, what blanking it gains, as a share of the largest change."""


def probe_words(search: Search) -> Requests[Shares]:
    """Blank each word to see how much it matters. A long text is first narrowed down in blocks."""
    clean = search.space.clean
    regions = regions_of(search.space, clean)
    shares: Shares = {}
    while len(regions) > 1 and search.share(3) > 1:
        width = math.ceil(len(regions) / min(PROBES, search.share(3)))
        blocks = [regions[at : at + width] for at in range(0, len(regions), width)]
        scores = yield Probe([_without(clean.input, block) for block in blocks])
        gains = [score.objective - search.clean_objective for score in scores]
        largest = max(map(abs, gains)) or 1.0
        ranked = sorted(zip(gains, blocks, strict=True), key=lambda pair: -pair[0])
        shares = {r.identity(clean): gain / largest for gain, block in ranked for r in block}
        if width == 1:
            break
        regions = list(chain(*(block for _, block in ranked[: len(blocks) // 4])))
    return shares


def _without(original: Input, regions: Sequence[Region]) -> Input:
    probe = original.edited(in_order(Edit(r.field, r.start, r.end, "") for r in regions))
    return probe if probe.text.strip() else original


def from_probes(search: Search, base: Candidate, shares: Shares, effort: Effort) -> list[Option]:
    regions = regions_of(search.space, base)
    search.random.shuffle(regions)
    regions.sort(key=lambda region: -shares.get(region.identity(base), 0))
    options: list[list[Option]] = []
    for region in regions:
        prior = GAIN_OF_THE_BEST_WORD * shares.get(region.identity(base), 0)
        guesses = _guesses(region, prior, swap_penalty(search, base), search.random)
        if of_region := best_options(search.space, base, region, guesses, effort.moves_a_word):
            options.append(of_region)
        if len(options) == effort.words:
            break
    return list(chain(*options))


def last_word_options(search: Search, count: int) -> list[Option]:
    space = search.space
    region = regions_of(space, space.clean)[-1]
    guesses = _guesses(region, 0, swap_penalty(search, space.clean), search.random)
    return best_options(space, space.clean, region, (g for g in guesses if not g.prior), count)


def _guesses(region: Region, prior: float, swap_cost: float, random: Random) -> Iterator[Guess]:
    """One move of each slot in turn, so that the few deletions are not lost among the rest."""
    orders = [
        (s, random.sample(range(len(s.replacements)), len(s.replacements))) for s in region.slots
    ]
    random.shuffle(orders)
    for turn in range(max(len(order) for _, order in orders)):
        for slot, order in orders:
            if turn < len(order):
                move = slot.edit(order[turn])
                gain = prior - swap_cost if slot.kind == "swap" else prior
                yield Guess(move, slot.kind, move.replacement, move, np.zeros(0), gain)
