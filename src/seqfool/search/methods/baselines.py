"""The control: edits drawn at random, with no use made of any score.

Draws are uniform, or follow the likelihoods where every edit has one.

Charmer (Abad Rocamora et al. 2024): probe each position, then try the alphabet at the best.

HotFlip (Ebrahimi et al. 2018): rank the edits by first-order gain, then score them exactly.

Probability weighted word saliency (Ren et al. 2019): the reference for synonyms.

1. Each word's best substitute is the one that takes the most from the answer's probability.
2. A word's saliency is the probability that is lost when the word is made unknown.
3. Words are ranked by that first loss times the softmax of the saliencies, and replaced in turn.

The paper also swaps names for the commonest names of other classes in the training data. That
changes the meaning, and is left out.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from seqfool.core.edits import Candidate, Slot
from seqfool.core.inputs import Edit, Input, in_order
from seqfool.core.utils import in_batches
from seqfool.search.methods.climb import NextEdit, climb
from seqfool.search.protocol import REFUSED, Method, Probe, Requests, Score, Search, Try
from seqfool.search.sites import sensitive_sites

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


POSITIONS = 20
WORDS_A_POSITION = 100
"""When whole words are edited, only this many of the commonest are tried at a position."""
PROBES_A_ROUND = 256
CHARACTERS_A_ROUND = 5_000_000
"""A long text's strings are scored a few at a time, so that memory stays bounded."""


class Charmer(Method):
    default_max_queries = None
    name = "charmer"

    def run(self, search: Search) -> Requests[None]:
        space, base = search.space, search.space.clean
        round_size = max(1, CHARACTERS_A_ROUND // space.original.length())
        for _ in range(search.max_edits):
            positions: dict[tuple[str, int, bool], list[Slot]] = {}
            for slot in space.open_slots(base):
                position = (slot.field, slot.position, slot.kind == "insert")
                positions.setdefault(position, []).append(slot)
            groups = list(positions.values())
            if len(groups) > POSITIONS:
                probes = (_blanked(space.original, base, slots[0]) for slots in groups)
                objectives: list[float] = []
                for batch in in_batches(probes, min(PROBES_A_ROUND, round_size)):
                    objectives += [score.objective for score in (yield Probe(batch))]
                best = sorted(range(len(groups)), key=lambda group: -objectives[group])[:POSITIONS]
                groups = [groups[group] for group in best]
            moves = (
                m for slots in groups for slot in slots for m in slot.edits()[:WORDS_A_POSITION]
            )
            leaders: list[tuple[float, Candidate]] = []
            for candidates in in_batches(space.extensions(base, moves), round_size):
                scores = yield Try(candidates)
                if any(score.broken for score in scores):
                    return
                tried = zip(scores, candidates, strict=True)
                allowed = [(score.objective, each) for score, each in tried if score != REFUSED]
                if allowed:
                    leaders.append(max(allowed, key=lambda pair: pair[0]))
            if not leaders:
                return
            _, base = max(leaders, key=lambda pair: pair[0])


def _blanked(original: Input, base: Candidate, slot: Slot) -> Input:
    """The paper's probe: a space in the position, or nothing where a space is."""
    old = original.field(slot.field)[slot.start : slot.end]
    blank = Edit(slot.field, slot.start, slot.end, "" if old == " " else " ")
    probe = original.edited(in_order((*base.moves, blank)))
    return probe if probe.text.strip() else base.input


class HotFlip(Method):
    needs_gradients = True
    name = "hotflip"

    def run(self, search: Search) -> Requests[None]:
        from seqfool.search.embedding_deltas import EmbeddingDeltas

        def propose(next_edit: NextEdit) -> Requests[None]:
            gradient_result = yield search.objective_gradient(next_edit.base)
            sites = sensitive_sites(
                search.space.open_slots(next_edit.base), next_edit.base, gradient_result
            )
            deltas = EmbeddingDeltas(list(chain(*sites.values())), next_edit.base, gradient_result)
            ranked = deltas.along(gradient_result.gradients[0]).argsort(
                descending=True, stable=True
            )
            yield from next_edit.attempt(map(deltas.edit, ranked.tolist()))

        return climb(search, propose)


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
