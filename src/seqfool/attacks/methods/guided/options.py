"""The moves that the search weighs, grouped by the word that they change."""

from bisect import bisect_right
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from seqfool.attacks.methods.guided.belief import Floats
from seqfool.attacks.protocol import Search
from seqfool.core.edits import Edit
from seqfool.core.slots import Slot
from seqfool.core.space import Candidate, EditSpace
from seqfool.core.words import find_words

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
        """Once a word has been edited, what was learnt of it no longer holds."""
        inside = (
            m for m in base.moves if m.field == self.field and self.start <= m.start <= self.end
        )
        return (self.field, self.start, *inside)


class Guess(NamedTuple):
    """A move, what it leaves at the start, at the end and in all, and its expected gain."""

    move: Edit
    first: Hashable
    last: Hashable
    whole: Hashable
    features: Floats
    prior: float


class Option(NamedTuple):
    """It holds moves and no string, since a search keeps thousands and a text may be long."""

    moves: tuple[Edit, ...]
    traits: tuple[Hashable, ...]
    features: Floats
    prior: float


def swap_penalty(search: Search, base: Candidate) -> float:
    """A swap is two edits in Levenshtein distance: no better than going on to another edit."""
    return SWAP_PENALTY * (len(base.moves) + 1 != search.settings.max_edits)


def regions_of(space: EditSpace, base: Candidate) -> list[Region]:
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
