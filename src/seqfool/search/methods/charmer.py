"""Charmer (Abad Rocamora et al. 2024): probe each position, then try the alphabet at the best."""

from seqfool.core.batches import in_batches
from seqfool.core.edit_kind import Candidate, Slot
from seqfool.core.edits import Edit, in_order
from seqfool.core.inputs import Input
from seqfool.search.protocol import REFUSED, Method, Probe, Requests, Search, Try

POSITIONS = 20
WORDS_A_POSITION = 100
"""When whole words are edited, only this many of the commonest are tried at a position."""
PROBES_A_ROUND = 256
CHARACTERS_A_ROUND = 5_000_000
"""A long text's strings are scored a few at a time, so that memory stays bounded."""


class Charmer(Method):
    default_max_queries = None
    name = "charmer"

    def run(self, search: Search) -> Requests[None]:
        space, base = search.space, search.space.clean
        round_size = max(1, CHARACTERS_A_ROUND // space.original.length())
        for _ in range(search.max_edits):
            positions: dict[tuple[str, int, bool], list[Slot]] = {}
            for slot in space.open_slots(base):
                position = (slot.field, slot.position, slot.kind == "insert")
                positions.setdefault(position, []).append(slot)
            groups = list(positions.values())
            if len(groups) > POSITIONS:
                probes = (_blanked(space.original, base, slots[0]) for slots in groups)
                objectives: list[float] = []
                for batch in in_batches(probes, min(PROBES_A_ROUND, round_size)):
                    objectives += [score.objective for score in (yield Probe(batch))]
                best = sorted(range(len(groups)), key=lambda group: -objectives[group])[:POSITIONS]
                groups = [groups[group] for group in best]
            moves = (
                m for slots in groups for slot in slots for m in slot.edits()[:WORDS_A_POSITION]
            )
            leaders: list[tuple[float, Candidate]] = []
            for candidates in in_batches(space.extensions(base, moves), round_size):
                scores = yield Try(candidates)
                if any(score.broken for score in scores):
                    return
                tried = zip(scores, candidates, strict=True)
                allowed = [(score.objective, each) for score, each in tried if score != REFUSED]
                if allowed:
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
