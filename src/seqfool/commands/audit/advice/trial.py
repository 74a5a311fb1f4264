"""A trial measures what one fix gains and what it costs. All meet the same rows and typos."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import NamedTuple, cast

from seqfool.commands.audit.advice.attack import QUERIES
from seqfool.commands.audit.advice.record import CLEAN, ChangedRow, Gain, Trial
from seqfool.commands.audit.advice.scoring import Clean, Outcome, Row, Scorer
from seqfool.commands.audit.built_in import NATURAL_TYPOS
from seqfool.commands.audit.line import Line, SampledLine
from seqfool.commands.audit.record import AuditedRow
from seqfool.core.capabilities import Guarding, Runtime
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.defences.guard.defence import Guarded
from seqfool.defences.wrapper import stages_of
from seqfool.metrics.statistics import (
    LEVEL,
    Shares,
    paired_p_value,
    rate,
    regression_p_values,
    shares,
)
from seqfool.search.plan import Plan

FEWEST_ROWS, FEWEST_ROWS_IF_BRIEF, ROWS_ATTACKED_A_SHARE = 30, 20, 150
DRAWS_A_SHARE, MOST_DRAWS_A_ROW = 5000, 40
ROWS_DRAWN_A_SHARE = 5000
MOST_OTHER_ROWS_ASKED = 500
"""Of the rows past `--limit` that a fix changes, a costly model answers at most this many."""
TEXTS_TIMED, EXAMPLES = 40, 3
PAID_QUERIES, PAID_TEXTS_TIMED = 8, 8
QUERIES_OF_THE_ADVICE = 20
"""Where each query is paid for, the trials take about this many for each audited row."""

Outcomes = Sequence[Outcome]
Draws = Mapping[int, Sequence[Input | None]]


def rows_searched(share: float) -> int:
    """Return how many rows, from the start of the audit's order, have their worst cases read."""
    return round(max(share, 1) * ROWS_ATTACKED_A_SHARE)


def p_value(before: Outcomes, after: Outcomes) -> float:
    """Test whether two models differ. The rows are the sample, however many draws each has."""
    changes = [new.withstood - old.withstood for old, new in zip(before, after, strict=True)]
    if all(abs(each) <= 1 for each in changes):
        return paired_p_value(changes.count(1), changes.count(-1))
    sign = math.copysign(1, sum(changes))
    return min(2 * regression_p_values((sign * each,) for each in changes)[0], 1.0)


def accuracy(outcomes: Outcomes) -> float:
    return rate(sum(each.withstood for each in outcomes), sum(e.tries for e in outcomes)) or 0.0


def is_better(after: Outcomes, before: Outcomes) -> bool:
    """Tell whether the accuracy is higher by more than noise."""
    return accuracy(after) > accuracy(before) and p_value(before, after) < LEVEL


class Tried(NamedTuple):
    record: Trial
    outcomes: Mapping[str, Outcomes]
    """Each line that was tried has an outcome for each of its rows."""


@dataclass
class Trials:
    """Hold the rows and draws that all the trials share, and the model's results with no fix."""

    model: Model
    plan: Plan
    aim: Line
    rows: Sequence[Row]
    """These rows were audited, and are in a random order."""
    other_rows: Sequence[Row]
    """These come after `--limit` in the file, and are in a random order too."""
    audited: Mapping[int, AuditedRow]
    share: float
    rate: float
    is_large: bool
    has_failed: bool
    may_prove: bool
    keep_time: Callable[[], None]

    def __post_init__(self) -> None:
        bare = self.model.use.undefended
        self._bare = Scorer(bare or self.model, self.plan, self.keep_time)
        self._now = self._scorer(self.model) if bare else self._bare
        # A large model's queries are few, and fewer still where no gate hangs on them.
        self._is_brief = self.is_large and not self.has_failed
        self._budget = QUERIES // (1 + self._is_brief) if self.is_large else None
        self._is_paid_for = Runtime.of(self.model).is_remote
        if self._is_paid_for and self._is_brief:
            self._budget = PAID_QUERIES
        self._lines = list(dict.fromkeys([self.aim, NATURAL_TYPOS]))

    def _scorer(self, model: Model) -> Scorer:
        return Scorer(model, self.plan, self.keep_time, self._bare)

    def _rows_under(self, line: Line) -> Sequence[Row]:
        if line.is_sampled:
            return self.rows[: max(FEWEST_ROWS, round(self.share * ROWS_DRAWN_A_SHARE))]
        wanted = round(self.share * min(len(self.rows), ROWS_ATTACKED_A_SHARE))
        return self.rows[: max(FEWEST_ROWS_IF_BRIEF if self._is_brief else FEWEST_ROWS, wanted)]

    @cached_property
    def _draws(self) -> dict[str, Draws]:
        """Take the audit's own draws, and add more where they are cheap or decide the advice."""
        runs, draws = Runtime.of(self.model), dict[str, Draws]()
        for line in self._lines:
            if isinstance(line, SampledLine):
                rows, count = self._rows_under(line), line.draws_a_size
                if (runs.is_small or line is self.aim) and not runs.is_remote:
                    wanted = int(self.share * DRAWS_A_SHARE / len(rows))
                    count = max(count, min(wanted, MOST_DRAWS_A_ROW))
                draws[line.name] = self._now.draws(rows, line, count, self.rate)
        return draws

    def _outcomes(self, scorer: Scorer, line: Line) -> Outcomes:
        rows = self._rows_under(line)
        if line.is_sampled:
            return scorer.drawn(rows, self._draws[line.name])
        audited = [self.audited[row.example.id] for row in rows]
        # A gate that stopped at its verdict leaves rows that have had no search.
        if scorer is not self._now or any(map(line.is_unmeasured, audited)):
            return list(scorer.attacked(rows, line, self.audited, self._budget))
        return [Outcome(1, int(line.withstood(r)), is_proved=line.is_proved(r)) for r in audited]

    @cached_property
    def before(self) -> dict[str, Outcomes]:
        return {line.name: self._outcomes(self._now, line) for line in self._lines}

    @cached_property
    def unedited(self) -> dict[str, Outcomes]:
        """Return each line's outcomes as they would be if its edits did no harm."""
        return {
            line.name: [
                Outcome(each.tries, each.tries * _right_share(self.audited[row.example.id], line))
                for row, each in zip(self._rows_under(line), self.before[line.name], strict=True)
            ]
            for line in self._lines
        }

    def loss(self, line: Line) -> float:
        return accuracy(self.unedited[line.name]) - accuracy(self.before[line.name])

    @cached_property
    def texts_to_time(self) -> list[Input]:
        """Return rows as users would send them, with natural typos."""
        draws = self._draws[NATURAL_TYPOS.name]
        rows = self._rows_under(NATURAL_TYPOS)[
            : PAID_TEXTS_TIMED if self._is_paid_for else TEXTS_TIMED
        ]
        return [draws[row.example.id][0] or row.input for row in rows]

    def untried(self, name: str, error: str | None = None) -> Tried:
        blank = dict.fromkeys(Trial.__annotations__) | {"defence": name, "figure": self.aim.name}
        counts = {"rows": 0, "clean_rows": 0, "examples": [], "helps": False, "error": error}
        return Tried(cast(Trial, blank | counts), {})

    def tried(self, name: str, fixed: Model, is_retrained: bool) -> Tried:
        scorer, record = self._scorer(fixed), self.untried(name).record
        with Runtime.of(fixed).cached():
            clean = self._add_harm(record, scorer, is_retrained)
            outcomes = {line.name: self._outcomes(scorer, line) for line in self._lines}
        record = cast(Trial, {**record, **self._gain(self.aim, outcomes[self.aim.name])})
        record["natural"] = self._gain(NATURAL_TYPOS, outcomes[NATURAL_TYPOS.name])
        if Guarding.of(fixed).may_flag:
            record["shares"] = {CLEAN: clean} | {n: _shares(each) for n, each in outcomes.items()}
        return Tried(record, outcomes)

    def _gain(self, line: Line, after: Outcomes) -> Gain:
        before = self.before[line.name]
        was_proved, proved = (
            sum(e.is_proved and self.may_prove for e in o) for o in (before, after)
        )
        return Gain(
            figure=line.name,
            rows=len(after),
            before=accuracy(before),
            after=accuracy(after),
            gained=accuracy(after) - accuracy(before),
            p_value=p_value(before, after),
            proved_before=rate(was_proved, len(before)) or None,
            proved=rate(proved, len(after)) or None,
        )

    @cached_property
    def _read_now(self) -> list[Input]:
        return self._now.texts_read([row.input for row in (*self.rows, *self.other_rows)])

    def _add_harm(self, record: Trial, scorer: Scorer, is_retrained: bool) -> Shares | None:
        """Count the clean rows that the fix changes. Only those that it may need the model."""
        rows = [*self.rows, *self.other_rows]
        read = scorer.texts_read([row.input for row in rows])
        guards = [each for each in stages_of(scorer.model)[0] if isinstance(each, Guarded)]
        places = [
            n
            for n, row in enumerate(rows)
            if is_retrained
            or read[n] != self._read_now[n]
            or any(guard.has_candidates(row.input) for guard in guards)
        ]
        others = [n for n in places if n >= len(self.rows)]
        is_cut = len(others) > MOST_OTHER_ROWS_ASKED and not Runtime.of(self.model).is_small
        count = others[MOST_OTHER_ROWS_ASKED] if is_cut else len(rows)
        places = [n for n in places if n < count]
        asked = [rows[n] for n in places]
        pairs = zip(places, self._now.clean(asked), scorer.clean(asked), strict=True)
        found = (
            _changed(rows[n], None if read[n] == self._read_now[n] else read[n], before, after)
            for n, before, after in pairs
        )
        changed = list(filter(None, found))
        lost, won = (sum(row["outcome"] == each for row in changed) for each in ("lost", "won"))
        record["clean_rows"], record["clean_lost"] = count, (lost - won) / count
        record["rows_changed"], record["rows_lost"], record["rows_won"] = len(changed), lost, won
        record["examples"] = sorted(changed, key=_telling)[:EXAMPLES]
        if not guards:
            return None
        answers = scorer.clean(self.rows)
        right, flagged = sum(a.is_right for a in answers), sum(a.flagged for a in answers)
        return shares(right, flagged, len(answers))


def _right_share(row: AuditedRow, line: Line) -> float:
    """Return how much of a line a row would withstand if the edits did nothing."""
    if row.result.noise and line.is_sampled:
        return row.is_right * (1 - row.result.noise["rate"])
    return row.is_right and not row.is_too_noisy


def _shares(outcomes: Outcomes) -> Shares | None:
    tries, flagged = sum(each.tries for each in outcomes), sum(each.flagged for each in outcomes)
    return shares(tries - flagged - sum(each.wrong for each in outcomes), flagged, tries)


def _changed(row: Row, read: Input | None, before: Clean, after: Clean) -> ChangedRow | None:
    """Describe a row whose text, answer or flag the fix changes. `read` is any changed text."""
    if read is None and (before.output, before.flagged) == (after.output, after.flagged):
        return None
    suspect = after.observation.suspect if after.observation else None
    is_same = before.is_right == after.is_right
    return ChangedRow(
        id=row.example.id,
        text=row.input.joined(),
        changed=read.joined() if read else None,
        before=before.output,
        after=after.output,
        outcome="same" if is_same else "won" if after.is_right else "lost",
        suspect=suspect["word"] if suspect else None,
    )


def _telling(row: ChangedRow) -> tuple[bool, float]:
    """Put lost rows first. The others come at random, so that they are a fair sample."""
    return row["outcome"] != "lost", Random(row["id"]).random()
