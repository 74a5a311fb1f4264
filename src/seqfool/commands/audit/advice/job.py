"""The advice aims at a failure, tries the fixes that fit it, and chooses one.

Its budgets are in rows and queries. Times are shown, but decide nothing.
"""

import hashlib
import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from random import Random
from typing import cast

from seqfool.commands.audit.advice.changes import Remedies
from seqfool.commands.audit.advice.commands import Invocation
from seqfool.commands.audit.advice.fixes import CONTEXT, UNICODE, Fitter, Fix, is_large
from seqfool.commands.audit.advice.latency import compare_latency
from seqfool.commands.audit.advice.record import RETRAINING, Advice, is_shown
from seqfool.commands.audit.advice.scoring import Outcome, Row
from seqfool.commands.audit.advice.training import Training, training_apart_from
from seqfool.commands.audit.advice.trial import Trials, Tried, is_better, rows_searched
from seqfool.commands.audit.built_in import LINES, NATURAL_TYPOS, TYPOS
from seqfool.commands.audit.gate import DEPENDS_ON_BATCH
from seqfool.commands.audit.kind_lines import KindLine
from seqfool.commands.audit.line import Line
from seqfool.commands.audit.record import Audit, AuditedRow, has_failed_its_gate
from seqfool.commands.audit.row import DeadlineError
from seqfool.commands.console import written
from seqfool.core.capabilities import Runtime
from seqfool.core.errors import BudgetError, InputError, SamplingError, describe_error
from seqfool.core.example import Example
from seqfool.data.spool import Spool
from seqfool.defences.cache import caching
from seqfool.metrics.gate import (
    AT_RANDOM,
    FOREIGN,
    MISREAD,
    NOT_TESTED,
    ONE_ANSWER,
    ONE_UNCHECKED_ANSWER,
    least_share,
)
from seqfool.models.auxiliary import has_hf
from seqfool.runs.job import ModelJob
from seqfool.search.attack import original_of

log = logging.getLogger("seqfool")

VERSION = 3
"""Raise the version when the same rows would get other advice, so that none stored is reused."""
MOST_ROWS = 10_000
ENOUGH_RECOVERED = 0.8
NO_FIX_ANSWERS = (
    AT_RANDOM,
    DEPENDS_ON_BATCH,
    FOREIGN,
    MISREAD,
    NOT_TESTED,
    ONE_ANSWER,
    ONE_UNCHECKED_ANSWER,
)


def aim_of(audit: Audit, rows: Sequence[AuditedRow], searched: Sequence[AuditedRow]) -> Line | None:
    """Return the line whose gate failed, or else the largest loss that a fix may answer."""
    if has_failed_its_gate(audit):
        gate = LINES[audit["gate"]]
        is_unanswered = str(audit["failure"]).startswith(NO_FIX_ANSWERS) or gate.table == "changes"
        return None if is_unanswered else gate

    def outcomes(line: Line) -> list[Outcome]:
        return [Outcome(1, not line.breaking_edit(row)) for row in searched]

    def loss(line: Line) -> float:
        among = rows if line is NATURAL_TYPOS else searched
        measured = [row for row in among if not line.is_unmeasured(row)]
        broken = (row for row in measured if line.breaking_edit(row))
        return sum(1 - line.withstood(row) for row in broken) / (len(measured) or 1)

    losing = [line for line in LINES.values() if line.table != "changes" and loss(line)]
    # An edit that may change the meaning need not be the model's fault.
    fitting = [
        line
        for line in losing
        if (line.defences or line is NATURAL_TYPOS) and line.keeps_the_meaning
    ]
    largest = max(fitting or losing, key=loss, default=None)
    # Look-alike letters destroy a word just as a typo does, so the two often differ by chance.
    if largest and TYPOS in fitting and not is_better(outcomes(TYPOS), outcomes(largest)):
        return TYPOS
    return largest


def _still_holds(stored: Advice, fingerprint: str | None) -> bool:
    is_whole = not (stored["unfinished"] or any(trial["error"] for trial in stored["trials"]))
    return is_whole and stored["fingerprint"] == fingerprint


@dataclass
class AdviceJob:
    invocation: Invocation
    job: ModelJob
    audit: Audit
    audited: Sequence[AuditedRow]
    order: Sequence[int]
    """The audit takes the rows in this random order of their ids."""
    train: Spool | None
    may_prove: bool
    deadline: float
    kinds: Sequence[KindLine] = ()
    """Each of these lines gets a remedy of its own, if it broke a row."""

    def advise(self, stored: Advice | None) -> Advice:
        """Seek advice. `stored` is that of an earlier audit with the same results."""
        advice = self._against_typos(stored)
        broken = [name for name, each in self.audit["changes"].items() if each["broke"]]
        weak = [e for e in self.kinds if e.keeps_the_meaning and e.name in broken]
        if not weak or advice["unfinished"] or (advice is stored and advice.get("remedies")):
            return advice
        started, job, sample = time.monotonic(), self.job, self._sample
        is_cheap = Runtime.of(job.model).is_small
        rows = list(self._usable(map(job.examples.__getitem__, sample)))
        try:
            with self._training() as training, caching(job.model, "all"):
                given = job.model, job.plan, rows, sample, training, is_cheap, self._keep_time
                advice["remedies"] = Remedies(self.invocation, *given).of(weak)
        except SamplingError:
            raise
        except Exception as error:
            log.warning("The other changes got no remedy. %s", describe_error(error))
        advice["seconds"] += time.monotonic() - started
        return advice

    def _against_typos(self, stored: Advice | None) -> Advice:
        started, options = time.monotonic(), self.invocation.options
        advice = cast(Advice, dict.fromkeys(Advice.__annotations__))
        advice["share"], advice["seconds"], advice["trials"] = options["advice_share"], 0.0, []
        advice["change_nothing"] = advice["is_partial"] = False
        advice["lost_to_defence"] = sum(row.is_lost_to_defence for row in self.audited)
        if not (aim := self._aim()):
            advice["fingerprint"] = str(VERSION)
            return advice
        is_same_model = self.job.is_fingerprinted or options["same_model"]
        try:
            advice["aim"], advice["fingerprint"] = aim.name, self._fingerprint(aim)
            if is_same_model and stored and _still_holds(stored, advice["fingerprint"]):
                return stored
            with self._training() as training, caching(self.job.model, "all"):
                self._fill_in(advice, aim, training)
        except SamplingError:
            raise
        except Exception as error:  # The audit's metrics stand, whatever befalls the advice.
            advice["unfinished"] = describe_error(error)
        advice["seconds"] = time.monotonic() - started
        return advice

    def _aim(self) -> Line | None:
        first = set(self.order[: rows_searched(self.invocation.options["advice_share"])])
        rows = list(self._sample.values())
        return aim_of(self.audit, rows, [row for row in rows if row.id in first])

    def _keep_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise DeadlineError("The time of --minutes ran out. Raise it, or leave it out.")

    @cached_property
    def _sample(self) -> dict[int, AuditedRow]:
        """Return the audited rows by id, in a random order that is the same each time."""
        chosen = self.order[:MOST_ROWS]
        wanted = set(chosen)
        found = {row.id: row for row in self.audited if row.id in wanted and not row.error}
        return {number: found[number] for number in chosen if number in found}

    @cached_property
    def _unaudited(self) -> tuple[list[Example], bool]:
        """Return the file's other rows, and whether it has yet more."""
        job, room = self.job, MOST_ROWS - len(self.audited)
        # A server is paid by the request, so it gets no row that the user held back.
        room = 0 if Runtime.of(job.model).is_remote else max(room, 0)
        seen = {row.result.id for row in self.audited}
        found = list(islice((row for row in job.examples if row.id not in seen), room + 1))
        if len(found) <= room and self.invocation.file.get("input") != "-":
            found += job.examples.past_the_limit(room + 1 - len(found), job.model)
        return found[:room], len(found) > room or len(self.audited) > MOST_ROWS

    def _fingerprint(self, aim: Line) -> str:
        """Cover all that decides the advice, and that a folder's own checks do not."""
        command = self.invocation.command(Fix(UNICODE)), written(self.invocation.options["train"])
        rows = self._unaudited, [(row, row.columns) for row in self.train or ()]
        deciding = VERSION, aim.name, self._has_failed, self.may_prove, has_hf(), command, rows
        return hashlib.sha256(ascii(deciding).encode()).hexdigest()

    @property
    def _has_failed(self) -> bool:
        return has_failed_its_gate(self.audit)

    def _training(self) -> AbstractContextManager[Training | None]:
        if self.train is None:
            return nullcontext()
        options, judged = self.invocation.options, chain(self.job.examples, self._unaudited[0])
        folder = None if options["out"] is None else Path(options["out"])
        return training_apart_from(judged, options["train"], self.train, self.job.model, folder)

    def _trials(self, aim: Line) -> Trials:
        job, options, sample = self.job, self.invocation.options, self._sample
        copies, seen = dict[int, int](), Counter[int]()
        for row in job.examples:
            if earlier := seen[key := hash((row.text, row.pair))]:
                copies[row.id] = earlier
            seen[key] += 1
        rows = self._usable(map(job.examples.__getitem__, sample))
        others = list(self._usable(self._unaudited[0]))
        Random(options["seed"]).shuffle(others)
        return Trials(
            job.model,
            job.plan,
            aim,
            rows=[row._replace(copy=copies.get(row.example.id, 0)) for row in rows],
            other_rows=others,
            audited=sample,
            share=options["advice_share"],
            rate=options["rate"],
            is_large=is_large(job.model),
            has_failed=self._has_failed,
            may_prove=self.may_prove,
            keep_time=self._keep_time,
        )

    def _usable(self, examples: Iterable[Example]) -> Iterator[Row]:
        for example in examples:
            with suppress(InputError):
                strings = original_of(self.job.model, example, self.job.plan)
                yield Row(replace(example, target=None), strings)

    def _fill_in(self, advice: Advice, aim: Line, training: Training | None) -> None:
        trials = self._trials(aim)
        fitter = Fitter(self.job, self.invocation.options, training)
        typo_cost, shown = trials.loss(NATURAL_TYPOS), training.shown if training else ""
        tried: list[Tried] = []
        best: Tried | None = None
        for fix in fitter.fitting(trials, self._has_failed):
            if fix.kind == CONTEXT and self._is_enough(best, trials):
                continue
            self._keep_time()
            log.info("Trying %s.", fix.name)
            tried.append(each := self._tried(fix, fitter, trials))
            record = each.record
            if record["error"]:
                continue
            record["command"] = self.invocation.command(fix, shown)
            record["code"] = self.invocation.code(fix, shown)
            record["helps"] = self._helps(each, trials, typo_cost)
            if record["helps"] and (best is None or self._beats(each, best)):
                best = each
        advice["trials"], advice["typo_cost"] = [each.record for each in tried], typo_cost
        advice["train"] = training.record() if training else None
        advice["latency"] = fitter.latency(None, trials.texts_to_time) if tried else None
        for record in advice["trials"]:
            compare_latency(record, advice["latency"])
        rows = len(trials.rows) + len(trials.other_rows)
        is_cut = any(0 < record["clean_rows"] < rows for record in advice["trials"])
        advice["is_partial"] = is_cut or self._unaudited[1]
        if best:
            advice["recommended"] = best.record["defence"]
            advice["command"], advice["code"] = best.record["command"], best.record["code"]
        else:
            whole = [each for each in tried if each.outcomes]
            gaining = [each for each in whole if self._gains(each)] or whole
            costs = [each.record["clean_lost"] or 0 for each in gaining]
            advice["change_nothing"] = min(costs, default=0) > typo_cost

    def _tried(self, fix: Fix, fitter: Fitter, trials: Trials) -> Tried:
        texts = trials.texts_to_time
        try:
            # The fix is timed first, before its own caches have met these texts.
            latency = fitter.latency(fix, texts)
            tried = trials.tried(fix.name, fitter.fixed(fix), fix.kind == RETRAINING)
        except (BudgetError, SamplingError):
            raise  # Advice that lacks a trial would depend on the budget.
        except Exception as error:
            log.warning("The fix %s could not be tried. %s", fix.name, describe_error(error))
            return trials.untried(fix.name, describe_error(error))
        tried.record["latency"] = latency
        return tried

    def _gains(self, fix: Tried) -> bool:
        """Tell whether the fix answers the failure. With no gate, natural typos count as one."""
        natural = None if self._has_failed else fix.record["natural"]
        return any(map(is_shown, filter(None, [fix.record, natural])))

    def _helps(self, fix: Tried, trials: Trials, typo_cost: float) -> bool:
        """Tell whether the fix gains, and is worth the clean rows that it loses."""
        cost, gained = fix.record["clean_lost"] or 0, fix.record["gained"] or 0
        if not self._gains(fix):
            return False
        if self._has_failed:
            return trials.aim.is_sampled or gained > cost
        is_worse = any(is_better(trials.before[name], own) for name, own in fix.outcomes.items())
        return cost <= typo_cost and not is_worse

    def _beats(self, fix: Tried, cheaper: Tried) -> bool:
        """Tell whether a fix is worth more than one that is cheaper to serve."""
        own, other = ((self._reaches_the_gate(e), is_shown(e.record)) for e in (fix, cheaper))
        if own != other:
            return own > other
        for name, outcomes in fix.outcomes.items():  # The aim comes first, and then natural typos.
            if is_better(outcomes, cheaper.outcomes[name]):
                return True
            if is_better(cheaper.outcomes[name], outcomes):
                return False
        return False

    def _reaches_the_gate(self, fix: Tried) -> bool:
        least = least_share(self.audit["fail_under"] or 0) if self._has_failed else 0
        return (fix.record["after"] or 0) >= least

    def _is_enough(self, best: Tried | None, trials: Trials) -> bool:
        """Tell whether too little of the loss is left to be worth loading a masked model."""
        if not self._has_failed:
            natural = (best.outcomes if best else trials.before)[NATURAL_TYPOS.name]
            return not is_better(trials.unedited[NATURAL_TYPOS.name], natural)
        if best is None or not self._reaches_the_gate(best):
            return False
        return (best.record["gained"] or 0) >= ENOUGH_RECOVERED * trials.loss(trials.aim)
