"""The default search: estimates rank the moves, and small rounds of real queries decide."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import combinations, islice
from statistics import NormalDist

import numpy as np

from seqfool.attacks.climb import Step, shrink
from seqfool.attacks.methods.guided.belief import Belief, Moves
from seqfool.attacks.methods.guided.by_gradient import from_gradients
from seqfool.attacks.methods.guided.by_probe import (
    Shares,
    from_probes,
    last_word_options,
    probe_words,
)
from seqfool.attacks.methods.guided.efforts import EFFORTS
from seqfool.attacks.methods.guided.options import Option
from seqfool.attacks.protocol import MAX_SWEEP, REFUSED, Score, Search, Steps, Sweep, Try
from seqfool.core.edits import Edit
from seqfool.core.goals.answers import OtherAnswer
from seqfool.core.space import Candidate

OPTIMISM = 1.5
NEAR_THE_BEST = 0.3
EDITS_OF_A_HARD_ROW, HARD_ROW_QUERIES = 3, 20
"""Few rows get this far, so searching them harder costs little and leaves few unbroken."""
MOST_CHOSEN_ONE_BY_ONE = 400
PILE = 3

Scored = tuple[float, tuple[Edit, ...]]
"""The objective that some moves reached together."""


@dataclass
class Node:
    """A candidate, and the search for one more edit on top of it."""

    base: Candidate
    objective: float
    options: list[Option]
    moves: Moves
    untried: list[int]
    scored: list[Scored] = field(default_factory=list)


def guided(search: Search) -> Steps[None]:
    return _Guided(search).run()


class _Guided:
    def __init__(self, search: Search) -> None:
        self.search, self.effort = search, EFFORTS[search.settings.effort]
        self.max_edits = search.settings.max_edits or 1
        self.belief = Belief()
        self.nodes: dict[tuple[Edit, ...], Node] = {}
        self.probed: Shares | None = None
        self.spares_decoding = search.goal.decoding_is_costly and self.effort.decodes == "last"
        self.scale = 0.1 * max(-search.clean_objective, 1.0)

    def run(self) -> Steps[None]:
        found = (yield from self._try_the_last_word()) or (yield from self._descend())
        smallest = None
        while found:
            bar = self.search.goal.promising if self.spares_decoding else None
            smallest = yield from shrink(self.search, found, bar)
            found = yield from self._with_one_fewer(smallest)
        if smallest and len(smallest.moves) == 1:
            return
        if self.search.settings.effort == "max":
            if min(self.search.space.size(1), self.search.remaining) <= MAX_SWEEP:
                yield Sweep(1)
            else:
                self.search.note("There are too many single edits to try them all for a proof.")
        if not smallest and self.search.settings.max_queries:
            yield from self._spend_the_rest()

    def _try_the_last_word(self) -> Steps[Candidate | None]:
        """Most edits of the last word change the next, so a gradient can often be spared."""
        search = self.search
        goal_fits = search.goal.model.task == "next_word" and isinstance(search.goal, OtherAnswer)
        if self.effort.gradients > 1 or not goal_fits or search.remaining < 4 * self.effort.round:
            return None
        options = last_word_options(search, self.effort.round)
        candidates = [self._candidate(option.moves) for option in options]
        scores = yield Try(candidates)
        return next((c for c, s in zip(candidates, scores, strict=True) if s.broken), None)

    def _candidate(self, moves: tuple[Edit, ...]) -> Candidate:
        """Of moves that are known to be legal together."""
        candidate = self.search.space.build(moves)
        assert candidate
        return candidate

    def _descend(self) -> Steps[Candidate | None]:
        """Add the best edit found, again and again, until one succeeds."""
        objective, base = self.search.clean_objective, self.search.space.clean
        while edits_left := self.max_edits - len(base.moves):
            node = yield from self._node(base, objective)
            share = self.search.share(min(edits_left, 3))
            least, most, worth = self.effort.least, self.effort.most, self.effort.worth
            if self.spares_decoding:
                most = least
            elif len(base.moves) >= EDITS_OF_A_HARD_ROW:
                least, most = max(least, HARD_ROW_QUERIES), max(most, HARD_ROW_QUERIES)
            if edits_left == 1:
                # With no edit to follow, giving up is failing: poorer prospects are worth a try.
                most, worth = 4 * most, worth / 25
            found = yield from self._explore(node, min(least, share), min(most, share), worth)
            if found or not node.scored:
                return found
            objective, moves = max(node.scored, key=lambda pair: pair[0])
            base = self._candidate(moves)
            if self.spares_decoding:
                score, base = yield from self._stack(node)
                if score.broken or score == REFUSED:
                    return base if score.broken else None
                objective = score.objective
        return None

    def _stack(self, node: Node) -> Steps[tuple[Score, Candidate]]:
        """Pile up the best edit of each word, decoding only once success looks likely.

        To ruin a long output takes several words anyway, so one round can find them all.
        """
        word_of = {option.moves: option.traits[0] for option in node.options}
        best: dict[Hashable, tuple[Edit, ...]] = {}
        for _, moves in sorted(node.scored, key=lambda pair: -pair[0]):
            best.setdefault(word_of[moves], moves)
        score, pile = REFUSED, node.base
        for moves in list(best.values())[: min(PILE, self.max_edits - len(pile.moves))]:
            added = Counter(moves) - Counter(node.base.moves)
            if higher := self.search.space.build((*pile.moves, *added)):
                is_last = len(higher.moves) == self.max_edits
                (new,) = yield Try([higher], -math.inf if is_last else self.search.goal.promising)
                if new.broken or new.objective > score.objective:
                    score, pile = new, higher
                if new.broken:
                    break
        return score, pile

    def _with_one_fewer(self, found: Candidate) -> Steps[Candidate | None]:
        """Search again from the best strings that are two edits short of `found`."""
        size = len(found.moves) - 2
        if size < 0 or not self.effort.beam:
            return None
        starts: list[Scored] = [(self.search.clean_objective, ())]
        if size:
            legal = filter(None, map(self.search.space.build, _without_two(found.moves)))
            parts = list(islice(legal, 2 * self.effort.round))[::-1]
            tried = zip((yield Try(parts)), parts, strict=True)
            starts = [(score.objective, part.moves) for score, part in tried if score != REFUSED]
            earlier = (node for node in self.nodes.values() if len(node.base.moves) == size - 1)
            starts += [pair for node in earlier for pair in node.scored]
            starts = [pair for pair in dict.fromkeys(starts) if pair[1] not in self.nodes]
        for objective, moves in _varied(starts)[: self.effort.beam]:
            node = yield from self._node(self._candidate(moves), objective)
            least = self.effort.round if size else 0
            if smaller := (
                yield from self._explore(node, least, self.effort.most // 2, self.effort.worth)
            ):
                return smaller
        return None

    def _spend_the_rest(self) -> Steps[None]:
        """A budget that the user set is not left unspent while there is no success."""
        node = max(self.nodes.values(), key=lambda each: (bool(each.options), each.objective))
        self.spares_decoding = False
        found = yield from self._explore(node, 0, MOST_CHOSEN_ONE_BY_ONE, 0)
        if not found:
            step = Step.within_share(self.search, node.base, 1)
            slots = self.search.space.open_slots(node.base)
            self.search.random.shuffle(slots)
            yield from step.attempt(move for slot in slots for move in slot.edits())
            found = step.best if step.score.broken else None
        if found:
            yield from shrink(self.search, found)

    def _node(self, base: Candidate, objective: float) -> Steps[Node]:
        if base.moves not in self.nodes:
            options = yield from self._options(base)
            number = self.belief.number
            moves = Moves(
                np.full(len(options), number(base.moves)),
                np.array([[number(trait) for trait in option.traits] for option in options]),
                np.array([option.features for option in options]),
                np.array([option.prior for option in options]),
            )
            untried = list(range(len(options)))
            self.nodes[base.moves] = Node(base, objective, options, moves, untried)
        return self.nodes[base.moves]

    def _options(self, base: Candidate) -> Steps[list[Option]]:
        search = self.search
        if search.has_gradients:
            return (yield from from_gradients(search, base, self.effort))
        if self.probed is None:
            self.probed = yield from probe_words(search)
        return from_probes(search, base, self.probed, self.effort)

    def _explore(
        self, node: Node, least: float, most: float, worth: float
    ) -> Steps[Candidate | None]:
        needed = self._squash(max(-node.objective, 0.0))
        earlier = self.search.work
        while node.untried and (spent := self.search.work - earlier) < most:
            count = int(min(self.effort.round, most - spent))
            picks = self.belief.choose(node.moves, node.untried, count, OPTIMISM)
            chance = max(NormalDist().cdf((mean - needed) / spread) for _, mean, spread in picks)
            if spent >= least and chance < worth:
                break
            rows = [row for row, _, _ in picks]
            candidates = [self._candidate(node.options[row].moves) for row in rows]
            scores = yield Try(candidates, self._worth_decoding(node))
            gains = [self._squash(score.objective - node.objective) for score in scores]
            self.belief.observe(node.moves[rows], np.array(gains))
            node.untried = [row for row in node.untried if row not in rows]
            broken = [(s.objective, c) for s, c in zip(scores, candidates, strict=True) if s.broken]
            if broken:
                return max(broken, key=lambda pair: pair[0])[1]
            tried = zip(scores, candidates, strict=True)
            node.scored += [(s.objective, c.moves) for s, c in tried if s != REFUSED]
        if node.scored and not self.spares_decoding and self._worth_decoding(node) is not None:
            _, moves = max(node.scored, key=lambda pair: pair[0])
            best = self._candidate(moves)
            return best if (yield Try([best], decode_above=-math.inf))[0].broken else None
        return None

    def _worth_decoding(self, node: Node) -> float | None:
        if not self.search.goal.decoding_is_costly or self.effort.decodes == "all":
            return None
        if self.spares_decoding:
            return math.inf
        return max((objective for objective, _ in node.scored), default=-math.inf) - NEAR_THE_BEST

    def _squash(self, gain: float) -> float:
        """Gains have a heavy tail. On this scale, the effects of word and of move add up."""
        return min(max(math.asinh(gain / self.scale), -1.0), 4.0)


def _without_two(moves: tuple[Edit, ...]) -> Iterator[tuple[Edit, ...]]:
    """Each way to leave out two of `moves`, the earliest two first."""
    for first, second in combinations(range(len(moves)), 2):
        yield moves[:first] + moves[first + 1 : second] + moves[second + 1 :]


def _varied(starts: list[Scored]) -> list[Scored]:
    """Best first, with one string for each rough set of places edited."""
    best: dict[Hashable, Scored] = {}
    for objective, moves in sorted(starts, key=lambda pair: -pair[0]):
        places = tuple((move.field, move.start // 4) for move in moves)
        best.setdefault(places, (objective, moves))
    return list(best.values())
