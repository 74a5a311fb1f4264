"""A `GateJob` draws, searches and proves rows, only until its gate has a verdict."""

import logging
import math
import time
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial

from seqfool.commands.audit.gate import MOST_DRAWS, Gate, cost_text
from seqfool.commands.audit.line import SampledLine
from seqfool.commands.audit.record import AuditedRow, Cost
from seqfool.commands.audit.row import Action, Pass
from seqfool.commands.audit.runner import ROWS_DRAWN_TOGETHER, ROWS_THAT_MAY_BE_LOST, Runner
from seqfool.commands.audit.search import RowSearch
from seqfool.core.capabilities import Guarding
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.result import Result

log = logging.getLogger("seqfool")

FEWEST_DRAWS_OF_A_SECOND_LOOK = 64


@dataclass
class GateJob:
    gate: Gate
    runner: Runner
    usual: Pass
    """This pass measures no line. The gate's passes are made from it."""
    afresh: Container[int]
    """What is stored of these rows may be of another model, so the gate does not rest on it."""
    seconds_a_string: Callable[[], float]
    deadline: float
    _confidence: dict[int, float] = field(default_factory=dict)
    _first_breaks: dict[int, Result | None] = field(default_factory=dict)

    def start(self, row: AuditedRow) -> None:
        """Take a row from the first stage, whose draws are the first round of a sampled gate."""
        line = self.gate.line
        self.gate.start(row)
        self._note(row)
        if isinstance(line, SampledLine):
            self.gate.add_draws(row, line.draws_a_size)
        elif row.id not in self.gate.states:
            self._confidence[row.id] = row.result.top[0]["probability"] if row.result.top else 1

    def decide(self) -> None:
        """Work until the gate is decided, once every row has been started. A budget may raise."""
        line = self.gate.line
        if isinstance(line, SampledLine):
            self._draw(line)
            return
        # The rows on which the model is least sure break most easily.
        waiting = [number for number in self.runner.order if number in self._confidence]
        waiting.sort(key=self._confidence.__getitem__)
        self._run("Searching for the gate", line.look, waiting, ROWS_THAT_MAY_BE_LOST)
        if not self.gate.samples:
            self._prove()

    def note_the_cost(self) -> None:
        """Work out what finishing would take, after a budget has ended the work."""
        if not (self.gate.line.is_sampled or self.gate.samples):
            self.gate.cost = self._cost(self._cheapest_open_rows()[: self.gate.proofs_needed])

    def _note(self, row: AuditedRow) -> None:
        if row.id in self.runner.first_batch:
            self._first_breaks[row.id] = self.gate.line.breaking_edit(row)

    def _run(self, title: str, action: Action, numbers: Sequence[int], together: int) -> None:
        """Take rows through an action, until they end or the gate is decided."""
        if self.gate.is_over:
            return
        until = time.time() + self.deadline - time.monotonic()
        rows = self.runner.run(
            title,
            replace(self.usual, action=action, until=until),
            numbers,
            together=together,
            deadline=self.deadline,
            afresh=self.afresh,
            teacher=lambda number: [self._first_breaks.get(number)],
        )
        with closing(rows):
            for row in rows:
                self.gate.add(row)
                self._note(row)
                if self.gate.is_over:
                    return

    def _prove(self) -> None:
        gate, line, searched = self.gate, self.gate.line, set[int]()
        waiting = [] if gate.is_over else self._cheapest_open_rows()
        # A row that breaks leaves the gate a proof short, so the next row gets its turn.
        while not gate.is_over and (chosen := waiting[: gate.proofs_needed]):
            numbers = [number for _, number in chosen]
            if new := [number for number in numbers if number not in searched]:
                searched.update(new)
                self._run("Searching harder", line.look_harder, new, ROWS_THAT_MAY_BE_LOST)
                waiting = [each for each in waiting if gate.states[each[1]] == "open"]
                continue
            del waiting[: len(chosen)]
            if (cost := self._cost(chosen))["strings"]:  # A guard may cover every edit.
                log.info("To pass, the gate needs %s.", cost_text(cost))
            self._run("Proving for the gate", line.prove, numbers, 1)

    def _cheapest_open_rows(self) -> list[tuple[int, int]]:
        """List the ids of the open rows, each after the most strings that its proof takes."""
        sized = []
        for row in self.runner.job.examples:
            if self.gate.states.get(row.id, "open") == "open":
                with suppress(InputError):  # The first stage did not reach this bad row.
                    sized.append((self._size_of_a_proof(row), row.id))
        return sorted(sized)

    def _size_of_a_proof(self, row: Example) -> int:
        model, plan = self.runner.job.model, self.runner.job.plan
        lines = self.gate.line.lines_to_prove(model)
        # What a guard covers depends on the clean answer, which a spent budget leaves unknown.
        if Guarding.of(model).may_flag and not self.gate.budget:
            return sum(map(RowSearch(model, row, plan, lines[0]).sweep_size, lines))
        return sum(line.space(model, row, plan).size(1) for line in lines)

    def _cost(self, sized: Iterable[tuple[int, int]]) -> Cost:
        sizes, each = [size for size, _ in sized], self.seconds_a_string()
        seconds = sum(sizes) * each / (self.runner.job.options["workers"] or 1)
        known = seconds if each < math.inf else None
        return Cost(rows=len(sizes), strings=sum(sizes), seconds=known)

    def _draw(self, line: SampledLine) -> None:
        """Draw in rounds that double the draws, each with equally many for every row."""
        gate, drawn = self.gate, range(line.draws_a_size)
        numbers = [number for number in self.runner.order if gate.states[number] == "open"]
        gate.end_round()
        while not gate.is_over and gate.draws < MOST_DRAWS:
            wanted = max(gate.draws, FEWEST_DRAWS_OF_A_SECOND_LOOK - gate.draws)
            count = math.ceil(min(wanted, MOST_DRAWS - gate.draws) / len(numbers))
            drawn = range(drawn.stop, drawn.stop + count)
            action = partial(line.sample, sizes=range(1, 2), numbers=drawn)
            for row in self.runner.run(
                "Drawing edits for the gate",
                replace(self.usual, action=action),
                numbers,
                together=ROWS_DRAWN_TOGETHER
                if self.deadline == math.inf
                else ROWS_THAT_MAY_BE_LOST,
                deadline=self.deadline,
                afresh=gate.states,
                is_stored=False,
            ):
                gate.add_draws(row, count)
            gate.end_round()
