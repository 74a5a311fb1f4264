"""An audit's advice: the defences that fit its failures, each under a fresh attack."""

import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from random import Random
from typing import NamedTuple

from seqfool.core.audited import ANY_EDIT, HUMAN_TYPOS, TYPOS
from seqfool.core.errors import describe_error
from seqfool.core.model import Model
from seqfool.core.result import Result, example_of
from seqfool.defences.context.defence import NO_MODEL
from seqfool.defences.pipeline import defend
from seqfool.defences.wrapper import stages_of
from seqfool.jobs.advice_commands import Wording
from seqfool.metrics.audit.record import Advice, Audit, Trial
from seqfool.metrics.audit.standing import breaking_edit, is_right, withstood
from seqfool.metrics.audit.trials import Findings, Outcome, best_trial, summarise_trial
from seqfool.models.auxiliary import has_hf
from seqfool.reporting.progress import Meter
from seqfool.runs.run import Run
from seqfool.runs.search_job import SearchJob
from seqfool.search.audit.gate import CHEAP_SECONDS, seconds_a_string
from seqfool.search.audit.row import AuditedRow
from seqfool.search.audit.trial import attack_afresh, try_clean
from seqfool.search.pool import OutOfTimeError, run_alone

log = logging.getLogger("seqfool")

NON_WORD = "wrod"
FEWEST_SECONDS = 10
SECONDS_FOR_A_MASKED_MODEL = 45
"""In less, too few rows would be tried to be worth loading one."""
SHARE_FOR_CLEAN_ROWS = 0.2
CONTEXT, BY_FREQUENCY = "context", f"context:model={NO_MODEL}"


class Candidate(NamedTuple):
    defence: str
    figure: str
    weight: int
    """Its claim on the time."""


def seek_advice(
    job: SearchJob, run: Run, audit: Audit, wording: Wording, earlier: Audit | None, deadline: float
) -> Advice:
    """`earlier` is a stored audit of the same results, whose trials may serve again."""
    share = wording.options["advice_share"]
    seconds = max(share * audit["seconds"] / (job.options["workers"] or 1), FEWEST_SECONDS)
    stored = earlier["advice"] if earlier and earlier["gate"] == audit["gate"] else None
    if stored and stored["share"] == share and _is_whole(stored):
        seconds, trials = stored["seconds"], stored["trials"]
    else:
        seconds = max(min(seconds, deadline - time.monotonic()), 0)
        trials = _try_all(job, run, audit, seconds, deadline, wording.options["progress"])
    best = best_trial(trials, audit["gate"])
    return Advice(
        share=share,
        seconds=seconds,
        trials=trials,
        recommended=best["defence"] if best else None,
        command=wording.command(best["defence"]) if best else None,
        code=wording.code(best["defence"]) if best else None,
    )


def _is_whole(advice: Advice) -> bool:
    return all(trial["rows"] and not trial["error"] for trial in advice["trials"])


def _candidates(model: Model, run: Run, audit: Audit, seconds: float) -> Iterator[Candidate]:
    """The cheapest first, so that the time which they leave goes to the others."""
    present = {stage.defence.name for stage in stages_of(model)[0] if stage.defence}
    gate = audit["gate"]
    for name in sorted(("forms", "confusables"), key=lambda name: name != gate):
        if audit["variations"][name]["broke"] and "unicode" not in present:
            yield Candidate("unicode", name, 3 if name == gate else 1)
            break
    figure = gate if gate in (HUMAN_TYPOS, ANY_EDIT) else TYPOS
    if CONTEXT in present or not any(breaking_edit(result, figure) for result in run):
        return
    if "dictionary" not in present:
        yield Candidate("dictionary", figure, 1)
    can_read = has_hf() and seconds >= SECONDS_FOR_A_MASKED_MODEL
    yield Candidate(CONTEXT if can_read else BY_FREQUENCY, figure, 5)


def _try_all(
    job: SearchJob, run: Run, audit: Audit, seconds: float, deadline: float, progress: bool
) -> list[Trial]:
    """Loading a defence is not charged to `seconds`, or a quick model's trials would get none."""
    trials, waiting = [], list(_candidates(job.model, run, audit, seconds))
    places = Random(job.options["seed"]).sample(range(len(run)), len(run))
    while waiting:
        share = waiting[0].weight / sum(each.weight for each in waiting)
        candidate, found = waiting.pop(0), Findings()
        with Meter(f"Trying {candidate.defence}", len(run), progress) as meter:
            try:
                trial = _Trial(job, run, places, candidate, found, meter)
                trial.warm_up(deadline)
                started = time.monotonic()
                trial.run(started + share * min(seconds, deadline - started))
                seconds -= time.monotonic() - started
            except Exception as error:  # The audit's figures stand, whatever befalls a defence.
                found.error = describe_error(error)
                log.warning("The defence %s could not be tried. %s", candidate.defence, found.error)
        trials.append(summarise_trial(candidate.defence, candidate.figure, found))
        if candidate.defence == CONTEXT and found.error and not found.clean:
            waiting.append(candidate._replace(defence=BY_FREQUENCY))
    return trials


class _Trial:
    """One defence, on rows in a random order until its time is up."""

    def __init__(
        self,
        job: SearchJob,
        run: Run,
        places: list[int],
        candidate: Candidate,
        found: Findings,
        meter: Meter,
    ) -> None:
        self._job, self._run, self._places = job, run, places
        self._figure, self._found, self._meter = candidate.figure, found, meter
        self._defended = defend(job.model, candidate.defence, language=job.options["language"])
        self._defended.measure_noise()
        self._is_right: dict[int, bool] = {}
        self._is_cheap = False

    def warm_up(self, deadline: float) -> None:
        """The first typo loads word lists, which is no cost of a text."""
        if result := next(self._rows(deadline), None):
            with_a_typo = replace(example_of(result), text=f"{result.text} {NON_WORD}")
            with suppress(Exception):  # The trial itself shows what the model cannot take.
                try_clean(self._job.model, self._defended, with_a_typo, self._job.plan)
            # A mere search, beside a sweep of the bare model, would flatter the defence.
            self._is_cheap = self._run.description["model"].get("is_cheap", False) and (
                seconds_a_string(self._defended, self._job.examples, self._job.plan)
                <= CHEAP_SECONDS
            )

    def run(self, deadline: float) -> None:
        now = time.monotonic()
        clean_deadline = now + SHARE_FOR_CLEAN_ROWS * (deadline - now)
        for result in self._rows(deadline):
            self._try_clean(result)
            if time.monotonic() > clean_deadline:
                break
        with self._defended.remembering(), suppress(OutOfTimeError):
            for result in self._rows(deadline):
                self._found.attacked.append(self._attack(result, deadline))
                self._meter.update(len(self._found.attacked))

    def _rows(self, deadline: float) -> Iterator[Result]:
        for result in map(self._run.__getitem__, self._places):
            if time.monotonic() > deadline:
                return
            if result.status != "error":
                yield result

    def _try_clean(self, result: Result) -> bool:
        if result.id not in self._is_right:
            tried = try_clean(self._job.model, self._defended, example_of(result), self._job.plan)
            self._is_right[result.id] = tried.is_right
            self._found.clean.append(Outcome(is_right(result), tried.is_right))
            self._found.seconds += tried.seconds
            self._found.bare_seconds += tried.bare_seconds
        return self._is_right[result.id]

    def _attack(self, result: Result, deadline: float) -> Outcome:
        before = bool(withstood(result, self._figure))
        if not self._try_clean(result):
            return Outcome(before, False)
        row = AuditedRow(self._defended, example_of(result), self._job.plan, self._is_cheap)
        attack = attack_afresh(row, self._figure, breaking_edit(result, self._figure))
        after = run_alone(self._defended, attack, deadline)
        if after.status == "untested" and before:
            return Outcome(True, True, is_proved=True)  # The variation cannot occur in this row.
        return Outcome(before, after.status in ("failed", "robust"), after.status == "robust")
