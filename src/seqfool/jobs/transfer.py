"""Replaying every run on every model."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from seqfool.core.errors import InputError
from seqfool.core.files import read_json
from seqfool.core.parts import fingerprint_of
from seqfool.core.result import FORMAT_VERSION
from seqfool.jobs.replay import Replayer, label_map_of
from seqfool.metrics.transfer import Replay, TransferCell, overall_transfer, summarise_replays
from seqfool.options.commands import TransferOptions
from seqfool.options.shared import PathLike
from seqfool.reporting.transfer import transfer_section
from seqfool.runs.compute import tuned
from seqfool.runs.folder import folder_names
from seqfool.runs.loading import load_defended
from seqfool.runs.outputs import REPORT_FILE, Claim, claimed, pictures
from seqfool.runs.pages import write_findings
from seqfool.runs.run import Run, digest_of, run_from
from seqfool.runs.store import DICTS, Store
from seqfool.tasks.choosing import GOALS

TRANSFER_FILE = "transfer.json"
FILES = [TRANSFER_FILE, REPORT_FILE, "replays-*-*.jsonl", *pictures("transfer")]


def run_transfer(
    runs: Run | PathLike | Sequence[Run | PathLike], to: Any, options: TransferOptions
) -> list[TransferCell]:
    given = [runs] if isinstance(runs, Run | str | os.PathLike) else list(runs)
    receivers = to if isinstance(to, list) else [to]
    if not given or not receivers:
        raise InputError("Give at least one run folder, and at least one model with --to.")
    names = folder_names(
        [Path(f"run {n}" if isinstance(r, Run) else r) for n, r in enumerate(given, 1)]
    )
    sources = list(zip(names, map(run_from, given), strict=True))
    folder = None if options["out"] is None else Path(options["out"])
    with claimed(folder, _claim(sources, receivers, options)) if folder else nullcontext():
        columns = [
            _column(sources, receiver, number, folder, options)
            for number, receiver in enumerate(receivers, 1)
        ]
        cells = [cell for row in zip(*columns, strict=True) for cell in row]
        if folder:
            record = {"format_version": FORMAT_VERSION, "cells": cells}
            write_findings(
                folder / TRANSFER_FILE,
                record,
                transfer_section(cells, len(receivers), overall_transfer(cells)),
            )
    return cells


def _column(
    sources: Sequence[tuple[str, Run]],
    receiver: Any,
    model_number: int,
    folder: Path | None,
    options: TransferOptions,
) -> list[TransferCell]:
    """Every run on one model."""
    model, cells = load_defended(receiver, options), []
    for run_number, (name, run) in enumerate(sources, 1):
        path = folder / f"replays-{run_number}-{model_number}.jsonl" if folder else None
        store: Store[Replay] = Store.for_writing(DICTS, run.description["input"]["rows"], path)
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
            )
        )
    return cells


def _claim(
    sources: Sequence[tuple[str, Run]], receivers: Sequence[Any], options: TransferOptions
) -> Claim:
    # One at a time, since the models may not fit in memory together.
    loaded = (load_defended(receiver, options) for receiver in receivers)
    models = [(model.name, model.fingerprint()) for model in loaded]
    identity = {
        "runs": [digest_of(run) for _, run in sources],
        "models": [fingerprint for _, fingerprint in models],
        "prefix": options["prefix"],
        "label map": label_map_of(options),
        "goal": options["goal"] and fingerprint_of(GOALS.find(options["goal"])),
        "seed": options["seed"],
    }
    cells = [
        (name, model, run.summary["counts"]["success"])
        for name, run in sources
        for model, _ in models
    ]

    def holds_the_same_cells(folder: Path) -> bool:
        try:
            stored = read_json(folder / TRANSFER_FILE)["cells"]
            return cells == [(cell["run"], cell["model"], cell["successes"]) for cell in stored]
        except (OSError, InputError, KeyError, TypeError):
            return False

    return Claim("transfer", FILES, identity, recognises=holds_the_same_cells)
