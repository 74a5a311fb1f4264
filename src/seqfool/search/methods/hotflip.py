"""HotFlip (Ebrahimi et al. 2018): rank the edits by first-order gain, then score them exactly."""

from itertools import chain

from seqfool.search.climb import NextEdit, climb
from seqfool.search.protocol import Method, Requests, Search
from seqfool.search.sites import sensitive_sites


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
