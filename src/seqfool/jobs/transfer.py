"""Replaying every run on every model."""

import logging
import os
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

from seqfool.core.errors import InputError
from seqfool.core.files import read_json
from seqfool.core.model import Model
from seqfool.core.parts import fingerprint_of
from seqfool.core.result import FORMAT_VERSION
from seqfool.data.languages import fingerprint_unless_english
from seqfool.defences.pipeline import defend
from seqfool.jobs.replay import Replayer, label_map_of
from seqfool.metrics.transfer import Replay, TransferCell, overall_transfer, summarise_replays
from seqfool.options.checks import flag
from seqfool.options.commands import TransferOptions
from seqfool.options.declaring import picked
from seqfool.options.shared import LoadOptions, PathLike, UseOptions
from seqfool.reporting.transfer import transfer_section
from seqfool.runs.compute import tuned
from seqfool.runs.folder import folder_names
from seqfool.runs.languages import language_of
from seqfool.runs.loading import load_bare
from seqfool.runs.outputs import REPORT_FILE, Claim, claimed, pictures
from seqfool.runs.pages import write_findings
from seqfool.runs.run import Run, digest_of, run_from, successes_of
from seqfool.runs.store import DICTS, Store
from seqfool.tasks.choosing import GOALS

log = logging.getLogger("seqfool")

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
    bare, cells = _loaded(receiver, sources, options), []
    for run_number, (name, run) in enumerate(sources, 1):
        language = language_of(run.description, options["language"])
        model = defend(_in_the_use_of(run, bare, options), options["defence"], language=language)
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
                is_foreign=replayer.language_doubt is not None,
            )
        )
    return cells


def _columns_of(run: Run) -> set[str]:
    return {name for result in islice(successes_of(run), 1) for name in result.columns}


def _loaded(receiver: Any, sources: Sequence[tuple[str, Run]], options: TransferOptions) -> Model:
    return load_bare(receiver, options, options["device"], _columns_of(sources[0][1]))


def _in_the_use_of(run: Run, model: Model, options: TransferOptions) -> Model:
    """The model with the run's template, choices and corpus, unless it has a use already."""
    loading, source = run.description.get("loading", {}), run.description["model"]
    use = picked(UseOptions, loading)
    given = [flag(name) for name, value in use.items() if value is not None]
    # A classifier needs no prompt to stand in for a generator that was given choices.
    is_nli = any(label.casefold().startswith("entail") for label in model.labels[:3])
    stands_in = model.task.has_labels and use["choices"] is not None and not is_nli
    if not given or model.settings or stands_in:
        return model
    log.info("%s gets the %s of the run on %s.", model.name, ", ".join(given), source["name"])
    return load_bare(model, picked(LoadOptions, use), options["device"], _columns_of(run))


def _claim(
    sources: Sequence[tuple[str, Run]], receivers: Sequence[Any], options: TransferOptions
) -> Claim:
    # One at a time, since the models may not fit in memory together.
    loaded = (defend(_loaded(each, sources, options), options["defence"]) for each in receivers)
    models = [(model.name, model.identity()) for model in loaded]
    identity: dict[str, Any] = {
        "runs": [digest_of(run) for _, run in sources],
        "models": [fingerprint for _, fingerprint in models],
        "prefix": options["prefix"],
        "label map": label_map_of(options),
        "goal": options["goal"] and fingerprint_of(GOALS.find(options["goal"])),
        "seed": options["seed"],
    }
    languages = (language_of(run.description, options["language"]) for _, run in sources)
    if any(fingerprints := list(map(fingerprint_unless_english, languages))):
        identity["languages"] = fingerprints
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
