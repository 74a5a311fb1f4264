"""The optimum: every string of one edit, then of two, and so on."""

from seqfool.search.protocol import Method, Requests, Search, Sweep


class Exhaustive(Method):
    default_max_edits = 1
    default_max_queries = None
    name = "exhaustive"

    def run(self, search: Search) -> Requests[None]:
        max_edits = search.max_edits
        search.sweeps.require(max_edits, search.remaining)
        for distance in range(1, max_edits + 1):
            if (yield Sweep(distance)):
                return
