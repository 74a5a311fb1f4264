"""A model that gives only a label gets this search, since it has no score to climb.

Probes spoil several words at a time, and the words that were spoilt when the answer changed count
as important. Single edits are tried by their word's importance and their spelling. If none breaks
the row, edits are combined at random, and a success is made smaller.
"""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, islice

import numpy as np

from seqfool.core.edits import Candidate
from seqfool.core.inputs import Edit
from seqfool.search.methods.greedy import try_every_edit
from seqfool.search.methods.guided.efforts import LabelEffort
from seqfool.search.methods.guided.priors import Floats, Region, regions_of, without
from seqfool.search.methods.guided.spelling_priors import (
    ALL_TYPOS_ALIKE,
    RankedMove,
    SpellingPriors,
)
from seqfool.search.protocol import REFUSED, Probe, Requests, Score, Search, Try

ROUND_SIZE, LARGEST_ROUND = 8, 32
"""A round keeps a server's few connections busy, and wastes little after a success."""
FIRST_SHARE_SPOILT, LARGEST_SHARE_SPOILT = 0.4, 0.8
WANTED_CHANGES = 0.35
"""A probe spoils so many words that about this share of the probes change the answer."""
WEIGHT_OF_PROBES = 2.0
DOUBT_OF_PROBES = 2.0
"""This is the ridge penalty on a word's effect."""
FAILURES_TO_HALVE = 16
"""A word's importance is only an estimate, so it halves once this many of its edits have failed."""
MOVES_DRAWN_FROM = 4
"""Combined edits are drawn from about this many of each word's best untried moves."""
MOST_ILLEGAL_DRAWS = 50


class _Word:
    """Hold the legal single edits of one word, which are ranked only when they are needed."""

    def __init__(self, region: Region, priors: SpellingPriors) -> None:
        self.region, self.prior = region, priors.of_word(region)
        self.tried = self._draws = 0
        self._waiting = priors.of_moves(region)
        self._ranked: list[RankedMove] = []

    def at(self, rank: int) -> RankedMove | None:
        self._ranked += islice(self._waiting, max(rank + 1 - len(self._ranked), 0))
        return self._ranked[rank] if rank < len(self._ranked) else None

    def next_chance(self) -> float:
        """Return the chance that the next single edit breaks the row, given that this word can."""
        if not self.tried:
            return (
                ALL_TYPOS_ALIKE  # This spares ranking the words of a long text that are not tried.
            )
        ranked = self.at(self.tried)
        return ranked.chance / (1 + self.tried / FAILURES_TO_HALVE) if ranked else 0.0

    def draw(self, search: Search) -> Edit | None:
        """Draw a move to combine with others. Later draws reach further down the ranking."""
        self._draws += 1
        rank = int(search.random.expovariate(1 / (MOVES_DRAWN_FROM + self._draws / 2)))
        self.at(rank)
        return self._ranked[rank % len(self._ranked)].move if self._ranked else None


class _Effects:
    """Estimate how far spoiling each word in one way raises the chance that the answer changes."""

    def __init__(self, words: int, clean_objective: float) -> None:
        self.share, self._clean_objective = FIRST_SHARE_SPOILT, clean_objective
        self._probes = self._changes = 0
        self._spoilt, self._spoilt_if_changed = np.zeros(words), np.zeros(words)
        self._squares = np.full(words, DOUBT_OF_PROBES)

    def observe(self, groups: Sequence[Sequence[int]], scores: Sequence[Score]) -> None:
        changes = [
            (s.changed and not s.apart) or s.broken or s.objective > self._clean_objective
            for s in scores
        ]
        for group, score, has_changed in zip(groups, scores, changes, strict=True):
            if score != REFUSED:
                spoilt = np.bincount(group, minlength=len(self._spoilt)).clip(max=1).astype(float)
                spoilt -= spoilt.mean()
                self._probes, self._changes = self._probes + 1, self._changes + has_changed
                self._spoilt += spoilt
                self._spoilt_if_changed += has_changed * spoilt
                self._squares += spoilt**2
        growth = 4 ** (WANTED_CHANGES - sum(changes) / len(changes))
        self.share = min(self.share * growth, LARGEST_SHARE_SPOILT)

    def estimates(self) -> Floats:
        usual = self._changes / max(self._probes, 1)
        effects: Floats = (self._spoilt_if_changed - usual * self._spoilt) / self._squares
        return effects


class LabelOnlySearch:
    def __init__(self, search: Search, effort: LabelEffort) -> None:
        self.search, self.space, self.effort = search, search.space, effort
        priors = SpellingPriors(search)
        regions = regions_of(self.space, self.space.clean)
        self.words = [_Word(region, priors) for region in regions]
        self.priors: Floats = np.array([word.prior for word in self.words])
        # A model that reads junk as one label shows its reasons only to one of these two.
        self.deletions = _Effects(len(regions), search.clean_objective)
        self.typos = _Effects(len(regions), search.clean_objective)
        self.best: Candidate | None = None
        self.rounds_of_probes = 0

    def run(self) -> Requests[None]:
        search, effort = self.search, self.effort
        singles = effort.single_edits(self.space.size(1))
        while not self._is_minimal:
            earlier, shares = search.work, 1 if search.max_edits == 1 else 2
            yield from self._try_single_edits(min(singles, search.share(shares)))
            if search.max_edits > 1 and not self._is_minimal:
                yield from self._combine_edits(effort.combinations)
            if effort.tries_every_edit and not self._is_minimal:
                if (yield from try_every_edit(search)):
                    return
                effort = effort._replace(tries_every_edit=False)
            # A budget that the user has set is used up, unless something has succeeded.
            if self.best or not search.max_queries or search.work == earlier:
                return

    @property
    def _is_minimal(self) -> bool:
        return self.best is not None and len(self.best.moves) == 1

    def _importances(self) -> Floats:
        effects = self.deletions.estimates() + self.typos.estimates()
        return self.priors + WEIGHT_OF_PROBES * effects

    def _try(self, candidates: Sequence[Candidate]) -> Requests[list[Score]]:
        scores: list[Score] = yield Try(candidates)
        broken = [each for each, score in zip(candidates, scores, strict=True) if score.broken]
        found = [*filter(None, [self.best]), *broken]
        self.best = min(found, key=lambda each: len(each.moves), default=None)
        return scores

    def _try_single_edits(self, budget: float) -> Requests[None]:
        """Try rounds of single edits, with a round of probes after each of the first few."""
        search, started = self.search, self.search.work
        # Each probe tells at most one bit, so their number grows as the log of the text's length.
        wanted = 2 * max(round(math.log2(len(self.words))) - 2, 1)
        if len(self.words) == 1 or self.space.size(1) <= budget:
            wanted = 0
        while not self._is_minimal and (left := budget - (spent := search.work - started)) > 0:
            size = min(max(spent // (8 * ROUND_SIZE), 1) * ROUND_SIZE, LARGEST_ROUND, left)
            if not (candidates := list(islice(self._untried_edits(), int(size)))):
                return
            yield from self._try(candidates)
            has_room = left - size >= 2 * ROUND_SIZE
            if self.rounds_of_probes < wanted and has_room and not self._is_minimal:
                yield from self._probe()

    def _untried_edits(self) -> Iterator[Candidate]:
        weights = np.exp(self._importances()).tolist()
        waiting = [(-weights[n] * word.next_chance(), n) for n, word in enumerate(self.words)]
        heapq.heapify(waiting)
        while waiting:
            _, number = heapq.heappop(waiting)
            word = self.words[number]
            ranked, word.tried = word.at(word.tried), word.tried + 1
            if ranked:
                yield from self.space.extensions(self.space.clean, [ranked.move])
                heapq.heappush(waiting, (-weights[number] * word.next_chance(), number))

    def _probe(self) -> Requests[None]:
        """Spoil groups of words, by turns by deleting them and by a typo in each."""
        effects = self.typos if self.rounds_of_probes % 2 else self.deletions
        self.rounds_of_probes += 1
        count, importances = len(self.words), self._importances()
        sizes = (
            int(effects.share * count + self.search.random.random()) for _ in range(ROUND_SIZE)
        )
        groups = [self._drawn_words(importances)[: min(max(n, 1), count - 1)] for n in sizes]
        if effects is self.deletions:
            regions = ([self.words[number].region for number in group] for group in groups)
            scores = yield Probe([without(self.space.original, each) for each in regions])
        else:
            typed = [self._with_typos(self.space.clean, each, len(each))[0] for each in groups]
            if all(len(each.moves) <= self.search.max_edits for each in typed):
                scores = yield from self._try(typed)
            else:
                scores = yield Probe([each.input for each in typed])
        effects.observe(groups, scores)

    def _drawn_words(self, importances: Floats) -> list[int]:
        """Return the numbers of all words, in a random order that favours the important ones."""
        noise = [self.search.random.gauss() for _ in self.words]
        order: list[int] = np.argsort(-(importances + noise), kind="stable").tolist()
        return order

    def _with_typos(
        self, base: Candidate, numbers: Iterable[int], size: int
    ) -> tuple[Candidate, list[int]]:
        """Add a move in each of these words, up to `size` in all. Also return the words edited."""
        edited = []
        for number in numbers:
            if len(base.moves) >= size:
                break
            move = self.words[number].draw(self.search)
            if larger := move and self.space.build((*base.moves, move)):
                base = larger
                edited.append(number)
        return base, edited

    def _combine_edits(self, patience: int) -> Requests[None]:
        """Try combinations, until `patience` of them in a row bring no smaller success."""
        waited = 0
        yield from self._drop_needless_edits()
        while waited < patience and (most := self._most_edits_wanted()) > 1:
            earlier, importances = self.best, self._importances()
            drawn = [self._combination(most, importances) for _ in range(ROUND_SIZE)]
            scores = yield from self._try([each for each, _ in drawn if each.moves])
            if scores and not earlier:
                self.typos.observe([words for each, words in drawn if each.moves], scores)
            waited += ROUND_SIZE
            if self.best is not earlier:
                waited = 0
                yield from self._drop_needless_edits()

    def _most_edits_wanted(self) -> int:
        return len(self.best.moves) - 1 if self.best else self.search.max_edits

    def _combination(self, most: int, importances: Floats) -> tuple[Candidate, list[int]]:
        """Keep some edits of the best success, if there is one, and add others at random."""
        random, base = self.search.random, self.space.clean
        size = most if self.best else max(random.randint(2, most), random.randint(2, most))
        if self.best:
            kept = random.sample(
                self.best.moves, max(random.randrange(most), random.randrange(most))
            )
            base = self.space.build(kept) or base
        # A short text takes several edits a word.
        order = self._drawn_words(importances)
        return self._with_typos(base, (order * size)[: size + MOST_ILLEGAL_DRAWS], size)

    def _drop_needless_edits(self) -> Requests[None]:
        """Leave out each edit in one round, since a server answers those side by side."""
        earlier = None
        while self.best and self.best is not earlier and not self._is_minimal:
            earlier = self.best
            subsets = combinations(earlier.moves, len(earlier.moves) - 1)
            yield from self._try(list(filter(None, map(self.space.build, subsets))))
