"""Replaying every run on every model.

The models that runs are replayed on, with each run's template, choices and corpus."""

import logging
import os
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from seqfool.commands.report.pages import write_findings
from seqfool.commands.transfer import TransferOptions
from seqfool.commands.transfer.replay import Replayer, label_map_of
from seqfool.commands.transfer.report import (
    Replay,
    TransferCell,
    overall_transfer,
    summarise_replays,
    transfer_section,
)
from seqfool.core.errors import InputError
from seqfool.core.files import read_json
from seqfool.core.model import Model
from seqfool.core.parts import fingerprint_of
from seqfool.core.result import FORMAT_VERSION
from seqfool.data.languages import fingerprint_unless_english
from seqfool.defences.pipeline import defend
from seqfool.models.options import LoadRequest
from seqfool.models.uses.answer_pattern import takes_a_pattern
from seqfool.models.uses.choices import entailment_among
from seqfool.options.config import with_options
from seqfool.options.declaring import flag, picked
from seqfool.options.shared import LoadOptions, PathLike, UseOptions
from seqfool.runs.folder import folder_names
from seqfool.runs.loading import language_of, load_bare, tuned
from seqfool.runs.outputs import REPORT_FILE, Claim, claimed, pictures
from seqfool.runs.run import Run, digest_of, run_from, successes_of
from seqfool.runs.store import DICTS, Store
from seqfool.tasks.registry import GOALS


class Receiver(NamedTuple):
    bare: Model
    """As the options alone ask for it."""
    for_runs: list[Model]


class Identity(NamedTuple):
    name: str
    model: str
    uses: list[str | None]
    """For each run, that of the model in the use that it gets from the run, if it gets one."""


class Receivers:
    """Models may not fit in memory together, so only one that is read from disk is held at once."""

    def __init__(self, given: list[Any], runs: Sequence[Run], options: TransferOptions) -> None:
        self.given, self._runs, self._options = given, runs, options
        self._kept: dict[int, Receiver] = {}

    def take(self, place: int) -> Receiver:
        if place in self._kept:
            return self._kept.pop(place)
        options, runs = self._options, self._runs
        bare = load_bare(self.given[place], options, options["device"], _columns_of(runs[0]))
        return Receiver(bare, [_in_the_use_of(run, bare, options) for run in runs])

    def identities(self) -> list[Identity]:
        """The first model is loaded last, so that it can stay for its replays."""
        return [self._identity(place) for place in reversed(range(len(self.given)))][::-1]

    def _identity(self, place: int) -> Identity:
        receiver = bare, for_runs = self.take(place)
        if place == 0 or bare.is_remote or not isinstance(self.given[place], str | os.PathLike):
            self._kept[place] = receiver
        defended = defend(bare, self._options["defence"])
        uses = [None if used is bare else used.identity() for used in for_runs]
        return Identity(defended.name, defended.identity(), uses)


def _columns_of(run: Run) -> set[str]:
    return {name for result in islice(successes_of(run), 1) for name in result.columns}


def _in_the_use_of(run: Run, model: Model, options: TransferOptions) -> Model:
    """The run's use fills in what the options leave out. A model that came with a use keeps it."""
    asked = LoadRequest.of(options).use()
    stored = picked(UseOptions, run.description.get("loading", {}))
    replaced = {*asked, *_ruled_out_by(asked)}
    use = {name: v for name, v in stored.items() if v is not None and name not in replaced}
    if not use or _stands_in(model.base or model, stored) or model.settings.keys() - asked.keys():
        return model
    return load_bare(model, picked(LoadOptions, use), options["device"], _columns_of(run))


def _stands_in(model: Model, use: UseOptions) -> bool:
    """A classifier needs no prompt to stand in for a generator whose answers were labels."""
    if not model.task.has_labels:
        return False
    if use["choices"] is not None:
        return entailment_among(model.labels) is None
    return use["answer_pattern"] is not None and not takes_a_pattern(model)


def _ruled_out_by(asked: dict[str, Any]) -> list[str]:
    names = ["answer_pattern", "max_new_tokens"] if "choices" in asked else []
    if "answer_pattern" in asked:
        names.append("choices")
    if asked.get("chat") is False:
        names.append("system")
    if "system" in asked:
        names.append("chat")
    return names


log = logging.getLogger("seqfool")

TRANSFER_FILE = "transfer.json"
FILES = [TRANSFER_FILE, REPORT_FILE, "replays-*-*.jsonl", *pictures("transfer")]


@with_options
def transfer(
    runs: Run | PathLike | Sequence[Run | PathLike], to: Any, **options: Unpack[TransferOptions]
) -> list[TransferCell]:
    """Replay saved successes on other models, or on a new version of one, beside random edits.

    Args:
        runs: One or more runs, or their folders.
        to: A model, or a list of them.

    Returns:
        A dict for each run and model. With `fail_under`, `passed` says whether the model
        withstood that share of the rows.

    Example:
        >>> run = seqfool.attack(lambda text: "good" in text.split(), "a good film")
        >>> seqfool.transfer(run, lambda text: "film" in text)[0]["transfer_rate"]
        0.0
    """
    given = [runs] if isinstance(runs, Run | str | os.PathLike) else list(runs)
    models = to if isinstance(to, list) else [to]
    if not given or not models:
        raise InputError("Give at least one run folder, and at least one model with --to.")
    names = folder_names(
        [Path(f"run {n}" if isinstance(r, Run) else r) for n, r in enumerate(given, 1)]
    )
    sources = list(zip(names, map(run_from, given), strict=True))
    folder = None if options["out"] is None else Path(options["out"])
    receivers = Receivers(models, [run for _, run in sources], options)
    with claimed(folder, _claim(sources, receivers, options)) if folder else nullcontext():
        columns = [
            _column(sources, receivers.take(place), place + 1, folder, options)
            for place in range(len(models))
        ]
        cells = [cell for row in zip(*columns, strict=True) for cell in row]
        if folder:
            record = {"format_version": FORMAT_VERSION, "cells": cells}
            write_findings(
                folder / TRANSFER_FILE,
                record,
                transfer_section(cells, len(models), overall_transfer(cells)),
            )
    return cells


def _column(
    sources: Sequence[tuple[str, Run]],
    receiver: Receiver,
    model_number: int,
    folder: Path | None,
    options: TransferOptions,
) -> list[TransferCell]:
    """Every run on one model."""
    cells = []
    for run_number, (name, run) in enumerate(sources, 1):
        language = language_of(run.description, options["language"])
        used = receiver.for_runs[run_number - 1]
        _say_inherited(run, used, receiver.bare)
        model = defend(used, options["defence"], language=language)
        path = folder / f"replays-{run_number}-{model_number}.jsonl" if folder else None
        store: Store[Replay] = Store.for_writing(DICTS, run.description["input"]["rows"], path)
        if options["fail_under"] is not None:
            store.to_retry |= set(store.numbers())  # A gate is about the model as it is now.
        replayer = Replayer(run, model, options)
        with tuned(model):
            replayer.replay_all(store, options["progress"])
        cells.append(
            summarise_replays(
                store,
                options["fail_under"],
                run=name,
                source=run.description["model"]["name"],
                model=model.name,
                basis=replayer.basis(),
                objection=replayer.objection(store),
            )
        )
    return cells


def _say_inherited(run: Run, used: Model, bare: Model) -> None:
    if inherited := [flag(name) for name in used.settings if name not in bare.settings]:
        source = run.description["model"]["name"]
        log.info("%s gets the %s of the run on %s.", used.name, ", ".join(inherited), source)


def _claim(
    sources: Sequence[tuple[str, Run]], receivers: Receivers, options: TransferOptions
) -> Claim:
    models = receivers.identities()
    identity: dict[str, Any] = {
        "runs": [digest_of(run) for _, run in sources],
        "models": [each.model for each in models],
        "uses": [each.uses for each in models],
        "prefix": options["prefix"],
        "label map": label_map_of(options),
        "goal": options["goal"] and fingerprint_of(GOALS.find(options["goal"])),
        "seed": options["seed"],
    }
    languages = (language_of(run.description, options["language"]) for _, run in sources)
    if any(fingerprints := list(map(fingerprint_unless_english, languages))):
        identity["languages"] = fingerprints
    cells = [
        (name, model.name, run.summary["counts"]["success"])
        for name, run in sources
        for model in models
    ]

    def holds_the_same_cells(folder: Path) -> bool:
        try:
            stored = read_json(folder / TRANSFER_FILE)["cells"]
            return cells == [(cell["run"], cell["model"], cell["successes"]) for cell in stored]
        except (OSError, InputError, KeyError, TypeError):
            return False

    return Claim("transfer", FILES, identity, recognises=holds_the_same_cells)
