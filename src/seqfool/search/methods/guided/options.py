"""The moves that the search weighs, grouped by the word that they change."""

from bisect import bisect_right
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from seqfool.core.edit_kind import Candidate, Slot
from seqfool.core.edits import Edit
from seqfool.core.words import find_words
from seqfool.edits.space import EditSpace
from seqfool.search.methods.guided.belief import Floats
from seqfool.search.protocol import Search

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
        """A key for the word. It changes with an edit there, which outdates what was learnt."""
        inside = (
            m for m in base.moves if m.field == self.field and self.start <= m.start <= self.end
        )
        return (self.field, self.start, *inside)


class Guess(NamedTuple):
    """A move, with the gain that is expected of it before any query (`prior`)."""

    move: Edit
    first: Hashable
    """The first token that it puts in. For a black box, the kind of edit."""
    last: Hashable
    """The last token that it puts in. For a black box, the replacement."""
    whole: Hashable
    """The whole change. The model cannot tell apart two moves that agree in this."""
    features: Floats
    prior: float


class Option(NamedTuple):
    """A candidate to try. It holds no text, since a search keeps thousands of them."""

    moves: tuple[Edit, ...]
    traits: tuple[Hashable, ...]
    features: Floats
    prior: float


def swap_penalty(search: Search, base: Candidate) -> float:
    """A swap counts twice in Levenshtein distance, so it is put off until the last edit."""
    is_last = len(base.moves) + 1 == search.max_edits
    return 0.0 if is_last else SWAP_PENALTY


def regions_of(space: EditSpace, base: Candidate) -> list[Region]:
    """The slots that are still open in `base`, grouped by word."""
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
