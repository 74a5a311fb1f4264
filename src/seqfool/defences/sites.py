"""A row's moves, grouped by the words that they change, with the tokens that each leaves there."""

from bisect import bisect_right
from collections.abc import Hashable, Iterator
from itertools import chain
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqfool.core.capabilities import Gradients
from seqfool.core.edit_kind import Slot
from seqfool.core.edits import Edit
from seqfool.core.words import find_words
from seqfool.edits.space import EditSpace

MOST_MOVES = 1000
"""At one site. It is more than the typos of a long word, and a sample of a vocabulary."""
REMEMBERED_SITES = 30_000

Integers = NDArray[np.int32]


class Site(NamedTuple):
    """One word, or two whose space may be edited, with the slots there."""

    text: str
    start: int
    words: int
    slots: list[Slot]

    def size(self) -> int:
        return sum(len(slot.replacements) for slot in self.slots)


class Moves(NamedTuple):
    """A site's moves that the model can tell apart."""

    places: Integers
    """[move, 2]: the number of its slot in the site, and of its replacement in the slot."""
    ids: Integers
    """The tokens of the site after each move, end to end."""
    counts: Integers
    """How many of `ids` belong to each move. It is 0 if the move leaves nothing."""

    def edit(self, site: Site, move: int) -> Edit:
        slot, choice = map(int, self.places[move])
        return site.slots[slot].edit(choice)


def sites_of(space: EditSpace) -> Iterator[Site]:
    for name in space.fields:
        text = space.original.field(name)
        runs = [(word.run_start, word.run_end) for word in find_words(text)] or [(0, len(text))]
        starts = [start for start, _ in runs]
        groups: dict[tuple[int, int], list[Slot]] = {}
        for slot in space.slots:
            if slot.field == name:
                first, last = bisect_right(starts, slot.start), bisect_right(starts, slot.end)
                groups.setdefault((max(first - 1, 0), max(last - 1, 0)), []).append(slot)
        for (first, last), slots in groups.items():
            start = min(runs[first][0], slots[0].start)
            end = max(runs[last][1], *(slot.end for slot in slots))
            if text[start - 1 : start] == " ":  # Subwords begin with their space.
                start -= 1
            yield Site(text[start:end], start, last - first + 1, slots)


class MoveTokens:
    """Tokenises the moves of each site once, since words recur and the tokeniser is not trained."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Moves] = {}

    def of(self, site: Site, model: Gradients) -> Moves:
        offered = [
            (slot.start - site.start, slot.end - site.start, tuple(slot.replacements))
            for slot in site.slots
        ]
        key = (site.text, hash(tuple(offered)))
        if key not in self._known:
            if len(self._known) >= REMEMBERED_SITES:
                self._known.clear()
            self._known[key] = _tokenised(site.text, offered, model)
        return self._known[key]


def _tokenised(
    text: str, offered: list[tuple[int, int, tuple[str, ...]]], model: Gradients
) -> Moves:
    places = [(n, choice) for n, (*_, new) in enumerate(offered) for choice in range(len(new))]
    if len(places) > MOST_MOVES:
        places = Random(text).sample(places, MOST_MOVES)
    edited = [text[: offered[n][0]] + offered[n][2][c] + text[offered[n][1] :] for n, c in places]
    old, *pieces = map(tuple, model.pieces([text, *edited]))
    distinct = dict(zip(pieces, places, strict=True))
    distinct.pop(old, None)
    return Moves(
        np.array(list(distinct.values()), np.int32),
        np.fromiter(chain.from_iterable(distinct), np.int32),
        np.fromiter(map(len, distinct), np.int32),
    )
