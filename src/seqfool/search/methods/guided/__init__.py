"""The default search is greedy: it adds the best edit until one succeeds, and then seeks fewer.

Priors rank the moves, and small rounds of real queries update that ranking and decide. A model
that gives only labels has a search of its own, in label_only.py. Approximate scores can mislead, so
at low and medium effort a row that withstands many edits is searched again without them.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations, islice
from operator import itemgetter
from statistics import NormalDist, fmean

from seqfool.core.edits import Candidate
from seqfool.core.inputs import Edit
from seqfool.edits.rewrite_space import has_rewrites
from seqfool.search.methods.greedy import GreedyStep, drop_needless_edits, try_every_edit
from seqfool.search.methods.guided import efforts, priors
from seqfool.search.methods.guided.efforts import Effort
from seqfool.search.methods.guided.label_only import LabelOnlySearch
from seqfool.search.methods.guided.posterior import (
    SYNONYM_KERNEL,
    TYPO_KERNEL,
    GaussianProcess,
    Neighbourhood,
    Scored,
    squashed,
)
from seqfool.search.methods.rewrites import RewriteSearch
from seqfool.search.protocol import (
    REFUSED,
    Approximate,
    Method,
    Requests,
    Score,
    Search,
    Try,
)

NEAR_THE_BEST = 0.3
"""A candidate is worth decoding if its objective is within this of the best so far."""
EDITS_OF_A_HARD_ROW = 3
"""Few rows get this far, so searching them harder costs little and leaves few unbroken."""
MOST_CHOSEN_ONE_BY_ONE = 400
"""Of a leftover budget, this many queries are chosen by the posterior and the rest at random."""
MOST_EDITS_COMBINED = 3
SCALES_IN_THE_BEST_GAIN = 8
LIKELY_SUCCESS = -0.3
"""Success is above zero, and an approximate score mostly falls short of the truth."""
WAY_LEFT = 0.7
"""An edit is promising if it leaves less than this share of the way to success."""

LONGEST_MEAN_LIST = 64
MOST_SUBSETS = 8
CHANCE_OF_ONE_FEWER = 0.01
"""Fewer synonyms are sought while a query's chance of a success is above this."""
REVISIONS = 3
WORTH_REVISING = 0.3
"""A failed choice of synonyms is revised if at most this share of the way to success is left."""

Moves = tuple[Edit, ...]


@dataclass(frozen=True)
class Guided(Method):
    effort: str = "medium"
    name = "guided"
    option_names = ("effort",)
    allows_bfloat16 = takes_rewrites = True
    default_max_queries = None

    def run(self, search: Search) -> Requests[None]:
        space, table = search.space, efforts.EFFORTS
        if has_rewrites(space.rules):
            return RewriteSearch(search, self.effort).run()
        if search.sees_only_labels and search.lessons is not None:
            return LabelOnlySearch(search, efforts.LABEL_EFFORTS[self.effort]).run()
        if (
            space.rules.unit == "word"
            and not space.rules.word_source
            and fmean(len(slot.replacements) for slot in space.slots) <= LONGEST_MEAN_LIST
            and search.has_gradients
            and not search.screen.decoding_is_costly
        ):
            return SynonymSearch(search, efforts.SYNONYM_EFFORTS[self.effort]).run()
        if search.has_approximate_scores:
            is_long = space.original.length() >= efforts.LONG_TEXT
            table = efforts.EFFORTS_ON_LONG_TEXT if is_long else efforts.APPROXIMATING_EFFORTS
        return GuidedSearch(search, table[self.effort]).run()


class GuidedSearch:
    kernel = TYPO_KERNEL

    def __init__(self, search: Search, effort: Effort, max_edits: int | None = None) -> None:
        self.search, self.space, self.effort = search, search.space, effort
        self.max_edits = max_edits or search.max_edits
        self.process = GaussianProcess(self.kernel)
        self.visited: dict[Moves, Neighbourhood] = {}
        self.saliencies: dict[Hashable, float] | None = None
        self.spares_decoding = search.screen.decoding_is_costly and effort.decodes == "last"
        """If true, candidates are only ranked, and just the best of each edit is decoded."""
        self.scale = 0.1 * max(-search.clean_objective, 1.0)

    def run(self) -> Requests[None]:
        search, second_try = self.search, self.effort.second_try
        found = (yield from self._try_the_last_word()) or (yield from self.add_edits())
        # Where few edits are allowed most rows fail, and a second try would be wasted on them.
        is_hard = not found and self.max_edits > EDITS_OF_A_HARD_ROW
        if is_hard and second_try and search.remaining >= self.max_edits * second_try.min_queries:
            return (yield from GuidedSearch(search, second_try).run())
        smallest = None
        while found:
            smallest = yield from self._drop_needless_edits(found)
            found = yield from self._with_one_fewer(smallest)
        if smallest and len(smallest.moves) == 1:
            return
        if self.effort.tries_every_edit:
            yield from try_every_edit(search)
        if not smallest and search.max_queries:
            yield from self._spend_the_rest()

    def _try_the_last_word(self) -> Requests[Candidate | None]:
        """Try this before any gradient, since most edits of the last word change the next word."""
        search, clean, count = self.search, self.space.clean, self.effort.round_size
        is_cheap = self.effort.gradients == 1 and search.remaining >= 4 * count
        if not (is_cheap and search.screen.favours_the_last_word):
            return None
        word = priors.regions_of(self.space, clean)[-1]
        moves = (each for each in priors.random_moves(search, clean, word, 0) if not each.prior)
        proposals = priors.proposals(self.space, clean, [(word, moves)], 1, count)
        candidates = [self._candidate(each.moves) for each in proposals]
        scores = yield Try(candidates)
        return next((c for c, s in zip(candidates, scores, strict=True) if s.broken), None)

    def add_edits(self) -> Requests[Candidate | None]:
        """Add the best edit found, again and again, until one succeeds."""
        objective, base = self.search.clean_objective, self.space.clean
        while edits_left := self.max_edits - len(base.moves):
            effort = self._effort_after(len(base.moves))
            if edits_left == 1:
                effort = effort.for_the_last_edit(self.space.size(1))
            near = yield from self._neighbourhood(base, objective, effort)
            share = self.search.share(min(edits_left, 3))
            least, most = min(effort.min_queries, share), min(effort.max_queries, share)
            effort = effort._replace(min_queries=least, max_queries=most)
            if (found := (yield from self._explore(near, effort))) or not near.scored:
                return found
            objective, moves = max(near.scored, key=itemgetter(0))
            gain = objective - near.objective
            if base.moves and effort.patience and effort.patience * gain < -objective:
                return None
            base = self._candidate(moves)
            if self.spares_decoding:
                score, base = yield from self._combine_best_edits(near)
                if score.broken or score == REFUSED:
                    return base if score.broken else None
                objective = score.objective
        return None

    def _effort_after(self, edits: int) -> Effort:
        if self.spares_decoding:
            return self.effort._replace(max_queries=self.effort.min_queries)
        return self.effort.for_a_hard_row() if edits >= EDITS_OF_A_HARD_ROW else self.effort

    def _combine_best_edits(self, near: Neighbourhood) -> Requests[tuple[Score, Candidate]]:
        """Combine the best edits of up to three words, and decode only once success looks likely.

        Ruining a long output takes edits in several words anyway, so one round can find them all.
        """
        word_of = {each.moves: each.traits[0] for each in near.proposals}
        best = _best_of_each(near.scored, word_of.__getitem__)
        score, combined = REFUSED, near.base
        for _, moves in best[: min(MOST_EDITS_COMBINED, self.max_edits - len(combined.moves))]:
            added = Counter(moves) - Counter(near.base.moves)
            if larger := self.space.build((*combined.moves, *added)):
                is_last = len(larger.moves) == self.max_edits
                (new,) = yield Try([larger], -math.inf if is_last else self.search.screen.promising)
                if new.broken or new.objective > score.objective:
                    score, combined = new, larger
                if new.broken:
                    break
        return score, combined

    def _drop_needless_edits(self, found: Candidate) -> Requests[Candidate]:
        decode_above = self.search.screen.promising if self.spares_decoding else None
        return drop_needless_edits(self.search, found, decode_above)

    def _with_one_fewer(self, found: Candidate) -> Requests[Candidate | None]:
        """Search again from the best strings that are two edits short of `found`."""
        moves, size, effort = found.moves, len(found.moves) - 2, self.effort
        if size < 0 or not effort.beam:
            return None
        starts: list[Scored] = [(self.search.clean_objective, ())]
        if size:
            pairs = combinations(range(len(moves)), 2)
            without_two = (moves[:a] + moves[a + 1 : b] + moves[b + 1 :] for a, b in pairs)
            starts = yield from _scored(self._legal(without_two, 2 * effort.round_size)[::-1])
            earlier = (near for near in self.visited.values() if len(near.base.moves) == size - 1)
            starts += [pair for near in earlier for pair in near.scored]
            starts = [pair for pair in starts if pair[1] not in self.visited]
        # Of the starts that edit about the same places, only the best is kept.
        starts = _best_of_each(starts, lambda some: tuple((m.field, m.start // 4) for m in some))
        least, most = effort.round_size if size else 0, effort.max_queries // 2
        effort = effort._replace(min_queries=least, max_queries=most)
        return (yield from self._search_from(starts[: effort.beam], effort))

    def _search_from(self, starts: list[Scored], effort: Effort) -> Requests[Candidate | None]:
        for objective, moves in starts:
            near = yield from self._neighbourhood(self._candidate(moves), objective, effort)
            if found := (yield from self._explore(near, effort)):
                return found
        return None

    def _spend_the_rest(self) -> Requests[None]:
        """Use up the budget that the user set, since nothing has succeeded."""
        near = max(self.visited.values(), key=lambda each: (bool(each.proposals), each.objective))
        self.spares_decoding, most = False, MOST_CHOSEN_ONE_BY_ONE
        effort = self.effort._replace(min_queries=0, max_queries=most, min_chance=0)
        if not (found := (yield from self._explore(near, effort))):
            step, slots = GreedyStep(self.search, near.base, 1), self.space.open_slots(near.base)
            self.search.random.shuffle(slots)
            yield from step.try_moves(move for slot in slots for move in slot.edits())
            found = step.best if step.score.broken else None
        if found:
            yield from drop_needless_edits(self.search, found)

    def _neighbourhood(
        self, base: Candidate, objective: float, effort: Effort
    ) -> Requests[Neighbourhood]:
        if base.moves not in self.visited:
            near = self.visited[base.moves] = Neighbourhood(self.process, base, objective)
            proposals = yield from self._proposals(base, effort)
            if effort.approximate_rounds:
                near.unranked = proposals
            else:
                near.add(proposals)
        return self.visited[base.moves]

    def _proposals(self, base: Candidate, effort: Effort) -> Requests[list[priors.Proposal]]:
        words: Iterable[priors.WordPriors]
        if self.search.has_gradients:
            from seqfool.search.methods.guided.gradient_priors import typo_priors

            words = yield from typo_priors(self.search, base, effort)
        else:
            if self.saliencies is None:
                self.saliencies = yield from priors.word_saliencies(self.search)
            words = priors.saliency_priors(self.search, base, self.saliencies)
        return priors.proposals(self.space, base, words, effort.words, effort.moves_a_word)

    def _explore(self, near: Neighbourhood, effort: Effort) -> Requests[Candidate | None]:
        """Score the most promising proposals, a round at a time, and return any success."""
        needed, earlier = squashed(max(-near.objective, 0.0), self.scale), self.search.work
        if near.unranked and (found := (yield from self._approximate(near, effort))):
            return found
        while near.untried and (spent := self.search.work - earlier) < effort.max_queries:
            # Larger rounds would run faster, but they need more queries to find a rare success.
            count = int(min(effort.round_size, effort.max_queries - spent))
            picks = near.choose(count, effort.exploration)
            chance = max(NormalDist().cdf((pick.mean - needed) / pick.deviation) for pick in picks)
            if spent >= effort.min_queries and chance < effort.min_chance:
                break
            if found := (yield from self._score(near, [pick.row for pick in picks])):
                return found
        if near.scored and not self.spares_decoding and self._decode_above(near) is not None:
            best = self._candidate(max(near.scored, key=itemgetter(0))[1])
            return best if (yield Try([best], decode_above=-math.inf))[0].broken else None
        return None

    def _approximate(self, near: Neighbourhood, effort: Effort) -> Requests[Candidate | None]:
        """Add proposals with their approximate gains as priors, and try the best after each round.

        They are chosen as real queries are, so that the later rounds go to the best words.
        """
        waiting = Neighbourhood(GaussianProcess(TYPO_KERNEL), near.base, near.objective)
        waiting.add(near.unranked)
        near.unranked, stop_at, own_scale = [], self.search.work + effort.max_queries, 0.0
        gains: list[float] = []
        for done in range(effort.approximate_rounds + effort.rounds_if_promising):
            is_promising = any(each > WAY_LEFT * near.objective for each, _ in near.scored)
            if not (waiting.untried and (done < effort.approximate_rounds or is_promising)):
                break
            picks = waiting.choose(effort.approximations_a_round, effort.exploration)
            rows = [pick.row for pick in picks]
            chosen = [waiting.proposals[row] for row in rows]
            inputs = [self._candidate(each.moves).input for each in chosen]
            if (objectives := (yield Approximate(near.base.input, inputs))) is None:
                near.add([waiting.proposals[row] for row in waiting.untried])
                waiting.untried = []
            else:
                new = [objective - near.objective for objective in objectives]
                # Where a model is sure, every gain is tiny, and the differences still tell.
                largest = max(*new, 0.01 * self.scale)
                own_scale = own_scale or min(largest / SCALES_IN_THE_BEST_GAIN, self.scale)
                waiting.observe(rows, new, own_scale)
                rated = zip(chosen, (squashed(gain, self.scale) for gain in new), strict=True)
                near.add([p._replace(prior=prior, features=0 * p.features) for p, prior in rated])
                gains += new
            ranked = sorted(range(len(gains)), key=lambda row: -gains[row])
            needed = LIKELY_SUCCESS - near.objective
            likely = [row for row in ranked[: effort.round_size] if gains[row] > needed]
            rows = [row for row in ranked[: effort.best_tried] or likely if row in near.untried]
            rows = rows[: int(max(stop_at - self.search.work, 0))]
            if rows and (found := (yield from self._score(near, rows))):
                return found
        return None

    def _score(self, near: Neighbourhood, rows: list[int]) -> Requests[Candidate | None]:
        candidates = [self._candidate(near.proposals[row].moves) for row in rows]
        scores = yield Try(candidates, self._decode_above(near))
        near.observe(rows, [score.objective - near.objective for score in scores], self.scale)
        if found := _best_success(scores, candidates):
            return found
        near.scored += _allowed(scores, candidates)
        return None

    def _decode_above(self, near: Neighbourhood) -> float | None:
        """Return the objective above which a round's best is decoded, or None to decode all."""
        if not self.search.screen.decoding_is_costly or self.effort.decodes == "all":
            return None
        if self.spares_decoding:
            return math.inf
        return max((objective for objective, _ in near.scored), default=-math.inf) - NEAR_THE_BEST

    def _candidate(self, moves: Moves) -> Candidate:
        """Build the candidate for moves that are already known to be legal together."""
        candidate = self.space.build(moves)
        assert candidate
        return candidate

    def _legal(self, subsets: Iterable[Moves], count: int) -> list[Candidate]:
        return list(islice(filter(None, map(self.space.build, subsets)), count))


class SynonymSearch(GuidedSearch):
    """This search is for words that each have only a short list of substitutes.

    A sentence then has few enough moves to weigh them all together. And a word can take only one,
    so an early choice may have to be undone.
    """

    kernel = SYNONYM_KERNEL
    _latest_priors: Sequence[priors.WordPriors] = ()

    def add_edits(self) -> Requests[Candidate | None]:
        found = yield from super().add_edits()
        for _ in range(REVISIONS):
            if found or not (starts := (yield from self._starts_of_a_revision())):
                break
            found = yield from self._search_from(starts[:1], self.effort)
        return found

    def _starts_of_a_revision(self) -> Requests[list[Scored]]:
        """Return the best string so far and that less one edit, but for those searched from."""
        scored = (pair for near in self.visited.values() for pair in near.scored)
        objective, moves = max(scored, key=itemgetter(0), default=(0.0, ()))
        if len(moves) < 2 or objective < WORTH_REVISING * self.search.clean_objective:
            return []
        starts = yield from self._best_subsets(moves, len(moves) - 1)
        if len(moves) < self.max_edits:
            starts.insert(0, (objective, moves))
        return [start for start in starts if start[1] not in self.visited]

    def _effort_after(self, edits: int) -> Effort:
        # Every later edit is chosen by what the first one's queries show.
        extra = 0 if edits else self.effort.round_size
        return self.effort._replace(min_queries=self.effort.min_queries + extra)

    def _drop_needless_edits(self, found: Candidate) -> Requests[Candidate]:
        """Leave out each edit in one batch, since mostly that shows that all are needed."""
        if (size := len(found.moves)) > 1:
            subsets = self._legal(combinations(found.moves, size - 1), size)
            if smaller := _best_success((yield Try(subsets)), subsets):
                return (yield from super()._drop_needless_edits(smaller))
        return found

    def _with_one_fewer(self, found: Candidate) -> Requests[Candidate | None]:
        if len(found.moves) < 2:
            return None
        starts = yield from self._best_subsets(found.moves, len(found.moves) - 2)
        most = self.effort.max_queries // 2
        chance = min(CHANCE_OF_ONE_FEWER, self.effort.min_chance)
        effort = self.effort._replace(min_queries=0, max_queries=most, min_chance=chance)
        return (yield from self._search_from(starts[: effort.beam], effort))

    def _best_subsets(self, moves: Moves, size: int) -> Requests[list[Scored]]:
        if not size:
            return [(self.search.clean_objective, ())]
        scored = yield from _scored(self._legal(combinations(moves, size), MOST_SUBSETS))
        return sorted(scored, key=lambda pair: -pair[0])

    def _proposals(self, base: Candidate, effort: Effort) -> Requests[list[priors.Proposal]]:
        from seqfool.search.methods.guided.gradient_priors import synonym_priors

        def legal() -> list[priors.Proposal]:
            words = self._latest_priors
            return priors.proposals(self.space, base, words, effort.words, effort.moves_a_word)

        if effort.reuses_the_gradient and (proposals := legal()):
            return proposals
        if not self.space.open_slots(base):
            return []
        self._latest_priors = yield from synonym_priors(self.search, base, effort)
        return legal()


def _scored(candidates: list[Candidate]) -> Requests[list[Scored]]:
    return _allowed((yield Try(candidates)), candidates)


def _allowed(scores: list[Score], candidates: list[Candidate]) -> list[Scored]:
    return [(s.objective, c.moves) for s, c in zip(scores, candidates, strict=True) if s != REFUSED]


def _best_success(scores: list[Score], candidates: list[Candidate]) -> Candidate | None:
    broken = [(s.objective, c) for s, c in zip(scores, candidates, strict=True) if s.broken]
    return max(broken, key=itemgetter(0))[1] if broken else None


def _best_of_each(scored: list[Scored], group_of: Callable[[Moves], Hashable]) -> list[Scored]:
    """Keep the best of each group, and put the best first."""
    best: dict[Hashable, Scored] = {}
    for pair in sorted(scored, key=lambda pair: -pair[0]):
        best.setdefault(group_of(pair[1]), pair)
    return list(best.values())
