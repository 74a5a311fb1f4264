"""Charmer (Abad Rocamora et al. 2024): probe each position, then try the alphabet at the best."""

from itertools import islice

from seqfool.attacks.protocol import REFUSED, Probe, Search, Steps, Try
from seqfool.core.edits import Edit, Input, in_order
from seqfool.core.slots import Slot
from seqfool.core.space import Candidate

POSITIONS = 20
WORDS_A_POSITION = 100
"""With words as the unit, the commonest stand in for the alphabet."""
PROBES_A_ROUND = 256


def charmer(search: Search) -> Steps[None]:
    space, base = search.space, search.space.clean
    for _ in range(search.settings.max_edits or 1):
        positions: dict[tuple[str, int, bool], list[Slot]] = {}
        for slot in space.open_slots(base):
            positions.setdefault((slot.field, slot.position, slot.kind == "insert"), []).append(
                slot
            )
        groups = list(positions.values())
        if len(groups) > POSITIONS:
            probes = (_blanked(space.original, base, slots[0]) for slots in groups)
            objectives: list[float] = []
            while batch := list(islice(probes, PROBES_A_ROUND)):
                objectives += [score.objective for score in (yield Probe(batch))]
            best = sorted(range(len(groups)), key=lambda group: -objectives[group])[:POSITIONS]
            groups = [groups[group] for group in best]
        moves = (m for slots in groups for slot in slots for m in slot.edits()[:WORDS_A_POSITION])
        candidates = list(space.extensions(base, moves))
        scores = yield Try(candidates)
        if all(score == REFUSED for score in scores) or any(score.broken for score in scores):
            return
        base = candidates[max(range(len(scores)), key=lambda number: scores[number].objective)]


def _blanked(original: Input, base: Candidate, slot: Slot) -> Input:
    """The paper's probe: a space in the position, or nothing where a space is."""
    old = original.field(slot.field)[slot.start : slot.end]
    blank = Edit(slot.field, slot.start, slot.end, "" if old == " " else " ")
    probe = original.edited(in_order((*base.moves, blank)))
    return probe if probe.text.strip() else base.input
