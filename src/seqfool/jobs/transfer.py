"""Replaying every run on every model."""

import logging
import os
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from seqfool.core.errors import InputError
from seqfool.core.files import read_json
from seqfool.core.model import Model
from seqfool.core.parts import fingerprint_of
from seqfool.core.result import FORMAT_VERSION
from seqfool.data.languages import fingerprint_unless_english
from seqfool.defences.pipeline import defend
from seqfool.jobs.receivers import Receiver, Receivers
from seqfool.jobs.replay import Replayer, label_map_of
from seqfool.metrics.transfer import Replay, TransferCell, overall_transfer, summarise_replays
from seqfool.options.checks import flag
from seqfool.options.commands import TransferOptions
from seqfool.options.shared import PathLike
from seqfool.reporting.transfer import transfer_section
from seqfool.runs.compute import tuned
from seqfool.runs.folder import folder_names
from seqfool.runs.languages import language_of
from seqfool.runs.outputs import REPORT_FILE, Claim, claimed, pictures
from seqfool.runs.pages import write_findings
from seqfool.runs.run import Run, digest_of, run_from
from seqfool.runs.store import DICTS, Store
from seqfool.tasks.choosing import GOALS

log = logging.getLogger("seqfool")

TRANSFER_FILE = "transfer.json"
FILES = [TRANSFER_FILE, REPORT_FILE, "replays-*-*.jsonl", *pictures("transfer")]


def run_transfer(
    runs: Run | PathLike | Sequence[Run | PathLike], to: Any, options: TransferOptions
) -> list[TransferCell]:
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
