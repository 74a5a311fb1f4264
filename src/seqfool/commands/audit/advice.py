"""The advice tries the defences that fit an audit's failures, each under a fresh attack.

For the one that helps most, it writes the command that checks it and the code that deploys it.
"""

import logging
import os
import shlex
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any, NamedTuple

from seqfool.commands.audit import AuditOptions
from seqfool.commands.audit.built_in import LINES, TYPOS
from seqfool.commands.audit.line import Line, RowSearch
from seqfool.commands.audit.record import Advice, Audit, AuditedRow, Trial
from seqfool.commands.audit.row import CHEAP_SECONDS, seconds_a_string
from seqfool.commands.audit.rows import AuditRun
from seqfool.commands.console import ADDRESS, flags_of, model_word, set_in, written
from seqfool.core.capabilities import Runtime
from seqfool.core.errors import describe_error, may_be_the_text
from seqfool.core.example import Example
from seqfool.core.model import Model, Observation, observed
from seqfool.core.result import Result, example_of
from seqfool.data.spool import Inputs
from seqfool.defences.context.defence import NO_MODEL
from seqfool.defences.pipeline import defend
from seqfool.defences.wrapper import stages_of
from seqfool.metrics.statistics import LEVEL, paired_p_value, rate
from seqfool.models.auxiliary import has_hf
from seqfool.options.declaring import listed
from seqfool.options.shared import FileOptions, LoadOptions
from seqfool.reporting.progress import Meter
from seqfool.runs.job import ModelJob
from seqfool.search.attack import is_changed_by_defence, original_of, rechecked
from seqfool.search.pool import Calls, OutOfTimeError, run_alone

log = logging.getLogger("seqfool")

NON_WORD = "wrod"
FEWEST_SECONDS = 10
SECONDS_FOR_A_MASKED_MODEL = 45
"""In less time, too few rows would be tried to be worth loading one."""
SHARE_FOR_CLEAN_ROWS = 0.2
CONTEXT, BY_FREQUENCY = "context", f"context:model={NO_MODEL}"


@dataclass(frozen=True)
class Invocation:
    """An invocation holds the audit's arguments. A word in capitals stands for what has no name."""

    model: Any
    inputs: Inputs
    options: AuditOptions
    file: Mapping[str, object]

    def command(self, defence: str) -> str:
        """Write the command for the same audit, behind `defence`."""
        path = self.file.get("input") or (isinstance(self.inputs, os.PathLike) and self.inputs)
        words = ["seqfool", "audit", model_word(self.model)]
        words += flags_of(FileOptions, {**self.file, "input": path or "FILE"})
        defences = [defence, *listed(self.options["defence"])]
        words += flags_of(AuditOptions, {**self.options, "same_model": False, "defence": defences})
        if self.options["out"] is not None:  # A folder of its own, to compare with this one.
            name = defence.partition(":")[0]
            words += ["--out", f"{os.path.normpath(self.options['out'])}-{name}"]
        return shlex.join(words)

    def code(self, defence: str) -> str:
        """Write the Python that makes the defended model."""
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
    """Write a value as Python. An object of the user's is a variable, named as its option is."""
    if name == "choices":
        return repr(value)
    return name if name == ADDRESS or written(value) is None else repr(written(value))


class Outcome(NamedTuple):
    """An outcome says whether one row holds without the defence, and with it."""

    before: bool
    after: bool
    is_proved: bool = False


@dataclass
class DefenceTrial:
    """A trial gathers what one defence does to clean rows, and under one line's edits."""

    defence: str
    line: Line
    weight: int = 1
    """Trials share the time in proportion to this."""
    clean: dict[int, Outcome] = field(default_factory=dict)
    attacked: list[Outcome] = field(default_factory=list)
    seconds: float = 0.0
    bare_seconds: float = 0.0
    error: str | None = None

    def record(self) -> Trial:
        attacked, rows = self.attacked, len(self.attacked)
        better = sum(each.after and not each.before for each in attacked)
        worse = sum(each.before and not each.after for each in attacked)
        gained = rate(better - worse, rows)
        p_value = paired_p_value(better, worse) if rows else None
        lost = rate(sum(each.before - each.after for each in self.clean.values()), len(self.clean))
        is_real = p_value is not None and p_value < LEVEL and not self.error
        return Trial(
            defence=self.defence,
            figure=self.line.name,
            rows=rows,
            before=rate(sum(each.before for each in attacked), rows),
            after=rate(sum(each.after for each in attacked), rows),
            gained=gained,
            p_value=p_value,
            proved=rate(sum(each.is_proved for each in attacked), rows) or None,
            clean_rows=len(self.clean),
            clean_lost=lost,
            cost=self.seconds / self.bare_seconds if self.bare_seconds else None,
            added_seconds=rate(self.seconds - self.bare_seconds, len(self.clean)),
            helps=is_real and (gained or 0) > max(lost or 0, 0),
            error=self.error,
        )


@dataclass
class AdviceJob:
    job: ModelJob
    run: AuditRun
    invocation: Invocation
    may_prove: bool
    deadline: float

    def advise(self, audit: Audit, earlier: Audit | None) -> Advice:
        """Seek advice. `earlier` is a stored audit of the same rows, whose trials may serve."""
        share, gate = self.invocation.options["advice_share"], audit["gate"]
        stored = earlier["advice"] if earlier and earlier["gate"] == gate else None
        if stored and stored["share"] == share and all(map(self._still_holds, stored["trials"])):
            seconds, trials = stored["seconds"], stored["trials"]
        else:
            seconds = share * audit["seconds"] / (self.job.options["workers"] or 1)
            seconds = max(min(max(seconds, FEWEST_SECONDS), self.deadline - time.monotonic()), 0)
            trials = self._try_all(list(self._fitting(LINES[gate], seconds)), seconds)

        def worth(trial: Trial) -> tuple[bool, float]:
            return trial["figure"] == gate, (trial["gained"] or 0) - (trial["clean_lost"] or 0)

        best = max((trial for trial in trials if trial["helps"]), key=worth, default=None)
        return Advice(
            share=share,
            seconds=seconds,
            trials=trials,
            recommended=best["defence"] if best else None,
            command=self.invocation.command(best["defence"]) if best else None,
            code=self.invocation.code(best["defence"]) if best else None,
        )

    def _still_holds(self, trial: Trial) -> bool:
        """Tell whether a stored trial is whole, and any proofs of it would be kept for a row."""
        is_same = self.job.is_fingerprinted or self.invocation.options["same_model"]
        is_trusted = not trial["proved"] or (is_same and self.may_prove)
        return bool(trial["rows"]) and not trial["error"] and is_trusted

    def _fitting(self, gate: Line, seconds: float) -> Iterator[DefenceTrial]:
        """Yield the cheapest defences first, so that the time they leave goes to the others."""
        present = {stage.defence.name for stage in stages_of(self.job.model)[0] if stage.defence}
        undone = [line for line in (gate, *LINES.values()) if "unicode" in line.defences]
        if "unicode" not in present and (line := next(filter(self._breaks, undone), None)):
            yield DefenceTrial("unicode", line, 3 if line is gate else 1)
        line = gate if CONTEXT in gate.defences else TYPOS
        if CONTEXT in present or not self._breaks(line):
            return
        if "dictionary" not in present:
            yield DefenceTrial("dictionary", line)
        can_read = has_hf() and seconds >= SECONDS_FOR_A_MASKED_MODEL
        yield DefenceTrial(CONTEXT if can_read else BY_FREQUENCY, line, 5)

    def _breaks(self, line: Line) -> bool:
        return any(map(line.breaking_edit, self.run))

    def _try_all(self, waiting: list[DefenceTrial], seconds: float) -> list[Trial]:
        """Run the trials. Loading is not charged, or a quick model's trials would get no time."""
        trials, progress = [], self.invocation.options["progress"]
        while waiting:
            share = waiting[0].weight / sum(each.weight for each in waiting)
            trial = waiting.pop(0)
            with Meter(f"Trying {trial.defence}", len(self.run), progress) as meter:
                try:
                    defended, is_cheap = self._warmed_up(trial.defence)
                    started = time.monotonic()
                    until = started + share * min(seconds, self.deadline - started)
                    self._try(trial, defended, is_cheap, until, meter)
                    seconds -= time.monotonic() - started
                except Exception as error:  # The audit's metrics stand, whatever befalls a defence.
                    trial.error = describe_error(error)
                    log.warning("The defence %s could not be tried. %s", trial.defence, trial.error)
            trials.append(trial.record())
            if trial.defence == CONTEXT and trial.error and not trial.clean:
                waiting.append(DefenceTrial(BY_FREQUENCY, trial.line, trial.weight))
        return trials

    def _rows(self, until: float) -> Iterator[AuditedRow]:
        """Yield the rows in a random order, which is the same each time, until the time is up."""
        for place in Random(self.job.options["seed"]).sample(range(len(self.run)), len(self.run)):
            if time.monotonic() > until:
                return
            if not (row := self.run[place]).error:
                yield row

    def _warmed_up(self, defence: str) -> tuple[Model, bool]:
        """Load the defended model, and tell whether it is cheap enough for exhaustive search."""
        job = self.job
        defended = defend(job.model, defence, language=job.options["language"])
        Runtime.of(defended).measure_noise()
        if not (row := next(self._rows(self.deadline), None)):
            return defended, False
        # The first typo loads word lists, which is no cost of a text.
        with_a_typo = replace(example_of(row.result), text=f"{row.result.text} {NON_WORD}")
        with suppress(Exception):  # The trial itself shows what the model cannot take.
            self._timed(defended, with_a_typo)
        # The bare model was searched exhaustively, so a guided search would flatter the defence.
        if not self.run.description["model"].get("is_cheap"):
            return defended, False
        return defended, seconds_a_string(defended, job.examples, job.plan) <= CHEAP_SECONDS

    def _try(
        self, trial: DefenceTrial, defended: Model, is_cheap: bool, until: float, meter: Meter
    ) -> None:
        now = time.monotonic()
        clean_until = now + SHARE_FOR_CLEAN_ROWS * (until - now)
        for row in self._rows(until):
            self._try_clean(trial, defended, row)
            if time.monotonic() > clean_until:
                break
        with Runtime.of(defended).cached(), suppress(OutOfTimeError):
            for row in self._rows(until):
                before, status = bool(trial.line.withstood(row)), "skipped"
                if self._try_clean(trial, defended, row):
                    attack = self._attack_afresh(defended, is_cheap, trial.line, row)
                    status = run_alone(defended, attack, until).status
                if status == "untested" and before:
                    status = "robust"  # The variation cannot occur in this row.
                is_proved = status == "robust" and self.may_prove
                trial.attacked.append(Outcome(before, status in ("failed", "robust"), is_proved))
                meter.update(len(trial.attacked))

    def _try_clean(self, trial: DefenceTrial, defended: Model, row: AuditedRow) -> bool:
        """Tell whether the defended model gets the clean row right, and time it the first time."""
        if row.result.id not in trial.clean:
            example = replace(example_of(row.result), target=None)
            before, bare_seconds = self._timed(self.job.model, example)
            try:
                after, seconds = self._timed(defended, example)
            except Exception as error:
                if not may_be_the_text(error):
                    raise
                is_right, seconds = False, bare_seconds
            else:
                is_right = self._is_right(before, after)
            trial.clean[row.result.id] = Outcome(row.is_right, is_right)
            trial.seconds += seconds
            trial.bare_seconds += bare_seconds
        return trial.clean[row.result.id].after

    def _is_right(self, before: Observation, after: Observation) -> bool:
        """Judge a defended answer. A row without a label is right while it gets the bare one."""
        task, plan = after.model.task, self.job.plan
        if (is_correct := task.is_correct(after, after.example)) is not None:
            return bool(is_correct)
        miss = task.miss(after.output, after.example, plan.goal)
        bare = None if before.model.use.undefended else before
        return not (miss or is_changed_by_defence(after, plan, bare))

    def _timed(self, model: Model, example: Example) -> tuple[Observation, float]:
        strings = original_of(model, example, self.job.plan)
        started = time.perf_counter()
        reply = model.reply(strings)
        return observed(model, example, strings, reply), time.perf_counter() - started

    def _attack_afresh(
        self, defended: Model, is_cheap: bool, line: Line, row: AuditedRow
    ) -> Calls[Result]:
        """Look for one edit that breaks the defended row, starting with what broke the bare one."""
        search = RowSearch(defended, example_of(row.result), self.job.plan, TYPOS, is_cheap)
        if not search.is_attackable:
            return search.clean
        earlier = line.breaking_edit(row)
        found = earlier and search.confirmed(line, search.replayed(earlier))
        result = found or (yield from line.search(search))
        return rechecked(result, search.clean, search.verifier, search.space(line))
