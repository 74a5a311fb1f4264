"""These baselines need no gradients: random edits, Charmer, PWWS and exhaustive search."""

import math
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter

from seqfool.core.capabilities import ModelVocabulary
from seqfool.core.edits import Candidate, Slot
from seqfool.core.inputs import Edit, Input, in_order
from seqfool.core.utils import in_batches
from seqfool.edits.rewrite_space import has_rewrites
from seqfool.search.methods.greedy import GreedyStep
from seqfool.search.methods.guided import GuidedSearch
from seqfool.search.methods.guided.efforts import APPROXIMATING_EFFORTS
from seqfool.search.protocol import REFUSED, Method, Probe, Requests, Score, Search, Try, TryAll

PATIENCE = 300
"""This many draws in a row may be illegal or repeats."""
MOST_FREE_DRAWS = 2000
"""This many draws in a row may cost no query, because they look like earlier ones to the model."""
MOST_EMPTY_DISTANCES = 10
"""Stop once this many edit counts in a row gave nothing to try: the text has no room for more."""

POSITIONS = 20
WORDS_A_POSITION = 100
"""When Charmer edits whole words, it tries only this many of the commonest at a position."""
ROUND_SIZE = 256
CHARACTERS_A_ROUND = 5_000_000
"""A long text's strings are scored a few at a time, so that memory stays bounded."""

UNKNOWN_WORDS = ("[UNK]", "<unk>")
LARGEST_EXPONENT = 700
FEWEST_STRINGS_TO_GUIDE = 300

Place = tuple[str, int]
"""A place is a field, and the index of a word in it."""


class RandomEdits(Method):
    """The control uses no score, and splits its budget evenly over one edit, two, and so on."""

    name = "random"
    takes_rewrites = True

    def run(self, search: Search) -> Requests[None]:
        last_fruitful, most = 0, search.max_edits
        if has_rewrites(search.space.rules):  # No queries are kept for more than the row can take.
            most = min(most, len(search.space.slots))
        for distance in range(1, most + 1):
            step = GreedyStep(search, search.space.clean, most - distance + 1)
            earlier = search.work
            yield from step.try_candidates(_draws(search, distance))
            if search.work > earlier:
                last_fruitful = distance
            if step.score.broken or distance - last_fruitful == MOST_EMPTY_DISTANCES:
                return


def _draws(search: Search, distance: int) -> Iterator[Candidate]:
    """Draw distinct candidates of `distance` edits, until new ones become too hard to find."""
    space = search.space
    if distance == 1 and space.size(1) <= search.remaining:
        yield from space.extensions(space.clean, space.shuffled_moves(search.random))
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


class Charmer(Method):
    """Charmer (Abad Rocamora et al. 2024) probes each position, and tries all edits at the best."""

    name = "charmer"
    default_max_queries = None

    def run(self, search: Search) -> Requests[None]:
        space, base = search.space, search.space.clean
        round_size = max(1, CHARACTERS_A_ROUND // space.original.length())
        for _ in range(search.max_edits):
            slots = yield from _slots_at_best_positions(search, base, min(ROUND_SIZE, round_size))
            moves = (move for slot in slots for move in slot.edits()[:WORDS_A_POSITION])
            leaders: list[tuple[float, Candidate]] = []
            for candidates in in_batches(space.extensions(base, moves), round_size):
                scores = yield Try(candidates)
                if any(score.broken for score in scores):
                    return
                tried = zip(scores, candidates, strict=True)
                if allowed := [(s.objective, each) for s, each in tried if s != REFUSED]:
                    leaders.append(max(allowed, key=itemgetter(0)))
            if not leaders:
                return
            _, base = max(leaders, key=itemgetter(0))


def _slots_at_best_positions(search: Search, base: Candidate, size: int) -> Requests[list[Slot]]:
    positions: dict[tuple[str, int, bool], list[Slot]] = {}
    for slot in search.space.open_slots(base):
        positions.setdefault((slot.field, slot.position, slot.kind == "insert"), []).append(slot)
    groups = list(positions.values())
    if len(groups) > POSITIONS:
        probes = (_blanked(search.space.original, base, slots[0]) for slots in groups)
        scores = yield from _probe(probes, size)
        best = sorted(range(len(groups)), key=lambda group: -scores[group].objective)
        groups = [groups[group] for group in best[:POSITIONS]]
    return [slot for slots in groups for slot in slots]


def _probe(inputs: Iterable[Input], size: int) -> Requests[list[Score]]:
    scores: list[Score] = []
    for batch in in_batches(inputs, size):
        scores += yield Probe(batch)
    return scores


def _blanked(original: Input, base: Candidate, slot: Slot) -> Input:
    """Return the paper's probe: a space in the position, or nothing where a space is."""
    old = original.field(slot.field)[slot.start : slot.end]
    blank = Edit(slot.field, slot.start, slot.end, "" if old == " " else " ")
    probe = original.edited(in_order((*base.moves, blank)))
    return probe if probe.text.strip() else base.input


class Pwws(Method):
    """Probability weighted word saliency (Ren et al. 2019) is the reference for synonyms.

    1. Each word's best substitute is the one that takes the most from the answer's probability.
    2. A word's saliency is the probability that is lost when the word is made unknown.
    3. Words are replaced in the order of that first loss times the softmax of the saliencies.

    The paper also swaps names for those of other classes. That changes the meaning, so is left out.
    """

    name = "pwws"
    default_max_queries = None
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
        for move in (yield from _ranked(search, singles)):
            if len(base.moves) == search.max_edits:
                break
            if candidate := space.build((*base.moves, move)):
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


def _ranked(search: Search, singles: dict[Place, list[Candidate]]) -> Requests[list[Edit]]:
    """Return each word's best substitution, ranked by H of the paper's equation 7."""
    if not singles:
        return []
    probes = [search.space.original, *(_with_unknown_word(search, place) for place in singles)]
    edited = [each.input for candidates in singles.values() for each in candidates]
    scores = yield from _probe([*probes, *edited], ROUND_SIZE)
    clean, *found = (_probability(search, score) for score in scores)
    after_moves, priorities = iter(found[len(singles) :]), {}
    for candidates, unknown in zip(singles.values(), found, strict=False):
        losses = {each.moves[0]: clean - next(after_moves) for each in candidates}
        best = max(losses, key=losses.__getitem__)
        # The softmax's denominator is the same for every word, and leaves the order as it is.
        priorities[best] = math.exp(clean - unknown) * losses[best]
    return sorted(priorities, key=lambda move: -priorities[move])


def _with_unknown_word(search: Search, place: Place) -> Input:
    (field, position), original = place, search.space.original
    reserved = ModelVocabulary.of(search.screen.clean.model).reserved
    own = (each for each in UNKNOWN_WORDS if reserved and reserved.fullmatch(each))
    words = search.space.rules.language.words(original.field(field))
    word = words[min(position, len(words) - 1)]  # An insertion may come after the last word.
    return original.edited([Edit(field, word.start, word.end, next(own, UNKNOWN_WORDS[0]))])


def _probability(search: Search, score: Score) -> float:
    """Return the clean label's probability. For other goals, read the objective as log odds."""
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


class Exhaustive(Method):
    """Find the optimum, by trying every string of one edit, then of two, and so on."""

    name = "exhaustive"
    default_max_edits = 1
    default_max_queries = None
    allows_bfloat16 = takes_rewrites = True

    def run(self, search: Search) -> Requests[None]:
        search.enumerator.require_feasible(search.max_edits, search.remaining)
        is_long = search.space.size(1) >= FEWEST_STRINGS_TO_GUIDE
        is_long &= not has_rewrites(search.space.rules)
        # One edit is the fewest, so a lucky find spares the rest. Capped queries are all kept.
        if is_long and search.has_approximate_scores and not search.max_queries:
            guided = GuidedSearch(search, APPROXIMATING_EFFORTS["medium"], max_edits=1)
            if (yield from guided.add_edits()):
                return
        for distance in range(1, search.max_edits + 1):
            if (yield TryAll(distance)):
                return
