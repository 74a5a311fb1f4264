"""The default search: estimates rank the moves, and small rounds of real queries decide."""

from dataclasses import dataclass

from seqfool.search.methods.guided.efforts import (
    EFFORTS,
    EFFORTS_ON_LONG_TEXT,
    EFFORTS_WITH_ESTIMATES,
    LONG_TEXT,
)
from seqfool.search.methods.guided.search import GuidedSearch
from seqfool.search.methods.guided.synonym_search import SynonymSearch, has_short_lists
from seqfool.search.protocol import Method, Requests, Search


@dataclass(frozen=True)
class Guided(Method):
    effort: str = "medium"
    takes_rough_scores = True
    default_max_queries = None
    name = "guided"

    def run(self, search: Search) -> Requests[None]:
        if (
            has_short_lists(search)
            and search.has_gradients
            and not search.screen.decoding_is_costly
        ):
            return SynonymSearch(search, self.effort).run()
        efforts = EFFORTS
        if search.has_approximate_scores:
            is_long = search.space.original.length() >= LONG_TEXT
            efforts = EFFORTS_ON_LONG_TEXT if is_long else EFFORTS_WITH_ESTIMATES
        return GuidedSearch(search, efforts[self.effort]).run()
