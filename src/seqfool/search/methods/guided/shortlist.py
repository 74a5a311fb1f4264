"""Look for one edit by approximate scores, and spend real queries only on the best few.

It suits a row that is searched under many kinds of edit, since a word that one kind broke is the
likeliest for the next. The model must have gradients and approximate scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from seqfool.core.inputs import Edit
from seqfool.search.methods.guided import GuidedSearch
from seqfool.search.methods.guided.efforts import APPROXIMATING_EFFORTS
from seqfool.search.methods.guided.priors import Proposal, regions_of
from seqfool.search.protocol import Method, Requests, Search

EFFORT = APPROXIMATING_EFFORTS["medium"]._replace(
    words=16,
    approximate_rounds=1,
    rounds_if_promising=3,
    approximations_a_round=14,
    best_tried=1,
    round_size=2,
    min_queries=0,
    max_queries=10,
    min_chance=0.1,
)
EFFORT_ON_A_WEAK_ROW = EFFORT._replace(approximate_rounds=3, rounds_if_promising=2)
PRIOR_OF_A_WEAK_WORD = 1.0


@dataclass(frozen=True)
class Shortlist(Method):
    weak_places: Sequence[Edit] = ()
    """These edits of other kinds have broken the row."""
    name = "shortlist"
    allows_bfloat16 = True

    def run(self, search: Search) -> Requests[None]:
        effort = EFFORT_ON_A_WEAK_ROW if self.weak_places else EFFORT
        return _Shortlisting(search, effort).run_from(self.weak_places)


class _Shortlisting(GuidedSearch):
    def run_from(self, weak_places: Sequence[Edit]) -> Requests[None]:
        clean = self.space.clean
        near = yield from self._neighbourhood(clean, self.search.clean_objective, self.effort)
        weak_words = {
            word.identity(clean)
            for word in regions_of(self.space, clean)
            for edit in weak_places
            if edit.field == word.field and word.start <= edit.start <= word.end
        }

        def weighed(each: Proposal) -> Proposal:
            is_weak = each.traits[0] in weak_words
            return each._replace(prior=each.prior + PRIOR_OF_A_WEAK_WORD * is_weak)

        near.unranked = list(map(weighed, near.unranked))
        yield from self._explore(near, self.effort)
