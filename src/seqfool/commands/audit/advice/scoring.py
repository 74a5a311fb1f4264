"""A model, with a fix or without, is scored on clean rows, on random draws, and under attack."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from seqfool.commands.audit.advice.attack import attack, text_read
from seqfool.commands.audit.line import EXHAUSTIVE, Line, SampledLine
from seqfool.commands.audit.record import AuditedRow
from seqfool.commands.audit.search import RowSearch
from seqfool.core.capabilities import Guarding
from seqfool.core.errors import InputError, JobError, may_be_the_text
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import Model, Observation, observed
from seqfool.core.replies import Reply
from seqfool.core.utils import in_batches
from seqfool.search.attack import answers_differ
from seqfool.search.plan import Plan
from seqfool.search.pool import replies_to, run_alone
from seqfool.search.sampling import usual_answer
from seqfool.search.verifier import Verifier

STRINGS_A_CALL = 256


class Row(NamedTuple):
    example: Example
    input: Input
    copy: int = 0
    """This many earlier rows have the same text, and so other draws."""


class Clean(NamedTuple):
    """This is a model's answer to a clean row. It has no observation if the text crashed it."""

    observation: Observation | None
    is_right: bool
    """A flagged answer is not right."""

    @property
    def flagged(self) -> bool:
        return bool(self.observation and self.observation.flagged)

    @property
    def output(self) -> str | None:
        return self.observation.output if self.observation else None


class Outcome(NamedTuple):
    """An outcome counts the tries on one row: its random draws, or one attack."""

    tries: int
    withstood: float
    """These count for the line's accuracy."""
    flagged: int = 0
    wrong: int = 0
    """These are wrong with no flag."""
    is_proved: bool = False


class Scorer:
    """Score one model. A row without a label is right while it gets the answer of `bare`."""

    def __init__(
        self, model: Model, plan: Plan, keep_time: Callable[[], None], bare: "Scorer | None" = None
    ) -> None:
        self.model, self._plan, self._keep_time, self._bare = model, plan, keep_time, bare
        self._clean: dict[int, Clean] = {}

    def texts_read(self, inputs: Sequence[Input]) -> list[Input]:
        found = []
        for batch in in_batches(inputs, STRINGS_A_CALL):
            self._keep_time()
            found += text_read(self.model, list(batch))
        return found

    def replies(self, inputs: Iterable[Input]) -> dict[Input, Reply | None]:
        replies: dict[Input, Reply | None] = {}
        for batch in in_batches(dict.fromkeys(inputs), STRINGS_A_CALL):
            self._keep_time()
            replies.update(zip(batch, run_alone(self.model, replies_to(batch)), strict=True))
        return replies

    def clean(self, rows: Sequence[Row]) -> list[Clean]:
        new = [row for row in rows if row.example.id not in self._clean]
        if self._plan.samples:
            replies = {row.input: self._usual_reply(row) for row in new}
        else:
            replies = self.replies(row.input for row in new)
        unlabelled = []
        for row in new:
            reply = replies[row.input]
            answer = observed(self.model, row.example, row.input, reply) if reply else None
            is_correct = self._is_correct(answer) if answer and not answer.flagged else False
            self._clean[row.example.id] = Clean(answer, is_correct is not False)
            unlabelled += [row] * (is_correct is None)
        if self._bare:
            for row, (before, _) in zip(unlabelled, self._bare.clean(unlabelled), strict=True):
                after = self._clean[row.example.id].observation
                if before and after and answers_differ(before, after, self._plan):
                    self._clean[row.example.id] = Clean(after, False)
        return [self._clean[row.example.id] for row in rows]

    def _usual_reply(self, row: Row) -> Reply | None:
        self._keep_time()
        plan = self._plan
        try:
            return usual_answer(self.model, row.example, row.input, plan.goal, plan)[0].reply
        except Exception as error:
            if not may_be_the_text(error):
                raise
            return None

    def is_as_good(self, row: Row, reply: Reply, clean: Clean) -> bool:
        """Tell whether another reply to a row has its label or, without one, its clean answer."""
        answer = observed(self.model, row.example, row.input, reply)
        if (is_correct := self._is_correct(answer)) is not None:
            return is_correct
        return bool(clean.observation and not answers_differ(clean.observation, answer, self._plan))

    def swept(self, rows: Sequence[Row], line: Line) -> Iterator[Outcome]:
        """Try every single edit of a line on each row."""
        for row, clean in zip(rows, self.clean(rows), strict=True):
            self._keep_time()
            if not clean.is_right:
                yield Outcome(1, 0)
                continue
            search = RowSearch(self.model, row.example, self._plan, line)
            yield Outcome(
                1, run_alone(self.model, line.run(EXHAUSTIVE, search)).status != "success"
            )

    def _is_correct(self, answer: Observation) -> bool | None:
        task, answer = self.model.task, replace(answer, judge=self._plan.goal.judge)
        try:
            if (is_correct := task.is_correct(answer, answer.example)) is not None:
                return bool(is_correct)
            return False if task.miss(answer.output, answer.example, self._plan.goal) else None
        except JobError:
            raise
        except InputError:
            return False  # No model can give this row's label.

    def draws(
        self, rows: Sequence[Row], line: SampledLine, count: int, rate: float
    ) -> dict[int, list[Input | None]]:
        """Make each row's draws, the first of which are the audit's own."""
        draws: dict[int, list[Input | None]] = {}
        for row, clean in zip(rows, self.clean(rows), strict=True):
            self._keep_time()
            draws[row.example.id] = [None] * count
            if clean.observation:
                search = RowSearch(self.model, row.example, self._plan, line)
                search.copy, own = row.copy, line.draws_a_size
                if search.has_edits(line):
                    parts = (
                        line.draws(search, 1, n, rate) for n in (range(own), range(own, count))
                    )
                    draws[row.example.id] = [each and each.input for each in chain(*parts)]
        return draws

    def drawn(
        self, rows: Sequence[Row], draws: Mapping[int, Sequence[Input | None]]
    ) -> list[Outcome]:
        """Try each row's draws. One that could not be made is None, and is not withstood."""
        cleans = self.clean(rows)
        correct = (row for row, clean in zip(rows, cleans, strict=True) if clean.is_right)
        replies = self.replies(
            each for row in correct for each in draws[row.example.id] if each and each != row.input
        )
        return [
            self._outcome(clean, draws[row.example.id], replies)
            for row, clean in zip(rows, cleans, strict=True)
        ]

    def _outcome(
        self, clean: Clean, draws: Sequence[Input | None], replies: Mapping[Input, Reply | None]
    ) -> Outcome:
        answer, tries = clean.observation, len(draws)
        if not (answer and clean.is_right):
            return Outcome(tries, 0, *((tries, 0) if clean.flagged else (0, tries)))
        goal = self._plan.goal_for(self.model, answer.example)
        verifier = Verifier(goal, answer, has_a_screen=goal.screen(answer) is not None)
        flagged = wrong = 0
        for strings in draws:
            reply = answer.reply if strings == answer.input else strings and replies[strings]
            if not (strings and reply):
                wrong += 1
            elif reply.flagged:
                flagged += 1
            elif strings != answer.input:
                wrong += verifier.is_met(strings, reply)
        return Outcome(tries, tries - flagged - wrong, flagged, wrong)

    def attacked(
        self, rows: Sequence[Row], line: Line, audited: Mapping[int, AuditedRow], budget: int | None
    ) -> Iterator[Outcome]:
        """Look for one edit that breaks each row, starting with what broke it in the audit."""
        for row, clean in zip(rows, self.clean(rows), strict=True):
            self._keep_time()
            if not clean.is_right:
                yield Outcome(1, 0, *((1, 0) if clean.flagged else (0, 1)))
                continue
            earlier = line.breaking_edit(audited[row.example.id])
            search = RowSearch(self.model, row.example, self._plan, line)
            found = run_alone(self.model, attack(search, line, audited[row.example.id], budget))
            is_absent = found.status == "untested" and line.may_be_absent
            status = "robust" if is_absent else found.status
            if status not in ("failed", "robust"):
                yield Outcome(1, 0, wrong=1)
                continue
            edited = [search.replayed(earlier).input] if earlier else []
            replies = self.replies(edited if Guarding.of(self.model).may_flag else ()).values()
            flagged = found.flagged_under_attack or any(r and r.flagged for r in replies)
            is_proved = status == "robust" and not audited[row.example.id].is_inconsistent
            yield Outcome(1, 1, flagged, is_proved=is_proved)
