"""The loop that the classic methods share: propose, score, keep the best, repeat, shrink."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from seqfool.attacks.protocol import Score, Search, Steps, Try
from seqfool.core.edits import Edit
from seqfool.core.space import Candidate

LARGEST_ROUND = 64


@dataclass
class Step:
    """The search for one more edit, within its share of the query budget."""

    search: Search
    base: Candidate
    stop_at: float
    best: Candidate | None = None
    score: Score = Score(-float("inf"), False)  # noqa: RUF009

    @classmethod
    def within_share(cls, search: Search, base: Candidate, shares: int) -> "Step":
        return cls(search, base, search.queries + search.share(shares))

    @property
    def is_over(self) -> bool:
        return self.score.broken or self.search.queries >= self.stop_at

    @property
    def is_last(self) -> bool:
        return len(self.base.moves) + 1 == self.search.settings.max_edits

    @cached_property
    def extend(self) -> Callable[[Edit], Candidate | None]:
        return self.search.space.extender(self.base)

    def attempt(self, moves: Iterable[Edit]) -> Steps[None]:
        return self.score_all(self.search.space.extensions(self.base, moves))

    def score_all(self, candidates: Iterable[Candidate]) -> Steps[None]:
        """In order, until one succeeds or the share is spent. Rounds start small and grow."""
        waiting, earlier = iter(candidates), self.search.work
        while not self.is_over:
            spent, left = self.search.work - earlier, self.stop_at - self.search.queries
            batch = list(islice(waiting, int(min(max(spent, 1), LARGEST_ROUND, left))))
            if not batch:
                return
            for candidate, score in zip(batch, (yield Try(batch)), strict=True):
                if (score.broken, score.objective) > (self.score.broken, self.score.objective):
                    self.best, self.score = candidate, score


def climb(search: Search, propose: Callable[[Step], Steps[None]]) -> Steps[None]:
    base = search.space.clean
    for edits_left in range(search.settings.max_edits or 1, 0, -1):
        step = Step.within_share(search, base, edits_left)
        yield from propose(step)
        if step.best is None:
            return
        if step.score.broken:
            yield from shrink(search, step.best)
            return
        base = step.best


def shrink(search: Search, found: Candidate, decode_above: float | None = None) -> Steps[Candidate]:
    """Drop the edits that a success turns out not to need."""
    for move in found.moves:
        moves = list(found.moves)
        moves.remove(move)
        smaller = search.space.build(moves) if moves else None
        if smaller and (yield Try([smaller], decode_above))[0].broken:
            found = smaller
    return found
