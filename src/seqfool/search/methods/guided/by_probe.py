"""First guesses at each move's gain for a black box, from blanking one word at a time."""

import math
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain
from random import Random

import numpy as np

from seqfool.core.edit_kind import Candidate
from seqfool.core.edits import Edit, in_order
from seqfool.core.inputs import Input
from seqfool.search.methods.guided.efforts import Effort
from seqfool.search.methods.guided.options import (
    Guess,
    Option,
    Region,
    best_options,
    regions_of,
    swap_penalty,
)
from seqfool.search.protocol import Probe, Requests, Search

PROBES = 32
GAIN_OF_THE_BEST_WORD = 1.6

Shares = dict[Hashable, float]
"""For a word, what blanking it gains, as a share of the largest change."""


def probe_words(search: Search) -> Requests[Shares]:
    """Blank each word to see how much it matters. A long text is first narrowed down in blocks."""
    clean = search.space.clean
    regions = regions_of(search.space, clean)
    shares: Shares = {}
    while len(regions) > 1 and search.share(3) > 1:
        width = math.ceil(len(regions) / min(PROBES, search.share(3)))
        blocks = [regions[at : at + width] for at in range(0, len(regions), width)]
        scores = yield Probe([_without(clean.input, block) for block in blocks])
        gains = [score.objective - search.clean_objective for score in scores]
        largest = max(map(abs, gains)) or 1.0
        ranked = sorted(zip(gains, blocks, strict=True), key=lambda pair: -pair[0])
        shares = {r.identity(clean): gain / largest for gain, block in ranked for r in block}
        if width == 1:
            break
        regions = list(chain(*(block for _, block in ranked[: len(blocks) // 4])))
    return shares


def _without(original: Input, regions: Sequence[Region]) -> Input:
    probe = original.edited(in_order(Edit(r.field, r.start, r.end, "") for r in regions))
    return probe if probe.text.strip() else original


def from_probes(search: Search, base: Candidate, shares: Shares, effort: Effort) -> list[Option]:
    regions = regions_of(search.space, base)
    search.random.shuffle(regions)
    regions.sort(key=lambda region: -shares.get(region.identity(base), 0))
    options: list[list[Option]] = []
    for region in regions:
        prior = GAIN_OF_THE_BEST_WORD * shares.get(region.identity(base), 0)
        guesses = _guesses(region, prior, swap_penalty(search, base), search.random)
        if of_region := best_options(search.space, base, region, guesses, effort.moves_a_word):
            options.append(of_region)
        if len(options) == effort.words:
            break
    return list(chain(*options))


def last_word_options(search: Search, count: int) -> list[Option]:
    space = search.space
    region = regions_of(space, space.clean)[-1]
    guesses = _guesses(region, 0, swap_penalty(search, space.clean), search.random)
    return best_options(space, space.clean, region, (g for g in guesses if not g.prior), count)


def _guesses(region: Region, prior: float, swap_cost: float, random: Random) -> Iterator[Guess]:
    """One move of each slot in turn, so that the few deletions are not lost among the rest."""
    orders = [
        (s, random.sample(range(len(s.replacements)), len(s.replacements))) for s in region.slots
    ]
    random.shuffle(orders)
    for turn in range(max(len(order) for _, order in orders)):
        for slot, order in orders:
            if turn < len(order):
                move = slot.edit(order[turn])
                gain = prior - swap_cost if slot.kind == "swap" else prior
                yield Guess(move, slot.kind, move.replacement, move, np.zeros(0), gain)
