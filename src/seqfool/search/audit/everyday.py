"""The users' part of an audit: natural typos, the worst slips, and everyday variations."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random

from seqfool.core.audited import AUDITED_EDITS, HUMAN_TYPOS, TYPOS, Everyday, VariationRecord
from seqfool.core.edit_kind import Candidate
from seqfool.core.edits import Edit
from seqfool.core.result import NO_LEGAL_EDIT, SMALL_CHANGE, Result, break_of, with_break
from seqfool.edits.slips.drawing import natural_typos
from seqfool.edits.space import EditSpace
from seqfool.edits.variations import VARIATIONS
from seqfool.search.audit.row import AuditedRow, edits_in
from seqfool.search.pool import Calls

NATURAL_DRAWS = 4
TRIES_FOR_A_LEGAL_DRAW = 20


def with_everyday_edits(row: AuditedRow, attacked: Result, rate: float) -> Calls[Result]:
    """It needs only the stored result of the attack, so that an older audit can be completed."""
    assert attacked.battery
    row.random = Random(row.seed)
    slips = _Slips(row, attacked)
    shares, natural = yield from slips.draw(rate)
    yield from slips.search()
    variations, queries = {}, slips.queries
    # A corrector's output is its input, so any other way of writing would count as a break.
    for name in () if row.model.task.copies_its_input else VARIATIONS:
        varied = yield from try_variation(row, name)
        queries += varied.queries
        if varied.status != "untested":
            broken = break_of(varied) if varied.status == "success" else None
            variations[name] = VariationRecord(broken=broken, proved=varied.status == "robust")
    everyday = Everyday(
        no_slip_possible=not (slips.has_tried_one or slips.best),
        slips=break_of(slips.best) if slips.best else None,
        proved=slips.is_proved,
        rate=rate,
        natural_broken=shares,
        natural=break_of(natural) if natural else None,
        variations=variations,
        queries=queries,
    )
    result = replace(attacked, battery=attacked.battery | {"everyday": everyday})
    return _with_smaller(row, result, slips.best) if slips.best else result


def _with_smaller(row: AuditedRow, result: Result, slips: Result) -> Result:
    """An attacker can make the same slips, so they count there too if its searches missed them."""
    assert result.battery
    size, battery = edits_in(slips), result.battery
    is_better_typo = size < (battery["typo_edits"] or AUDITED_EDITS + 1) and row.holds(TYPOS, slips)
    if is_better_typo:
        battery = battery | {"typo_edits": size}
    if size < edits_in(result) or (is_better_typo and size == edits_in(result)):
        notes = [note for note in result.notes if note != NO_LEGAL_EDIT]
        result = replace(with_break(result, break_of(slips)), minimal=size == 1, notes=notes)
    return replace(result, battery=battery, fell_short=result.fell_short and not is_better_typo)


class _Slips:
    """The fewest of people's slips that break a row, as far as has been seen."""

    def __init__(self, row: AuditedRow, attacked: Result) -> None:
        self.row, self.space = row, row.space(HUMAN_TYPOS)
        self._typo_edits = (attacked.battery or {}).get("typo_edits") or AUDITED_EDITS + 1
        self.best: Result | None = None
        self.has_tried_one = self.is_proved = False
        self.queries = 0
        if attacked.edits and row.holds(HUMAN_TYPOS, attacked):
            likelihood = self.space.likelihoods.of(attacked.edits) or 0.0
            self.best = replace(attacked, measures=attacked.measures | {"likelihood": likelihood})

    def draw(self, rate: float) -> Calls[tuple[list[float], Result | None]]:
        """The share of draws that break the row at 1, 2 and 3 times `rate`, and one at `rate`."""
        offered = {edit for slot in self.space.slots for edit in slot.edits()}
        draws = [
            [
                natural_draw(self.space, offered, times * rate, self.row.random)
                for _ in range(NATURAL_DRAWS)
            ]
            for times in range(1, AUDITED_EDITS + 1)
        ]
        edited = {each.moves: each for group in draws for each in group if each and each.moves}
        broken, _ = yield from self.row.try_all(list(edited.values()))
        self.queries += len(edited)
        broken.sort(key=lambda each: len(each.moves))
        if broken and len(broken[0].moves) < edits_in(self.best):
            self.best = self.row.confirmed(HUMAN_TYPOS, broken[0]) or self.best
        at_the_rate = next((each for each in broken if each in draws[0]), None)
        # A draw that could not be made was not withstood.
        lost = [sum(each is None or each in broken for each in group) for group in draws]
        example = at_the_rate and self.row.confirmed(HUMAN_TYPOS, at_the_rate)
        return [count / NATURAL_DRAWS for count in lost], example or None

    def search(self) -> Calls[None]:
        yield from self._run("guided", "low", AUDITED_EDITS)
        # Slips are nearly all typos, so fewer than the attacker needed are unlikely to do.
        if self._typo_edits < edits_in(self.best):
            yield from self._run("guided", "medium", AUDITED_EDITS)
        if self.row.can_sweep(HUMAN_TYPOS):
            yield from self._run("exhaustive", "medium", 1)

    def _run(self, method: str, effort: str, most_edits: int) -> Calls[None]:
        if not (fewer := min(most_edits, edits_in(self.best) - 1)):
            return
        seed = self.row.random.random()
        result = yield from self.row.search(HUMAN_TYPOS, method, effort, fewer, seed)
        self.queries += result.queries
        self.has_tried_one |= result.status != "untested"
        self.is_proved |= result.status == "robust"
        if result.status == "success":
            self.best = result


def natural_draw(
    space: EditSpace, offered: set[Edit], rate: float, random: Random
) -> Candidate | None:
    """It may have no typo at all. None if the constraints seem to allow no draw."""
    original, language = space.original, space.rules.language
    for _ in range(TRIES_FOR_A_LEGAL_DRAW):
        edits = [
            edit
            for field in space.fields
            for edit in natural_typos(
                original.field(field), min(rate, 1), random, language, field, offered.__contains__
            )
        ]
        if not edits:
            return space.clean
        if (candidate := space.build(edits)) and space.within_limits([candidate]):
            return candidate
    return None


def try_variation(row: AuditedRow, name: str) -> Calls[Result]:
    """The worst single change of a kind and, failing that, the whole text written that way."""
    return (yield from with_whole_text(row, name, (yield from row.search_one_edit(name, "low"))))


def with_whole_text(row: AuditedRow, name: str, single: Result) -> Calls[Result]:
    if single.status in ("success", "untested"):
        return single
    whole = list(_written_throughout(row.space(name), name))
    broken, changed = yield from row.try_all(whole)
    found = next(filter(None, (row.confirmed(name, each) for each in broken)), None)
    if changed:
        single = replace(single, status="failed", notes=[*row.clean.notes, SMALL_CHANGE])
    return replace(found or single, queries=single.queries + len(whole))


def _written_throughout(space: EditSpace, name: str) -> Iterator[Candidate]:
    for style in VARIATIONS[name].styles:
        edits: list[Edit] = []
        for slot in space.slots:
            new = style(space.original.field(slot.field)[slot.start : slot.end], slot.replacements)
            overlaps = edits and edits[-1].field == slot.field and edits[-1].end > slot.start
            if new in slot.replacements and not overlaps:
                edits.append(Edit(slot.field, slot.start, slot.end, new))
        candidate = space.build(edits) if len(edits) > 1 else None
        if candidate and space.within_limits([candidate]):
            yield candidate
