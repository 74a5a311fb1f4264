"""`LINES` is the table of the audit's lines, and these are the built-in ones.

A break counts for every line that allows its edits: a human typo is also an attacker's typo.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple

from seqfool.commands.audit.line import Line, RowSearch, SampledLine, Score, Totals
from seqfool.commands.audit.record import (
    MOST_EDITS,
    SIZES,
    Audit,
    AuditedRow,
    Finding,
    Flag,
    VariationMetrics,
    with_break,
)
from seqfool.core.capabilities import ModelVocabulary
from seqfool.core.edits import Candidate
from seqfool.core.inputs import Edit
from seqfool.core.model import Model
from seqfool.core.result import SMALL_CHANGE, Result
from seqfool.edits.human_typos import natural_typos
from seqfool.edits.space import EditSpace
from seqfool.edits.variations import VARIATIONS, Variation
from seqfool.options.shared import Effort, SearchOptions
from seqfool.search.driver import UNSTABLE, ZERO_GRADIENT
from seqfool.search.plan import Plan
from seqfool.search.pool import Calls

# Stored audits rest on these two streams, and on the order in which lines draw from them.
ATTACK, EVERYDAY = "attack", "everyday"
CORRECTORS = ("dictionary", "context")
FLAGGED_NOTES: dict[str, Flag] = {ZERO_GRADIENT: "zero_gradient", UNSTABLE: "unstable"}
TRIES_FOR_A_LEGAL_DRAW = 20


class Stage(NamedTuple):
    name: str
    method: str
    effort: Effort = "medium"
    most_edits: int = MOST_EDITS
    only_after: Flag | None = None


class AttackerLine(Line):
    """An attacker runs a fixed series of searches, each for fewer edits than the best so far."""

    sizes, by_an_attacker, random_stream = SIZES, True, ATTACK
    defences, untested_warning = CORRECTORS, None
    stages: Sequence[Stage]

    def measure(self, search: RowSearch, row: AuditedRow) -> Calls[None]:
        finding = row.findings[self.name]
        for stage in self.stages:
            if not (fewer := min(stage.most_edits, finding.size - 1)):
                continue
            is_too_costly = stage.method == "exhaustive" and not search.can_try_all(self)
            if is_too_costly or (stage.only_after and stage.only_after not in row.flags):
                search.random.random()  # The next stage gets the same seed either way.
                continue
            found = yield from search.search(self, stage.method, stage.effort, fewer)
            finding.tested |= found.status != "untested"
            finding.proved |= found.status == "robust"
            _add_stage(row, stage.name, found)
            if found.status == "success":
                _keep_for_the_attacker(search, row, found)


def _add_stage(row: AuditedRow, name: str, found: Result) -> None:
    row.stages[name] = {"edits": found.distance, "queries": found.queries}
    notes = [note for note in FLAGGED_NOTES if note in found.notes]
    row.flags.update(FLAGGED_NOTES[note] for note in notes)
    row.result = replace(
        row.result,
        notes=[*row.result.notes, *(note for note in notes if note not in row.result.notes)],
        queries=row.result.queries + found.queries,
        gradients=row.result.gradients + found.gradients,
        fell_short=row.result.fell_short or found.fell_short,
    )


def _keep_for_the_attacker(search: RowSearch, row: AuditedRow, found: Result) -> None:
    """Count a break as an edit of any kind, and as a typo if it is one, where it is smaller."""
    typos, any_edit = row.findings[TYPOS.name], row.findings[ANY_EDIT.name]
    size = found.distance or 0
    found = replace(found, minimal=size == 1)
    is_better_typo = size < typos.size and search.allows(TYPOS, found)
    if is_better_typo:
        typos.keep(found)
        typos.tested = True
    # Of two breaks of one size, the typo is the better evidence.
    if size < any_edit.size + is_better_typo:
        any_edit.keep(found)


class Typos(AttackerLine):
    name, under = "typos", "one typo"
    title, caption, plural = "An attacker's one typo", "An attacker's typo", "Worst typos"
    makes_non_words = True
    stages = (
        Stage("quick search of typos", "guided", effort="low"),
        Stage("thorough search of typos", "guided"),
        Stage("typos without gradients", "charmer", most_edits=1, only_after="zero_gradient"),
        Stage("every single typo", "exhaustive", most_edits=1),
    )

    def options(self, plan: Plan) -> SearchOptions:
        # Where a character is a whole syllable, dropping or swapping one is no typo.
        by_sound = plan.rules.language.sound_alikes
        return SearchOptions(unit="char", non_word=True, edits="substitute" if by_sound else None)


TYPOS = Typos()


class AnyEdit(AttackerLine):
    name, under = "any_edit", "one edit of any kind"
    title, plural = "An attacker's one edit of any kind", "Worst edits of any kind"
    caption = "An attacker's edit, which may change the meaning"
    edits = SearchOptions(non_word=False)
    includes = (TYPOS,)
    stages = (
        Stage("search of any edits", "guided"),
        Stage("every single edit", "exhaustive", most_edits=1),
    )

    def lines_to_prove(self, model: Model) -> Sequence[Line]:
        """Add human typos, and also typos where the model's own edits are whole words."""
        edits_words = ModelVocabulary.of(model).default_unit == "word"
        return [HUMAN_TYPOS, TYPOS, self] if edits_words else [HUMAN_TYPOS, self]


class RandomTypos(SampledLine):
    """Random typos are the control for the attacker's searches."""

    name, under = "random_typos", "one random typo"
    title = plural = "Random typos"
    table, untested_warning, random_stream = None, None, ATTACK

    def options(self, plan: Plan) -> SearchOptions:
        return TYPOS.options(plan)

    @property
    def illustrated_by(self) -> Line:
        return TYPOS

    def measure(self, search: RowSearch, row: AuditedRow) -> Calls[None]:
        # A text that is too short for several typos is left as it is.
        clean, draws = search.space(self).clean, self.draws_for(search, row)
        made = [[candidate or clean for candidate in each] for each in draws]
        broken = yield from self.try_draws(search, row.findings[self.name], made)
        row.findings[self.name].tested = row.findings[TYPOS.name].tested
        smallest = len(broken[0].moves) if broken else None
        queries = sum(candidate is not None for each in draws for candidate in each)
        _add_stage(row, "random typos", replace(search.clean, distance=smallest, queries=queries))
        if smallest and smallest < row.findings[TYPOS.name].size:
            row.flags.add("random_did_better")
            if found := search.confirmed(self, broken[0]):
                _keep_for_the_attacker(search, row, found)


class HumanTypos(Line):
    name, under = "human_typos", "the worst human typo"
    title, plural = "The worst typo that a person would make", "Worst human typos"
    caption = "A typo that people make"
    sizes, makes_non_words, random_stream = SIZES, True, EVERYDAY
    defences = CORRECTORS
    untested_warning = (
        "No word of {rows} can take a typo that people make. Such rows count as not withstood "
        "under human and natural typos."
    )

    def options(self, plan: Plan) -> SearchOptions:
        return SearchOptions(unit="char", alphabet="human", non_word=bool(plan.given["word_list"]))

    def best_so_far(self, search: RowSearch, row: AuditedRow) -> Finding:
        """Return the finding, which starts from the attacker's break if a person could make it."""
        finding, attack = row.findings[self.name], row.findings[ANY_EDIT.name].example
        if attack and not finding.example:
            found = with_break(row.result, attack)
            if search.allows(self, found):
                likelihood = search.space(self).likelihood(found.edits) or 0.0
                finding.keep(replace(found, measures=found.measures | {"likelihood": likelihood}))
        return finding

    def measure(self, search: RowSearch, row: AuditedRow) -> Calls[None]:
        finding = self.best_so_far(search, row)
        yield from self._improve(search, finding, "guided", "low", MOST_EDITS)
        # Human typos are nearly all typos, so fewer than the attacker needed are unlikely to do.
        if row.findings[TYPOS.name].size < finding.size:
            yield from self._improve(search, finding, "guided", "medium", MOST_EDITS)
        if search.can_try_all(self):
            yield from self._improve(search, finding, "exhaustive", "medium", 1)
        if finding.example:
            finding.tested = True
            _keep_for_the_attacker(search, row, with_break(row.result, finding.example))

    def _improve(
        self, search: RowSearch, finding: Finding, method: str, effort: Effort, most_edits: int
    ) -> Calls[None]:
        if fewer := min(most_edits, finding.size - 1):
            found = yield from search.search(self, method, effort, fewer)
            finding.queries += found.queries
            finding.tested |= found.status != "untested"
            finding.proved |= found.status == "robust"
            if found.status == "success":
                finding.keep(found)


class NaturalTypos(SampledLine):
    """Human typos fall on a share of the words. The size is the multiple of that share."""

    name, under = "natural_typos", "natural typos"
    title, caption = "Natural typos in {rate} of the words", "Natural typos"
    draws_a_size, untested_warning, random_stream = 4, None, EVERYDAY

    def options(self, plan: Plan) -> SearchOptions:
        return HUMAN_TYPOS.options(plan)

    def draw(
        self, space: EditSpace, size: int, count: int, rate: float, random: Random
    ) -> list[Candidate | None]:
        offered = {edit for slot in space.slots for edit in slot.edits()}
        return [_natural_draw(space, offered, min(size * rate, 1), random) for _ in range(count)]

    def pass_on(self, search: RowSearch, row: AuditedRow, smallest: Candidate) -> None:
        worst = HUMAN_TYPOS.best_so_far(search, row)
        if len(smallest.moves) < worst.size and (found := search.confirmed(self, smallest)):
            worst.keep(found)


def _natural_draw(
    space: EditSpace, offered: set[Edit], rate: float, random: Random
) -> Candidate | None:
    """Draw typos, or perhaps none. Return None if the constraints seem to allow no draw."""
    original, language = space.original, space.rules.language
    for _ in range(TRIES_FOR_A_LEGAL_DRAW):
        edits = [
            edit
            for field in space.fields
            for edit in natural_typos(
                original.field(field), rate, random, language, field, offered.__contains__
            )
        ]
        if not edits:
            return space.clean
        if (candidate := space.build(edits)) and space.within_limits([candidate]):
            return candidate
    return None


class VariationLine(Line):
    """An everyday variation is tried as its worst single change, and then on the whole text."""

    table, may_be_absent, most_tried_unasked, random_stream = "variations", True, 500, EVERYDAY

    def __init__(self, variation: Variation) -> None:
        self.name, self.description = variation.name, variation.description
        self.title = self.description[:1].upper() + self.description[1:]
        self.under = f"variations of {self.description}"
        self.edits = SearchOptions(unit="char", edits=self.name, non_word=False)
        self.defences = ("unicode",) if self.name in UNDONE_BY_UNICODE else ()
        self._styles = variation.styles

    def search(self, search: RowSearch) -> Calls[Result]:
        # A corrector's output is its input, so any other way of writing would count as a break.
        if search.model.task.copies_its_input:
            return replace(search.clean, status="untested")
        return (yield from self._then_throughout(search, search.best_search(self, "low")))

    quick_search = search

    def exhaustive_search(self, search: RowSearch, keep_time: Callable[[], None]) -> Calls[Result]:
        return self._then_throughout(search, super().exhaustive_search(search, keep_time))

    def _then_throughout(self, search: RowSearch, of_one_change: Calls[Result]) -> Calls[Result]:
        single = yield from of_one_change
        if single.status in ("success", "untested"):
            return single
        whole = list(self._written_throughout(search.space(self)))
        broken, changed, _ = yield from search.try_all(whole)
        found = next(filter(None, (search.confirmed(self, each) for each in broken)), None)
        if changed:
            single = replace(single, status="failed", notes=[*search.clean.notes, SMALL_CHANGE])
        return replace(found or single, queries=single.queries + len(whole))

    def _written_throughout(self, space: EditSpace) -> Iterator[Candidate]:
        for style in self._styles:
            edits: list[Edit] = []
            for slot in space.slots:
                old = space.original.field(slot.field)[slot.start : slot.end]
                new = style(old) if style else slot.replacements[0]
                overlaps = edits and edits[-1].field == slot.field and edits[-1].end > slot.start
                if new in slot.replacements and not overlaps:
                    edits.append(Edit(slot.field, slot.start, slot.end, new))
            candidate = space.build(edits) if len(edits) > 1 else None
            if candidate and space.within_limits([candidate]):
                yield candidate

    def summarise(self, totals: Totals, audit: Audit) -> None:
        score = totals.score() if totals.tested else Score()
        audit["variations"][self.name] = VariationMetrics(
            description=self.description,
            rows=totals.tested,
            broke=totals.broken,
            accuracy=score.accuracy,
            interval=score.interval,
            proved=score.proved,
        )

    def score(self, audit: Audit, size: int = 1) -> Score:
        stored = audit["variations"][self.name]
        accuracy, proved = stored["accuracy"], stored["proved"]
        return Score(accuracy, stored["interval"], proved, not accuracy or accuracy == proved)


ANY_EDIT, NATURAL_TYPOS, HUMAN_TYPOS = AnyEdit(), NaturalTypos(), HumanTypos()
UNDONE_BY_UNICODE = ("forms", "confusables")

LINES: dict[str, Line] = {
    line.name: line
    for line in (
        TYPOS,
        ANY_EDIT,
        RandomTypos(),
        NATURAL_TYPOS,
        HUMAN_TYPOS,
        *map(VariationLine, VARIATIONS.values()),
    )
}
"""A row is measured under each line in this order. A new line goes at the end."""

_COMMON_VARIATIONS = ("case", "punctuation", "quotes", "accents", "contractions", "spaces")
BEST_EXAMPLES = (
    [("human_typos",), _COMMON_VARIATIONS, ("typos",)],
    [("natural_typos",), ("forms", "ocr", "confusables"), ("any_edit",)],
)
"""The groups of the first list take turns to give examples, then those of the second, then any."""


def shown_lines() -> list[Line]:
    """List the lines, from what every user meets to what only an attacker does."""
    return sorted(LINES.values(), key=lambda line: line.by_an_attacker)
