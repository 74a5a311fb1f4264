"""HotFlip (Ebrahimi et al. 2018): rank the edits by first-order gain, then score them exactly."""

from itertools import chain

from seqfool.attacks.climb import Step, climb
from seqfool.attacks.protocol import Search, Steps
from seqfool.attacks.shifts import Shifts, sensitive_sites


def hotflip(search: Search) -> Steps[None]:
    def propose(step: Step) -> Steps[None]:
        slope = yield search.objective_gradient(step.base)
        sites = sensitive_sites(search.space.open_slots(step.base), step.base, slope)
        shifts = Shifts(list(chain(*sites.values())), step.base, slope)
        ranked = shifts.along(slope.gradients[0]).argsort(descending=True, stable=True)
        yield from step.attempt(map(shifts.edit, ranked.tolist()))

    return climb(search, propose)
