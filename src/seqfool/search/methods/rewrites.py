"""Rewrites are few, and no gradient ranks them, so the guided search treats them in its own way.

1. If the budget covers every candidate, it tries them all, which is a proof.
2. Otherwise it tries every single rewrite, if that leaves queries to combine them.
3. It tries the candidates that effects.py expects the most of, with as many rewrites as may be.
4. It drops each rewrite that a success does not need.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import chain, islice, zip_longest

from seqfool.core.edits import Candidate
from seqfool.core.inputs import Edit
from seqfool.core.rewrites import rewrites_in
from seqfool.edits.rewrite_space import RewriteSpace
from seqfool.search.methods.effects import Effects
from seqfool.search.methods.greedy import drop_needless_edits
from seqfool.search.protocol import REFUSED, Requests, Search, Try, TryAll

QUERIES = {"low": 32, "medium": 160, "high": 800, "max": 4000}
"""Each `--effort` has this many queries for a row, unless `--max-queries` is given."""
MOST_MOVES_A_SLOT = 200
SHARE_TO_SWEEP = 0.7
ROUNDS = 8
"""The queries are made in about this many batches."""
MOVES_AT_ONCE, MOVES_CARRIED_OVER = 320, 16
"""More moves than this are taken in turns, since each query costs the square of their number."""
FEWEST_QUERIES_A_TURN = 80
ATTEMPTS_A_QUERY = 8
"""A candidate that is illegal, or that the model reads as an earlier one, costs no query."""


def _in_turns(moves: Iterable[Edit], group_of: Callable[[Edit], Hashable]) -> list[Edit]:
    """List one move of each group, then a second of each, and so on."""
    groups: dict[Hashable, list[Edit]] = defaultdict(list)
    for move in moves:
        groups[group_of(move)].append(move)
    return list(filter(None, chain.from_iterable(zip_longest(*groups.values()))))


class RewriteSearch:
    def __init__(self, search: Search, effort: str) -> None:
        assert isinstance(search.space, RewriteSpace)
        self.search, self.space = search, search.space
        self.budget = int(search.remaining if search.max_queries else QUERIES[effort])
        self._stop_at = search.queries + self.budget
        self._round = min(max(self.budget // ROUNDS, 1), 8)
        self._can_sweep = self.space.size(1) <= SHARE_TO_SWEEP * self.budget
        self._scored: set[Edit] = set()
        """Each of these moves has been scored by itself, so its score costs no other query."""
        self._kinds = {
            slot.edit(number): slot.kind
            for slot in self.space.slots
            for count in [len(slot.replacements)]
            for number in search.random.sample(range(count), min(count, MOST_MOVES_A_SLOT))
        }
        self._moves = search.random.sample(list(self._kinds), len(self._kinds))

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
        if self._can_sweep:
            if (yield TryAll(1)):
                return
            self._scored.update(self._moves)
        if found := (yield from self._search()):
            yield from self._reduce(found)

    def _group_of(self, move: Edit) -> str:
        return getattr(self.space.rewrite_of(move), "group", "")

    def _compare_groups(self) -> Requests[bool]:
        """Try the groups in equal turns, and go on past a success, so that their rates are fair."""
        turns = _in_turns(filter(self._group_of, self._moves), self._group_of)
        legal = filter(None, (self.space.build([move]) for move in turns))
        shares = 1 if self._can_sweep else len(set(self._kinds.values()))
        candidates = list(islice(legal, math.ceil(SHARE_TO_SWEEP * self.budget / shares)))
        self._scored.update(move for each in candidates for move in each.moves)
        scores = (yield Try(candidates)) if candidates else []
        for candidate, score in zip(candidates, scores, strict=True):
            if score != REFUSED:
                (rewrite,) = rewrites_in(candidate.input)
                tried, broke = self.search.groups.get(rewrite.group, (0, 0))
                self.search.groups[rewrite.group] = [tried + 1, broke + score.broken]
        return any(score.broken for score in scores)

    def _search(self) -> Requests[Candidate | None]:
        moves = _in_turns(self._moves, self._kinds.__getitem__)
        kept: list[Edit] = []
        for start in range(0, len(moves), MOVES_AT_ONCE):
            new = moves[start : start + MOVES_AT_ONCE]
            share = max(self._left * len(new) // (len(moves) - start), FEWEST_QUERIES_A_TURN)
            if (queries := min(share, self._left)) <= 0:
                break
            effects = Effects(self.search, [*kept, *new])
            known = effects.singles(move for move in (*kept, *new) if move in self._scored)
            found = yield from self._score(effects, known)
            if found := found or (yield from self._search_among(effects, queries)):
                return found
            kept = effects.strongest(MOVES_CARRIED_OVER)
        return None

    def _search_among(self, effects: Effects, queries: int) -> Requests[Candidate | None]:
        search, stop_at = self.search, self.search.queries + queries
        attempts = islice(effects.candidates(search.max_edits), ATTEMPTS_A_QUERY * queries)
        waiting = filter(None, attempts)
        while batch := list(islice(waiting, max(min(self._round, stop_at - search.queries), 0))):
            if found := (yield from self._score(effects, batch)):
                return found
        return None

    def _score(self, effects: Effects, candidates: list[Candidate]) -> Requests[Candidate | None]:
        """Learn from the scores of some candidates, and return the smallest success."""
        scores = (yield Try(candidates)) if candidates else []
        for candidate, score in zip(candidates, scores, strict=True):
            gain = score.objective - self.search.clean_objective
            effects.observe(candidate, None if score == REFUSED else gain)
        broken = (each for each, score in zip(candidates, scores, strict=True) if score.broken)
        return min(broken, key=lambda each: len(each.moves), default=None)

    def _reduce(self, found: Candidate) -> Requests[None]:
        """Drop moves until each is needed. Then one other move may be enough by itself."""
        while (smaller := (yield from drop_needless_edits(self.search, found))) != found:
            found = smaller
        if len(found.moves) > 1 and not self._can_sweep and self.space.size(1) <= self._left:
            yield TryAll(1)
