"""A line of the audit is one kind of edit, and the model's accuracy under it.

A `Line` is a worst case, and a `SampledLine` is a mean over random draws. Each knows how to measure
a row, with the searches that a `RowSearch` runs for it. built_in.py has the table of lines.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import NamedTuple

from seqfool.commands.audit.record import (
    MOST_EDITS,
    SIZES,
    Audit,
    AuditedRow,
    Finding,
    with_break,
)
from seqfool.commands.audit.search import RowSearch, Tried
from seqfool.core.edits import Candidate
from seqfool.core.example import Example
from seqfool.core.model import Model
from seqfool.core.result import JUDGED, SMALL_CHANGE, TOO_NOISY, Result
from seqfool.edits.rewrite_space import edit_space
from seqfool.edits.space import EditSpace
from seqfool.metrics.statistics import LEVEL, Interval, rate, shares, wilson_interval
from seqfool.options.shared import Effort, SearchOptions
from seqfool.search.attack import original_of
from seqfool.search.plan import Plan
from seqfool.search.pool import Calls
from seqfool.search.verifier import DEPENDS_ON_BATCH


class Step(NamedTuple):
    """A step is one search that a line may run on a row. Findings store its name."""

    name: str
    method: str
    effort: Effort = "medium"
    most_edits: int = 1


QUICK, THOROUGH = Step("quick", "guided", "low"), Step("thorough", "guided")
WITHOUT_GRADIENTS, EXHAUSTIVE = Step("charmer", "charmer"), Step("exhaustive", "exhaustive")
SHORTLIST = Step("shortlist", "shortlist")
QUICK_FOR_MORE = Step("quick for more edits", "guided", "low", MOST_EDITS)
THOROUGH_FOR_MORE = Step("thorough for more edits", "guided", "medium", MOST_EDITS)


class Score(NamedTuple):
    """A score is a line's accuracy at one size. The accuracy is None if it was not measured."""

    accuracy: float | None = None
    interval: Interval = None
    proved: float | None = None
    is_exact: bool = True
    """An accuracy that rests on a search is not exact, but only an upper bound."""


@dataclass
class Totals:
    """Count the rows on which one line has been measured."""

    rows: Counter[int] = field(default_factory=Counter)
    """The rows are counted for each size."""
    unmeasured: int = 0
    left_out: int = 0
    """The line cannot occur in this many rows, and counts them nowhere else."""
    right: int = 0
    tested: int = 0
    broken: int = 0
    proved: int = 0
    withstood: Counter[int] = field(default_factory=Counter)
    unflagged: float = 0
    """Behind a guard, this many rows were right and never flagged, under the smallest size."""
    flagged: float = 0
    lost_to_noise: float = 0
    groups: dict[str, list[int]] = field(default_factory=dict)
    is_for_review: bool = False

    def score(self, size: int = 1) -> Score:
        # A line's sizes stand side by side, so they must be of the same rows.
        rows, withstood = self.rows[1] * (self.rows[size] == self.rows[1]), self.withstood[size]
        # Where no proof was affordable, a lower bound of 0 would mislead.
        proved = rate(self.proved, rows) if self.proved or not self.withstood[1] else None
        return Score(rate(withstood, rows), wilson_interval(round(withstood), rows), proved)


class Line:
    """A line gives the accuracy under the worst single edit of some kind.

    A subclass sets `name`, `title`, `under` and `edits`. All else has a default.
    """

    name: str
    """The record, `--only`, `--gate` and `compare` know the line by this."""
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
    """Only `--only all` measures more than the first."""
    keeps_the_meaning = True
    """If false, the line runs only when it is asked for."""
    is_sampled = False
    by_an_attacker = False
    may_be_absent = False
    """If true, a row that allows none of the edits is right. Otherwise it counts as broken."""
    leaves_out_rows = False
    """If true, a row that allows none of the edits is neither right nor wrong under the line."""
    includes: Sequence["Line"] = ()
    """A row counts as tested or proved only if it is so under these lines too."""
    untested_warning: str | None = (
        "No edit of {name} is possible in {rows}. What is untested counts as not withstood."
    )
    makes_non_words = False
    usual_queries = 150
    """Where nothing limits it, a row that it does not break takes about this many queries."""
    most_tried_unasked = 20_000
    """Even without a gate, a cheap model gets every edit of a row that has up to this many."""
    weight = 1
    """Where a row's queries are limited, its worst cases share them in this proportion."""
    defences: Sequence[str] = ()
    """These defences may undo the line's edits, so the advice may aim at the line."""

    def options(self, plan: Plan) -> SearchOptions:
        """Return the edits. Override this where they depend on the audit's options."""
        return self.edits

    def space(self, model: Model, example: Example, plan: Plan) -> EditSpace:
        """Build the edit space without asking the model, whose answer could rule edits out."""
        rules = plan.changed(model, **self.options(plan)).rules
        return edit_space(model, original_of(model, example, plan), rules)

    def measure(self, search: RowSearch, row: AuditedRow, size: int) -> Calls[None]:
        """Complete the line's finding for a row, up to `size` edits."""
        finding = row.finding(self.name)
        if finding.size > 1 and (not finding.up_to or finding.is_withheld):
            if search.can_try_all(self):
                if not finding.up_to:
                    yield from self.look(search, row)
                yield from self.take(EXHAUSTIVE, search, row)
            elif not (finding.up_to or self._goes_straight_to_more_edits(finding, size)):
                for step in self.steps_for_one_edit(search, row):
                    yield from self.take(step, search, row)
        for step in self.steps_for_more_edits(row) if size > max(finding.up_to, 1) else ():
            yield from self.take(step, search, row)

    def _goes_straight_to_more_edits(self, finding: Finding, size: int) -> bool:
        """A search for more edits starts with one, which suffices after the included lines'."""
        return bool(self.includes) and size > 1 and finding.size > 2

    def steps_for_one_edit(self, search: RowSearch, row: AuditedRow) -> Iterable[Step]:
        """List the searches of a row on which trying every edit would cost too much."""
        return QUICK, THOROUGH

    def steps_for_more_edits(self, row: AuditedRow) -> Iterable[Step]:
        return QUICK_FOR_MORE, THOROUGH_FOR_MORE

    def take(self, step: Step, search: RowSearch, row: AuditedRow) -> Calls[None]:
        """Run a step, unless the row has had it, or it could not beat what is known."""
        finding = row.finding(self.name)
        most_edits = min(step.most_edits, finding.size - 1)
        is_needless = most_edits < 2 if step.most_edits > 1 else not most_edits or finding.is_swept
        is_done = step.name in finding.searches and not (step == EXHAUSTIVE and finding.is_withheld)
        is_spent = finding.searches and search.left < 1 and step != EXHAUSTIVE
        if is_needless or is_done or is_spent:
            return
        found = yield from self.run(step._replace(most_edits=most_edits), search)
        # A proof that is only repeated is not counted twice.
        if step.name not in finding.searches or found.status == "success":
            finding.searches = list(dict.fromkeys([*finding.searches, step.name]))
            finding.queries += found.queries
            self.note(step, row, found)
        # Only trying every edit can show that the constraints allow none.
        finding.tested = found.status != "untested" or (finding.tested and step != EXHAUSTIVE)
        finding.proved |= found.status == "robust" and step.most_edits == 1
        finding.judged |= JUDGED in found.notes and step.most_edits == 1
        row.note_the_judge(found.comparison if found.status == "failed" else None)
        if step.most_edits == 1 and SMALL_CHANGE in found.notes:
            finding.changed = 1
        if step.most_edits == 1 and found.flagged_under_attack:
            finding.flagged = [1]
        if step.most_edits == 1:
            finding.apart = found.apart | finding.apart
        if DEPENDS_ON_BATCH in found.notes:
            row.flags.add("depends_on_batch")
        if TOO_NOISY in found.notes:
            finding.tested = finding.is_too_noisy = True
        if found.status == "success":
            finding.keep(found, min(found.distance or 1, most_edits))

    def run(self, step: Step, search: RowSearch) -> Calls[Result]:
        return search.search(self, step.method, step.effort, step.most_edits)

    def note(self, step: Step, row: AuditedRow, found: Result) -> None:
        """Keep more of a search than its finding holds."""

    def quick_search(self, search: RowSearch) -> Calls[Result]:
        """Look briefly for one edit that breaks the row, and record nothing."""
        if not all(map(search.has_edits, self.includes)):
            return replace(search.clean, status="untested")
        return (yield from self.run(QUICK, search))

    def look(self, search: RowSearch, row: AuditedRow) -> Calls[None]:
        """Look briefly for one edit that breaks the row. A gate does this before any proof."""
        for line in (*self.includes, self):
            yield from line.take(QUICK, search, row)
            if row.finding(line.name).edits == 1:
                return

    def look_harder(self, search: RowSearch, row: AuditedRow) -> Calls[None]:
        """Search a row that a gate is about to prove, since a break would save that cost."""
        if not search.can_try_all(self):
            yield from self.take(THOROUGH, search, row)

    def lines_to_prove(self, model: Model) -> Sequence["Line"]:
        """List the lines whose exhaustive searches together prove a row for a gate."""
        return [*self.includes, self]

    def prove(self, search: RowSearch, row: AuditedRow) -> Calls[None]:
        """Try every single edit, whatever that costs."""
        for line in self.lines_to_prove(search.model):
            yield from line.take(EXHAUSTIVE, search, row)
            if (found := row.finding(line.name)).tested and not found.is_swept:
                row.finding(self.name).changed = found.changed
                return
        own = row.finding(self.name)
        for line in self.includes if own.is_swept else ():
            included = row.finding(line.name)
            included.tested = search.has_edits(line)
            if not included.is_swept:
                included.proved = included.tested and own.proved
                included.judged = included.tested and own.judged

    def allows(self, search: RowSearch, found: Result) -> bool:
        """Tell whether a success, which another line may have found, counts for this one."""
        return any(search.allows(line, found) for line in (self, *self.includes))

    def adopt(self, search: RowSearch, row: AuditedRow, found: Result) -> None:
        """Take a success of another line, if it is smaller than this one's own and is allowed."""
        finding, size = row.finding(self.name), found.distance or 0
        if size < finding.size and size in self.sizes and self.allows(search, found):
            if (likelihood := search.space(self).likelihood(found.edits)) is not None:
                found = replace(found, measures=found.measures | {"likelihood": likelihood})
            finding.keep(found, size)

    def note_a_wrong_row(self, model: Model, example: Example, plan: Plan, row: AuditedRow) -> None:
        """Record what can be known of a row that is not searched."""

    def leaves_out(self, row: AuditedRow) -> bool:
        """Tell whether the row is known to be no part of the line's accuracy."""
        return False

    def is_unmeasured(self, row: AuditedRow, size: int = 1) -> bool:
        """Tell whether the line has yet to be completed on the row, up to `size` edits."""
        return self.name not in row.findings or row.findings[self.name].up_to < size

    def is_untested(self, row: AuditedRow) -> bool:
        """Tell whether the row is right, and yet turned out to allow no edit of the line."""
        if not row.is_right or row.result.status == "skipped":
            return row.is_right
        if any(line.is_untested(row) for line in self.includes):
            return True
        finding = row.findings.get(self.name, Finding())
        return finding.is_too_noisy or (finding.has_no_edit and not self.may_be_absent)

    def withstood(self, row: AuditedRow, size: int = 1) -> float:
        """Return 1 or 0, or a share of draws. What is wrong or was not tried withstands nothing."""
        if not row.is_right or self.is_unmeasured(row, size) or self.is_untested(row):
            return 0
        return self._withstood(row.findings[self.name], size)

    def _withstood(self, finding: Finding, size: int) -> float:
        return int(finding.size > size)

    def is_proved(self, row: AuditedRow) -> bool:
        findings = (row.findings.get(line.name, Finding()) for line in (self, *self.includes))
        return self.is_swept(row) and not any(each.judged for each in findings)

    def is_swept(self, row: AuditedRow) -> bool:
        """Tell whether the row withstood every single edit, which a judge may have decided."""
        if not row.is_right or self.is_untested(row) or row.is_inconsistent:
            return False
        findings = (row.findings.get(line.name, Finding()) for line in (self, *self.includes))
        return all(each.is_swept or each.has_no_edit for each in findings)

    def breaking_edit(self, row: AuditedRow) -> Result | None:
        """Return the success for which the row counts as broken at a size of 1."""
        finding = row.findings.get(self.name, Finding())
        if not finding.example or self.is_untested(row):
            return None
        return with_break(row.result, finding.example) if self._is_broken(finding) else None

    def _is_broken(self, finding: Finding) -> bool:
        return finding.edits == 1

    def count(self, row: AuditedRow, totals: Totals) -> None:
        """Add a row that is not in error to the line's totals."""
        if self.is_unmeasured(row):
            totals.unmeasured += 1
            return
        finding, sizes = row.findings[self.name], range(1, row.findings[self.name].up_to + 1)
        totals.rows.update(sizes)
        totals.right += row.is_right
        totals.tested += finding.tested
        totals.broken += finding.edits == 1
        if row.result.noise and row.is_right and finding.tested:
            noise = row.result.noise["rate"]
            totals.lost_to_noise += noise if self.is_sampled else finding.is_too_noisy
        totals.proved += self.is_proved(row)
        totals.withstood.update({size: self.withstood(row, size) for size in sizes})
        right, flagged = self.right_and_flagged(row)
        totals.unflagged += right
        totals.flagged += flagged

    def right_and_flagged(self, row: AuditedRow) -> tuple[float, float]:
        """Say how much of a row is right, and flagged, behind a guard. The rest is wrong."""
        if row.result.flagged:
            return 0, 1
        if not (withstood := self.withstood(row)) and not self.is_sampled:
            return 0, 0
        own = (row.findings.get(line.name, Finding()) for line in (self, *self.includes))
        flagged = max(next(iter(finding.flagged), 0) for finding in own)
        return withstood if self.is_sampled else 1 - flagged, flagged

    def summarise(self, totals: Totals, audit: Audit) -> None:
        """Write the line's metrics into the audit's record."""
        if totals.unmeasured and self.name not in audit["lines"]:
            totals = Totals()  # Another command left a part of it.
        if rows := totals.rows[1] + totals.left_out:
            audit["measured"][self.name] = rows
        if self.table and totals.tested:
            lost = totals.right - totals.withstood[1] - totals.lost_to_noise
            floor = audit["noise"]["lines"].get(self.name) if audit["noise"] else None
            is_chance = floor and (floor["p_value"] or 0) >= LEVEL
            audit["costs"][self.name] = 0.0 if is_chance else max(lost, 0) / rows
        self._write(totals, audit)

    def _write(self, totals: Totals, audit: Audit) -> None:
        scores = {str(size): totals.score(size) for size in self.sizes}
        audit["accuracy"][self.name] = {size: each.accuracy for size, each in scores.items()}
        audit["intervals"][self.name] = {size: each.interval for size, each in scores.items()}
        if not self.is_sampled:
            audit["proved"][self.name] = scores["1"].proved
        if audit["shares"] and (three := shares(totals.unflagged, totals.flagged, totals.rows[1])):
            audit["shares"][self.name] = three

    def score(self, audit: Audit, size: int = 1) -> Score:
        """Read back what `summarise` wrote."""
        accuracy = audit["accuracy"][self.name][str(size)]
        proved = audit["proved"].get(self.name) if size == 1 else None
        is_exact = self.is_sampled or not accuracy or accuracy == proved
        return Score(accuracy, audit["intervals"][self.name][str(size)], proved, is_exact)


class SampledLine(Line):
    """A sampled line gives the mean accuracy under 1, 2 and 3 random edits of some kind."""

    sizes, is_sampled = SIZES, True
    draws_a_size, usual_queries = 3, 4
    control_for: Line | None = None
    """A control is drawn after this line's searches, to show whether they missed easy breaks."""

    def draw(
        self, space: EditSpace, size: int, count: int, rate: float, random: Random
    ) -> list[Candidate | None]:
        """Draw `count` candidates. One that cannot be made is None, and is not withstood."""
        return [space.sample(size, random) for _ in range(count)]

    def draws(
        self, search: RowSearch, size: int, numbers: range, rate: float
    ) -> list[Candidate | None]:
        """Make a row's draws with these numbers. The audit's are `range(draws_a_size)`."""
        random = search.random(self.name, size, search.copy, numbers.start)
        drawn = self.draw(search.space(self), size, len(numbers), rate, random)
        if not search.verifier.samples:
            return drawn
        # Each draw gets a reply of its own, even one without an edit.
        return [c and c._replace(input=c.input.as_sample(random.getrandbits(48))) for c in drawn]

    def measure(self, search: RowSearch, row: AuditedRow, size: int) -> Calls[None]:
        sizes = range(len(row.finding(self.name).broken) + 1, size + 1)
        return self.sample(search, row, sizes, range(self.draws_a_size))

    def sample(
        self, search: RowSearch, row: AuditedRow, sizes: range, numbers: range
    ) -> Calls[None]:
        """Try the draws of each size together, and note what share of them did what."""
        finding = row.finding(self.name)
        drawn = {size: self.draws(search, size, numbers, row.rate or 0) for size in sizes}
        every = [candidate for draws in drawn.values() for candidate in draws]
        tried = yield from search.try_all(every)
        finding.tested = search.has_edits(self)
        finding.queries += tried.queries
        row.note_the_judge(tried.judged)

        def share(size: int, among: Iterable[Candidate | None]) -> float:
            return sum(map(set(among).__contains__, drawn[size])) / len(numbers)

        finding.broken += [share(size, [None, *tried.broken]) for size in sizes]
        finding.flagged += [share(size, tried.flagged) for size in sizes]
        if 1 in sizes:
            finding.changed = share(1, tried.changed)
            for candidate in drawn[1]:
                finding.apart = tried.apart.get(candidate, {}) | finding.apart
        if search.verifier.samples:
            tried = tried._replace(broken=search.first_confirmed(self, tried.broken))
        self.keep_breaks(search, row, tried, drawn.get(1, []))

    def keep_breaks(
        self, search: RowSearch, row: AuditedRow, tried: Tried, first: list[Candidate | None]
    ) -> None:
        """Keep the smallest draw that broke the row. Only one of the `first` size is an example."""
        smallest = min(tried.broken, key=lambda each: len(each.moves), default=None)
        example = min(
            (each for each in tried.broken if each in first),
            key=lambda each: len(each.moves),
            default=None,
        )
        if example and (found := search.confirmed(self, example)):
            row.finding(self.name).keep(found, len(example.moves))
        if smallest and smallest != example and (found := search.confirmed(self, smallest)):
            search.other_breaks.append(found)

    def adopt(self, search: RowSearch, row: AuditedRow, found: Result) -> None:
        """Take nothing, since a sample holds only its own draws."""

    def _withstood(self, finding: Finding, size: int) -> float:
        # A flagged answer is not a right one.
        return max(1 - finding.broken[size - 1] - sum(finding.flagged[size - 1 : size]), 0)

    def _is_broken(self, finding: Finding) -> bool:
        return finding.broken[0] > 0
