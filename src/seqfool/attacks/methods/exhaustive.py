"""The optimum: every string of one edit, then of two, and so on."""

from seqfool.attacks.driver import require_sweepable
from seqfool.attacks.protocol import Search, Steps, Sweep


def exhaustive(search: Search) -> Steps[None]:
    max_edits = search.settings.max_edits or 1
    require_sweepable(search.space, max_edits, search.remaining)
    for distance in range(1, max_edits + 1):
        if (yield Sweep(distance)):
            return
