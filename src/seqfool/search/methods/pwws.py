"""Probability weighted word saliency (Ren et al. 2019): the reference for synonyms.

1. Each word's best substitute is the one that takes the most from the answer's probability.
2. A word's saliency is the probability that is lost when the word is made unknown.
3. Words are ranked by that first loss times the softmax of the saliencies, and replaced in turn.

The paper also swaps names for the commonest names of other classes in the training data. That
changes the meaning, and is left out.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from seqfool.core.batches import in_batches
from seqfool.core.edit_kind import Candidate
from seqfool.core.edits import Edit
from seqfool.core.inputs import Input
from seqfool.search.protocol import REFUSED, Method, Probe, Requests, Score, Search, Try

UNKNOWN_WORDS = ("[UNK]", "<unk>")
ROUND_SIZE = 256
LARGEST_EXPONENT = 700

Place = tuple[str, int]
"""A field, and the number of a word in it."""


class Swap(NamedTuple):
    move: Edit
    priority: float


class Pwws(Method):
    default_max_queries = None
    name = "pwws"
    needs_words = True

    def run(self, search: Search) -> Requests[None]:
        space, base = search.space, search.space.clean
        singles = _single_edits(search)
        every_single = [each for candidates in singles.values() for each in candidates]
        if len(every_single) + len(singles) + search.max_edits >= search.remaining:
            # The budget may end before the ranking does, and a probe is never a success.
            search.note("--max-queries may be too few for PWWS, so single edits were tried first.")
            if (yield from _any_breaks(every_single)):
                return
        for swap in (yield from _ranked(search, singles)):
            if len(base.moves) == search.max_edits:
                break
            if candidate := space.build((*base.moves, swap.move)):
                (score,) = yield Try([candidate])
                if score.broken:
                    return
                if score != REFUSED:
                    base = candidate
        # The order can pass over an edit that is enough by itself. These scores are known already.
        yield from _any_breaks(every_single)


def _single_edits(search: Search) -> dict[Place, list[Candidate]]:
    space = search.space
    singles: dict[Place, list[Candidate]] = {}
    for slot in space.slots:
        legal = list(space.extensions(space.clean, slot.edits()))
        if allowed := [legal[number] for number in space.within_limits(legal)]:
            singles.setdefault((slot.field, slot.position), []).extend(allowed)
    return singles


def _ranked(search: Search, singles: dict[Place, list[Candidate]]) -> Requests[list[Swap]]:
    """Each word's best swap, by H of the paper's equation 7."""
    if not singles:
        return []
    probes = [search.space.original, *(_with_unknown_word(search, place) for place in singles)]
    edited = [each.input for candidates in singles.values() for each in candidates]
    clean, *found = yield from _probabilities(search, [*probes, *edited])
    after_swaps, swaps = iter(found[len(singles) :]), []
    for candidates, unknown in zip(singles.values(), found, strict=False):
        losses = {each.moves[0]: clean - next(after_swaps) for each in candidates}
        best = max(losses, key=losses.__getitem__)
        # The softmax's denominator is the same for every word, and leaves the order as it is.
        swaps.append(Swap(best, math.exp(clean - unknown) * losses[best]))
    return sorted(swaps, key=lambda swap: -swap.priority)


def _with_unknown_word(search: Search, place: Place) -> Input:
    (field, position), original = place, search.space.original
    reserved = search.screen.clean.model.reserved
    own = (each for each in UNKNOWN_WORDS if reserved and reserved.fullmatch(each))
    words = search.space.rules.language.words(original.field(field))
    word = words[min(position, len(words) - 1)]  # An insertion may come after the last word.
    return original.edited([Edit(field, word.start, word.end, next(own, UNKNOWN_WORDS[0]))])


def _probabilities(search: Search, inputs: Sequence[Input]) -> Requests[list[float]]:
    found: list[float] = []
    for batch in in_batches(inputs, ROUND_SIZE):
        found += [_probability(search, score) for score in (yield Probe(batch))]
    return found


def _probability(search: Search, score: Score) -> float:
    """Of the clean label. For other tasks and goals, the objective is read as log odds."""
    screen = search.screen
    is_of_the_label = screen.decides and screen.answer is screen.clean.reply.answer
    if score.log_prob is not None and is_of_the_label and screen.clean.model.task.has_labels:
        return math.exp(score.log_prob)
    return 1 / (1 + math.exp(min(score.objective, LARGEST_EXPONENT)))


def _any_breaks(candidates: Sequence[Candidate]) -> Requests[bool]:
    for batch in in_batches(candidates, ROUND_SIZE):
        if any(score.broken for score in (yield Try(batch))):
            return True
    return False
