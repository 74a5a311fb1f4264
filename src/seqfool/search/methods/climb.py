"""The greedy loop that the classic methods share: add the best edit until one succeeds."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from seqfool.core.edits import Candidate
from seqfool.core.inputs import Edit
from seqfool.search.protocol import Requests, Score, Search, Try

LARGEST_ROUND = 64


@dataclass
class NextEdit:
    """The search for one more edit on top of `base`, within its share of the query budget."""

    search: Search
    base: Candidate
    stop_at: float
    """The row's count of queries at which this search ends."""
    best: Candidate | None = None
    score: Score = Score(-float("inf"), False)  # noqa: RUF009

    @classmethod
    def within_share(cls, search: Search, base: Candidate, shares: int) -> "NextEdit":
        """A search that may spend one of `shares` equal parts of the remaining queries."""
        return cls(search, base, search.queries + search.share(shares))

    @property
    def is_over(self) -> bool:
        return self.score.broken or self.search.queries >= self.stop_at

    @property
    def is_last(self) -> bool:
        return len(self.base.moves) + 1 == self.search.max_edits

    @cached_property
    def extend(self) -> Callable[[Edit], Candidate | None]:
        """A function that adds a move to `base`. It gives None if the move is not allowed."""
        return self.search.space.extender(self.base)

    def attempt(self, moves: Iterable[Edit]) -> Requests[None]:
        """Score `base` with each of `moves` added to it."""
        return self.score_all(self.search.space.extensions(self.base, moves))

    def score_all(self, candidates: Iterable[Candidate]) -> Requests[None]:
        """Score candidates in order, until one succeeds or the share is spent.

        Batches double in size, so that an early success wastes few queries.
        """
        waiting, earlier = iter(candidates), self.search.work
        while not self.is_over:
            spent, left = self.search.work - earlier, self.stop_at - self.search.queries
            batch = list(islice(waiting, int(min(max(spent, 1), LARGEST_ROUND, left))))
            if not batch:
                return
            for candidate, score in zip(batch, (yield Try(batch)), strict=True):
                if (score.broken, score.objective) > (self.score.broken, self.score.objective):
                    self.best, self.score = candidate, score


def climb(search: Search, propose: Callable[[NextEdit], Requests[None]]) -> Requests[None]:
    """Add one edit at a time, keeping the best of those that `propose` tries."""
    base = search.space.clean
    for edits_left in range(search.max_edits, 0, -1):
        next_edit = NextEdit.within_share(search, base, edits_left)
        yield from propose(next_edit)
        if next_edit.best is None:
            return
        if next_edit.score.broken:
            yield from shrink(search, next_edit.best)
            return
        base = next_edit.best


def shrink(
    search: Search, found: Candidate, decode_above: float | None = None
) -> Requests[Candidate]:
    """Drop the edits that a success turns out not to need."""
    for move in found.moves:
        moves = list(found.moves)
        moves.remove(move)
        smaller = search.space.build(moves) if moves else None
        if smaller and (yield Try([smaller], decode_above))[0].broken:
            found = smaller
    return found
