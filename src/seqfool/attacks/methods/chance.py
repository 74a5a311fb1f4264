"""The control: edits drawn uniformly at random, with no use made of any score."""

from collections.abc import Iterator

from seqfool.attacks.climb import Step
from seqfool.attacks.protocol import Search, Steps
from seqfool.core.edits import Edit
from seqfool.core.space import Candidate

PATIENCE = 300
"""How many draws in a row may be illegal or repeats."""
MOST_FREE_DRAWS = 2000
"""How many in a row may cost no query, since the model cannot tell them from earlier ones."""
MOST_EMPTY_DISTANCES = 10
"""After so many numbers of edits in a row gave nothing to try, the text has no room for more."""


def random_edits(search: Search) -> Steps[None]:
    """The budget is split evenly over one edit, two edits, and so on, in that order."""
    max_edits = search.settings.max_edits or 1
    last_fruitful = 0
    for distance in range(1, max_edits + 1):
        step = Step.within_share(search, search.space.clean, max_edits - distance + 1)
        earlier = search.work
        yield from step.score_all(_draws(search, distance))
        if search.work > earlier:
            last_fruitful = distance
        if step.score.broken or distance - last_fruitful == MOST_EMPTY_DISTANCES:
            return


def _draws(search: Search, distance: int) -> Iterator[Candidate]:
    """Without replacement, until new candidates become too hard to find."""
    space = search.space
    if distance == 1 and space.size(1) <= search.remaining:
        moves = [move for slot in space.slots for move in slot.edits()]
        yield from space.extensions(space.clean, search.random.sample(moves, len(moves)))
        return
    seen: set[tuple[Edit, ...]] = set()
    misses = free_draws = 0
    while misses < PATIENCE and free_draws < MOST_FREE_DRAWS:
        candidate = space.draw(distance, search.random)
        misses += 1
        if candidate and candidate.moves not in seen:
            seen.add(candidate.moves)
            misses, earlier = 0, search.work
            yield candidate
            free_draws = free_draws + 1 if search.work == earlier else 0
