"""Rewrites are few, and no gradient ranks them, so the guided search treats them in its own way.

1. If the budget covers every candidate, it tries them all, which is a proof.
2. Otherwise it tries single rewrites: all of them if it can, or else those whose traits do best.
3. It combines the strongest ones, and then drops each that a success does not need.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import chain, islice, zip_longest
from statistics import fmean, pstdev

from seqfool.core.edits import Candidate
from seqfool.core.inputs import Edit
from seqfool.core.rewrites import rewrites_in
from seqfool.edits.rewrite_space import RewriteSpace
from seqfool.search.methods.greedy import drop_needless_edits
from seqfool.search.protocol import REFUSED, Requests, Score, Search, Try, TryAll

QUERIES = {"low": 32, "medium": 160, "high": 800, "max": 4000}
"""Each `--effort` has this many queries for a row, unless `--max-queries` is given."""
MOST_MOVES_A_SLOT = 200
SHARE_TO_SWEEP, SHARE_FOR_SINGLES, SHARE_WITHOUT_SCORES = 0.7, 0.5, 0.15
ROUNDS = 8
"""The queries are made in about this many batches."""
DRAWS_A_QUERY = 20


class RewriteSearch:
    def __init__(self, search: Search, effort: str) -> None:
        assert isinstance(search.space, RewriteSpace)
        self.search, self.space = search, search.space
        self.budget = int(search.remaining if search.max_queries else QUERIES[effort])
        self._stop_at = search.queries + self.budget
        self._round = min(max(self.budget // ROUNDS, 1), 8)
        self._tried: set[tuple[Edit, ...]] = set()
        self._gains: dict[Hashable, list[float]] = defaultdict(list)
        """Each move, and each trait of one, has these gains in the objective."""
        self._best: tuple[float, Candidate] = (search.clean_objective, self.space.clean)
        self._moves = [
            slot.edit(number)
            for slot in self.space.slots
            for count in [len(slot.replacements)]
            for number in search.random.sample(range(count), min(count, MOST_MOVES_A_SLOT))
        ]
        search.random.shuffle(self._moves)

    @property
    def _left(self) -> int:
        return self._stop_at - self.search.queries

    def run(self) -> Requests[None]:
        search, space = self.search, self.space
        if (yield from self._compare_groups()):
            return
        if space.size(search.max_edits) <= self.budget:
            for distance in range(1, search.max_edits + 1):
                if (yield TryAll(distance)):
                    return
            return
        can_combine = search.max_edits > 1 and len(space.slots) > 1
        share = SHARE_WITHOUT_SCORES if search.sees_only_labels else SHARE_FOR_SINGLES
        is_swept = space.size(1) <= SHARE_TO_SWEEP * self.budget
        if is_swept and (yield TryAll(1)):
            return
        # After a sweep the scores are known, and cost no query.
        singles = self.budget * (share if can_combine else 1)
        found = yield from self._try_singles(math.inf if is_swept else singles)
        if can_combine and not found:
            found = yield from self._combine()
        found = found or (yield from self._try_singles(self._left))
        if found and len(found.moves) > 1:
            yield from self._reduce(found, is_swept)

    def _compare_groups(self) -> Requests[bool]:
        """Try the groups in equal turns, and go on past a success, so that their rates are fair."""
        by_group: dict[str, list[Edit]] = defaultdict(list)
        for move in self._moves:
            if (rewrite := self.space.rewrite_of(move)) and rewrite.group:
                by_group[rewrite.group].append(move)
        turns = filter(None, chain.from_iterable(zip_longest(*by_group.values())))
        legal = filter(None, (self.space.build([move]) for move in turns))
        candidates = list(islice(legal, math.ceil(SHARE_TO_SWEEP * self.budget)))
        self._tried.update(each.moves for each in candidates)
        scores = (yield Try(candidates)) if candidates else []
        for candidate, score in zip(candidates, scores, strict=True):
            if score != REFUSED:
                (rewrite,) = rewrites_in(candidate.input)
                tried, broke = self.search.groups.get(rewrite.group, (0, 0))
                self.search.groups[rewrite.group] = [tried + 1, broke + score.broken]
        return self._noted(candidates, scores) is not None

    def _traits(self, move: Edit) -> list[Hashable]:
        rewrite = self.space.rewrite_of(move)
        return [(move.field, move.start), *(rewrite.traits if rewrite else ())]

    def _expected(self, move: Edit, spread: float) -> float:
        """Return a move's own gain if it is known, or else a hopeful guess from its traits."""
        if own := self._gains.get(move):
            return fmean(own)
        seen = [self._gains.get(trait, []) for trait in self._traits(move)]
        return fmean(sum(each) / (len(each) + 1) + spread / (len(each) + 1) for each in seen)

    def _ranked(self) -> list[Edit]:
        gains = [gain for move in self._moves for gain in self._gains.get(move, ())]
        spread = (pstdev(gains) if len(gains) > 1 else 0) or 1.0
        output = self.search.screen.clean.output

        def worth(move: Edit) -> float:
            promise = 0 if move in self._gains else self.space.promise(move, output)
            return self._expected(move, spread) + 2 * spread * promise

        return sorted(self._moves, key=worth, reverse=True)

    def _fresh(self, candidates: Iterator[Candidate | None], count: float) -> list[Candidate]:
        """Take the next few candidates that have not been tried."""
        new = (c for c in candidates if c and c.moves not in self._tried and self._mark(c))
        return list(islice(new, int(max(min(count, self._round), 0))))

    def _mark(self, candidate: Candidate) -> bool:
        self._tried.add(candidate.moves)
        return True

    def _score(self, candidates: list[Candidate]) -> Requests[Candidate | None]:
        return self._noted(candidates, (yield Try(candidates)))

    def _noted(self, candidates: list[Candidate], scores: list[Score]) -> Candidate | None:
        """Note what the moves of some candidates gained, and return the smallest success."""
        for candidate, score in zip(candidates, scores, strict=True):
            if score != REFUSED and math.isfinite(score.objective):
                if len(candidate.moves) == 1:
                    for key in (*candidate.moves, *self._traits(*candidate.moves)):
                        self._gains[key].append(score.objective - self.search.clean_objective)
                if score.objective > self._best[0]:
                    self._best = score.objective, candidate
        broken = (each for each, score in zip(candidates, scores, strict=True) if score.broken)
        return min(broken, key=lambda each: len(each.moves), default=None)

    def _try_singles(self, queries: float) -> Requests[Candidate | None]:
        stop_at = self.search.queries + queries
        while batch := self._fresh(
            (self.space.build([move]) for move in self._ranked() if (move,) not in self._tried),
            stop_at - self.search.queries,
        ):
            if found := (yield from self._score(batch)):
                return found
        return None

    def _combine(self) -> Requests[Candidate | None]:
        ranked = self._ranked()
        while batch := self._fresh(self._combinations(ranked), self._left):
            if found := (yield from self._score(batch)):
                return found
        return None

    def _combinations(self, ranked: list[Edit]) -> Iterator[Candidate | None]:
        """Yield the strongest moves together, and then the best so far with one move replaced.

        Without scores nothing is strongest, so each candidate is drawn anew, as large as may be.
        """
        random, is_blind = self.search.random, self.search.sees_only_labels
        by_slot: dict[Hashable, list[Edit]] = defaultdict(list)
        for move in ranked:
            by_slot[move[:3]].append(move)
        if not is_blind:
            helping = [move for move in ranked if self._expected(move, 0) > 0]
            yield self._filled((), helping)
        for _ in range(DRAWS_A_QUERY * self._round):
            if is_blind:
                drawn = [random.choice(moves) for moves in by_slot.values()]
                yield self._filled((), random.sample(drawn, len(drawn)))
                continue
            new = ranked[int(len(ranked) * random.random() ** 3)]
            kept = random.sample(self._best[1].moves, len(self._best[1].moves))
            yield self._filled((new,), kept)

    def _filled(self, moves: tuple[Edit, ...], others: list[Edit]) -> Candidate | None:
        """Add each of `others` that fits, up to the most edits that are allowed."""
        candidate = self.space.build(moves) if moves else self.space.clean
        for move in others:
            if candidate is None or len(candidate.moves) == self.search.max_edits:
                break
            candidate = self.space.build((*candidate.moves, move)) or candidate
        return candidate if candidate and candidate.moves else None

    def _reduce(self, found: Candidate, is_swept: bool) -> Requests[None]:
        """Drop moves until each is needed. Then one other move may be enough by itself."""
        while (smaller := (yield from drop_needless_edits(self.search, found))) != found:
            found = smaller
        if len(found.moves) > 1 and not is_swept and self.space.size(1) <= self._left:
            yield TryAll(1)
