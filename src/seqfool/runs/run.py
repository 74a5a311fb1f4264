"""A run's results, as Python sees them."""

import hashlib
import json
import logging
import os
from array import array
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import overload

from seqfool.core.result import Description, Result
from seqfool.core.task import Task
from seqfool.metrics.comparison import Comparison, compare_results
from seqfool.metrics.summary import Summary, stale_warnings, summarise
from seqfool.reporting.notebook import run_html
from seqfool.reporting.wording import counts_text
from seqfool.runs.folder import RESULTS_FILE, read_description
from seqfool.runs.store import RESULTS, Store
from seqfool.tasks.registry import stored_task

log = logging.getLogger("seqfool")


class Run(Sequence[Result]):
    """Results in the order of the rows, read from disk as they are asked for."""

    def __init__(self, store: Store[Result], description: Description) -> None:
        self._store = store
        self._numbers = array("q", store.numbers())
        self.description = description
        """What `run.json` holds: settings, model, input and library versions."""

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, index: int) -> Result: ...
    @overload
    def __getitem__(self, index: slice) -> list[Result]: ...
    def __getitem__(self, index: int | slice) -> Result | list[Result]:
        if isinstance(index, slice):
            return [self._store.get(number) for number in self._numbers[index]]
        return self._store.get(self._numbers[index])

    @cached_property
    def summary(self) -> Summary:
        """What `summary.json` holds."""
        summary = summarise(self, task_of(self))
        if doubt := self.description.get("language_doubt"):
            summary["warnings"].insert(0, doubt)
        return summary

    def __repr__(self) -> str:
        counts = counts_text(self.summary["counts"])
        method, model = self.description["settings"]["method"], self.description["model"]["name"]
        return f"<Run of {method} on {model}: {counts}>"

    def _repr_html_(self) -> str:
        return run_html(self, self.summary)


def load_run(folder: str | os.PathLike[str]) -> Run:
    """Open a folder that `attack` wrote, finished or not. Nothing in it is changed.

    Args:
        folder: The `out` of `attack` or `audit`.

    Returns:
        The run. Its results are read from disk as they are asked for.

    Example:
        >>> _ = seqfool.attack("ptb-lstm", "no it was n't", out="run", figures=False)
        >>> seqfool.load_run("run")[0].status
        'success'
    """
    folder = Path(folder)
    description = read_description(folder)
    rows, path = description["input"]["rows"], folder / RESULTS_FILE
    store = Store(RESULTS, rows, path if path.exists() else None)
    if store.count < rows:
        log.warning(
            "%s holds %d of %d rows. Repeat its command to finish.", folder, store.count, rows
        )
    run = Run(store, description)
    for warning in stale_warnings(map(store.get, store.to_retry)):
        log.warning("%s", warning)
    return run


def task_of(run: Run) -> Task:
    return stored_task(run.description["model"])


def run_from(given: Run | str | os.PathLike[str]) -> Run:
    return given if isinstance(given, Run) else load_run(given)


def compare_runs(before: Run, after: Run) -> Comparison:
    return compare_results(before, after, [before.description, after.description])


def successes_of(run: Run) -> Iterator[Result]:
    return (result for result in run if result.status == "success")


def digest_of(run: Run) -> str:
    """Of the settings and the successes, to tell this run from another."""
    digest = hashlib.sha256(json.dumps(run.description["settings"], sort_keys=True).encode())
    for result in successes_of(run):
        digest.update(json.dumps([result.id, result.text, result.label, result.edits]).encode())
    return digest.hexdigest()
