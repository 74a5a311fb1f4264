"""A line of the audit is one kind of edit, and the model's accuracy under it.

A `Line` is a worst case, and a `SampledLine` is a mean over random draws. Each knows how to measure
a row, with the searches that a `RowSearch` runs for it. built_in.py has the table of lines.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import NamedTuple

from seqfool.commands.audit.record import SIZES, Audit, AuditedRow, Finding, with_break
from seqfool.core.capabilities import Runtime, Speedups
from seqfool.core.edits import Candidate
from seqfool.core.example import Example
from seqfool.core.model import Model
from seqfool.core.result import Result
from seqfool.edits.space import EditSpace
from seqfool.metrics.gate import graded
from seqfool.metrics.statistics import Interval, rate, wilson_interval
from seqfool.options.shared import Effort, SearchOptions
from seqfool.search.attack import (
    clean_result,
    kinds_without_a_slot,
    original_of,
    run_unchecked,
    start_search,
    success,
)
from seqfool.search.plan import Plan
from seqfool.search.pool import Calls, replies_to
from seqfool.search.protocol import Search

MOST_TRIED_ON_ANY_MODEL = 64


class RowSearch:
    """Run every search of one row, so that they share its clean answer and gradients."""

    def __init__(
        self,
        model: Model,
        example: Example,
        plan: Plan,
        first: "Line",
        is_cheap: bool = False,
        settled: Mapping[str, Result] | None = None,
    ) -> None:
        """Ask for the clean answer. `settled` has the gate's proof or break for some lines."""
        self.model, self._plan = model, plan
        self._is_cheap, self._settled = is_cheap or Runtime.of(model).is_small, settled or {}
        example = replace(example, target=None)  # The threat model has no chosen answer.
        self._first, self.verifier = start_search(model, example, self._plan_of(first))
        self.clean = graded(clean_result(example, plan, self.verifier), model.task, plan.goal)
        if self.clean.correct is False:
            self.clean = replace(self.clean, status="skipped")
        self.random = self._first.random
        self.seed = f"{plan.options['seed']}\0{example.text}\0{example.pair}"
        self._spaces = {repr(first.options(plan)): self._first.space}

    @property
    def is_attackable(self) -> bool:
        """Tell whether the row is right, with a clean answer that does not meet the goal."""
        return self.clean.status == "failed"

    def _plan_of(self, line: "Line", search: SearchOptions | None = None) -> Plan:
        return self._plan.changed(self.model, **line.options(self._plan) | (search or {}))

    def space(self, line: "Line") -> EditSpace:
        """Return the line's edit space. Lines with the same edits share one."""
        key = repr(line.options(self._plan))
        if key not in self._spaces:
            rules, protected = self._plan_of(line).rules, self._first.space.protected
            self._spaces[key] = EditSpace(self.model, self.verifier.clean.input, rules, protected)
        return self._spaces[key]

    def has_edits(self, line: "Line") -> bool:
        """Tell whether the line's edits are possible in this row."""
        space = self.space(line)
        return next(space.at_distance(1), None) is not None and not kinds_without_a_slot(space)

    def replayed(self, found: Result) -> Candidate:
        edits = tuple(found.edits)
        return Candidate(edits, edits, self._first.space.original.edited(edits))

    def allows(self, line: "Line", found: Result) -> bool:
        """Tell whether the edits of a success are among the line's."""
        return self.space(line).contains(self.replayed(found))

    def can_try_all(self, line: "Line") -> bool:
        """Tell whether trying every single edit of the line is affordable."""
        if line.name in self._settled:
            return True
        # Behind a corrector, all non-words lead to a few hundred inputs.
        is_cheap = self._is_cheap or (line.makes_non_words and Speedups.of(self.model).correcting)
        most = line.most_tried_unasked if is_cheap else MOST_TRIED_ON_ANY_MODEL
        return self.space(line).size(1) <= most

    def search(
        self,
        line: "Line",
        method: str,
        effort: Effort = "medium",
        max_edits: int = 1,
        keep_time: Callable[[], None] | None = None,
    ) -> Calls[Result]:
        """Run one search. A gate gives `keep_time`, which raises when its time is up."""
        random = Random(self.random.random())
        if method == "exhaustive" and line.name in self._settled:
            return self._settled[line.name]
        plan = self._plan_of(line, SearchOptions(method=method, effort=effort, max_edits=max_edits))
        search = Search(
            self.space(line),
            self._first.screen,
            plan.max_edits,
            plan.options["max_queries"],
            random,
            self._first.has_gradients,
            looks_for_a_change=line.by_an_attacker or self.verifier.goal.is_assumed,
            clean_gradients=self._first.clean_gradients,
        )
        if keep_time:
            search.is_for_a_gate, search.between_steps = True, keep_time
        return (yield from run_unchecked(search, self.verifier, plan.method, self.clean))

    def best_search(self, line: "Line", effort: Effort = "medium") -> Calls[Result]:
        """Look for one edit, exhaustively where that is affordable, so as to give a proof."""
        return self.search(line, "exhaustive" if self.can_try_all(line) else "guided", effort)

    def try_all(
        self, candidates: Sequence[Candidate | None]
    ) -> Calls[tuple[list[Candidate], list[Candidate], int]]:
        """Return the candidates that break the row, those that may, and how many were asked.

        The second change the output by less than a threshold that seqfool assumed.
        """
        edited = list(dict.fromkeys(each for each in candidates if each and each.moves))
        replies = yield from replies_to([each.input for each in edited])
        broken, changed, verifier = [], [], self.verifier
        for candidate, reply in zip(edited, replies, strict=True):
            if reply is None or verifier.is_met(candidate.input, reply):
                broken.append(candidate)
            elif verifier.goal.is_assumed and reply.output != verifier.clean.output:
                changed.append(candidate)
        return broken, changed, len(edited)

    def confirmed(self, line: "Line", candidate: Candidate) -> Result | None:
        """Return the success that `candidate` makes, if it breaks the row when it is run alone."""
        verdict = self.verifier.confirm(candidate.input)
        return success(self.clean, self.space(line), candidate, verdict) if verdict else None


class Score(NamedTuple):
    """A score is a line's accuracy at one size. The accuracy is None if it was not measured."""

    accuracy: float | None = None
    interval: Interval = None
    proved: float | None = None
    is_exact: bool = True
    """An accuracy that rests on a search is not exact, but only an upper bound."""


@dataclass
class Totals:
    """Count the rows under one line."""

    rows: int = 0
    unmeasured: int = 0
    tested: int = 0
    broken: int = 0
    proved: int = 0
    withstood: Counter[int] = field(default_factory=Counter)

    def score(self, size: int = 1) -> Score:
        rows, withstood = 0 if self.unmeasured else self.rows, self.withstood[size]
        # Where no proof was affordable, a lower bound of 0 would mislead.
        proved = rate(self.proved, rows) if self.proved or not self.withstood[1] else None
        return Score(rate(withstood, rows), wilson_interval(round(withstood), rows), proved)


class Line:
    """A line gives the accuracy under the worst single edit of some kind.

    A subclass sets `name`, `title`, `under` and `edits`. All else has a default.
    """

    name: str
    """The record, `--gate` and `compare` know the line by this."""
    title: str
    """The title heads the line's row in the table of accuracy. `{rate}` stands for `--rate`."""
    under: str
    """This phrase completes "accuracy under"."""
    edits: SearchOptions
    """These options of `attack` give the line's edits."""

    caption: str | None = None
    """The caption stands over a broken example, in place of the title."""
    plural: str | None = None
    """If it is set, the table of accuracy under several edits shows the line under this title."""
    table: str | None = "accuracy"
    """The line is shown in this table. A control has none, and is not compared."""
    sizes: Sequence[int] = (1,)
    is_sampled = False
    by_an_attacker = False
    may_be_absent = False
    """If true, a row that allows none of the edits is right. Otherwise it counts as broken."""
    includes: Sequence["Line"] = ()
    """A row counts as tested or proved only if it is so under these lines too."""
    untested_warning: str | None = (
        "No edit of {name} is possible in {rows}. What is untested counts as not withstood."
    )
    makes_non_words = False
    most_tried_unasked = 20_000
    """Even without a gate, a cheap model gets every edit of a row that has up to this many."""
    random_stream: str | None = None
    """Lines that name the same stream share its random numbers. By default each has its own."""
    defences: Sequence[str] = ()
    """These defences may undo the line's edits, so the advice may aim at the line."""

    def options(self, plan: Plan) -> SearchOptions:
        """Return the edits. Override this where they depend on the audit's options."""
        return self.edits

    def space(self, model: Model, example: Example, plan: Plan) -> EditSpace:
        """Build the edit space without asking the model, whose answer could rule edits out."""
        rules = plan.changed(model, **self.options(plan)).rules
        return EditSpace(model, original_of(model, example, plan), rules)

    def measure(self, search: RowSearch, row: AuditedRow) -> Calls[None]:
        """Fill in the line's finding for a row."""
        found, finding = (yield from self.search(search)), row.findings[self.name]
        finding.tested, finding.proved = found.status != "untested", found.status == "robust"
        finding.queries = found.queries
        if found.status == "success":
            finding.keep(found)
            finding.edits = 1  # A variation of the whole text counts as one.

    def search(self, search: RowSearch) -> Calls[Result]:
        """Look hard for one edit that breaks the row, or prove that none does."""
        quick = yield from search.search(self, "guided", "low")
        if quick.status != "failed":
            return quick
        thorough = yield from search.best_search(self)
        # A search among all edits can miss the non-words that a corrector gets wrong.
        for line in self.includes:
            if thorough.status == "failed" and search.can_try_all(line):
                included = yield from search.search(line, "exhaustive")
                thorough = included if included.status == "success" else thorough
        return replace(thorough, queries=quick.queries + thorough.queries)

    def quick_search(self, search: RowSearch) -> Calls[Result]:
        """Look briefly for one edit that breaks the row. A gate does this before any proof."""
        if not all(map(search.has_edits, self.includes)):
            return replace(search.clean, status="untested")
        return (yield from search.search(self, "guided", "low"))

    def lines_to_prove(self, model: Model) -> Sequence["Line"]:
        """List the lines whose exhaustive searches together prove a row for a gate."""
        return [*self.includes, self]

    def exhaustive_search(self, search: RowSearch, keep_time: Callable[[], None]) -> Calls[Result]:
        """Try every single edit, whatever that costs."""
        return search.search(self, "exhaustive", keep_time=keep_time)

    def is_unmeasured(self, row: AuditedRow) -> bool:
        """Tell whether the row was stored by an audit that lacked this line."""
        return bool(row.findings) and self.name not in row.findings

    def is_untested(self, row: AuditedRow) -> bool:
        """Tell whether the row is right, and yet no edit of the line was tried on it."""
        if self.name not in row.findings:
            return row.is_right
        if any(line.is_untested(row) for line in self.includes):
            return True
        return not (row.findings[self.name].tested or self.may_be_absent)

    def withstood(self, row: AuditedRow, size: int = 1) -> float:
        """Return 1 or 0, or a share of draws. A wrong or untested row withstands nothing."""
        if not row.is_right or self.is_untested(row):
            return 0
        finding = row.findings[self.name]
        return 1 - finding.broken[size - 1] if self.is_sampled else int(finding.size > size)

    def is_proved(self, row: AuditedRow) -> bool:
        if not self.withstood(row) or row.flags & {"unstable", "depends_on_batch"}:
            return False
        findings = (row.findings[line.name] for line in (self, *self.includes))
        return all(each.proved or not each.tested for each in findings)

    def breaking_edit(self, row: AuditedRow) -> Result | None:
        """Return the success for which the row counts as broken at a size of 1."""
        if not row.is_right or self.is_untested(row) or self.withstood(row) == 1:
            return None
        found = row.findings[self.name].example
        return with_break(row.result, found) if found else None

    @property
    def illustrated_by(self) -> "Line":
        """Return the line whose examples show why a gate on this one failed."""
        return self

    def count(self, row: AuditedRow, totals: Totals) -> None:
        """Add a row that is not in error to the line's totals."""
        finding = row.findings.get(self.name, Finding())
        totals.rows += 1
        totals.unmeasured += self.is_unmeasured(row)
        totals.tested += finding.tested
        totals.broken += finding.edits == 1
        totals.proved += self.is_proved(row)
        totals.withstood.update({size: self.withstood(row, size) for size in self.sizes})

    def summarise(self, totals: Totals, audit: Audit) -> None:
        """Write the line's metrics into the audit's record."""
        scores = {str(size): totals.score(size) for size in self.sizes}
        audit["accuracy"][self.name] = {size: each.accuracy for size, each in scores.items()}
        audit["intervals"][self.name] = {size: each.interval for size, each in scores.items()}
        if not self.is_sampled:
            audit["proved"][self.name] = scores["1"].proved

    def score(self, audit: Audit, size: int = 1) -> Score:
        """Read back what `summarise` wrote."""
        accuracy = audit["accuracy"][self.name][str(size)]
        proved = audit["proved"].get(self.name) if size == 1 else None
        is_exact = self.is_sampled or not accuracy or accuracy == proved
        return Score(accuracy, audit["intervals"][self.name][str(size)], proved, is_exact)


class SampledLine(Line):
    """A sampled line gives the mean accuracy under 1, 2 and 3 random edits of some kind."""

    sizes, is_sampled = SIZES, True
    draws_a_size = 3

    def draw(
        self, space: EditSpace, size: int, count: int, rate: float, random: Random
    ) -> list[Candidate | None]:
        """Draw `count` candidates. One that cannot be made is None, and is not withstood."""
        return [space.sample(size, random) for _ in range(count)]

    def measure(self, search: RowSearch, row: AuditedRow) -> Calls[None]:
        finding, draws = row.findings[self.name], self.draws_for(search, row)
        broken = yield from self.try_draws(search, finding, draws)
        finding.tested = search.has_edits(self)
        first = next((each for each in broken if each in draws[0]), None)
        if first and (found := search.confirmed(self, first)):
            finding.keep(found)
        if broken:
            self.pass_on(search, row, broken[0])

    def draws_for(self, search: RowSearch, row: AuditedRow) -> list[list[Candidate | None]]:
        space, rate = search.space(self), row.rate or 0
        return [self.draw(space, n, self.draws_a_size, rate, search.random) for n in self.sizes]

    def try_draws(
        self, search: RowSearch, finding: Finding, draws: Sequence[Sequence[Candidate | None]]
    ) -> Calls[list[Candidate]]:
        """Note the share that breaks the row at each size. Return those, the smallest first."""
        broken, _, finding.queries = yield from search.try_all([c for each in draws for c in each])
        finding.broken = [sum(c is None or c in broken for c in each) / len(each) for each in draws]
        return sorted(broken, key=lambda candidate: len(candidate.moves))

    def pass_on(self, search: RowSearch, row: AuditedRow, smallest: Candidate) -> None:
        """Count the smallest draw that broke the row for any worst case that allows its edits."""
