"""A `Runner` takes rows through a pass, in an order that neither workers nor batches change.

Every stage takes the rows in one random order, and stores them in that order. So the rows that a
budget or an interruption leaves done are a fair sample, though a file is often sorted by label.
"""

import math
import time
from array import array
from collections import Counter, deque
from collections.abc import Callable, Container, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from random import Random

from seqfool.commands.audit.record import AuditedRow
from seqfool.commands.audit.row import (
    DeadlineError,
    Pass,
    Turn,
    checks_itself,
    concluded,
    has_the_answer,
    in_error,
    is_exact_in_any_batch,
)
from seqfool.core.model import Model
from seqfool.core.result import Result
from seqfool.reporting.progress import Meter
from seqfool.runs import migrate
from seqfool.runs.job import ModelJob, Workers
from seqfool.runs.store import Store
from seqfool.search.attack import RowWork, default_pool
from seqfool.search.lessons import FIRST_BATCH, lessons_from

ROWS_DRAWN_TOGETHER, ROWS_SEARCHED_TOGETHER, ROWS_THAT_MAY_BE_LOST = 64, 16, 4
"""Where a budget or a verdict may end the work at any row, few rows are under way."""
ROWS_CHECKED, ROWS_CHECKED_OF_A_NETWORK = 8, 1

Teacher = Callable[[int], Iterable[Result | None]]
"""A teacher gives the breaks of a row of the first batch, once that has had its pass."""


class ModelChangedError(Exception):
    """What is found now contradicts a stored row."""


class Runner:
    def __init__(
        self, job: ModelJob, workers: Workers, store: Store[AuditedRow], progress: bool
    ) -> None:
        self.job, self.workers, self.store, self._progress = job, workers, store, progress
        rows = job.examples.rows
        self.order = array("q", Random(job.options["seed"]).sample(range(rows), rows))
        self.first_batch = frozenset(self.order[:FIRST_BATCH])
        self.needs_lessons = job.learns
        checked = ROWS_CHECKED_OF_A_NETWORK if checks_itself(job.model) else ROWS_CHECKED
        self._checked = frozenset(self.order[:checked])
        seen: Counter[int] = Counter()
        self._copies: dict[int, int] = {}
        lengths = array("q")
        for example in job.examples:
            lengths.append(len(example.text) + len(example.pair or ""))
            if earlier := seen[key := hash((example.text, example.pair))]:
                self._copies[example.id] = earlier
            seen[key] += 1
        self._uneven = [lengths.index(min(lengths)), lengths.index(max(lengths))]

    @cached_property
    def _may_share_batches(self) -> bool:
        numbers = dict.fromkeys([*self._uneven, *self.order[:ROWS_CHECKED]])
        examples = [self.job.examples[number] for number in numbers]
        return len(examples) > 1 and is_exact_in_any_batch(self.job.model, examples, self.job.plan)

    def turn(self, number: int, afresh: bool = True, may_check: bool = False) -> Turn:
        row = None if afresh or not self.store.is_done(number) else self.store.get(number)
        copy = self._copies.get(number, 0)
        return Turn(self.job.examples[number], row, copy, may_check and number in self._checked)

    def run(
        self,
        title: str,
        work: Pass,
        numbers: Sequence[int],
        *,
        together: int,
        deadline: float = math.inf,
        fewest: int = 0,
        afresh: Container[int] = (),
        teacher: Teacher | None = None,
        is_stored: bool = True,
    ) -> Generator[AuditedRow, None, None]:
        """Yield and store what the pass makes of each row, in the order of `numbers`.

        Args:
            together: This many rows may share a batch.
            deadline: No row is started that would end after this, but for the `fewest`. If any is
                left, a DeadlineError follows the last one done.
            afresh: These rows start without what is stored, and what they find is added to it.
            teacher: With one, a label-only model gets the first batch before the other rows.
            is_stored: If false, the rows are only yielded, as for a gate's further draws.
        """
        batches = [numbers]
        if teacher and self.needs_lessons:
            is_first = self.first_batch.__contains__
            batches = [list(filter(is_first, numbers)), [n for n in numbers if not is_first(n)]]
        pace = _Pace(deadline, fewest)
        with Meter(title, len(numbers), self._progress) as meter:
            for place, batch in enumerate(batches):
                if place and batch and teacher and not pace.is_cut_short:
                    breaks = (found for number in self.first_batch for found in teacher(number))
                    # The audit's first batch is drawn at random, so the ids must not decide.
                    lessons = lessons_from(replace(each, id=0) for each in breaks if each)
                    work = replace(work, lessons=lessons)
                turns = (self.turn(n, n in afresh, is_stored) for n in pace.admitted(batch))
                with closing(self._in_order(work, turns, together)) as rows:
                    for row in rows if batch else ():
                        if is_stored:
                            self._keep(row, row.id in afresh)
                        pace.done += 1
                        meter.update(pace.done)
                        yield row
        if pace.is_cut_short:
            raise DeadlineError

    def _in_order(
        self, work: Pass, turns: Iterable[Turn], together: int
    ) -> Generator[AuditedRow, None, None]:
        waiting: deque[tuple[int, float, int]] = deque()
        finished: dict[int, AuditedRow] = {}

        def noted() -> Iterator[Turn]:
            for turn in turns:
                seconds, stages = (turn.row.seconds, turn.row.stages) if turn.row else (0, {})
                waiting.append((turn.example.id, seconds, len(stages)))
                yield turn

        on_each = RowWork(
            work, in_error, partial(_pool, together if self._may_share_batches else 1)
        )
        with closing(self.workers.run(on_each, noted())) as rows:
            for row in rows:
                finished[row.id] = row
                while waiting and waiting[0][0] in finished:
                    number, seconds, stages = waiting.popleft()
                    ready = finished.pop(number)
                    # As its queries do, a result's time counts only the attacker's searches.
                    if len(ready.stages) > stages:
                        spent = round(ready.result.seconds + ready.seconds, 4)
                        ready.result = replace(ready.result, seconds=spent)
                    yield replace(ready, seconds=round(seconds + ready.seconds, 4))

    def _keep(self, row: AuditedRow, is_afresh: bool) -> None:
        if is_afresh and self.store.is_done(row.id) and not row.error:
            row = _merged(self.store.get(row.id), row, self.job.model)
        self.store.append(row)


def _pool(together: int, model: Model) -> int:
    return together if together < ROWS_SEARCHED_TOGETHER else max(default_pool(model), together)


class _Pace:
    """Admit rows while those under way and one more can be expected to end in time."""

    def __init__(self, deadline: float, fewest: int) -> None:
        self._deadline, self._fewest, self._since = deadline, fewest, time.monotonic()
        self._started = self.done = 0
        self.is_cut_short = False

    def admitted(self, numbers: Iterable[int]) -> Iterator[int]:
        for number in numbers:
            now = time.monotonic()
            a_row = (now - self._since) / max(self._started, 1)
            is_late = now + a_row * (self._started - self.done + 1) > self._deadline
            self.is_cut_short |= is_late and self._started >= self._fewest
            if self.is_cut_short:
                return
            self._started += 1
            yield number


def _merged(stored: AuditedRow, fresh: AuditedRow, model: Model) -> AuditedRow:
    """Add to a stored row what a pass found without knowing it."""
    if not has_the_answer(stored, fresh, model):
        raise ModelChangedError(stored.id)
    if stored.is_right != fresh.is_right and fresh.result.noise:
        return fresh
    for name, found in fresh.findings.items():
        if migrate.OLDER_DRAWS in stored.finding(name).searches:
            continue
        if stored.finding(name).contradicts(found):
            raise ModelChangedError(stored.id)
        stored.finding(name).add(found)
        if found.proved and migrate.OLDER_PROOF in stored.findings[name].searches:
            stored.findings[name].searches.remove(migrate.OLDER_PROOF)
    if new := {name: each for name, each in fresh.stages.items() if name not in stored.stages}:
        then, now = stored.result, fresh.result
        stored.stages |= new
        stored.result = replace(
            then,
            notes=list(dict.fromkeys([*then.notes, *now.notes])),
            queries=then.queries + sum(each["queries"] for each in new.values()),
            gradients=then.gradients + now.gradients,
            seconds=then.seconds + now.seconds,
            fell_short=then.fell_short or now.fell_short,
        )
    stored.flags |= fresh.flags
    stored.spent = max(stored.spent, fresh.spent)
    stored.note_the_judge(fresh.result.comparison if fresh.result.status == "failed" else None)
    stored.rate, stored.seconds = stored.rate or fresh.rate, stored.seconds + fresh.seconds
    return concluded(stored)
