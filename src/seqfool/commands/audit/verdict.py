"""The verdict of an audit's gate. A search can fail it, but only a proof or a sample passes it."""

import math
from collections import Counter
from collections.abc import Iterable
from datetime import timedelta
from typing import Literal

from seqfool.commands.audit.record import (
    UNDER,
    Cost,
    GateRecord,
    Verdict,
    breaking_edit,
    is_proved,
    is_untested,
    withstood,
)
from seqfool.core.audited import NATURAL_TYPOS, SAMPLED
from seqfool.core.result import SMALL_CHANGE, Description, Result
from seqfool.core.task import MISSED, Task
from seqfool.core.utils import counted
from seqfool.edits.variations import VARIATIONS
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

MOST_DRAWS = 20_000
UNDECIDED = "undecided: "
"""How the `failure` of an undecided gate starts."""

Standing = Literal["proved", "absent", "open", "changed", "broken", "wrong", "untested", "error"]
"""A variation is `absent` from a row in which it cannot occur. An `open` row is not yet broken or
proved, and a `changed` one cannot be: an edit moves its output by less than an assumed threshold.
"""


def no_gate(figure: str) -> GateRecord:
    return GateRecord(
        gate=figure,
        fail_under=None,
        passed=None,
        verdict=None,
        failure=None,
        bounds=None,
        draws=None,
        cost_of_finishing=None,
    )


class Gate:
    """What is known of each row so far, and what follows from it."""

    def __init__(
        self, figure: str, fail_under: float, description: Description, task: Task, labelled: bool
    ) -> None:
        self.figure, self.rows = figure, description["input"]["rows"]
        self.fail_under = fail_under
        self._least = least_share(fail_under)
        self.standings: dict[int, Standing] = {}
        self.budget: str | None = None
        """The option whose limit stopped the work."""
        self.cost: Cost | None = None
        self.draws = self._withstood = self._changed = 0
        self._counts: Counter[Standing] = Counter()
        self._task, self._doubt = task, description["model"].get("doubt")
        self._is_foreign = bool(description.get("language_doubt"))
        self._is_unstable = self._depends_on_batch = False
        self._labelled, self._looks_misread = labelled, False
        self._outputs: dict[int, str | None] = {}
        self._answers: set[str] = set()
        self._truths: set[str] = set()
        """Up to two of each, from rows whose answers are not simply right or wrong."""
        self._miss: str | None = None
        self._error: str | None = None

    def add(self, result: Result) -> None:
        """A row as the gate's own search or sweep left it."""
        self._observe(result)
        self._set(result.id, self._standing_of(result))

    def add_round(self, results: Iterable[Result], draws_a_row: int) -> None:
        """As many draws for every row. The interval holds only between whole rounds."""
        for result in results:
            self._observe(result)
            if result.id not in self.standings:
                self._set(result.id, self._standing_of(result))
                self._outputs[result.id] = result.output
            elif result.output is not None:
                before = self._outputs[result.id] or ""
                self._is_unstable |= not self._task.is_same_output(before, result.output)
            if draws := (result.battery or {}).get("draws"):
                self._withstood += draws["drawn"] - draws["broken"] - draws["changed"]
                self._changed += draws["changed"]
        self.draws += draws_a_row * self._counts["open"]

    def add_audit(self, results: Iterable[Result]) -> None:
        """The rest of the audit searches harder, which can fail the gate or narrow its bounds."""
        tally, is_decided = Tally(self._task), self.verdict != "undecided"
        for result in results:
            tally.add(result)
            self._observe(result)
            standing = self.standings.get(result.id, "open")
            if standing == "proved" and breaking_edit(result, self.figure):
                self._is_unstable = True  # The sweep saw that very string do no harm.
            elif self.figure in SAMPLED or standing not in ("open", "changed"):
                continue
            if result.status == "error" or result.correct is False:
                self._set(result.id, self._standing_of(result))
            elif is_untested(result, self.figure):
                self._set(result.id, "untested")
            elif not withstood(result, self.figure):
                self._set(result.id, "broken")
            elif is_decided and is_proved(result, self.figure):
                self._set(result.id, "proved")
        self._looks_misread |= tally.may_be_misread()

    def _standing_of(self, result: Result) -> Standing:
        if result.status == "error":
            return "error"
        if result.status == "skipped":
            return "wrong" if result.correct is False else "untested"
        if result.status == "untested":
            return "absent" if self.figure in VARIATIONS else "untested"
        if result.status == "success":
            return "broken"
        if SMALL_CHANGE in result.notes:
            return "changed"
        return "proved" if result.status == "robust" and not self._objection else "open"

    def _observe(self, result: Result) -> None:
        battery = result.battery or {}
        self._is_unstable |= battery.get("unstable", False)
        self._depends_on_batch |= battery.get("depends_on_batch", False)
        self._miss = next((note for note in result.notes if note.startswith(MISSED)), self._miss)
        truth, is_graded = truth_of(result), result.correct is None or self._task.is_graded
        if is_graded and truth is not None and result.output is not None:
            for seen, value in ((self._answers, result.output), (self._truths, truth)):
                if len(seen) < 2:
                    seen.add(value)
        if result.error and not self._error:
            self._error = f"Row {result.id}: {result.error.rstrip('.')}"

    def _set(self, number: int, standing: Standing) -> None:
        if number in self.standings:
            self._counts[self.standings[number]] -= 1
        self.standings[number] = standing
        self._counts[standing] += 1

    def _count(self, *standings: Standing) -> int:
        return sum(self._counts[each] for each in standings)

    @property
    def _has_all_rows(self) -> bool:
        return len(self.standings) == self.rows

    @property
    def _is_tested(self) -> bool:
        return self._count("proved", "open", "changed", "broken") > 0

    @property
    def proofs_needed(self) -> int:
        enough = math.ceil(self._least * self.rows)
        return max(enough - self._count("proved", "absent"), 0)

    def bounds(self, changes_break: bool = False) -> tuple[float, float]:
        """Between which the figure lies, as shares of all the rows."""
        unreached = self.rows - len(self.standings)
        if self.figure not in SAMPLED:
            low = self._count("proved", "absent")
            high = (
                low + self._count("open") + unreached + self._count("changed") * (not changes_break)
            )
            return low / self.rows, high / self.rows
        share = (self._count("open") + unreached) / self.rows
        at_most = self._withstood + self._changed * (not changes_break)
        return (
            share * anytime_interval(self._withstood, self.draws)[0],
            share * anytime_interval(at_most, self.draws)[1],
        )

    @property
    def _objection(self) -> str | None:
        """Why no amount of work can pass the gate."""
        if self._is_unstable:
            return AT_RANDOM
        if self._depends_on_batch:
            return "the model answers a text otherwise in a batch than alone, so nothing is proved"
        if misreading(self._doubt, self._task, self._labelled, self._looks_misread):
            return MISREAD
        if len(self._answers) == 1 < len(self._truths) and self._has_all_rows:
            return ONE_ANSWER
        return None

    def _failure(self) -> str | None:
        if self._is_foreign:
            return FOREIGN
        counts, (low, high) = self._counts, self.bounds()
        is_hopeless = not self._is_tested and self._has_all_rows
        if is_hopeless and self.figure in VARIATIONS and not self._miss:
            return f"{NOT_TESTED} under {UNDER[self.figure]}"
        if is_hopeless and not (counts["wrong"] and high < self._least):
            return NOT_TESTED
        if high >= self._least or self._is_unstable or self._depends_on_batch:
            return self._objection
        against = counting(untested=counts["untested"], errors=counts["error"])
        amount = f"{high:.3f}" if low == high else f"at most {high:.3f}"
        cause = f" ({self._error})" if counts["error"] else ""
        miss = f". {self._miss.rstrip('.')}" if self._miss else ""
        return f"accuracy under {UNDER[self.figure]} is {amount}{against}{cause}{miss}"

    @property
    def verdict(self) -> Verdict:
        if self._failure():
            return "failed"
        may_be_constant = len(self._answers) == 1 and not self._has_all_rows
        is_shown = self._is_tested and self.bounds()[0] >= self._least and not may_be_constant
        return "passed" if is_shown else "undecided"

    @property
    def is_over(self) -> bool:
        """Whether more work could not pass the gate, or need not."""
        return self.verdict != "undecided" or self._rests_on_small_changes

    @property
    def _rests_on_small_changes(self) -> bool:
        return self.bounds(changes_break=True)[1] < self._least

    def record(self) -> GateRecord:
        verdict = self.verdict
        return GateRecord(
            gate=self.figure,
            fail_under=self.fail_under,
            passed=verdict == "passed",
            verdict=verdict,
            failure=self._why_undecided() if verdict == "undecided" else self._failure(),
            bounds=list(self.bounds()),
            draws=self.draws if self.figure in SAMPLED else None,
            cost_of_finishing=self.cost if verdict == "undecided" else None,
        )

    def _why_undecided(self) -> str:
        low, high = self.bounds()
        where = (
            f"{UNDECIDED}accuracy under {UNDER[self.figure]} lies between {low:.3f} and {high:.3f}."
        )
        if self._rests_on_small_changes or (self._changed and not self.budget):
            return f"{where} {SMALL_CHANGE.rstrip('.')}"
        if not self.budget:
            return (
                f"{where} After {self.draws:,} draws that is too near to {self.fail_under:g} to "
                "tell. Choose a threshold further from it, or --gate human_typos, which tries "
                "every slip"
            )
        if self.figure in SAMPLED:
            return (
                f"{where} The limit of {self.budget} was reached after {self.draws:,} draws, and "
                f"finishing takes at most {MOST_DRAWS:,}. Raise it, or give fewer rows"
            )
        cost = f" Finishing takes {cost_text(self.cost)}." if self.cost else ""
        if not self._has_all_rows:
            cost += f" So far {len(self.standings):,} of {self.rows:,} rows have been searched."
        return (
            f"{where} The limit of {self.budget} was reached first.{cost} Raise the limit by at "
            f"least that, or use --gate {NATURAL_TYPOS}, which takes a few strings a row"
        )


def cost_text(cost: Cost) -> str:
    """Such as "sweeps of 3 rows: up to 9,000 strings, in about 0:00:45"."""
    sweeps = f"{'a sweep' if cost['rows'] == 1 else 'sweeps'} of {counted(cost['rows'], 'row')}"
    if cost["seconds"] is None:
        return f"{sweeps}: up to {counted(cost['strings'], 'request')}"
    time = timedelta(seconds=math.ceil(cost["seconds"]))
    return f"{sweeps}: up to {counted(cost['strings'], 'string')}, in about {time}"
