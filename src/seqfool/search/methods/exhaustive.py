"""The optimum: every string of one edit, then of two, and so on."""

import math

from seqfool.search.methods.guided.efforts import EFFORTS_WITH_ESTIMATES
from seqfool.search.methods.guided.search import GuidedSearch
from seqfool.search.protocol import Method, Requests, Search, Sweep

FEWEST_STRINGS_TO_GUIDE = 300


class Exhaustive(Method):
    default_max_edits = 1
    default_max_queries = None
    name = "exhaustive"
    takes_rough_scores = True

    def run(self, search: Search) -> Requests[None]:
        max_edits = search.max_edits
        search.sweeps.require(max_edits, search.remaining)
        if _is_worth_guiding(search):
            # One edit is the fewest, so a lucky find spares the sweep. A proof never rests on this.
            guided = GuidedSearch(search, EFFORTS_WITH_ESTIMATES["medium"], max_edits=1)
            if (yield from guided.descend()):
                return
        for distance in range(1, max_edits + 1):
            if (yield Sweep(distance)):
                return


def _is_worth_guiding(search: Search) -> bool:
    """Under a cap on queries, all of them are kept for the proof."""
    is_long = search.space.size(1) >= FEWEST_STRINGS_TO_GUIDE
    return search.has_approximate_scores and search.remaining == math.inf and is_long
