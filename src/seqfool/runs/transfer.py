"""The `transfer` command: saved successes, replayed on other models."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from seqfool.attacks.example import clean_result, start_search
from seqfool.attacks.methods import resolve
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.model import Differentiable, Model
from seqfool.core.result import AUDIT, FORMAT_VERSION, Result, edited_input
from seqfool.core.settings import Settings, require_count, require_rate
from seqfool.data.columns import normal_label_map
from seqfool.defences.pipeline import Defences, defend
from seqfool.reporting.progress import Meter
from seqfool.reporting.summary import wilson_interval
from seqfool.reporting.transfer import transfer_section
from seqfool.runs.compute import Compute
from seqfool.runs.folder import REPORT_FILE, folder_names, require_own
from seqfool.runs.locking import exclusive
from seqfool.runs.reports import write_findings
from seqfool.runs.run import Run, load_run

log = logging.getLogger("seqfool")

TRANSFER_FILE = "transfer.json"
RANDOM_DRAWS = 5
_GOALS = ("remove", "chrf", "damage", "continuation")

Saved = Run | str | os.PathLike[str]


def transfer(
    runs: Saved | Sequence[Saved],
    to: Any,
    *,
    out: str | os.PathLike[str] | None = None,
    fail_under: float | None = None,
    defence: Defences = None,
    prefix: str | None = None,
    label_map: Mapping[Any, Any] | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: bool = False,
) -> list[dict[str, Any]]:
    """Replay each run's successes on `to`, a model or a list of them, beside random edits.

    There is a record for each run and model. Its `passed` says whether the share of rows that
    the model withstood reached `fail_under`. `out` is a folder for the matrix and its heat map.
    """
    require_rate("fail_under", fail_under)
    require_count("seed", seed, least=0)
    given = [runs] if isinstance(runs, Run | str | os.PathLike) else list(runs)
    receivers = to if isinstance(to, list) else [to]
    if not given or not receivers:
        raise InputError("Give at least one run folder, and at least one model with --to.")
    loaded = [each if isinstance(each, Run) else load_run(each) for each in given]
    names = folder_names(
        [Path(f"run {n}" if isinstance(r, Run) else r) for n, r in enumerate(given, 1)]
    )
    if out is not None:
        require_own(Path(out), TRANSFER_FILE, REPORT_FILE)
    renamed = normal_label_map(label_map)
    columns = []
    for receiver in receivers:
        model = defend(receiver, defence, device=device)
        with Compute().applied_to(model):
            replay = _Replay(model, prefix, renamed, seed, progress)
            columns.append(
                [{"run": name} | replay(run) for name, run in zip(names, loaded, strict=True)]
            )
    cells = [cell for row in zip(*columns, strict=True) for cell in row]
    for cell in cells:
        reached = bool(cell["rows"]) and cell["accuracy"] >= (fail_under or 0)
        cell["passed"] = None if fail_under is None else reached
    if out is not None:
        with exclusive(Path(out)):
            record = {"format_version": FORMAT_VERSION, "cells": cells}
            write_findings(
                Path(out, TRANSFER_FILE), record, transfer_section(cells, len(receivers))
            )
    return cells


class _Replay:
    def __init__(
        self, model: Model, prefix: str | None, labels: dict[str, str], seed: int, progress: bool
    ) -> None:
        self.model, self.prefix, self.labels = model, prefix, labels
        self.seed, self.progress = seed, progress

    def __call__(self, run: Run) -> dict[str, Any]:
        same_task = run.description["model"]["task"] == self.model.task
        settings, successes = self._settings(run, same_task), run.summary["counts"]["success"]
        rows, by_chance, fooled, problems = 0, 0.0, [], []
        with Meter(f"Replaying on {self.model.name}", successes, shown=self.progress) as meter:
            for done, result in enumerate((r for r in run if r.status == "success"), 1):
                try:
                    outcome = self._replay(result, self._example(result, same_task), settings)
                except InputError as error:
                    problems.append(f"Row {result.id}: {error}")
                    outcome = None
                if outcome:
                    rows, by_chance = rows + 1, by_chance + outcome[1]
                    fooled += [result.id] * outcome[0]
                meter.update(done)
        if problems and len(problems) == successes:
            remedy = " --label-map renames the run's labels." * ("label" in problems[0])
            raise InputError(f"No row can be replayed on {self.model.name}. {problems[0]}{remedy}")
        if problems:
            log.warning("Left out %d of %d rows. %s", len(problems), successes, problems[0])
        return {
            "source": run.description["model"]["name"],
            "model": self.model.name,
            "successes": successes,
            "rows": rows,
            "errors": len(problems),
            "transferred": len(fooled),
            "transfer_rate": len(fooled) / rows if rows else None,
            "transfer_interval": wilson_interval(len(fooled), rows),
            "random_rate": by_chance / rows if rows else None,
            # A row's draws are alike, so they count as one trial.
            "random_interval": wilson_interval(round(by_chance), rows),
            "accuracy": (rows - len(fooled)) / rows if rows else None,
            "transferred_ids": fooled,
        }

    def _settings(self, run: Run, same_task: bool) -> Settings:
        """The run's goal and edit space, as far as they fit this model."""
        saved = dict(run.description["settings"])
        dropped = ["epsilon", "masked_lm", "target", *(() if same_task else _GOALS)]
        dropped += ["damage"] * (not self.model.corrects_spelling)
        dropped += ["neighbours"] * (not isinstance(self.model, Differentiable))
        if saved["method"] == AUDIT:
            saved["unit"] = run.description["model"]["unit"]
        settings = Settings.from_dict({n: v for n, v in saved.items() if n not in dropped})
        prefix = settings.prefix if self.prefix is None else self.prefix
        return resolve(
            replace(settings, method="random", prefix=prefix, seed=self.seed), self.model
        )

    def _example(self, result: Result, same_task: bool) -> Example:
        if not same_task:
            return Example(result.id, result.text, result.pair)
        label, target = (
            None if each is None else self.labels.get(str(each).casefold(), str(each))
            for each in (result.label, result.target)
        )
        return Example(result.id, result.text, result.pair, label, result.reference, target)

    def _replay(
        self, result: Result, example: Example, settings: Settings
    ) -> tuple[bool, float] | None:
        """Whether the edit fools the model, and how many random ones do. None if it is no test."""
        search = start_search(self.model, example, settings)
        goal, reference = search.goal, example.reference
        miscorrects = self.model.corrects_spelling and reference not in (None, goal.clean.output)
        if miscorrects or clean_result(example, search).status == "skipped":
            return None
        edited = edited_input(result, settings.prefix)
        draws = (
            search.space.sample(result.distance or 1, search.random) for _ in range(RANDOM_DRAWS)
        )
        inputs = [each.input for each in draws if each]
        replies = self.model.predict(inputs) if inputs else []
        by_chance = sum(map(goal.is_met, inputs, replies)) / max(len(inputs), 1)
        return goal.confirm(edited) is not None, by_chance
