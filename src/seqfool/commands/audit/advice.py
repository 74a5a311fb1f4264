"""An audit's advice: the defences that fit its failures, each under a fresh attack.

The command and the code that put an audit's advice to use.

Trying a defence on one row: what it does to the clean answer, and a fresh attack on it.
"""

import logging
import os
import shlex
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from random import Random
from typing import Any, NamedTuple

from seqfool.commands.audit import AuditOptions
from seqfool.commands.audit.record import (
    Advice,
    Audit,
    Findings,
    Outcome,
    Trial,
    best_trial,
    breaking_edit,
    is_right,
    summarise_trial,
    withstood,
)
from seqfool.commands.audit.row import CHEAP_SECONDS, seconds_a_string
from seqfool.commands.audit.searches import AuditedRow, try_variation
from seqfool.core.audited import ANY_EDIT, HUMAN_TYPOS, TYPOS
from seqfool.core.crashes import may_be_the_text
from seqfool.core.edits import Candidate
from seqfool.core.errors import describe_error
from seqfool.core.example import Example
from seqfool.core.model import Model, Observation, observed
from seqfool.core.result import Result, example_of
from seqfool.defences.context.defence import NO_MODEL
from seqfool.defences.pipeline import defend
from seqfool.defences.wrapper import stages_of
from seqfool.edits.variations import VARIATIONS
from seqfool.models.auxiliary import has_hf
from seqfool.options.declaring import listed
from seqfool.options.shared import FileOptions, LoadOptions
from seqfool.options.stored import ADDRESS, defence_flags, flags_of, model_word, set_in, written
from seqfool.reporting.progress import Meter
from seqfool.runs.run import Run
from seqfool.runs.search_job import SearchJob
from seqfool.search.attack import is_changed_by_defence, rechecked
from seqfool.search.plan import Plan
from seqfool.search.pool import Calls, OutOfTimeError, run_alone


@dataclass(frozen=True)
class Wording:
    """What the audit was given. A word in capitals stands for what only the user can name."""

    model: Any
    inputs: object
    options: AuditOptions
    file: Mapping[str, object]

    def command(self, defence: str) -> str:
        """The same audit, behind `defence`."""
        path = self.file.get("input") or (isinstance(self.inputs, os.PathLike) and self.inputs)
        words = ["seqfool", "audit", model_word(self.model)]
        words += flags_of(FileOptions, {**self.file, "input": path or "FILE"})
        words += flags_of(AuditOptions, self.options)
        words += defence_flags([defence, *listed(self.options["defence"])])
        if self.options["out"] is not None:  # A folder of its own, to compare with this one.
            name = defence.partition(":")[0]
            words += ["--out", f"{os.path.normpath(self.options['out'])}-{name}"]
        return shlex.join(words)

    def code(self, defence: str) -> str:
        """The defended model, to call for answers."""
        given: Mapping[str, object] = self.options
        model = repr(written(self.model)) if isinstance(self.model, str | os.PathLike) else "model"
        if loading := [_keyword(name, given[name]) for name in set_in(LoadOptions, given)]:
            model = f"seqfool.load({model}, {', '.join(loading)})"
        names = [_literal("defence", each) for each in (defence, *listed(given["defence"]))]
        arguments = [model, names[0] if len(names) == 1 else f"[{', '.join(names)}]"]
        arguments += [_keyword(name, given[name]) for name in ("language", "prefix") if given[name]]
        return (
            f"import seqfool\n\ndefended = seqfool.defend({', '.join(arguments)})\n"
            "# defended(row) gives the answer to a text, a row, or a list of them."
        )


def _keyword(name: str, value: object) -> str:
    return f"{name}={_literal(name, value)}"


def _literal(name: str, value: object) -> str:
    """An object of the user's is a variable, named as its option is."""
    if name == "choices":
        return repr(value)
    return name if name == ADDRESS or written(value) is None else repr(written(value))


class CleanTrial(NamedTuple):
    is_right: bool
    seconds: float
    bare_seconds: float


def try_clean(bare: Model, defended: Model, example: Example, plan: Plan) -> CleanTrial:
    """A row without a label is right while it gets the bare model's answer."""
    example = replace(example, target=None)
    _, bare_seconds = _timed(bare, example, plan)
    try:
        after, seconds = _timed(defended, example, plan)
    except Exception as error:
        if not may_be_the_text(error):
            raise
        return CleanTrial(False, bare_seconds, bare_seconds)
    is_right = defended.task.is_correct(after, example)
    if is_right is None:
        miss = defended.task.miss(after.output, example, plan.goal)
        is_right = not (miss or is_changed_by_defence(after, plan))
    return CleanTrial(bool(is_right), seconds, bare_seconds)


def _timed(model: Model, example: Example, plan: Plan) -> tuple[Observation, float]:
    strings = model.input_of(example, plan.options["prefix"]).opened(plan.rules.field)
    started = time.perf_counter()
    reply = model.reply(strings)
    return observed(model, example, strings, reply), time.perf_counter() - started


def attack_afresh(row: AuditedRow, figure: str, earlier: Result | None) -> Calls[Result]:
    """One edit of `figure` against a defended model. `earlier` broke the row without a defence."""
    if row.clean.status != "failed":
        return row.clean
    result = yield from _one_edit(row, figure, earlier)
    return rechecked(result, row.clean, row.verifier, row.space(figure))


def _one_edit(row: AuditedRow, figure: str, earlier: Result | None) -> Calls[Result]:
    if earlier:
        space, edits = row.space(figure), tuple(earlier.edits)
        replayed = Candidate(edits, edits, space.original.edited(edits))
        if found := row.confirmed(figure, replayed):
            return found
    if figure in VARIATIONS:
        return (yield from try_variation(row, figure))
    quick = yield from row.search(figure, "guided", "low", 1, row.random.random())
    if quick.status != "failed":
        return quick
    thorough = yield from row.search_one_edit(figure, "medium")
    # A search among all edits can miss the non-words that a corrector mends wrongly.
    if figure not in (TYPOS, HUMAN_TYPOS) and thorough.status == "failed" and row.can_sweep(TYPOS):
        non_words = yield from row.search_one_edit(TYPOS, "medium")
        return non_words if non_words.status == "success" else thorough
    return thorough


log = logging.getLogger("seqfool")

NON_WORD = "wrod"
FEWEST_SECONDS = 10
SECONDS_FOR_A_MASKED_MODEL = 45
"""In less, too few rows would be tried to be worth loading one."""
SHARE_FOR_CLEAN_ROWS = 0.2
CONTEXT, BY_FREQUENCY = "context", f"context:model={NO_MODEL}"


class Remedy(NamedTuple):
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


def _candidates(model: Model, run: Run, audit: Audit, seconds: float) -> Iterator[Remedy]:
    """The cheapest first, so that the time which they leave goes to the others."""
    present = {stage.defence.name for stage in stages_of(model)[0] if stage.defence}
    gate = audit["gate"]
    for name in sorted(("forms", "confusables"), key=lambda name: name != gate):
        if audit["variations"][name]["broke"] and "unicode" not in present:
            yield Remedy("unicode", name, 3 if name == gate else 1)
            break
    figure = gate if gate in (HUMAN_TYPOS, ANY_EDIT) else TYPOS
    if CONTEXT in present or not any(breaking_edit(result, figure) for result in run):
        return
    if "dictionary" not in present:
        yield Remedy("dictionary", figure, 1)
    can_read = has_hf() and seconds >= SECONDS_FOR_A_MASKED_MODEL
    yield Remedy(CONTEXT if can_read else BY_FREQUENCY, figure, 5)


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
        candidate: Remedy,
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
        with self._defended.cached(), suppress(OutOfTimeError):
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
