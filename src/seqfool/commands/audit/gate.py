"""A gate keeps bounds on one line's accuracy, and narrows them until they give a verdict.

Any search can fail it, but only exhaustive searches or random draws pass it. That work goes first,
so that the audit's other lines cannot spend the gate's budget.
"""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from random import Random
from typing import Literal, cast

from seqfool.commands.audit import AuditOptions
from seqfool.commands.audit.built_in import EVERYDAY, HUMAN_TYPOS, NATURAL_TYPOS, TYPOS
from seqfool.commands.audit.line import Line, RowSearch, SampledLine
from seqfool.commands.audit.record import (
    GATE_FILES,
    AuditedRow,
    Cost,
    GateRecord,
)
from seqfool.commands.audit.row import RowAudit, Settled, checked, on_each_row
from seqfool.commands.audit.rows import ROWS
from seqfool.core.errors import BudgetError, InputError
from seqfool.core.example import Example
from seqfool.core.model import Model
from seqfool.core.result import SMALL_CHANGE, Description, Result
from seqfool.core.task import MISSED, Task
from seqfool.core.utils import counted
from seqfool.metrics.gate import (
    AT_RANDOM,
    FOREIGN,
    MISREAD,
    NOT_TESTED,
    ONE_ANSWER,
    counting,
    least_share,
    misreading,
    truth_of,
)
from seqfool.metrics.statistics import anytime_interval
from seqfool.metrics.summary import Tally
from seqfool.reporting.progress import Meter
from seqfool.reporting.wording import Verdict
from seqfool.runs import migrate
from seqfool.runs.job import ModelJob, Workers
from seqfool.runs.rows import spread
from seqfool.runs.store import Store
from seqfool.search.plan import Plan
from seqfool.search.pool import Calls

log = logging.getLogger("seqfool")

FIRST_DRAWS, ROWS_DRAWN_TOGETHER, ROWS_CHECKED = 64, 32, 8
ROWS_KEPT_BETWEEN_ROUNDS = 256
"""Edit spaces are large, and a longer file needs fewer rounds."""
MOST_DRAWS = 20_000
DEPENDS_ON_BATCH = "the model answers a text otherwise in a batch than alone, so nothing is proved"

State = Literal["proved", "absent", "open", "changed", "broken", "wrong", "untested", "error"]
"""A variation is `absent` from a row in which it cannot occur. An `open` row is not yet broken or
proved, and a `changed` one cannot be: an edit moves its output by less than an assumed threshold.
"""


def no_gate(name: str) -> GateRecord:
    return cast(GateRecord, dict.fromkeys(GateRecord.__annotations__) | {"gate": name})


class Gate:
    """A gate holds what is known of each row so far, and says what follows from it."""

    def __init__(
        self, line: Line, fail_under: float, description: Description, task: Task, may_prove: bool
    ) -> None:
        """`may_prove` is false if the output type is inferred, and no labels confirm it."""
        self.line, self.fail_under, self.rows = line, fail_under, description["input"]["rows"]
        self.states: dict[int, State] = {}
        self.draws = self._withstood = self._changed = 0
        self.budget: str | None = None
        """The limit of this option stopped the work."""
        self.cost: Cost | None = None
        self._least, self._task, self._description = least_share(fail_under), task, description
        self._may_prove, self._looks_misread = may_prove, False
        self._counts: Counter[State] = Counter()
        self._flags: set[str] = set()
        self._first_outputs: dict[int, str] = {}
        # Up to two of each, from rows whose answers are not simply right or wrong.
        self._answers: set[str] = set()
        self._truths: set[str] = set()
        self._miss = self._error = ""

    def add(self, row: AuditedRow) -> None:
        """Take a row as one of the gate's own searches left it."""
        self._observe(row)
        self._set(row.id, self._state_of(row.result))

    def add_round(
        self, rows: Iterable[AuditedRow], draws_a_row: int, withstood: int, changed: int
    ) -> None:
        """Take equally many draws of every row. The interval holds only between whole rounds."""
        for row in rows:
            self._observe(row)
            result = row.result
            if result.id not in self.states:
                self._set(result.id, self._state_of(result))
            if result.output is not None:
                first = self._first_outputs.setdefault(result.id, result.output)
                if not self._task.is_same_output(first, result.output):
                    self._flags.add("unstable")
        self.draws += draws_a_row * self._counts["open"]
        self._withstood += withstood
        self._changed += changed

    def add_audit(self, rows: Iterable[AuditedRow]) -> None:
        """Take the audit's own rows, whose harder searches can fail the gate or narrow it."""
        line, tally, is_decided = self.line, Tally(self._task), self.verdict != "undecided"
        for row in rows:
            number, state = row.result.id, self.states.get(row.result.id, "open")
            tally.add(row.result)
            self._observe(row)
            if state == "proved" and line.breaking_edit(row):
                self._flags.add("unstable")  # The proof saw that very string do no harm.
            elif line.is_sampled or state not in ("open", "changed"):
                continue
            if not row.is_right:
                self._set(number, self._state_of(row.result))
            elif line.is_untested(row):
                self._set(number, "untested")
            elif not line.withstood(row):
                self._set(number, "broken")
            elif is_decided and line.is_proved(row):
                self._set(number, "proved")
        self._looks_misread = tally.may_be_misread()

    def _state_of(self, result: Result) -> State:
        if result.status == "error":
            return "error"
        if result.status == "skipped":
            return "wrong" if result.correct is False else "untested"
        if result.status == "untested":
            return "absent" if self.line.may_be_absent else "untested"
        if result.status == "success":
            return "broken"
        if SMALL_CHANGE in result.notes:
            return "changed"
        return "proved" if result.status == "robust" and not self._objection else "open"

    def _observe(self, row: AuditedRow) -> None:
        result = row.result
        self._flags |= row.flags
        self._miss = next((note for note in result.notes if note.startswith(MISSED)), self._miss)
        truth, is_graded = truth_of(result), result.correct is None or self._task.is_graded
        if is_graded and truth is not None and result.output is not None:
            for seen, value in ((self._answers, result.output), (self._truths, truth)):
                if len(seen) < 2:
                    seen.add(value)
        if result.error and not self._error:
            self._error = f"Row {result.id}: {result.error.rstrip('.')}"

    def _set(self, number: int, state: State) -> None:
        if number in self.states:
            self._counts[self.states[number]] -= 1
        self.states[number] = state
        self._counts[state] += 1

    def _count(self, *states: State) -> int:
        return sum(self._counts[each] for each in states)

    @property
    def _unreached(self) -> int:
        return self.rows - len(self.states)

    @property
    def _is_tested(self) -> bool:
        return self._count("proved", "open", "changed", "broken") > 0

    @property
    def proofs_needed(self) -> int:
        return max(math.ceil(self._least * self.rows) - self._count("proved", "absent"), 0)

    def bounds(self, changes_break: bool = False) -> tuple[float, float]:
        """Return the shares of all the rows between which the accuracy lies."""
        still_open = self._counts["open"] + self._unreached
        if not self.line.is_sampled:
            low = self._count("proved", "absent")
            high = low + still_open + (0 if changes_break else self._counts["changed"])
            return low / self.rows, high / self.rows
        at_most = self._withstood + (0 if changes_break else self._changed)
        return (
            still_open / self.rows * anytime_interval(self._withstood, self.draws)[0],
            still_open / self.rows * anytime_interval(at_most, self.draws)[1],
        )

    @property
    def _inconsistency(self) -> str | None:
        if "unstable" in self._flags:
            return AT_RANDOM
        return DEPENDS_ON_BATCH if "depends_on_batch" in self._flags else None

    @property
    def _objection(self) -> str | None:
        """Say why no amount of work can pass the gate."""
        if self._inconsistency:
            return self._inconsistency
        warning = self._description["model"]["doubt"]
        if misreading(warning, self._task, self._may_prove, self._looks_misread):
            return MISREAD
        has_one_answer = len(self._answers) == 1 < len(self._truths)
        return ONE_ANSWER if has_one_answer and not self._unreached else None

    def _failure(self) -> str | None:
        if self._description["language_doubt"]:
            return FOREIGN
        counts, (low, high) = self._counts, self.bounds()
        is_hopeless = not (self._is_tested or self._unreached)
        if is_hopeless and self.line.may_be_absent and not self._miss:
            return f"{NOT_TESTED} under {self.line.under}"
        if is_hopeless and not (counts["wrong"] and high < self._least):
            return NOT_TESTED
        if high >= self._least or self._inconsistency:
            return self._objection
        against = counting(untested=counts["untested"], errors=counts["error"])
        amount = f"{high:.3f}" if low == high else f"at most {high:.3f}"
        cause = f" ({self._error})" if counts["error"] else ""
        miss = f". {self._miss.rstrip('.')}" if self._miss else ""
        return f"accuracy under {self.line.under} is {amount}{against}{cause}{miss}"

    @property
    def verdict(self) -> Verdict:
        if self._failure():
            return "failed"
        may_be_constant = len(self._answers) == 1 and self._unreached
        is_shown = self._is_tested and self.bounds()[0] >= self._least and not may_be_constant
        return "passed" if is_shown else "undecided"

    @property
    def is_over(self) -> bool:
        """Tell whether more work could not pass the gate, or need not."""
        return self.verdict != "undecided" or self._rests_on_small_changes

    @property
    def _rests_on_small_changes(self) -> bool:
        return self.bounds(changes_break=True)[1] < self._least

    def record(self) -> GateRecord:
        verdict, (low, high) = self.verdict, self.bounds()
        between = f"accuracy under {self.line.under} lies between {low:.3f} and {high:.3f}"
        is_open = verdict == "undecided"
        return GateRecord(
            gate=self.line.name,
            fail_under=self.fail_under,
            passed=verdict == "passed",
            verdict=verdict,
            failure=f"undecided: {between}. {self._remedy()}" if is_open else self._failure(),
            bounds=[low, high],
            draws=self.draws if self.line.is_sampled else None,
            cost_of_finishing=self.cost if is_open else None,
        )

    def _remedy(self) -> str:
        """Say why the gate is undecided, and what would decide it."""
        if self._rests_on_small_changes or (self._changed and not self.budget):
            return SMALL_CHANGE.rstrip(".")
        if not self.budget:
            return (
                f"After {self.draws:,} draws that is too near to {self.fail_under:g} to tell. "
                f"Choose a threshold further from it, or --gate {HUMAN_TYPOS.name}, which tries "
                "every human typo"
            )
        if self.line.is_sampled:
            return (
                f"The limit of {self.budget} was reached after {self.draws:,} draws, and "
                f"finishing takes at most {MOST_DRAWS:,}. Raise it, or give fewer rows"
            )
        cost = f" Finishing takes {cost_text(self.cost)}." if self.cost else ""
        if self._unreached:
            cost += f" So far {len(self.states):,} of {self.rows:,} rows have been searched."
        return (
            f"The limit of {self.budget} was reached first.{cost} Raise the limit by at least "
            f"that, or use --gate {NATURAL_TYPOS.name}, which takes a few strings a row"
        )


def cost_text(cost: Cost) -> str:
    """Say how many rows are left to prove, and how many strings and how long that takes."""
    work = f"an exhaustive search of {counted(cost['rows'], 'row')}"
    if cost["seconds"] is None:
        return f"{work}: up to {counted(cost['strings'], 'request')}"
    time = timedelta(seconds=math.ceil(cost["seconds"]))
    return f"{work}: up to {counted(cost['strings'], 'string')}, in about {time}"


class DeadlineError(BudgetError):
    """The time for a gate is up."""


def _quick_attack(model: Model, example: Example, plan: Plan, line: Line) -> Calls[AuditedRow]:
    search = RowSearch(model, example, plan, TYPOS)
    result = (yield from line.quick_search(search)) if search.is_attackable else search.clean
    row = AuditedRow(result)
    return checked(search, row) if result.status in ("success", "robust") else row


def _exhaustive_attack(
    model: Model, example: Example, plan: Plan, line: Line, until: float
) -> Calls[AuditedRow]:
    """Try every single edit. `until` is by `time.time`, since this may run on another machine."""

    def keep_time() -> None:
        if time.time() > until:
            raise DeadlineError

    search = RowSearch(model, example, plan, TYPOS)
    result = search.clean
    for each in line.lines_to_prove(model) if search.is_attackable else ():
        result = yield from each.exhaustive_search(search, keep_time)
        if result.status in ("success", "failed"):
            break
    return checked(search, AuditedRow(result))


class _Sampler:
    """A sampler tries a round of draws on each row, and keeps the row's edit space for the next."""

    def __init__(self, line: SampledLine, rate: float, rows: int) -> None:
        self._line, self._rate = line, rate
        self._to_check = set(spread(range(rows), ROWS_CHECKED))
        self._kept: dict[int, RowSearch] = {}
        self.draws = range(0)
        self.withstood = self.changed = 0

    def start_round(self, draws_a_row: int) -> None:
        self.draws = range(self.draws.stop, self.draws.stop + draws_a_row)
        self.withstood = self.changed = 0

    def __call__(self, model: Model, example: Example, plan: Plan) -> Calls[AuditedRow]:
        if search := self._kept.get(example.id):
            # The gate holds each round's clean answer against the first.
            result = replace(search.clean, output=model.reply(search.verifier.clean.input).output)
        else:
            search = RowSearch(model, example, plan, TYPOS)
            result = search.clean
            if not search.is_attackable:
                return AuditedRow(result)
            if not search.has_edits(self._line):
                return AuditedRow(replace(result, status="untested"))
            if len(self._kept) < ROWS_KEPT_BETWEEN_ROUNDS:
                self._kept[example.id] = search
        # The row's number is in the seed, or rows of one text would not be independent trials.
        random = Random(f"{search.seed}\0{EVERYDAY}\0{example.id}\0{self.draws.start}")
        drawn = self._line.draw(search.space(self._line), 1, len(self.draws), self._rate, random)
        broken, changed, _ = yield from search.try_all(drawn)
        row = AuditedRow(result)
        if example.id in self._to_check and not self.draws.start:
            row = checked(search, row)
        if not row.result.error:
            lost, unclear = {None, *broken}, set(changed)
            self.changed += sum(each in unclear for each in drawn)
            self.withstood += sum(each not in lost and each not in unclear for each in drawn)
        return row


@dataclass
class GateJob:
    job: ModelJob
    workers: Workers
    gate: Gate
    options: AuditOptions
    seconds_a_string: Callable[[], float]
    deadline: float

    def decide(self, folder: Path | None) -> Settled:
        """Work until the gate is decided or a budget ends. Return its proofs and breaks."""
        job, gate, line = self.job, self.gate, self.gate.line
        # A stored proof is of the weights that were there, and only a fingerprint ties it to them.
        is_kept = job.is_fingerprinted and not line.is_sampled
        path = folder / GATE_FILES.replace("*", line.name) if folder and is_kept else None
        store = Store.for_writing(ROWS, job.examples.rows, path)
        results = (row.result for row in store)
        store.to_retry |= migrate.wrong_once_graded(results, job.model.task, job.plan.goal)
        try:
            if isinstance(line, SampledLine):
                self._draw(_Sampler(line, self.options["rate"], job.examples.rows))
            else:
                self._search(store)
                self._prove(store)
        except BudgetError as error:
            gate.budget = "--minutes" if isinstance(error, DeadlineError) else "--max-requests"
            if not line.is_sampled:
                gate.cost = self._cost(self._cheapest_open_rows()[: gate.proofs_needed])
        finally:
            store.tidy()
        settles = {"success": [line], "robust": [line, *line.includes]}
        return {
            result.id: {each.name: result for each in settles[result.status]}
            for result in (row.result for row in store)
            if store.is_done(result.id) and result.status in settles
        }

    def _in_time(self, rows: Iterable[Example]) -> Iterator[Example]:
        for row in rows:
            if time.monotonic() >= self.deadline:
                raise DeadlineError
            yield row

    def _run(
        self,
        title: str,
        attack: RowAudit,
        rows: Iterable[Example],
        count: int,
        store: Store[AuditedRow],
    ) -> None:
        """Attack rows until they end, or the gate is decided."""
        results = self.workers.run(on_each_row(attack), self._in_time(rows))
        with Meter(title, count, self.options["progress"]) as meter, closing(results):
            for done, result in enumerate(results, 1):
                store.append(result)
                self.gate.add(result)
                meter.update(done)
                if self.gate.is_over:
                    return

    def _search(self, store: Store[AuditedRow]) -> None:
        for result in store:
            if store.is_done(result.id):
                self.gate.add(result)
        if (count := self.job.examples.rows - store.done) and not self.gate.is_over:
            rows = (row for row in self.job.examples if not store.is_done(row.id))
            attack = partial(_quick_attack, line=self.gate.line)
            self._run("Searching for the gate", attack, rows, count, store)

    def _prove(self, store: Store[AuditedRow]) -> None:
        gate = self.gate
        waiting = [] if gate.is_over else self._cheapest_open_rows()
        # A row that breaks leaves the gate a proof short, so the next row gets its turn.
        while not gate.is_over and (chosen := waiting[: gate.proofs_needed]):
            del waiting[: len(chosen)]
            log.info("To pass, the gate needs %s.", cost_text(self._cost(chosen)))
            until = time.time() + self.deadline - time.monotonic()
            attack = partial(_exhaustive_attack, line=gate.line, until=until)
            self._run("Proving for the gate", attack, (r for _, r in chosen), len(chosen), store)

    def _cheapest_open_rows(self) -> list[tuple[int, Example]]:
        """List the rows that are still open, each after the most strings that its proof takes."""
        job, lines, sized = self.job, self.gate.line.lines_to_prove(self.job.model), []
        for row in job.examples:
            if self.gate.states.get(row.id, "open") == "open":
                with suppress(InputError):  # The search did not reach this bad row.
                    size = sum(line.space(job.model, row, job.plan).size(1) for line in lines)
                    sized.append((size, row))
        return sorted(sized, key=lambda pair: pair[0])

    def _cost(self, sized: list[tuple[int, Example]]) -> Cost:
        strings, each = sum(size for size, _ in sized), self.seconds_a_string()
        seconds = strings * each / (self.job.options["workers"] or 1)
        return Cost(rows=len(sized), strings=strings, seconds=seconds if each < math.inf else None)

    def _draw(self, sampler: _Sampler) -> None:
        """Draw in rounds that double the draws, each with equally many for every row."""
        job, gate = self.job, self.gate
        rows: Iterable[Example] = job.examples
        count = job.examples.rows
        while not gate.is_over and gate.draws < MOST_DRAWS:
            wanted = min(max(gate.draws, FIRST_DRAWS), MOST_DRAWS - gate.draws)
            sampler.start_round(math.ceil(wanted / count))
            finished, waiting = [], self._in_time(rows)
            with Meter("Drawing edits for the gate", count, self.options["progress"]) as meter:
                for row in on_each_row(sampler).run(
                    job.model, waiting, job.plan, ROWS_DRAWN_TOGETHER
                ):
                    finished.append(row)
                    meter.update(len(finished))
            gate.add_round(finished, len(sampler.draws), sampler.withstood, sampler.changed)
            rows = [row for row in job.examples if gate.states[row.id] == "open"]
            count = len(rows)
