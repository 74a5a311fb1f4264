"""Deciding an audit's gate. It goes first, so that the other figures cannot spend its budget."""

import logging
import math
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cached_property, partial
from pathlib import Path

from seqfool.commands.audit.page import GATE_FILES
from seqfool.commands.audit.record import Cost
from seqfool.commands.audit.row import (
    DeadlineError,
    drawn_row,
    searched_row,
    seconds_a_string,
    sweep_size,
    swept_row,
)
from seqfool.commands.audit.verdict import MOST_DRAWS, Gate, cost_text
from seqfool.core.audited import ANY_EDIT, SAMPLED, TYPOS
from seqfool.core.errors import BudgetError, InputError
from seqfool.core.example import Example
from seqfool.core.result import Result
from seqfool.metrics.gate import wrong_once_graded
from seqfool.reporting.progress import Meter
from seqfool.runs.rows import seconds_until, spread
from seqfool.runs.search_job import SearchJob
from seqfool.runs.store import RESULTS, Store
from seqfool.search.attack import RowAttack, attack_examples

log = logging.getLogger("seqfool")

FIRST_DRAWS, ROWS_DRAWN_TOGETHER, ROWS_CHECKED = 64, 32, 8
Settled = dict[int, dict[str, Result]]
"""By row and figure, the proofs and the breaks that the gate found."""


class GateJob:
    def __init__(
        self, job: SearchJob, gate: Gate, deadline: float, progress: bool, rate: float
    ) -> None:
        self._rate = rate
        self._job, self._gate, self._deadline, self._progress = job, gate, deadline, progress

    def decide(self, folder: Path | None) -> Settled:
        job, gate = self._job, self._gate
        # A stored proof is of the weights that were there, and only a fingerprint ties it to them.
        is_kept = folder and job.is_fingerprinted and gate.figure not in SAMPLED
        path = folder / GATE_FILES.replace("*", gate.figure) if folder and is_kept else None
        store = Store.for_writing(RESULTS, job.examples.rows, path)
        store.to_retry |= wrong_once_graded(store, job.model.task, job.plan.goal)
        try:
            if gate.figure in SAMPLED:
                self._draw()
            else:
                self._search(store)
                self._sweep(store)
        except BudgetError as error:
            gate.budget = "--minutes" if isinstance(error, DeadlineError) else "--max-requests"
            if gate.figure not in SAMPLED:
                gate.cost = self._cost(self._cheapest_open_rows()[: gate.proofs_needed])
        finally:
            store.tidy()
        done = (result for result in store if store.is_done(result.id))
        found = (result for result in done if result.status in ("success", "robust"))
        return {result.id: self._by_figure(result) for result in found}

    def _by_figure(self, result: Result) -> dict[str, Result]:
        takes_in_typos = self._gate.figure == ANY_EDIT and result.status == "robust"
        return {self._gate.figure: result} | ({TYPOS: result} if takes_in_typos else {})

    def _in_time(self, rows: Iterable[Example]) -> Iterator[Example]:
        for row in rows:
            if seconds_until(self._deadline) <= 0:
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
        """Until the rows end, or the gate is decided."""
        results = self._job.with_attack(attack).search(self._in_time(rows))
        with Meter(title, count, self._progress) as meter, closing(results):
            for done, result in enumerate(results, 1):
                store.append(result)
                self._gate.add(result)
                meter.update(done)
                if self._gate.is_over:
                    return

    def _search(self, store: Store[Result]) -> None:
        for result in store:
            if store.is_done(result.id):
                self._gate.add(result)
        if (count := self._job.examples.rows - store.done) and not self._gate.is_over:
            rows = (row for row in self._job.examples if not store.is_done(row.id))
            attack = partial(searched_row, figure=self._gate.figure)
            self._run("Searching for the gate", attack, rows, count, store)

    def _sweep(self, store: Store[Result]) -> None:
        gate = self._gate
        waiting = [] if gate.is_over else self._cheapest_open_rows()
        # A sweep that finds a break leaves the gate a proof short, so the next row gets its turn.
        while not gate.is_over and (chosen := waiting[: gate.proofs_needed]):
            del waiting[: len(chosen)]
            log.info("To pass, the gate needs %s.", cost_text(self._cost(chosen)))
            until = time.time() + seconds_until(self._deadline)
            attack = partial(swept_row, figure=gate.figure, until=until)
            self._run(
                "Sweeping for the gate", attack, (row for _, row in chosen), len(chosen), store
            )

    def _cheapest_open_rows(self) -> list[tuple[int, Example]]:
        """Each with the size of its sweep."""
        job, sized = self._job, []
        for row in job.examples:
            if self._gate.standings.get(row.id, "open") == "open":
                try:
                    sized.append((sweep_size(job.model, row, job.plan, self._gate.figure), row))
                except InputError:
                    continue  # A bad row that the search did not reach. It can never be proved.
        return sorted(sized, key=lambda pair: pair[0])

    @cached_property
    def _seconds_a_string(self) -> float:
        return seconds_a_string(self._job.model, self._job.examples, self._job.plan)

    def _cost(self, sized: list[tuple[int, Example]]) -> Cost:
        strings, each = sum(size for size, _ in sized), self._seconds_a_string
        seconds = strings * each / (self._job.options["workers"] or 1)
        return Cost(rows=len(sized), strings=strings, seconds=seconds if each < math.inf else None)

    def _draw(self) -> None:
        """In rounds that double the draws, each with equally many for every row."""
        job, gate = self._job, self._gate
        rows: Iterable[Example] = job.examples
        count, drawn = job.examples.rows, 0
        checked = frozenset(spread(range(count), ROWS_CHECKED))
        while not gate.is_over and gate.draws < MOST_DRAWS:
            wanted = min(max(gate.draws, FIRST_DRAWS), MOST_DRAWS - gate.draws)
            draws = range(drawn, drawn + math.ceil(wanted / count))
            attack = partial(
                drawn_row, figure=gate.figure, rate=self._rate, draws=draws, checked=checked
            )
            results = attack_examples(
                job.model, self._in_time(rows), job.plan, ROWS_DRAWN_TOGETHER, attack=attack
            )
            finished = []
            with Meter("Drawing typos for the gate", count, self._progress) as meter:
                for result in results:
                    finished.append(result)
                    meter.update(len(finished))
            gate.add_round(finished, len(draws))
            rows = [row for row in job.examples if gate.standings[row.id] == "open"]
            count, drawn, checked = len(rows), draws.stop, frozenset()
