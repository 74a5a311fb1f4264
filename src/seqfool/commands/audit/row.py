"""A pass takes one row through some lines, and then checks that the model is consistent."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from random import Random
from typing import NamedTuple

import numpy as np

from seqfool.commands.audit.built_in import ANY_EDIT, COUNTED_AS_AN_ATTACK, LINES, TYPOS
from seqfool.commands.audit.line import Line, SampledLine
from seqfool.commands.audit.record import MOST_EDITS, AuditedRow, Break, with_break
from seqfool.commands.audit.search import RowSearch
from seqfool.commands.audit.stages import Sizes
from seqfool.core.capabilities import SINGLE_PRECISION, Runtime, checking
from seqfool.core.errors import BudgetError, InputError, JobError
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import Model, observed, scores_of, trainable_of
from seqfool.core.result import NO_LEGAL_EDIT, TOO_NOISY, with_edits_of
from seqfool.defences.wrapper import stages_of
from seqfool.search.attack import INFERRED_OUTPUT_TYPE, error_result, original_of
from seqfool.search.lessons import Lessons, is_unscored
from seqfool.search.plan import Plan
from seqfool.search.pool import Calls, replies_to, run_alone
from seqfool.search.sampling import SampledVerifier
from seqfool.search.verifier import check_consistency, require_one_answer, require_the_same_break

CHEAP_SECONDS = 1e-3
"""At this time for a string, exhaustive search of a sentence takes as long as guided search."""
TIMED_BATCHES, TIMED_ROWS = (1, 1, 6, 56), 50
LONGEST_TIMED_BATCH = 0.2

CHANGED = (
    "The model has changed its answer to the clean text since an earlier stage, so no edit can be "
    "blamed. Keep the same model in place until the job ends."
)

Action = Callable[[RowSearch, AuditedRow], Calls[None]]


class DeadlineError(BudgetError):
    """The time that `--minutes` gave is up."""


class Turn(NamedTuple):
    """A turn holds all that a worker needs to know of a row."""

    example: Example
    row: AuditedRow | None = None
    """This is what earlier passes found. Without it the row starts afresh."""
    copy: int = 0
    is_checked: bool = False
    """If true, the row gets every check of the model, whatever is found on it."""


@dataclass(frozen=True)
class Pass:
    """A pass measures some lines on a row, or does a gate's work there."""

    sizes: Sizes
    rate: float
    is_cheap: bool
    may_prove: bool
    """This is false if the output type is inferred, and no labels confirm it."""
    gate: Line | None = None
    """Any break that this line allows is noted for it, whether or not it is measured."""
    action: Action | None = None
    until: float | None = None
    """A gate's action ends at this time. It is by `time.time`, as workers may be elsewhere."""
    lessons: Lessons = ()
    max_queries: float = math.inf
    """A row's lines share this many replies, over all passes. A gate's action has no limit."""

    def __call__(self, model: Model, turn: Turn, plan: Plan) -> Calls[AuditedRow]:
        row = turn.row
        if row is None or row.result.status != "skipped":
            row = yield from self._search(model, turn, plan)
        for line in filter(None, [*self.sizes, self.gate] * (row.result.status == "skipped")):
            line.note_a_wrong_row(model, turn.example, plan, row)
        for line, size in self.sizes.items() if not row.error else ():
            row.finding(line.name).complete(size)
        return concluded(row)

    def _search(self, model: Model, turn: Turn, plan: Plan) -> Calls[AuditedRow]:
        if Runtime.of(model).is_remote and turn.row is None:
            # A server can then answer many rows at once.
            yield from replies_to([original_of(model, turn.example, plan)])
        first = next(iter(self.sizes), self.gate or TYPOS)
        search = RowSearch(
            model, turn.example, plan, first, self.is_cheap, turn.row.result if turn.row else None
        )
        search.copy, search.lessons = turn.copy, self.lessons
        search.keep_time = None if self.until is None else self._keep_time
        row = turn.row or AuditedRow(search.clean)
        if plan.samples:
            return (yield from self._sample(search, row))
        if not has_the_answer(row, AuditedRow(search.clean), model):
            require_one_answer(model, search.verifier.clean.input)
            return AuditedRow(replace(search.clean, status="error", error=CHANGED))
        if not search.is_attackable:
            if _is_right_undefended(search):
                row.flags.add("lost_to_defence")
            # A model that samples may waver only where it is unsure.
            return row if row.error else _checked(search, row, is_thorough=False)
        row.rate, proved = self.rate, row.proofs
        known = [finding.example for finding in row.findings.values()]
        yield from self._work(search, row)
        has_new_proofs = bool(row.proofs - proved)
        if row.proofs and not self.may_prove:
            row.drop_proofs()
            notes = dict.fromkeys([*row.result.notes, INFERRED_OUTPUT_TYPE])
            row.result = replace(row.result, notes=list(notes))
        if not (self.sizes or self.action):
            return row
        is_network = checks_itself(model)
        if not is_network:
            _repeat_a_break(search, row, known)
        if not (turn.is_checked or has_new_proofs):
            return row if is_network else _checked(search, row, is_thorough=False)
        # A network's batches have been checked already, so only a gate has that done again.
        is_for_a_gate = bool(self.action or (self.gate and turn.is_checked))
        return _checked(search, row, is_thorough=is_for_a_gate or not is_network)

    def _sample(self, search: RowSearch, row: AuditedRow) -> Calls[AuditedRow]:
        """Do the work on a model that samples, of which there is no proof to check."""
        before = None if row.result is search.clean else row.result.noise
        if not search.is_attackable:
            if not before and _is_right_undefended(search):
                row.flags.add("lost_to_defence")
            # If its usual answer was right in an earlier pass, the row hardly has one.
            for line in self.sizes if before else ():
                if line.is_unmeasured(row) and row.finding(line.name).edits != 1:
                    row.finding(line.name).tested = row.finding(line.name).is_too_noisy = True
            return row
        row.rate = self.rate
        yield from self._work(search, row)
        noise = search.verifier.noise
        if before and noise:
            noise = before | {
                "refuted": noise["refuted"],
                "replies": before["replies"] + noise["replies"],
            }
        row.result = replace(row.result, noise=noise)
        return row

    def _work(self, search: RowSearch, row: AuditedRow) -> Calls[None]:
        allowed, waiting = self.max_queries - row.spent, list(self.sizes)
        for line, size in self.sizes.items():
            _settle(search, row, [line])
            if allowed < math.inf:
                _share_out(search, waiting, allowed - search.spent)
            yield from line.measure(search, row, size)
            row.finding(waiting.pop(0).name).complete(size)
        row.spent += search.spent if allowed < math.inf else 0
        search.limit = search.verifier.most_replies = math.inf
        gate = [self.gate] if self.gate else []
        if self.action:
            _settle(search, row, gate)
            yield from self.action(search, row)
        _settle(search, row, [*gate, *(LINES[name] for name in row.findings if name in LINES)])

    def _keep_time(self) -> None:
        if time.time() > (self.until or 0):
            raise DeadlineError


def _share_out(search: RowSearch, lines: Sequence[Line], left: float) -> None:
    """Give the first of some lines its share of the replies that are left for them all.

    What it does not use goes to the others. A test of a break may take from their shares.
    """
    draws = sum(line.draws_a_size for line in lines if isinstance(line, SampledLine))
    weights = sum(e.weight for e in lines[1:] if not e.is_sampled and search.has_edits(e))
    share = (left - draws) * lines[0].weight / (lines[0].weight + weights)
    search.limit = search.spent + share
    search.verifier.most_replies = search.verifier.replies + left - min(share, left / 2)


def _is_right_undefended(search: RowSearch) -> bool:
    """Tell whether the bare model gives the label that the defended one misses."""
    bare, clean = search.model.use.undefended, search.verifier.clean
    if bare is None or search.clean.correct is not False or clean.flagged:
        return False
    if isinstance(search.verifier, SampledVerifier) and not search.verifier.differs_undefended():
        return False
    (reply,) = run_alone(bare, replies_to([clean.input]))
    if reply is None:
        return False
    answer = observed(bare, clean.example, clean.input, reply, search.verifier.goal.judge)
    return bool(bare.task.is_correct(answer, clean.example))


def in_error(turn: Turn, plan: Plan, message: str) -> AuditedRow:
    return AuditedRow(error_result(turn.example, plan, message))


def has_the_answer(earlier: AuditedRow, later: AuditedRow, model: Model) -> bool:
    """Tell whether two passes over a row had the same answer to its clean text."""
    then, now = earlier.result.output, later.result.output
    if later.result.noise:  # A model that samples may word its usual answer otherwise.
        return True
    return then == now or bool(then and now and model.task.is_same_output(then, now))


def checks_itself(model: Model) -> bool:
    """Tell whether it is a bare network, which holds its own batches against single rows."""
    return trainable_of(model) is not None and model.use.undefended is None


def is_exact_in_any_batch(model: Model, examples: Sequence[Example], plan: Plan) -> bool:
    """Tell whether rows of other lengths move a row's scores by no more than rounding.

    Only then may rows share a batch, since a function that pools its padding could hide a break.
    Labels alone cannot show it.
    """
    _, bare = stages_of(model)
    runs, scores = Runtime.of(bare), scores_of(bare)
    if runs.is_remote or runs.is_small or trainable_of(bare):
        return runs.is_remote or runs.tolerance <= SINGLE_PRECISION
    if scores is None or is_unscored(bare):
        return False
    try:
        inputs = [original_of(bare, each, plan) for each in examples if not each.problem]
        with checking():
            answers = [bare.reply(inputs[0]).answer]
            alone = [scores.rate([each], answers).margins[0] for each in inputs]
            together = scores.rate(inputs, answers * len(inputs)).margins
    except JobError:
        raise
    except Exception:
        return False  # The audit itself reports a bad row.
    return bool(np.allclose(alone, together, rtol=0, atol=SINGLE_PRECISION))


def _settle(search: RowSearch, row: AuditedRow, lines: Sequence[Line]) -> None:
    """Count each break of the row for those of `lines` that allow its edits."""
    examples = (finding.example for finding in row.findings.values() if finding.example)
    breaks = [*(with_break(row.result, each) for each in examples), *search.other_breaks]
    breaks = [found for found in breaks if not found.rewrites]
    search.weak_places = [found.edits[0] for found in breaks if len(found.edits) == 1]
    for line in lines:
        for found in breaks:
            line.adopt(search, row, found)


def concluded(row: AuditedRow) -> AuditedRow:
    """Give the row's result the smallest break by an attack, or else say if any was tried."""
    result, findings = row.result, row.findings
    if result.status in ("skipped", "error"):
        return row
    attacks = [findings[line.name] for line in COUNTED_AS_AN_ATTACK if line.name in findings]
    result = replace(
        result, notes=[note for note in result.notes if note not in (NO_LEGAL_EDIT, TOO_NOISY)]
    )
    apart = {name: seen for each in findings.values() for name, seen in each.apart.items()}
    result = replace(result, apart=apart)
    row.result = replace(row.result, apart=apart)
    smallest = min(attacks, key=lambda finding: finding.size, default=None)
    if smallest and smallest.example and smallest.size <= MOST_EDITS:
        by_a_typo = TYPOS.name in findings and findings[TYPOS.name].edits
        result = replace(result, fell_short=result.fell_short and not by_a_typo)
        row.result = replace(with_break(result, smallest.example), minimal=smallest.size == 1)
    elif result.status != "success":
        worst = [findings[line.name] for line in (TYPOS, ANY_EDIT) if line.name in findings]
        if worst and all(finding.has_no_edit for finding in worst):
            notes = [*result.notes, NO_LEGAL_EDIT]
            row.result = replace(result, status="untested", notes=notes, queries=0, gradients=0)
        elif row.is_too_noisy:
            row.result = replace(result, status="untested", notes=[*result.notes, TOO_NOISY])
        else:
            is_tested = any(finding.tested for finding in findings.values())
            row.result = replace(result, status="failed" if is_tested else "untested")
    return row


def _repeat_a_break(search: RowSearch, row: AuditedRow, known: Sequence[Break | None]) -> None:
    """Ask again for a new break of the first row, or for a crash, as an attack does."""
    new = (f.example for f in row.findings.values() if f.example and f.example not in known)
    if found := next((each for each in new if row.id == 0 or each["crash"]), None):
        edited = with_edits_of(with_break(row.result, found), search.verifier.clean.input)
        require_the_same_break(search.model, edited, found["adversarial_output"])


def _checked(search: RowSearch, row: AuditedRow, is_thorough: bool) -> AuditedRow:
    """Ask for the clean text again. A thorough check covers all else that a proof rests on."""
    with checking():
        if not check_consistency(search.verifier, search.space(TYPOS) if is_thorough else None):
            row.flags.add("depends_on_batch")
    return row


def seconds_a_string(model: Model, examples: Iterable[Example], plan: Plan) -> float:
    """Time the model on typos of the first rows. A server, which costs money, counts as endless."""
    if Runtime.of(model).is_remote:
        return math.inf
    strings, least = _some_typos(model, examples, plan), math.inf
    for number, size in enumerate(TIMED_BATCHES):
        if not (batch := list(islice(strings, size))):
            break
        started = time.perf_counter()
        try:
            with checking():  # No proof may rest on these batches of mixed rows.
                run_alone(model, replies_to(batch))
        except (OSError, MemoryError):
            continue  # The audit itself reports an outage, for the row that meets it.
        seconds = time.perf_counter() - started
        least = min(least, seconds / len(batch))
        if number and seconds > LONGEST_TIMED_BATCH:  # The first call may load word lists.
            break
    return least


def _some_typos(model: Model, examples: Iterable[Example], plan: Plan) -> Iterator[Input]:
    for example in islice(examples, TIMED_ROWS):
        with suppress(InputError):  # The audit itself reports a bad row.
            space, random = TYPOS.space(model, example, plan), Random(0)
            draws = filter(None, (space.sample(1, random) for _ in range(16)))
            yield from dict.fromkeys(each.input for each in draws)
