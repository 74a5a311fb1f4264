"""The `attack` command: every row through the driver, into a store."""

import logging
import os
from collections.abc import Callable, Iterable
from contextlib import closing, nullcontext
from dataclasses import fields
from pathlib import Path
from typing import Any

from seqfool.attacks.example import attack_examples, check_example, default_pool
from seqfool.attacks.methods import resolve
from seqfool.core.errors import InputError
from seqfool.core.model import Model
from seqfool.core.result import FORMAT_VERSION, Result
from seqfool.core.settings import Settings, require_choice
from seqfool.data.spool import Inputs, Spool
from seqfool.data.text import read_text
from seqfool.reporting.progress import Meter
from seqfool.reporting.summary import Tally
from seqfool.runs.compute import Compute
from seqfool.runs.folder import SUMMARY_FILE, library_versions, open_for_writing, write_json
from seqfool.runs.run import Run
from seqfool.runs.store import ResultStore

log = logging.getLogger("seqfool")

ROWS_BEFORE_A_LABEL_WARNING = 30


def attack(
    model: Any,
    inputs: Inputs,
    *,
    out: str | os.PathLike[str] | None = None,
    limit: int | None = None,
    figures: bool = True,
    progress: bool = False,
    on_result: Callable[[Result], object] | None = None,
    **options: Any,
) -> Run:
    """Find the smallest edit that breaks `model`, for one text or for many.

    `inputs` is a text, a `Path`, or anything that `read` takes or gives. `options` are the
    command's, such as `method`, `max_edits`, `target`, `device` and `workers`. With `out`, the
    run is saved there with a report, and the same call resumes it. `on_result` is called with
    each result, in the order of the rows.
    """
    settings, compute = split_options(options)
    examples = Spool(inputs, limit)
    loaded = compute.load(model)
    settings = resolve(settings, loaded)
    description = _describe(loaded, examples, settings, fingerprinted=out is not None)
    folder = None if out is None else Path(out)
    if examples.is_single_text:
        # Its errors are the caller's, and should come before a folder is made for it.
        check_example(loaded, next(iter(examples)), settings)
    opened = (
        open_for_writing(folder, description) if folder else nullcontext(ResultStore(examples.rows))
    )
    with compute.applied_to(loaded), opened as store:
        waiting = (example for example in examples if example.id not in store)
        if store.count:
            log.info("Resuming: %d of %d rows are done.", store.count, examples.rows)
        if store.count < examples.rows and compute.is_distributed:
            results = compute.on_cluster(model, loaded, waiting, settings)
        else:
            pool = compute.pool or default_pool(loaded)
            results = attack_examples(loaded, waiting, settings, pool, examples.is_single_text)
        with closing(results), Meter("Attacking", examples.rows, shown=progress) as meter:
            _collect(results, store, Tally(loaded.task), meter, on_result)
        store.tidy()
        run = Run(store, description)
        if folder:
            from seqfool.runs.reports import write_run_report  # Matplotlib is slow to import.

            write_json(folder / SUMMARY_FILE, run.summary)
            write_run_report(folder, run, loaded if figures else None, settings)
    return run


def split_options(options: dict[str, Any]) -> tuple[Settings, Compute]:
    of_compute = [each.name for each in fields(Compute)]
    for name in options:
        require_choice("option", name, [each.name for each in fields(Settings)] + of_compute)
    given = {name: value for name, value in options.items() if value is not None}
    for name in ("vocabulary", "word_list"):
        if isinstance(given.get(name), str | os.PathLike):
            given[name] = read_text(Path(given[name])).split()
        if name in given and not (words := list(dict.fromkeys(given[name]))):
            raise InputError(f"The {name.replace('_', ' ')} is empty. Give one word a line.")
        if name in given:
            given[name] = sorted(words) if name == "word_list" else words
    compute = Compute(**{name: given.pop(name) for name in of_compute if name in given})
    return Settings(**given), compute


def _describe(
    model: Model, examples: Spool, settings: Settings, fingerprinted: bool
) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "settings": settings.to_dict(),
        "model": {
            "name": model.name,
            "task": model.task,
            "fingerprint": model.fingerprint() if fingerprinted else None,
        },
        "input": {"rows": examples.rows, "fingerprint": examples.fingerprint},
        "versions": library_versions(),
    }


def _collect(
    results: Iterable[Result],
    store: ResultStore,
    tally: Tally,
    meter: Meter,
    on_result: Callable[[Result], object] | None,
) -> None:
    """Store each result as it comes, and pass them on in order, the resumed ones first."""
    warned = False

    def pass_on() -> None:
        nonlocal warned
        while tally.rows in store:
            result = store.get(tally.rows)
            tally.add(result)
            if on_result:
                on_result(result)
            due = tally.rows % ROWS_BEFORE_A_LABEL_WARNING == 0 or tally.rows == meter.total
            if due and not warned and (warning := tally.label_warning()):
                log.warning("%s", warning)
                warned = True
        meter.update(store.count, tally.live_counts())

    pass_on()
    for result in results:
        store.append(result)
        pass_on()
