"""A prior is the gain that is expected of a move before any query. Moves are grouped by word.

For a black box, the priors come from blanking one word at a time.
"""

import math
from bisect import bisect_right
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain, islice, starmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqfool.core.edits import Candidate, Slot
from seqfool.core.inputs import Edit, Input, in_order
from seqfool.core.words import find_words
from seqfool.edits.space import EditSpace
from seqfool.search.protocol import Probe, Requests, Search

LONGEST_REGION = 20
SWAP_PENALTY = 2.5
PROBES = 32
GAIN_OF_THE_BEST_WORD = 1.6

Floats = NDArray[np.float64]


class Region(NamedTuple):
    """A region is a word of the original, or a stretch of a very long one, with the slots in it."""

    field: str
    start: int
    end: int
    slots: list[Slot]

    def identity(self, base: Candidate) -> Hashable:
        """Return a key for the word. An edit there changes it, which outdates what was learnt."""
        field, start, end, _ = self
        inside = (m for m in base.moves if m.field == field and start <= m.start <= end)
        return (field, start, *inside)


class MovePrior(NamedTuple):
    move: Edit
    first: Hashable
    """The move puts this token in first. For a black box, the kind of edit stands in."""
    last: Hashable
    """The move puts this token in last. For a black box, the replacement stands in."""
    whole: Hashable
    """The model cannot tell apart two moves that agree in this key of the whole change."""
    features: Floats
    prior: float


WordPriors = tuple[Region, Iterable[MovePrior]]
"""A word is paired with its moves, the most promising first."""


class Proposal(NamedTuple):
    """A proposal is a candidate to try. It holds no text, since a search keeps thousands."""

    moves: tuple[Edit, ...]
    traits: tuple[Hashable, ...]
    """The traits are the word; the word with the first new token, the last one and the position;
    the last new token in any word; and the whole change."""
    features: Floats
    prior: float


def swap_penalty(search: Search, base: Candidate) -> float:
    """Put a swap off until the last edit, since it counts twice in Levenshtein distance."""
    return 0.0 if len(base.moves) + 1 == search.max_edits else SWAP_PENALTY


def regions_of(space: EditSpace, base: Candidate) -> list[Region]:
    """Group the slots that are still open in `base` by word."""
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


def proposals(
    space: EditSpace, base: Candidate, words: Iterable[WordPriors], most_words: int, count: int
) -> list[Proposal]:
    """Take from each word the first `count` moves that are legal, and differ to the model."""
    extend = space.extender(base)

    def of_word(region: Region, priors: Iterable[MovePrior]) -> list[Proposal]:
        word = region.identity(base)
        kept: dict[Hashable, Proposal] = {}
        for move, first, last, whole, features, prior in priors:
            if whole not in kept and (candidate := extend(move)):
                traits = (
                    word,
                    (word, "first", first),
                    (word, "last", last),
                    (word, move.start),
                    ("last", last),
                    (word, "whole", whole),
                )
                kept[whole] = Proposal(candidate.moves, traits, features, prior)
                if len(kept) == count:
                    break
        return list(kept.values())

    return list(chain(*islice(filter(None, starmap(of_word, words)), most_words)))


def word_saliencies(search: Search) -> Requests[dict[Hashable, float]]:
    """Return what blanking each word gains, as a share of the largest change.

    A long text is first narrowed down in blocks of words.
    """
    clean = search.space.clean
    regions = regions_of(search.space, clean)
    shares: dict[Hashable, float] = {}
    while len(regions) > 1 and search.share(3) > 1:
        width = math.ceil(len(regions) / min(PROBES, search.share(3)))
        blocks = [regions[at : at + width] for at in range(0, len(regions), width)]
        scores = yield Probe([without(clean.input, block) for block in blocks])
        gains = [score.objective - search.clean_objective for score in scores]
        largest = max(map(abs, gains)) or 1.0
        ranked = sorted(zip(gains, blocks, strict=True), key=lambda pair: -pair[0])
        shares = {r.identity(clean): gain / largest for gain, block in ranked for r in block}
        if width == 1:
            break
        regions = list(chain(*(block for _, block in ranked[: len(blocks) // 4])))
    return shares


def without(original: Input, regions: Sequence[Region]) -> Input:
    probe = original.edited(in_order(Edit(r.field, r.start, r.end, "") for r in regions))
    return probe if probe.text.strip() else original


def saliency_priors(
    search: Search, base: Candidate, saliencies: dict[Hashable, float]
) -> Iterator[WordPriors]:
    regions = regions_of(search.space, base)
    search.random.shuffle(regions)
    regions.sort(key=lambda region: -saliencies.get(region.identity(base), 0))
    for region in regions:
        prior = GAIN_OF_THE_BEST_WORD * saliencies.get(region.identity(base), 0)
        yield region, random_moves(search, base, region, prior)


def random_moves(
    search: Search, base: Candidate, region: Region, prior: float
) -> Iterator[MovePrior]:
    """Yield one move of each slot in turn, so that the few deletions are not crowded out."""
    random, swap_cost = search.random, swap_penalty(search, base)
    sizes = ((slot, len(slot.replacements)) for slot in region.slots)
    orders = [(slot, random.sample(range(size), size)) for slot, size in sizes]
    random.shuffle(orders)
    for turn in range(max(len(order) for _, order in orders)):
        for slot, order in orders:
            if turn < len(order):
                move = slot.edit(order[turn])
                gain = prior - swap_cost if slot.kind == "swap" else prior
                yield MovePrior(move, slot.kind, move.replacement, move, np.zeros(0), gain)
