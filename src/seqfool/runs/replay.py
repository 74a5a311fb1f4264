"""Replaying one run's successes on one model."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from seqfool.attacks.example import clean_result, start_search
from seqfool.attacks.methods import resolve
from seqfool.attacks.pool import replies_to, run_alone
from seqfool.core.edits import Input
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.goals import broken_when
from seqfool.core.model import Differentiable, Model
from seqfool.core.result import AUDIT, FORMAT_VERSION, Result, edited_input
from seqfool.core.settings import Settings
from seqfool.metrics.transfer import Replay
from seqfool.reporting.progress import Meter
from seqfool.runs.loading import reading_of
from seqfool.runs.resuming import answers_as_before, require_reproduced
from seqfool.runs.rows import guarded, run_rows
from seqfool.runs.run import Run, successes_of
from seqfool.runs.store import Store

log = logging.getLogger("seqfool")

RANDOM_DRAWS = 5
_GOALS = ("remove", "chrf", "damage", "continuation", "min_change")


class Replayer:
    def __init__(
        self, run: Run, model: Model, prefix: str | None, labels: Mapping[str, str], seed: int
    ) -> None:
        self.run, self.model, self.labels = run, model, labels
        self.same_task = run.description["model"]["task"] == model.task
        self.settings = self._settings(prefix, seed)

    def basis(self) -> str:
        broken = broken_when(self.model.task, self.model.corrects_spelling, self.settings)
        if self.same_task and self.run.description["settings"]["target"]:
            broken = "the run's target is reached"
        return (
            f"The output of {self.model.name} is read as {reading_of(self.model)}. It is fooled "
            f"when {broken}, or when it raises or gives NaN."
        )

    def replay_all(self, store: Store[Replay], progress: bool) -> None:
        successes = self.run.summary["counts"]["success"]
        if store.count:
            by_id = {result.id: result for result in successes_of(self.run) if result.id in store}
            require_reproduced(store, lambda stored: self._reproduces(by_id[stored["id"]], stored))
        work = guarded(lambda results: [self._replay(each) for each in results], _uncounted)
        meter = Meter(f"Replaying on {self.model.name}", successes, progress)
        run_rows(successes_of(self.run), work, store, meter)
        problems = [f"Row {each['id']}: {each['error']}" for each in store if each["error"]]
        if problems and len(problems) == successes:
            remedy = " --label-map renames the run's labels." if "label" in problems[0] else ""
            raise InputError(f"No row can be replayed on {self.model.name}. {problems[0]}{remedy}")
        if problems:
            log.warning("Left out %d of %d rows. %s", len(problems), successes, problems[0])

    def _settings(self, prefix: str | None, seed: int) -> Settings:
        """The run's goal and edit space, as far as they fit this model."""
        saved = dict(self.run.description["settings"])
        dropped = ["epsilon", "masked_lm", "target", *(() if self.same_task else _GOALS)]
        dropped += ["damage"] * (not self.model.corrects_spelling)
        dropped += ["neighbours"] * (not isinstance(self.model, Differentiable))
        if saved["method"] == AUDIT:
            saved["unit"] = self.run.description["model"]["unit"]
        settings = Settings.from_dict({n: v for n, v in saved.items() if n not in dropped})
        prefix = settings.prefix if prefix is None else prefix
        return resolve(replace(settings, method="random", prefix=prefix, seed=seed), self.model)

    def _example(self, result: Result) -> Example:
        if not self.same_task:
            return Example(result.id, result.text, result.pair)
        label, target = (
            None if each is None else self.labels.get(str(each).casefold(), str(each))
            for each in (result.label, result.target)
        )
        return Example(result.id, result.text, result.pair, label, result.reference, target)

    def _replay(self, result: Result) -> Replay:
        example, record = self._example(result), _uncounted(result)
        search = start_search(self.model, example, self.settings)
        goal, reference = search.goal, example.reference
        record["output"] = goal.clean.output
        miscorrects = self.model.corrects_spelling and reference not in (None, goal.clean.output)
        clean = clean_result(example, search)
        record["error"] = clean.error
        if miscorrects or clean.status != "failed":
            return record
        draws = (
            search.space.sample(result.distance or 1, search.random) for _ in range(RANDOM_DRAWS)
        )
        inputs = [each.input for each in draws if each]
        replies = run_alone(self.model, replies_to(inputs))
        fooling = sum(
            reply is None or goal.is_met(strings, reply)
            for strings, reply in zip(inputs, replies, strict=True)
        )
        record["counted"], record["by_chance"] = True, fooling / max(len(inputs), 1)
        record["fooled"] = goal.confirm(edited_input(result, self.settings.prefix)) is not None
        return record

    def _reproduces(self, result: Result, stored: Replay) -> bool:
        original = Input(result.text, result.pair, self.settings.prefix)
        if not answers_as_before(self.model, original, stored["output"]):
            return False
        return self._replay(result)["fooled"] == stored["fooled"]


def _uncounted(result: Result, error: str | None = None) -> Replay:
    return Replay(
        format_version=FORMAT_VERSION,
        id=result.id,
        error=error,
        output=None,
        counted=False,
        fooled=False,
        by_chance=0.0,
    )
