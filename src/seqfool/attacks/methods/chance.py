"""The control: edits drawn uniformly at random, with no use made of any score."""

from collections.abc import Iterator

from seqfool.attacks.climb import Step
from seqfool.attacks.protocol import Search, Steps
from seqfool.core.edits import Edit
from seqfool.core.space import Candidate

PATIENCE = 300


def random_edits(search: Search) -> Steps[None]:
    """The budget is split evenly over one edit, two edits, and so on, in that order."""
    max_edits = search.settings.max_edits or 1
    for distance in range(1, max_edits + 1):
        step = Step.within_share(search, search.space.clean, max_edits - distance + 1)
        yield from step.score_all(_draws(search, distance))
        if step.score.broken:
            return


def _draws(search: Search, distance: int) -> Iterator[Candidate]:
    """Without replacement, until new candidates become too hard to find."""
    space = search.space
    if distance == 1 and space.size(1) <= search.remaining:
        moves = [move for slot in space.slots for move in slot.edits()]
        yield from space.extensions(space.clean, search.random.sample(moves, len(moves)))
        return
    seen: set[tuple[Edit, ...]] = set()
    misses = 0
    while misses < PATIENCE:
        candidate = space.draw(distance, search.random)
        misses += 1
        if candidate and candidate.moves not in seen:
            seen.add(candidate.moves)
            misses = 0
            yield candidate
