"""A gate keeps bounds on one line's accuracy, and narrows them until they give a verdict.

Any search can fail it, but only exhaustive searches or random draws pass it.
"""

import math
from collections import Counter
from collections.abc import Iterable
from datetime import timedelta
from typing import Literal, cast

from seqfool.commands.audit.built_in import HUMAN_TYPOS, NATURAL_TYPOS
from seqfool.commands.audit.line import Line
from seqfool.commands.audit.record import AuditedRow, Cost, Finding, GateRecord, Stop
from seqfool.core.model import Model
from seqfool.core.result import SMALL_CHANGE, Description
from seqfool.core.task import MISSED
from seqfool.core.utils import counted
from seqfool.metrics.gate import (
    AT_RANDOM,
    FOREIGN,
    MISREAD,
    NOT_TESTED,
    Answers,
    counting,
    judge_sentence,
    least_share,
    misreading,
    truth_of,
)
from seqfool.metrics.statistics import anytime_interval
from seqfool.metrics.summary import Tally
from seqfool.reporting.wording import Verdict

MOST_DRAWS = 20_000
DEPENDS_ON_BATCH = "the model answers a text otherwise in a batch than alone, so nothing is proved"

State = Literal["proved", "absent", "open", "changed", "broken", "wrong", "untested", "error"]
"""A variation is `absent` from a row in which it cannot occur. An `open` row is not yet broken or
proved, and a `changed` one cannot be: an edit moves its output by less than an assumed threshold.
A row in which a strict judge passed the reply to every edit counts as `proved` here, and only here.
"""
_OR_EVERY_TYPO = f", or --gate {HUMAN_TYPOS.name}, which tries every human typo"
_LOST = ("broken", "wrong", "untested", "error")


def no_gate(name: str) -> GateRecord:
    return cast(GateRecord, dict.fromkeys(GateRecord.__annotations__) | {"gate": name})


class Gate:
    """A gate holds what is known of each row so far, and says what follows from it."""

    def __init__(
        self, line: Line, fail_under: float, description: Description, model: Model, may_prove: bool
    ) -> None:
        """`may_prove` is false if the output type is inferred, and no labels confirm it."""
        self.line, self.fail_under, self.rows = line, fail_under, description["input"]["rows"]
        self.states: dict[int, State] = {}
        self.draws = self._withstood = self._changed = 0
        self._round: tuple[int, ...] = (0, 0, 0)
        self.is_finished = False
        self.budget: Stop | None = None
        """The limit of this option stopped the work."""
        self.cost: Cost | None = None
        self._least, self._description = least_share(fail_under), description
        self._may_prove, self._looks_misread = may_prove, False
        self._counts: Counter[State] = Counter()
        self._flags: set[str] = set()
        self._task, self._answers = model.task, Answers(model)
        self._miss = self._error = ""
        self._lost_to_defence: set[int] = set()
        measure = "the share never silently wrong" if "may_flag" in description["model"] else None
        self._measure = f"{measure or 'accuracy'} under {line.under}"
        self.samples = bool(description["settings"].get("samples"))
        self._judge = judge_sentence(description.get("judge"))

    def start(self, row: AuditedRow) -> None:
        """Take a row after the first stage. It is reached if that, or a stored search, says so."""
        self._observe(row)
        state, finding = self._state_of(row), row.findings.get(self.line.name, Finding())
        if state != "open" or finding.searches or self.line.is_sampled:
            self._set(row.id, state)

    def add(self, row: AuditedRow) -> None:
        """Take a row as one of the gate's own searches left it."""
        self._observe(row)
        self._set(row.id, self._state_of(row))

    def add_draws(self, row: AuditedRow, draws: int) -> None:
        """Take a row's draws, which count when the round ends. A flagged draw is not wrong."""
        self._observe(row)
        if self.states[row.id] == "open":
            finding = row.findings.get(self.line.name)
            lost, changed = (finding.broken[0], finding.changed) if finding else (1, 0)
            own = draws, round(draws * (1 - lost - changed)), round(draws * changed)
            self._round = tuple(map(sum, zip(self._round, own, strict=True)))

    def end_round(self) -> None:
        """Count the round. The interval holds only after equally many draws of every row."""
        (draws, withstood, changed), self._round = self._round, (0, 0, 0)
        self.draws += draws
        self._withstood += withstood
        self._changed += changed

    def add_audit(self, rows: Iterable[AuditedRow]) -> None:
        """Take the audit's own rows, whose harder searches can fail the gate or narrow it."""
        line, tally, is_decided = self.line, Tally(self._task), self.verdict != "undecided"
        for row in rows:
            state = self.states.get(row.id, "open")
            tally.add(row.result)
            self._observe(row)
            if state == "proved" and line.breaking_edit(row):
                self._flags.add("unstable")  # The proof saw that very string do no harm.
            elif state in ("open", "changed") and not line.is_sampled:
                found = self._state_of(row)
                # A stored proof may narrow the bounds, but only the gate's own can pass it.
                if found in _LOST or (is_decided and found in ("proved", "absent")):
                    self._set(row.id, found)
        self._looks_misread = tally.may_be_misread()

    def _state_of(self, row: AuditedRow) -> State:
        line, finding = self.line, row.findings.get(self.line.name, Finding())
        if line.leaves_out(row) and not row.error:
            return "absent"
        if not row.is_right:
            return "error" if row.error else "wrong"
        if finding.is_too_noisy:
            return "open"
        if line.is_untested(row):
            return "untested"
        if finding.has_no_edit:
            return "absent"
        if line.is_sampled:
            return "open"
        if finding.edits == 1:
            return "broken"
        if finding.changed:
            return "changed"
        return "proved" if line.is_swept(row) and not self._objection else "open"

    def _observe(self, row: AuditedRow) -> None:
        result = row.result
        self._flags |= row.flags
        self._lost_to_defence.update([row.id] * row.is_lost_to_defence)
        self._miss = next((note for note in result.notes if note.startswith(MISSED)), self._miss)
        self._judge = self._judge or judge_sentence(None, result.notes)
        self._answers.add(row.id, result.output, truth_of(result), result.correct)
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
    def _settled(self) -> tuple[int, int]:
        """Return how many rows are sure to withstand, and of how many the line may be."""
        if self.line.leaves_out_rows:
            return self._counts["proved"], max(self.rows - self._counts["absent"], 1)
        return self._count("proved", "absent"), self.rows

    @property
    def proofs_needed(self) -> int:
        sure, rows = self._settled
        return max(math.ceil(self._least * rows) - sure, 0)

    def bounds(self, changes_break: bool = False) -> tuple[float, float]:
        """Return the shares of all the rows between which the accuracy lies."""
        still_open = self._counts["open"] + self._unreached
        if not self.line.is_sampled:
            low, rows = self._settled
            high = low + still_open + (0 if changes_break else self._counts["changed"])
            return low / rows, high / rows
        at_most = self._withstood + (0 if changes_break else self._changed)
        return (
            still_open / self.rows * anytime_interval(self._withstood, self.draws)[0],
            still_open / self.rows * anytime_interval(at_most, self.draws)[1],
        )

    @property
    def has_seen_sampling(self) -> bool:
        return "unstable" in self._flags and not self.samples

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
        return None if self._unreached else self._answers.objection

    def _failure(self) -> str | None:
        if self._description["language_doubt"]:
            return FOREIGN
        counts, (low, high) = self._counts, self.bounds()
        is_hopeless = not (self._is_tested or self._unreached)
        if is_hopeless and self.line.may_be_absent and not self._miss:
            return f"{NOT_TESTED} under {self.line.under}{self._judge if counts['wrong'] else ''}"
        if is_hopeless and not (counts["wrong"] and high < self._least):
            return NOT_TESTED
        if high >= self._least or self._inconsistency:
            return self._objection
        lost = len(self._lost_to_defence)
        against = counting(lost=lost, untested=counts["untested"], errors=counts["error"])
        amount = f"{high:.3f}" if low == high else f"at most {high:.3f}"
        cause = f" ({self._error})" if counts["error"] else ""
        miss = f". {self._miss.rstrip('.')}" if self._miss else ""
        return f"{self._measure} is {amount}{against}{cause}{miss}{self._judge}"

    @property
    def verdict(self) -> Verdict:
        if self._failure():
            return "failed"
        may_be_constant = self._answers.may_object and self._unreached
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
        between = f"{self._measure} lies between {low:.3f} and {high:.3f}"
        is_open, why = verdict == "undecided", f"{between}. {self._remedy()}{self._judge}"
        return GateRecord(
            gate=self.line.name,
            fail_under=self.fail_under,
            passed=verdict == "passed",
            verdict=verdict,
            failure=f"undecided: {why}" if is_open else self._failure(),
            bounds=[low, high],
            draws=self.draws if self.line.is_sampled else None,
            cost_of_finishing=self.cost if is_open else None,
        )

    def _remedy(self) -> str:
        """Say why the gate is undecided, and what would decide it."""
        if not self.is_finished:
            return "The audit was interrupted. Repeat its command to go on"
        if self.samples and not self.line.is_sampled:
            return (
                "The model samples its answers at random, so no proof can pass a worst case. Use "
                f"--gate {NATURAL_TYPOS.name}, or test the model at temperature 0"
            )
        if self._rests_on_small_changes or (self._changed and not self.budget):
            return SMALL_CHANGE.rstrip(".")
        if not (self.budget or self.line.is_sampled):
            return (
                "Its edits are only a sample, as generated rewordings are, so no proof can pass "
                "it. List your own with --paraphrases"
            )
        if not self.budget:
            return (
                f"After {self.draws:,} draws that is too near to {self.fail_under:g} to tell. "
                f"Choose a threshold further from it{'' if self.samples else _OR_EVERY_TYPO}"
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
