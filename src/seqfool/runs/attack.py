"""The `attack` command: every row through the driver, into a store."""

import os
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

from seqfool.attacks.example import check_example
from seqfool.attacks.methods import resolve
from seqfool.core.errors import InputError
from seqfool.core.result import Result
from seqfool.core.settings import Settings, require_choice
from seqfool.data.spool import Inputs, Spool
from seqfool.data.text import read_text
from seqfool.runs.aids import aids_for
from seqfool.runs.compute import Compute
from seqfool.runs.execution import Execution
from seqfool.runs.run import Run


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
    command's, such as `method`, `max_edits`, `target`, `defence`, `device` and `workers`.
    With `out`, the run is saved there with a report, and the same call resumes it. `on_result`
    is called with each result, in the order of the rows.
    """
    settings, compute = split_options(options)
    examples = Spool(inputs, limit)
    loaded = compute.load(model, settings)
    settings = resolve(settings, loaded)
    aids = aids_for(settings, compute.own_device)
    job = Execution(model, loaded, examples, settings, compute, aids=aids)
    description = job.describe(fingerprinted=out is not None)
    folder = None if out is None else Path(out)
    if examples.is_single_text and folder:
        # Its errors are the caller's, and should come before a folder is made for it.
        check_example(loaded, next(iter(examples)), settings)
    with job.opened(folder, description) as store:
        results = job.results(examples, store)
        run = job.collect(results, store, description, "Attacking", progress, on_result)
        if folder:
            from seqfool.runs import reports  # Matplotlib is slow to import.

            if figures:
                reports.measure_figures(folder, run, loaded, settings)
            reports.write_folder_page(folder, run)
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
    of_search = {name: value for name, value in given.items() if name not in of_compute}
    return Settings(**of_search), Compute.among(given)
