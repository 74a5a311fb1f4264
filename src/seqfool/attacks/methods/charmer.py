"""Charmer (Abad Rocamora et al. 2024): probe each position, then try the alphabet at the best."""

from seqfool.attacks.protocol import REFUSED, Probe, Search, Steps, Try
from seqfool.core.batches import in_batches
from seqfool.core.edits import Edit, Input, in_order
from seqfool.core.slots import Slot
from seqfool.core.space import Candidate

POSITIONS = 20
WORDS_A_POSITION = 100
"""With words as the unit, the commonest stand in for the alphabet."""
PROBES_A_ROUND = 256
CHARACTERS_A_ROUND = 5_000_000
"""A long text's strings are scored a few at a time, so that memory stays bounded."""


def charmer(search: Search) -> Steps[None]:
    space, base = search.space, search.space.clean
    a_round = max(1, CHARACTERS_A_ROUND // len(space.original.prefix + space.original.joined()))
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
            for batch in in_batches(probes, min(PROBES_A_ROUND, a_round)):
                objectives += [score.objective for score in (yield Probe(batch))]
            best = sorted(range(len(groups)), key=lambda group: -objectives[group])[:POSITIONS]
            groups = [groups[group] for group in best]
        moves = (m for slots in groups for slot in slots for m in slot.edits()[:WORDS_A_POSITION])
        leaders: list[tuple[float, Candidate]] = []
        for candidates in in_batches(space.extensions(base, moves), a_round):
            scores = yield Try(candidates)
            if any(score.broken for score in scores):
                return
            tried = zip(scores, candidates, strict=True)
            if allowed := [(score.objective, each) for score, each in tried if score != REFUSED]:
                leaders.append(max(allowed, key=lambda pair: pair[0]))
        if not leaders:
            return
        _, base = max(leaders, key=lambda pair: pair[0])


def _blanked(original: Input, base: Candidate, slot: Slot) -> Input:
    """The paper's probe: a space in the position, or nothing where a space is."""
    old = original.field(slot.field)[slot.start : slot.end]
    blank = Edit(slot.field, slot.start, slot.end, "" if old == " " else " ")
    probe = original.edited(in_order((*base.moves, blank)))
    return probe if probe.text.strip() else base.input
