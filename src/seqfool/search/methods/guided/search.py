"""The guided search of one row: add the best edit until one succeeds, then seek fewer."""

import math
from collections.abc import Hashable, Iterator
from itertools import combinations, islice
from statistics import NormalDist

import numpy as np

from seqfool.core.edits import Candidate
from seqfool.core.inputs import Edit
from seqfool.search.methods.climb import NextEdit, shrink
from seqfool.search.methods.guided.efforts import Effort
from seqfool.search.methods.guided.state import (
    OF_TYPOS,
    Belief,
    Estimator,
    Node,
    Option,
    Scored,
    Shares,
    from_probes,
    last_word_options,
    probe_words,
    squashed,
)
from seqfool.search.protocol import REFUSED, Requests, Score, Search, Sweep, Try
from seqfool.search.sweeps import MAX_SWEEP

NEAR_THE_BEST = 0.3
"""A candidate is worth decoding if its objective is within this of the best so far."""
EDITS_OF_A_HARD_ROW = 3
"""Few rows get this far, so searching them harder costs little and leaves few unbroken."""
MOST_CHOSEN_ONE_BY_ONE = 400
"""Of a leftover budget, this many queries are chosen by the estimates and the rest at random."""
MOST_EDITS_COMBINED = 3


class GuidedSearch:
    def __init__(self, search: Search, effort: Effort, max_edits: int | None = None) -> None:
        self.search, self.effort = search, effort
        self.max_edits = max_edits or search.max_edits
        self.belief = Belief(OF_TYPOS)
        self.nodes: dict[tuple[Edit, ...], Node] = {}
        self.probed: Shares | None = None
        self.spares_decoding = search.screen.decoding_is_costly and self.effort.decodes == "last"
        """Whether candidates are only ranked, and just the best of each edit is decoded."""
        self.scale = 0.1 * max(-search.clean_objective, 1.0)

    def run(self) -> Requests[None]:
        found = (yield from self._try_the_last_word()) or (yield from self.descend())
        if not found and (second_try := self._second_try()):
            return (yield from GuidedSearch(self.search, second_try).run())
        smallest = None
        while found:
            smallest = yield from self._shrink(found)
            found = yield from self._with_one_fewer(smallest)
        if smallest and len(smallest.moves) == 1:
            return
        if self.effort.sweeps:
            if min(self.search.space.size(1), self.search.remaining) <= MAX_SWEEP:
                yield Sweep(1)
            else:
                self.search.note("There are too many single edits to try them all for a proof.")
        if not smallest and self.search.max_queries:
            yield from self._spend_the_rest()

    def _second_try(self) -> Effort | None:
        """None where few edits are allowed, since most rows then fail, or few queries are left."""
        effort, edits = self.effort.second_try, self.max_edits
        if effort and edits > EDITS_OF_A_HARD_ROW:
            return effort if self.search.remaining >= edits * effort.min_queries else None
        return None

    def _shrink(self, found: Candidate) -> Requests[Candidate]:
        decode_above = self.search.screen.promising if self.spares_decoding else None
        return shrink(self.search, found, decode_above)

    def _try_the_last_word(self) -> Requests[Candidate | None]:
        """Try this before any gradient, since most edits of the last word change the next word."""
        search = self.search
        goal_fits = search.screen.favours_the_last_word
        if (
            self.effort.gradients > 1
            or not goal_fits
            or search.remaining < 4 * self.effort.round_size
        ):
            return None
        options = last_word_options(search, self.effort.round_size)
        candidates = [self._candidate(option.moves) for option in options]
        scores = yield Try(candidates)
        return next((c for c, s in zip(candidates, scores, strict=True) if s.broken), None)

    def _candidate(self, moves: tuple[Edit, ...]) -> Candidate:
        """The candidate for moves that are already known to be legal together."""
        candidate = self.search.space.build(moves)
        assert candidate
        return candidate

    def descend(self) -> Requests[Candidate | None]:
        """Add the best edit found, again and again, until one succeeds."""
        objective, base = self.search.clean_objective, self.search.space.clean
        while edits_left := self.max_edits - len(base.moves):
            effort = self._effort_at(base)
            node = yield from self._node(base, objective, effort)
            share = self.search.share(min(edits_left, 3))
            found = yield from self._explore(
                node,
                min(effort.min_queries, share),
                min(effort.max_queries, share),
                effort.min_chance,
                effort.optimism,
            )
            if found or not node.scored:
                return found
            objective, moves = max(node.scored, key=lambda pair: pair[0])
            if base.moves and effort.gives_up(objective - node.objective, -objective):
                return None
            base = self._candidate(moves)
            if self.spares_decoding:
                score, base = yield from self._combine_best_edits(node)
                if score.broken or score == REFUSED:
                    return base if score.broken else None
                objective = score.objective
        return None

    def _effort_at(self, base: Candidate) -> Effort:
        """For the edit that is added to `base`."""
        effort = self.effort
        if self.spares_decoding:
            effort = effort._replace(max_queries=effort.min_queries)
        elif len(base.moves) >= EDITS_OF_A_HARD_ROW:
            effort = effort.for_a_hard_row()
        if len(base.moves) + 1 == self.max_edits:
            return effort.for_the_last_edit(self.search.space.size(1))
        return effort

    def _combine_best_edits(self, node: Node) -> Requests[tuple[Score, Candidate]]:
        """Combine the best edits of up to three words, and decode only once success looks likely.

        Ruining a long output takes edits in several words anyway, so one round can find them all.
        """
        score, combined = REFUSED, node.base
        room = min(MOST_EDITS_COMBINED, self.max_edits - len(combined.moves))
        for moves in node.best_of_each_word()[:room]:
            if larger := self.search.space.build((*combined.moves, *node.added(moves))):
                is_last = len(larger.moves) == self.max_edits
                (new,) = yield Try([larger], -math.inf if is_last else self.search.screen.promising)
                if new.broken or new.objective > score.objective:
                    score, combined = new, larger
                if new.broken:
                    break
        return score, combined

    def _with_one_fewer(self, found: Candidate) -> Requests[Candidate | None]:
        """Search again from the best strings that are two edits short of `found`."""
        size = len(found.moves) - 2
        if size < 0 or not self.effort.beam:
            return None
        starts: list[Scored] = [(self.search.clean_objective, ())]
        if size:
            legal = filter(None, map(self.search.space.build, _without_two(found.moves)))
            parts = list(islice(legal, 2 * self.effort.round_size))[::-1]
            tried = zip((yield Try(parts)), parts, strict=True)
            starts = [(score.objective, part.moves) for score, part in tried if score != REFUSED]
            earlier = (node for node in self.nodes.values() if len(node.base.moves) == size - 1)
            starts += [pair for node in earlier for pair in node.scored]
            starts = [pair for pair in dict.fromkeys(starts) if pair[1] not in self.nodes]
        for objective, moves in _varied(starts)[: self.effort.beam]:
            node = yield from self._node(self._candidate(moves), objective, self.effort)
            min_queries = self.effort.round_size if size else 0
            if smaller := (
                yield from self._explore(
                    node,
                    min_queries,
                    self.effort.max_queries // 2,
                    self.effort.min_chance,
                    self.effort.optimism,
                )
            ):
                return smaller
        return None

    def _spend_the_rest(self) -> Requests[None]:
        """If nothing has succeeded, use up the budget that the user set."""
        node = max(self.nodes.values(), key=lambda each: (bool(each.options), each.objective))
        self.spares_decoding = False
        found = yield from self._explore(node, 0, MOST_CHOSEN_ONE_BY_ONE, 0, self.effort.optimism)
        if not found:
            next_edit = NextEdit.within_share(self.search, node.base, 1)
            slots = self.search.space.open_slots(node.base)
            self.search.random.shuffle(slots)
            yield from next_edit.attempt(move for slot in slots for move in slot.edits())
            found = next_edit.best if next_edit.score.broken else None
        if found:
            yield from shrink(self.search, found)

    def _node(self, base: Candidate, objective: float, effort: Effort) -> Requests[Node]:
        if base.moves not in self.nodes:
            options = yield from self._options(base, effort)
            node = Node(base, objective, effort, [], self.belief.moves_of(base, []), [])
            if effort.estimate_rounds and options:
                node.estimator = Estimator(self.search, base, objective, options, self.scale)
            else:
                node.add(options, self.belief.moves_of(base, options))
            self.nodes[base.moves] = node
        return self.nodes[base.moves]

    def _options(self, base: Candidate, effort: Effort) -> Requests[list[Option]]:
        search = self.search
        if search.has_gradients:
            from seqfool.search.methods.guided.gradient_priors import from_gradients

            return (yield from from_gradients(search, base, effort))
        if self.probed is None:
            self.probed = yield from probe_words(search)
        return from_probes(search, base, self.probed, effort)

    def _explore(
        self, node: Node, min_queries: float, max_queries: float, min_chance: float, optimism: float
    ) -> Requests[Candidate | None]:
        """Score the node's most promising moves, a round at a time. Returns a success, if any."""
        needed = self._squash(max(-node.objective, 0.0))
        earlier = self.search.work
        if found := (yield from self._estimate(node, earlier + max_queries)):
            return found
        while node.untried and (spent := self.search.work - earlier) < max_queries:
            # Larger rounds would run faster, but they need more queries to find a rare success.
            count = int(min(self.effort.round_size, max_queries - spent))
            picks = self.belief.choose(node.moves, node.untried, count, optimism)
            chance = max(
                NormalDist().cdf((mean - needed) / deviation) for _, mean, deviation in picks
            )
            if spent >= min_queries and chance < min_chance:
                break
            if found := (yield from self._score(node, [row for row, _, _ in picks])):
                return found
        if node.scored and not self.spares_decoding and self._decode_above(node) is not None:
            _, moves = max(node.scored, key=lambda pair: pair[0])
            best = self._candidate(moves)
            return best if (yield Try([best], decode_above=-math.inf))[0].broken else None
        return None

    def _estimate(self, node: Node, most_work: float) -> Requests[Candidate | None]:
        """Give the node its options, and try the best after each round. Often one round does."""
        estimator, effort = node.estimator, node.effort
        node.estimator = None
        if not estimator:
            return None
        for done in range(effort.estimate_rounds + effort.rounds_if_promising):
            is_wanted = done < effort.estimate_rounds or node.is_promising()
            if not (is_wanted and estimator.untried):
                break
            options = yield from estimator.next_round(effort)
            node.add(options, self.belief.moves_of(node.base, options))
            rows = [row for row in estimator.worth_trying(effort) if row in node.untried]
            rows = rows[: int(max(most_work - self.search.work, 0))]
            if rows and (found := (yield from self._score(node, rows))):
                return found
        return None

    def _score(self, node: Node, rows: list[int]) -> Requests[Candidate | None]:
        candidates = [self._candidate(node.options[row].moves) for row in rows]
        scores = yield Try(candidates, self._decode_above(node))
        gains = [self._squash(score.objective - node.objective) for score in scores]
        self.belief.observe(node.moves[rows], np.array(gains))
        node.untried = [row for row in node.untried if row not in rows]
        tried = list(zip(scores, candidates, strict=True))
        if broken := [(s.objective, c) for s, c in tried if s.broken]:
            return max(broken, key=lambda pair: pair[0])[1]
        node.scored += [(s.objective, c.moves) for s, c in tried if s != REFUSED]
        return None

    def _decode_above(self, node: Node) -> float | None:
        """The objective above which a round's best candidate is decoded. None decodes them all."""
        if not self.search.screen.decoding_is_costly or self.effort.decodes == "all":
            return None
        if self.spares_decoding:
            return math.inf
        return max((objective for objective, _ in node.scored), default=-math.inf) - NEAR_THE_BEST

    def _squash(self, gain: float) -> float:
        return squashed(gain, self.scale)


def _without_two(moves: tuple[Edit, ...]) -> Iterator[tuple[Edit, ...]]:
    """Each way to leave out two of `moves`, the earliest two first."""
    for first, second in combinations(range(len(moves)), 2):
        yield moves[:first] + moves[first + 1 : second] + moves[second + 1 :]


def _varied(starts: list[Scored]) -> list[Scored]:
    """The starting points, best first, keeping one of those that edit about the same places."""
    best: dict[Hashable, Scored] = {}
    for objective, moves in sorted(starts, key=lambda pair: -pair[0]):
        places = tuple((move.field, move.start // 4) for move in moves)
        best.setdefault(places, (objective, moves))
    return list(best.values())
