"""The guided search where each word has only a short list of substitutes.

It differs from the search of typos in two ways. A sentence has few enough moves to weigh them all
together, and a word can take only one, so an early choice may have to be undone.
"""

from itertools import combinations, islice
from statistics import fmean
from typing import TYPE_CHECKING

from seqfool.core.edits import Candidate
from seqfool.search.methods.guided.efforts import SYNONYM_EFFORTS, Effort
from seqfool.search.methods.guided.search import GuidedSearch
from seqfool.search.methods.guided.state import OF_SYNONYMS, Belief, Option, Scored, best_options
from seqfool.search.protocol import REFUSED, Requests, Search, Try

if TYPE_CHECKING:
    from seqfool.search.methods.guided.gradient_priors import WordPriors


LONGEST_MEAN_LIST = 64
MOST_PARTS = 8
CHANCE_OF_ONE_FEWER = 0.01
"""A smaller success is sought while a query's chance of one is above this."""
REVISIONS = 3
WORTH_REVISING = 0.3
"""A failed descent is revised if at most this share of the way to success is left."""


def has_short_lists(search: Search) -> bool:
    """Whether the edits are synonyms, or like them. A word source's substitutes are not."""
    rules, sizes = search.space.rules, [len(slot.replacements) for slot in search.space.slots]
    return rules.unit == "word" and not rules.word_source and fmean(sizes) <= LONGEST_MEAN_LIST


class SynonymSearch(GuidedSearch):
    def __init__(self, search: Search, effort: str) -> None:
        super().__init__(search, SYNONYM_EFFORTS[effort])
        self.belief = Belief(OF_SYNONYMS)
        self.guesses: list[WordPriors] = []
        """From the latest gradient."""

    def _options(self, base: Candidate, effort: Effort) -> Requests[list[Option]]:
        from seqfool.search.methods.guided.gradient_priors import substitute_priors

        if effort.reuses_the_gradient and (options := self._legal_options(base, effort)):
            return options
        if not self.search.space.open_slots(base):
            return []
        self.guesses = yield from substitute_priors(self.search, base, effort.words)
        return self._legal_options(base, effort)

    def _legal_options(self, base: Candidate, effort: Effort) -> list[Option]:
        space, count = self.search.space, effort.moves_a_word
        return [
            option
            for region, guesses in self.guesses
            for option in best_options(space, base, region, guesses, count)
        ]

    def _effort_at(self, base: Candidate) -> Effort:
        effort = self.effort
        if not base.moves:
            # Every later edit is chosen by what these queries show.
            effort = effort._replace(min_queries=effort.min_queries + effort.round_size)
        if len(base.moves) + 1 == self.max_edits:
            return effort.for_the_last_edit(self.search.space.size(1))
        return effort

    def descend(self) -> Requests[Candidate | None]:
        found = yield from super().descend()
        for _ in range(REVISIONS):
            if found or not (start := (yield from self._start_of_a_revision())):
                break
            found = yield from self._search_from(
                start, self.effort.min_queries, self.effort.max_queries, self.effort.min_chance
            )
        return found

    def _start_of_a_revision(self) -> Requests[Scored | None]:
        """The best string not yet searched from: the best so far, or that less one of its edits."""
        scored = (pair for node in self.nodes.values() for pair in node.scored)
        objective, moves = max(scored, key=lambda pair: pair[0], default=(0.0, ()))
        if len(moves) < 2 or objective < WORTH_REVISING * self.search.clean_objective:
            return None
        starts = yield from self._parts(self._candidate(moves), len(moves) - 1)
        if len(moves) < self.max_edits:
            starts.insert(0, (objective, moves))
        return next((start for start in starts if start[1] not in self.nodes), None)

    def _shrink(self, found: Candidate) -> Requests[Candidate]:
        """Leave out each edit in one batch, since mostly that shows that all are needed."""
        if len(found.moves) == 1:
            return found
        parts = self._legal_parts(found, len(found.moves) - 1, len(found.moves))
        tried = zip((yield Try(parts)), parts, strict=True)
        if broken := [(score.objective, part) for score, part in tried if score.broken]:
            _, smaller = max(broken, key=lambda pair: pair[0])
            return (yield from super()._shrink(smaller))
        return found

    def _with_one_fewer(self, found: Candidate) -> Requests[Candidate | None]:
        """Put one edit in the place of two."""
        if len(found.moves) < 2:
            return None
        effort, starts = self.effort, (yield from self._parts(found, len(found.moves) - 2))
        chance = min(CHANCE_OF_ONE_FEWER, effort.min_chance)
        for start in starts[: effort.beam]:
            if smaller := (yield from self._search_from(start, 0, effort.max_queries // 2, chance)):
                return smaller
        return None

    def _search_from(
        self, start: Scored, min_queries: int, max_queries: int, min_chance: float
    ) -> Requests[Candidate | None]:
        objective, moves = start
        node = yield from self._node(self._candidate(moves), objective, self.effort)
        optimism = self.effort.optimism
        return (yield from self._explore(node, min_queries, max_queries, min_chance, optimism))

    def _parts(self, whole: Candidate, size: int) -> Requests[list[Scored]]:
        """Ways to keep `size` of the edits of `whole`, the best first."""
        if not size:
            return [(self.search.clean_objective, ())]
        parts = self._legal_parts(whole, size, MOST_PARTS)
        tried = zip((yield Try(parts)), parts, strict=True)
        scored = [(score.objective, part.moves) for score, part in tried if score != REFUSED]
        return sorted(scored, key=lambda pair: -pair[0])

    def _legal_parts(self, whole: Candidate, size: int, count: int) -> list[Candidate]:
        built = map(self.search.space.build, combinations(whole.moves, size))
        return list(islice(filter(None, built), count))
