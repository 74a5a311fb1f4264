"""One row under audit: the edits of each figure, and searches among them.

The users' part of an audit: natural typos, the worst slips, and everyday variations.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from random import Random

from seqfool.core.audited import (
    ANY_EDIT,
    AUDITED_EDITS,
    HUMAN_TYPOS,
    TYPOS,
    Everyday,
    VariationRecord,
)
from seqfool.core.edits import Candidate
from seqfool.core.example import Example
from seqfool.core.inputs import Edit
from seqfool.core.model import Model
from seqfool.core.result import NO_LEGAL_EDIT, SMALL_CHANGE, Result, break_of, with_break
from seqfool.edits.human_typos import natural_typos
from seqfool.edits.space import EditSpace
from seqfool.edits.variations import VARIATIONS
from seqfool.metrics.gate import graded
from seqfool.options.shared import Effort, SearchOptions
from seqfool.search.attack import clean_result, original_of, run_unchecked, start_search, success
from seqfool.search.plan import Plan
from seqfool.search.pool import Calls, replies_to
from seqfool.search.protocol import Search

LARGEST_SWEEP = 20_000
LARGEST_SWEEP_OF_A_VARIATION = 500
LARGEST_SWEEP_OF_ANY_MODEL = 64


def edits_in(found: Result | None) -> int:
    """The size of a success or, for none, one more than the audit allows."""
    return found.distance if found and found.distance else AUDITED_EDITS + 1


def _options_of(figure: str, audit: Plan) -> SearchOptions:
    if figure == TYPOS:
        # Where a character is a whole syllable, dropping or swapping one is no slip of the hand.
        by_sound = audit.rules.language.sound_alikes
        return SearchOptions(unit="char", non_word=True, edits="substitute" if by_sound else None)
    if figure == ANY_EDIT:
        return SearchOptions(non_word=False)
    if figure == HUMAN_TYPOS:
        return SearchOptions(unit="char", alphabet="human", non_word=bool(audit.given["word_list"]))
    return SearchOptions(unit="char", edits=figure, non_word=False)


def space_of(model: Model, example: Example, plan: Plan, figure: str) -> EditSpace:
    """Without asking the model, so it may hold edits that the clean answer would rule out."""
    rules = plan.changed(model, **_options_of(figure, plan)).rules
    return EditSpace(model, original_of(model, example, plan), rules)


class AuditedRow:
    """A `figure` is typos, any_edit, human_typos, or the name of an everyday variation."""

    def __init__(
        self,
        model: Model,
        example: Example,
        plan: Plan,
        is_cheap: bool = False,
        settled: Mapping[str, Result] | None = None,
    ) -> None:
        """`settled` has, by figure, the proof or the break of one edit that a gate has found."""
        self.model, self._plan = model, plan
        self._is_cheap, self._settled = is_cheap or model.is_small, settled or {}
        example = replace(example, target=None)  # The threat model has no chosen answer.
        self._typos, self.verifier = start_search(model, example, self._plan_of(TYPOS))
        self.clean = graded(clean_result(example, plan, self.verifier), model.task, plan.goal)
        if self.clean.correct is False:
            self.clean = replace(self.clean, status="skipped")
        self.random = self._typos.random
        self.seed = f"{plan.options['seed']}\0{example.text}\0{example.pair}\0everyday"
        """For draws that must not depend on how many the attack has made."""
        self._spaces = {TYPOS: self._typos.space}

    def _plan_of(self, figure: str, search: SearchOptions | None = None) -> Plan:
        return self._plan.changed(self.model, **_options_of(figure, self._plan) | (search or {}))

    def space(self, figure: str) -> EditSpace:
        if figure not in self._spaces:
            rules, protected = self._plan_of(figure).rules, self._typos.space.protected
            self._spaces[figure] = EditSpace(
                self.model, self.verifier.clean.input, rules, protected
            )
        return self._spaces[figure]

    def holds(self, figure: str, found: Result) -> bool:
        """Whether the edits of a success are among those of `figure`."""
        space, edits = self.space(figure), tuple(found.edits)
        return space.contains(Candidate(edits, edits, space.original.edited(edits)))

    def can_sweep(self, figure: str) -> bool:
        """Whether a proof against one edit is affordable."""
        if figure in self._settled:
            return True
        size = self.space(figure).size(1)
        # Behind a corrector that mends them, all non-words lead to a few hundred inputs.
        if self.model.correcting and figure in (TYPOS, HUMAN_TYPOS):
            return size <= LARGEST_SWEEP
        if not self._is_cheap:
            return size <= LARGEST_SWEEP_OF_ANY_MODEL
        is_variation = figure not in (TYPOS, HUMAN_TYPOS, ANY_EDIT)
        return size <= (LARGEST_SWEEP_OF_A_VARIATION if is_variation else LARGEST_SWEEP)

    def search(
        self, figure: str, method: str, effort: Effort, max_edits: int, seed: float
    ) -> Calls[Result]:
        if method == "exhaustive" and figure in self._settled:
            return self._settled[figure]
        plan = self._plan_of(
            figure, SearchOptions(method=method, effort=effort, max_edits=max_edits)
        )
        search = self._search(figure, plan, seed)
        return (yield from run_unchecked(search, self.verifier, plan.method, self.clean))

    def sweep_for_a_gate(self, figure: str, between_steps: Callable[[], None]) -> Calls[Result]:
        """Every single edit, whatever that costs."""
        plan = self._plan_of(figure, SearchOptions(method="exhaustive", max_edits=1))
        search = self._search(figure, plan, self.random.random())
        search.is_for_a_gate, search.between_steps = True, between_steps
        return run_unchecked(search, self.verifier, plan.method, self.clean)

    def _search(self, figure: str, plan: Plan, seed: float) -> Search:
        return Search(
            self.space(figure),
            self._typos.screen,
            plan.max_edits,
            plan.options["max_queries"],
            Random(seed),
            self._typos.has_gradients,
            looks_for_a_change=figure in (TYPOS, ANY_EDIT) or self.verifier.goal.is_assumed,
            clean_gradients=self._typos.clean_gradients,
        )

    def search_one_edit(self, figure: str, effort: Effort) -> Calls[Result]:
        """By a sweep where that is affordable, so that the result may be a proof."""
        method = "exhaustive" if self.can_sweep(figure) else "guided"
        return self.search(figure, method, effort, 1, self.random.random())

    def try_all(
        self, candidates: list[Candidate]
    ) -> Calls[tuple[list[Candidate], list[Candidate]]]:
        """Those that break the row or crash the model, and those that may have broken it.

        The latter change the output by less than a threshold that seqfool assumed.
        """
        replies = yield from replies_to([each.input for each in candidates])
        broken, changed, verifier = [], [], self.verifier
        for candidate, reply in zip(candidates, replies, strict=True):
            if reply is None or verifier.is_met(candidate.input, reply):
                broken.append(candidate)
            elif verifier.goal.is_assumed and reply.output != verifier.clean.output:
                changed.append(candidate)
        return broken, changed

    def confirmed(self, figure: str, candidate: Candidate) -> Result | None:
        """The success that `candidate` makes, if it breaks the row when run alone."""
        verdict = self.verifier.confirm(candidate.input)
        return success(self.clean, self.space(figure), candidate, verdict) if verdict else None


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

    def _run(self, method: str, effort: Effort, most_edits: int) -> Calls[None]:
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
