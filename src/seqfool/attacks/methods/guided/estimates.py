"""First guesses at each move's gain, before any is scored: from gradients, or else from probes."""

from bisect import bisect_right
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import torch
from torch import Tensor

from seqfool.attacks.methods.guided.belief import Floats
from seqfool.attacks.protocol import Probe, Search, Slope, Steps
from seqfool.attacks.shifts import Shifts, span_now
from seqfool.core.edits import Edit, Input, in_order
from seqfool.core.slots import Slot
from seqfool.core.space import Candidate
from seqfool.core.words import find_words

LONGEST_REGION = 20
FADED_WORDS = 4
FADE_OF_SENSITIVE, FADE_OF_OTHERS = 0.7, 0.3
PROBES = 32

# Fitted by least squares on DistilBERT and the first 200 rows of SST-2's development set.
BASE_GAIN = -0.2
WORD_WEIGHTS = np.array([0.3, 0.6, 0.9])
MOVE_WEIGHTS = np.array([0.07, 0.12, 0.04, 0.07, 0.06, 0.04])
SWAP_PENALTY = 1.0
"""A swap is two edits in Levenshtein distance, so it is tried only when little else is left."""


@dataclass(frozen=True)
class Region:
    """A word of the original, or a stretch of a very long one, with the slots in it."""

    field: str
    start: int
    slots: list[Slot]


@dataclass(frozen=True)
class Option:
    move: Edit
    candidate: Candidate
    traits: tuple[Hashable, ...]
    features: Floats
    prior: float


def regions_of(search: Search, base: Candidate) -> list[Region]:
    starts = {
        name: [
            start
            for word in find_words(search.space.original.field(name))
            for start in range(word.run_start, word.run_end, LONGEST_REGION)
        ]
        or [0]
        for name in search.space.fields
    }
    regions: dict[tuple[str, int], Region] = {}
    for slot in search.space.open_slots(base):
        own = starts[slot.field]
        key = (slot.field, own[max(bisect_right(own, slot.start) - 1, 0)])
        regions.setdefault(key, Region(*key, [])).slots.append(slot)
    return list(regions.values())


def _word_trait(region: Region, base: Candidate) -> Hashable:
    """Once a word has been edited, what was learnt of it no longer holds."""
    end = max(slot.end for slot in region.slots)
    inside = (m for m in base.moves if m.field == region.field and region.start <= m.start <= end)
    return (region.field, region.start, *inside)


def _option(
    search: Search, base: Candidate, slot: Slot, choice: int, word: Hashable,
    ends: tuple[Hashable, Hashable, Hashable], features: Floats, prior: float,
) -> Option | None:  # fmt: skip
    move = slot.edit(choice)
    candidate = search.space.build((*base.moves, move))
    if candidate is None:
        return None
    first, last, whole = ends
    traits = (
        word,
        (word, "first", first),
        (word, "last", last),
        (word, slot.start),
        ("last", last),
        (word, whole),
    )
    return Option(move, candidate, traits, features, prior - SWAP_PENALTY * (slot.kind == "swap"))


def _distinct(options: Iterator[Option | None], count: int) -> list[Option]:
    """The first `count` legal options that the model can tell apart."""
    kept: dict[Hashable, Option] = {}
    for option in filter(None, options):
        kept.setdefault(option.traits[-1], option)
        if len(kept) == count:
            break
    return list(kept.values())


def from_gradients(search: Search, base: Candidate, words: int, each: int) -> Steps[list[Option]]:
    """Two backward passes: at the text, and with its most sensitive words faded out.

    A confident model is flat around the text. With those words faded it is not, and its
    gradient there tells which tokens would push furthest in their place.
    """
    slope: Slope = yield search.objective_gradient(base)
    gradient = slope.gradients[0]
    spans = [(region, _token_span(region, base, slope)) for region in regions_of(search, base)]
    spans.sort(key=lambda pair: -float(gradient[pair[1]].norm()))
    shifted = ((region, span, Shifts(region.slots, base, slope)) for region, span in spans)
    chosen = list(
        islice((each for each in shifted if each[2].has_legal(search.space, base)), words)
    )
    if not chosen:
        return []
    centre = torch.stack([shifts.centre for *_, shifts in chosen]).mean(dim=0)
    is_text = torch.tensor([place is not None for place in slope.tokens.places])[:, None]
    towards_centre = (centre - slope.lexicon.vectors(slope.tokens.ids)) * is_text
    fade = torch.full((len(gradient), 1), FADE_OF_OTHERS)
    for _, span, _ in chosen[:FADED_WORDS]:
        fade[span] = FADE_OF_SENSITIVE
    request = search.objective_gradient(base)._replace(offset=fade * towards_centre)
    faded = (yield request).gradients[0]

    of_words = np.array(
        [
            [gradient[span].norm(), faded[span].norm(), (faded * towards_centre)[span].sum()]
            for _, span, _ in chosen
        ],
        dtype=float,
    )
    of_words /= np.abs(of_words).max(axis=0) + 1e-30
    options = []
    for (region, _, shifts), word_features in zip(chosen, of_words, strict=True):
        features = _move_features(shifts, gradient * is_text, faded * is_text, centre)
        priors = BASE_GAIN + word_features @ WORD_WEIGHTS + features @ MOVE_WEIGHTS
        word = _word_trait(region, base)
        swaps = np.array([slot.kind == "swap" for slot, _ in shifts.moves])
        ranked = (
            _option(
                search,
                base,
                *shifts.moves[move],
                word,
                _ends(shifts, move, slope, region, base),
                np.concatenate([word_features * 3, features[move]]),
                priors[move],
            )
            for move in np.argsort(swaps * SWAP_PENALTY - priors, kind="stable").tolist()
        )
        options += _distinct(ranked, each)
    return options


def _token_span(region: Region, base: Candidate, slope: Slope) -> slice:
    start, end = span_now(base, region.slots[0])[0], span_now(base, region.slots[-1])[0]
    first, last = slope.tokens.covering(region.field, start, max(end, start + 1))
    return slice(min(first, len(slope.tokens.ids) - 1), max(last, first + 1))


def _ends(
    shifts: Shifts, move: int, slope: Slope, region: Region, base: Candidate
) -> tuple[Hashable, Hashable, Hashable]:
    first, last, new = shifts.changes[move]
    return new[0], new[-1], (last - first, *new, slope.tokens.ids[first])


def _move_features(shifts: Shifts, gradient: Tensor, faded: Tensor, centre: Tensor) -> Floats:
    """Standardised within the word, since the estimates rank far better than they measure."""
    features = (
        torch.stack(
            [
                shifts.along(gradient),
                shifts.along(faded),
                shifts.new_tokens_along(gradient.sum(dim=0), centre),
                shifts.new_tokens_along(faded.sum(dim=0), centre),
                shifts.covered(faded.norm(dim=1)),
                shifts.squared_lengths.sqrt(),
            ],
            dim=1,
        )
        .double()
        .numpy()
    )
    standardised: Floats = (features - features.mean(axis=0)) / (features.std(axis=0) + 1e-12)
    return standardised


def probe_words(
    search: Search, regions: Sequence[Region], base: Candidate
) -> Steps[dict[Hashable, float]]:
    """How much blanking each region gains. A long text is narrowed down in blocks."""
    gains: dict[Hashable, float] = {(region.field, region.start): -np.inf for region in regions}
    while regions:
        width = -(-len(regions) // int(max(1, min(PROBES, search.remaining // 3))))
        blocks = [regions[at : at + width] for at in range(0, len(regions), width)]
        if len(blocks) == 1:
            return gains | {(region.field, region.start): 0.0 for region in regions}
        scores = yield Probe([_without(search, block) for block in blocks])
        ranked = sorted(zip(scores, blocks, strict=True), key=lambda pair: -pair[0].objective)
        gains = dict.fromkeys(gains, -np.inf)
        for score, block in ranked:
            gains |= {
                (region.field, region.start): score.objective - search.clean_objective
                for region in block
            }
        if width == 1 or len(blocks) < 8:
            break
        regions = list(chain(*(block for _, block in ranked[: len(blocks) // 4])))
    return gains


def _without(search: Search, regions: Sequence[Region]) -> Input:
    original = search.space.original
    cuts = []
    for region in regions:
        word = original.field(region.field)[region.start : region.start + LONGEST_REGION].split()
        cuts.append(
            Edit(region.field, region.start, region.start + len(word[0] if word else ""), "")
        )
    probe = original.edited(in_order(cuts))
    return probe if probe.text.strip() else original


def from_probes(
    search: Search, base: Candidate, gains: dict[Hashable, float], words: int, each: int
) -> list[Option]:
    regions = regions_of(search, base)
    search.random.shuffle(regions)
    edited = {_word_trait(region, base) for region in regions} - set(gains)
    regions.sort(key=lambda region: -gains.get((region.field, region.start), -np.inf))
    largest = max((abs(gain) for gain in gains.values() if np.isfinite(gain)), default=0) + 1e-30
    options: list[list[Option]] = []
    for region in regions:
        word = _word_trait(region, base)
        share = 0 if word in edited else max(gains.get(word, -np.inf) / largest, -1)
        moves = [
            (slot, choice) for slot in region.slots for choice in range(len(slot.replacements))
        ]
        search.random.shuffle(moves)
        prior = BASE_GAIN + WORD_WEIGHTS.sum() * share
        shuffled = (
            _option(
                search,
                base,
                slot,
                choice,
                word,
                (slot.kind, slot.replacements[choice], slot.edit(choice)),
                np.zeros(0),
                prior,
            )
            for slot, choice in moves
        )
        options += filter(None, [_distinct(shuffled, each)])
        if len(options) == words:
            break
    return list(chain(*options))
