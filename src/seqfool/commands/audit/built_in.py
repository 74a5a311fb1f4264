"""`LINES` is the table of the audit's lines, and these are the built-in ones.

A break counts for every line that allows its edits: a human typo is also an attacker's typo.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from random import Random
from types import MappingProxyType

from seqfool.commands.audit.kind_lines import KindLine
from seqfool.commands.audit.line import (
    EXHAUSTIVE,
    QUICK,
    QUICK_FOR_MORE,
    SHORTLIST,
    THOROUGH,
    THOROUGH_FOR_MORE,
    WITHOUT_GRADIENTS,
    Line,
    SampledLine,
    Score,
    Step,
    Totals,
)
from seqfool.commands.audit.record import (
    SIZES,
    Audit,
    AuditedRow,
    Flag,
    StageRecord,
    VariationMetrics,
)
from seqfool.commands.audit.search import RowSearch, Tried
from seqfool.core.capabilities import ModelVocabulary
from seqfool.core.edits import Candidate
from seqfool.core.inputs import Edit
from seqfool.core.model import Model
from seqfool.core.result import JUDGED, SMALL_CHANGE, Result
from seqfool.edits.human_typos import natural_typos
from seqfool.edits.rewrite_kinds import REWRITE_KINDS
from seqfool.edits.space import EditSpace
from seqfool.edits.variations import VARIATIONS, Variation
from seqfool.options.declaring import picked
from seqfool.options.rewrites import RewriteOptions
from seqfool.options.shared import SearchOptions
from seqfool.search.driver import ZERO_GRADIENT
from seqfool.search.plan import Plan
from seqfool.search.pool import Calls

CORRECTORS = ("dictionary", "context")
FLAGGED_NOTES: dict[str, Flag] = {ZERO_GRADIENT: "zero_gradient"}
TRIES_FOR_A_LEGAL_DRAW = 20
RANDOM_STAGE = "random typos"


class AttackerLine(Line):
    """An attacker runs a fixed series of searches, each for fewer edits than the best so far."""

    sizes, by_an_attacker = SIZES, True
    defences, untested_warning = CORRECTORS, None
    titles: Mapping[Step, str]
    """The table of the methods compared shows each step under this title."""

    def note(self, step: Step, row: AuditedRow, found: Result) -> None:
        _add_stage(row, self.titles[step], found)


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


class Typos(AttackerLine):
    name, under = "typos", "one typo"
    title, caption, plural = "An attacker's one typo", "An attacker's typo", "Worst typos"
    makes_non_words, weight = True, 8
    titles = MappingProxyType(
        {
            QUICK: "quick search of typos",
            THOROUGH: "thorough search of typos",
            WITHOUT_GRADIENTS: "typos without gradients",
            EXHAUSTIVE: "every single typo",
            QUICK_FOR_MORE: "quick search of more typos",
            THOROUGH_FOR_MORE: "thorough search of more typos",
        }
    )

    def steps_for_one_edit(self, search: RowSearch, row: AuditedRow) -> Iterator[Step]:
        yield from (QUICK, THOROUGH)
        if "zero_gradient" in row.flags:
            yield WITHOUT_GRADIENTS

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
    includes, keeps_the_meaning = (TYPOS,), False
    titles = MappingProxyType(
        {
            QUICK: "quick search of any edits",
            THOROUGH: "search of any edits",
            EXHAUSTIVE: "every single edit",
            THOROUGH_FOR_MORE: "search of more edits",
        }
    )

    def steps_for_one_edit(self, search: RowSearch, row: AuditedRow) -> Iterable[Step]:
        return (THOROUGH,)

    def steps_for_more_edits(self, row: AuditedRow) -> Iterable[Step]:
        return (THOROUGH_FOR_MORE,)

    def allows(self, search: RowSearch, found: Result) -> bool:
        return search.allows(HUMAN_TYPOS, found) or super().allows(search, found)

    def lines_to_prove(self, model: Model) -> Sequence[Line]:
        """Add human typos, and also typos where the model's own edits are whole words."""
        edits_words = ModelVocabulary.of(model).default_unit == "word"
        return [HUMAN_TYPOS, TYPOS, self] if edits_words else [HUMAN_TYPOS, self]


class RandomTypos(SampledLine):
    """Random typos are the control for the attacker's searches."""

    name, under = "random_typos", "one random typo"
    title = plural = "Random typos"
    table, untested_warning, control_for = None, None, TYPOS

    def options(self, plan: Plan) -> SearchOptions:
        return TYPOS.options(plan)

    def draw(
        self, space: EditSpace, size: int, count: int, rate: float, random: Random
    ) -> list[Candidate | None]:
        # A text that is too short for several typos is left as it is.
        drawn = super().draw(space, size, count, rate, random)
        return [each or (space.clean if size > 1 else None) for each in drawn]

    def keep_breaks(
        self, search: RowSearch, row: AuditedRow, tried: Tried, first: list[Candidate | None]
    ) -> None:
        smallest = min((len(each.moves) for each in tried.broken), default=None)
        earlier = row.stages.get(RANDOM_STAGE, StageRecord(edits=None, queries=0))
        found = replace(search.clean, distance=earlier["edits"] or smallest, queries=tried.queries)
        _add_stage(row, RANDOM_STAGE, found)
        row.stages[RANDOM_STAGE]["queries"] += earlier["queries"]
        # With few queries or noisy answers, a search loses to luck at times.
        is_fair = search.limit == math.inf and not search.verifier.samples
        is_searched = is_fair and smallest and not TYPOS.is_unmeasured(row, smallest)
        if smallest and is_searched and smallest < row.findings[TYPOS.name].size:
            row.flags.add("random_did_better")
        super().keep_breaks(search, row, tried, first)


class HumanTypos(Line):
    name, under = "human_typos", "the worst human typo"
    title, plural = "The worst typo that a person would make", "Worst human typos"
    caption = "A typo that people make"
    sizes, makes_non_words, weight = SIZES, True, 5
    defences = CORRECTORS
    untested_warning = (
        "No word of {rows} can take a typo that people make. Such rows count as not withstood "
        "under human and natural typos."
    )

    def options(self, plan: Plan) -> SearchOptions:
        return SearchOptions(unit="char", alphabet="human", non_word=bool(plan.given["word_list"]))

    def steps_for_one_edit(self, search: RowSearch, row: AuditedRow) -> Iterator[Step]:
        yield SHORTLIST if search.can_shortlist else QUICK
        if self._may_match_the_attacker(row, 1):
            yield THOROUGH

    def steps_for_more_edits(self, row: AuditedRow) -> Iterator[Step]:
        yield QUICK_FOR_MORE
        if self._may_match_the_attacker(row, row.findings[self.name].size - 1):
            yield THOROUGH_FOR_MORE

    def _may_match_the_attacker(self, row: AuditedRow, edits: int) -> bool:
        """Human typos are nearly all typos, so they seldom do with fewer edits than those."""
        typos = row.findings.get(TYPOS.name)
        return not (typos and (typos.searches or typos.edits)) or typos.size <= edits


class NaturalTypos(SampledLine):
    """Human typos fall on a share of the words. The size is the multiple of that share."""

    name, under = "natural_typos", "natural typos"
    title, caption = "Natural typos in {rate} of the words", "Natural typos"
    draws_a_size, untested_warning = 4, HumanTypos.untested_warning

    def options(self, plan: Plan) -> SearchOptions:
        return HUMAN_TYPOS.options(plan)

    def draw(
        self, space: EditSpace, size: int, count: int, rate: float, random: Random
    ) -> list[Candidate | None]:
        offered = {edit for slot in space.slots for edit in slot.edits()}
        return [_natural_draw(space, offered, min(size * rate, 1), random) for _ in range(count)]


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

    table, may_be_absent, most_tried_unasked, usual_queries = "variations", True, 500, 25

    def __init__(self, variation: Variation) -> None:
        self.name, self.description = variation.name, variation.description
        self.title = self.description[:1].upper() + self.description[1:]
        self.under = f"variations of {self.description}"
        self.edits = SearchOptions(unit="char", edits=self.name, non_word=False)
        self.defences = ("unicode",) if self.name in UNDONE_BY_UNICODE else ()
        self._styles = variation.styles

    def steps_for_one_edit(self, search: RowSearch, row: AuditedRow) -> Iterable[Step]:
        if search.can_shortlist:
            return (SHORTLIST,)
        return (QUICK, THOROUGH) if search.is_cheap else (QUICK,)

    def look(self, search: RowSearch, row: AuditedRow) -> Calls[None]:
        return self.take(EXHAUSTIVE if search.can_try_all(self) else QUICK, search, row)

    def allows(self, search: RowSearch, found: Result) -> bool:
        return not search.model.task.copies_its_input and super().allows(search, found)

    def run(self, step: Step, search: RowSearch) -> Calls[Result]:
        # A corrector's output is its input, so any other way of writing would count as a break.
        if search.model.task.copies_its_input:
            return replace(search.clean, status="untested")
        single = yield from super().run(step, search)
        if single.status in ("success", "untested"):
            return single
        whole = list(self._written_throughout(search.space(self)))
        tried = yield from search.try_all(whole)
        found = next(filter(None, (search.confirmed(self, each) for each in tried.broken)), None)
        if tried.judged and single.status == "robust":
            single = replace(single, status="failed", notes=[JUDGED], comparison=tried.judged)
        if tried.changed:
            single = replace(single, status="failed", notes=[*search.clean.notes, SMALL_CHANGE])
        return replace(found or single, queries=single.queries + tried.queries)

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

    def _write(self, totals: Totals, audit: Audit) -> None:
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
RANDOM_TYPOS = RandomTypos()
COUNTED_AS_AN_ATTACK = (TYPOS, ANY_EDIT, HUMAN_TYPOS, NATURAL_TYPOS, RANDOM_TYPOS)
"""A row's result has the smallest of their breaks. Of two of one size, a typo says more."""
UNDONE_BY_UNICODE = ("forms", "confusables")


class _Lines(dict[str, Line]):
    def __missing__(self, name: str) -> Line:
        """Return the line of a user's own kind, to report on. A file never imports code."""
        return KindLine(name)


LINES = _Lines(
    (line.name, line)
    for line in (
        TYPOS,
        ANY_EDIT,
        RANDOM_TYPOS,
        NATURAL_TYPOS,
        HUMAN_TYPOS,
        *map(VariationLine, VARIATIONS.values()),
        *(KindLine(name, make(picked(RewriteOptions, {}))) for name, make in REWRITE_KINDS.items()),
    )
)
"""Within a stage, a row is measured under each line in this order. A new line goes at the end."""

_COMMON_VARIATIONS = ("case", "punctuation", "quotes", "accents", "contractions", "spaces")
_CHANGES = tuple(name for name in REWRITE_KINDS if LINES[name].keeps_the_meaning)
BEST_EXAMPLES = (
    [("human_typos",), _COMMON_VARIATIONS, _CHANGES, ("typos",)],
    [("natural_typos",), ("forms", "ocr", "confusables"), ("any_edit",)],
)
"""The groups of the first list take turns to give examples, then those of the second, then any."""


def every_line(names: Iterable[str]) -> dict[str, Line]:
    """Return the built-in lines, and any of the user's own that are among `names`."""
    return {name: LINES[name] for name in (*LINES, *names)}


def shown_lines(names: Iterable[str] = ()) -> list[Line]:
    """List the lines, from what every user meets to what only an attacker does."""
    return sorted(every_line(names).values(), key=lambda line: line.by_an_attacker)
