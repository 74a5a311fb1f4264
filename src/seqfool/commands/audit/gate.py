"""A gate is decided by searches and sweeps, or by random draws.

That work goes first, so that the audit's other lines cannot spend the gate's budget.
"""

import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from random import Random

from seqfool.commands.audit import AuditOptions
from seqfool.commands.audit.built_in import EVERYDAY, TYPOS
from seqfool.commands.audit.line import Line, RowSearch, SampledLine
from seqfool.commands.audit.record import GATE_FILES, AuditedRow, Cost
from seqfool.commands.audit.row import Settled, checked
from seqfool.commands.audit.verdict import MOST_DRAWS, Gate, cost_text
from seqfool.core.errors import BudgetError, InputError
from seqfool.core.example import Example
from seqfool.core.model import Model
from seqfool.core.result import Result
from seqfool.reporting.progress import Meter
from seqfool.runs import migrate
from seqfool.runs.rows import spread
from seqfool.runs.search_job import SearchJob
from seqfool.runs.store import RESULTS, Store
from seqfool.search.attack import RowAttack, attack_examples
from seqfool.search.plan import Plan
from seqfool.search.pool import Calls

log = logging.getLogger("seqfool")

FIRST_DRAWS, ROWS_DRAWN_TOGETHER, ROWS_CHECKED = 64, 32, 8
ROWS_KEPT_BETWEEN_ROUNDS = 256
"""Edit spaces are large, and a longer file needs fewer rounds."""


class DeadlineError(BudgetError):
    """The time for a gate is up."""


def _searched_row(model: Model, example: Example, plan: Plan, line: Line) -> Calls[Result]:
    search = RowSearch(model, example, plan, TYPOS)
    result = (yield from line.quick_search(search)) if search.is_attackable else search.clean
    return checked(search, AuditedRow(result)) if result.status in ("success", "robust") else result


def _swept_row(
    model: Model, example: Example, plan: Plan, line: Line, until: float
) -> Calls[Result]:
    """Try every single edit. `until` is by `time.time`, since this may run on another machine."""

    def keep_time() -> None:
        if time.time() > until:
            raise DeadlineError

    search = RowSearch(model, example, plan, TYPOS)
    if not search.is_attackable:
        return search.clean
    for each in line.swept_lines(model):
        result = yield from each.sweep(search, keep_time)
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

    def __call__(self, model: Model, example: Example, plan: Plan) -> Calls[Result]:
        if search := self._kept.get(example.id):
            # The gate holds each round's clean answer against the first.
            result = replace(search.clean, output=model.reply(search.verifier.clean.input).output)
        else:
            search = RowSearch(model, example, plan, TYPOS)
            result = search.clean
            if not search.is_attackable:
                return result
            if not search.has_edits(self._line):
                return replace(result, status="untested")
            if len(self._kept) < ROWS_KEPT_BETWEEN_ROUNDS:
                self._kept[example.id] = search
        # The row's number is in the seed, or rows of one text would not be independent trials.
        random = Random(f"{search.seed}\0{EVERYDAY}\0{example.id}\0{self.draws.start}")
        drawn = self._line.draw(search.space(self._line), 1, len(self.draws), self._rate, random)
        broken, changed, _ = yield from search.try_all(drawn)
        if example.id in self._to_check and not self.draws.start:
            result = checked(search, AuditedRow(result))
        if not result.error:
            lost, unclear = {None, *broken}, set(changed)
            self.changed += sum(each in unclear for each in drawn)
            self.withstood += sum(each not in lost and each not in unclear for each in drawn)
        return result


@dataclass
class GateJob:
    job: SearchJob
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
        store = Store.for_writing(RESULTS, job.examples.rows, path)
        store.to_retry |= migrate.wrong_once_graded(store, job.model.task, job.plan.goal)
        try:
            if isinstance(line, SampledLine):
                self._draw(_Sampler(line, self.options["rate"], job.examples.rows))
            else:
                self._search(store)
                self._sweep(store)
        except BudgetError as error:
            gate.budget = "--minutes" if isinstance(error, DeadlineError) else "--max-requests"
            if not line.is_sampled:
                gate.cost = self._cost(self._cheapest_open_rows()[: gate.proofs_needed])
        finally:
            store.tidy()
        settles = {"success": [line], "robust": [line, *line.includes]}
        return {
            result.id: {each.name: result for each in settles[result.status]}
            for result in store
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
        attack: RowAttack,
        rows: Iterable[Example],
        count: int,
        store: Store[Result],
    ) -> None:
        """Attack rows until they end, or the gate is decided."""
        results = self.job.with_attack(attack).search(self._in_time(rows))
        with Meter(title, count, self.options["progress"]) as meter, closing(results):
            for done, result in enumerate(results, 1):
                store.append(result)
                self.gate.add(result)
                meter.update(done)
                if self.gate.is_over:
                    return

    def _search(self, store: Store[Result]) -> None:
        for result in store:
            if store.is_done(result.id):
                self.gate.add(result)
        if (count := self.job.examples.rows - store.done) and not self.gate.is_over:
            rows = (row for row in self.job.examples if not store.is_done(row.id))
            attack = partial(_searched_row, line=self.gate.line)
            self._run("Searching for the gate", attack, rows, count, store)

    def _sweep(self, store: Store[Result]) -> None:
        gate = self.gate
        waiting = [] if gate.is_over else self._cheapest_open_rows()
        # A sweep that finds a break leaves the gate a proof short, so the next row gets its turn.
        while not gate.is_over and (chosen := waiting[: gate.proofs_needed]):
            del waiting[: len(chosen)]
            log.info("To pass, the gate needs %s.", cost_text(self._cost(chosen)))
            until = time.time() + self.deadline - time.monotonic()
            attack, rows = partial(_swept_row, line=gate.line, until=until), [r for _, r in chosen]
            self._run("Sweeping for the gate", attack, rows, len(rows), store)

    def _cheapest_open_rows(self) -> list[tuple[int, Example]]:
        """List the rows that are still open, each after the most strings that its proof takes."""
        job, lines, sized = self.job, self.gate.line.swept_lines(self.job.model), []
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
                for result in attack_examples(
                    job.model, waiting, job.plan, ROWS_DRAWN_TOGETHER, attack=sampler
                ):
                    finished.append(result)
                    meter.update(len(finished))
            gate.add_round(finished, len(sampler.draws), sampler.withstood, sampler.changed)
            rows = [row for row in job.examples if gate.states[row.id] == "open"]
            count = len(rows)
