"""The control: edits drawn at random, with no use made of any score.

Draws are uniform, or follow the likelihoods where every edit has one.
"""

from collections.abc import Iterator

from seqfool.core.edit_kind import Candidate
from seqfool.core.edits import Edit
from seqfool.search.climb import NextEdit
from seqfool.search.protocol import Method, Requests, Search

PATIENCE = 300
"""How many draws in a row may be illegal or repeats."""
MOST_FREE_DRAWS = 2000
"""How many draws in a row may cost no query, because they look like earlier ones to the model."""
MOST_EMPTY_DISTANCES = 10
"""Stop once this many edit counts in a row gave nothing to try: the text has no room for more."""


class RandomEdits(Method):
    name = "random"

    def run(self, search: Search) -> Requests[None]:
        """The budget is split evenly over one edit, two edits, and so on, in that order."""
        max_edits = search.max_edits
        last_fruitful = 0
        for distance in range(1, max_edits + 1):
            next_edit = NextEdit.within_share(search, search.space.clean, max_edits - distance + 1)
            earlier = search.work
            yield from next_edit.score_all(_draws(search, distance))
            if search.work > earlier:
                last_fruitful = distance
            if next_edit.score.broken or distance - last_fruitful == MOST_EMPTY_DISTANCES:
                return


def _shuffled_moves(search: Search) -> list[Edit]:
    if search.space.likelihoods.cover_every_move:
        return search.space.likelihoods.shuffled(search.random)
    moves = [move for slot in search.space.slots for move in slot.edits()]
    return search.random.sample(moves, len(moves))


def _draws(search: Search, distance: int) -> Iterator[Candidate]:
    """Distinct random candidates of `distance` edits, until new ones become too hard to find."""
    space = search.space
    if distance == 1 and space.size(1) <= search.remaining:
        yield from space.extensions(space.clean, _shuffled_moves(search))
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
