"""A run's results, as Python sees them."""

import csv
import io
import json
import logging
import os
from array import array
from collections.abc import Sequence
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Any, overload

from seqfool.core.errors import InputError
from seqfool.core.files import replacing_file
from seqfool.core.result import Result
from seqfool.reporting.summary import summarise
from seqfool.runs.folder import RESULTS_FILE, read_description
from seqfool.runs.store import ResultStore

log = logging.getLogger("seqfool")

_FORMULA_STARTS = ("=", "+", "-", "@")


class Run(Sequence[Result]):
    """Results in the order of the rows, read from disk as they are asked for."""

    def __init__(self, store: ResultStore, description: dict[str, Any]) -> None:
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
    def summary(self) -> dict[str, Any]:
        """What `summary.json` holds."""
        return summarise(self, self.description["model"]["task"])

    def __repr__(self) -> str:
        counts = ", ".join(f"{n} {status}" for status, n in self.summary["counts"].items() if n)
        method, model = self.description["settings"]["method"], self.description["model"]["name"]
        return f"<Run of {method} on {model}: {counts}>"

    def _repr_html_(self) -> str:
        from seqfool.reporting.notebook import run_html

        return run_html(self, self.summary)


def load_run(folder: str | os.PathLike[str]) -> Run:
    """Open a folder that `attack` wrote, finished or not. Nothing in it is changed."""
    folder = Path(folder)
    description = read_description(folder)
    rows, path = description["input"]["rows"], folder / RESULTS_FILE
    store = ResultStore(rows, path if path.exists() else None)
    if store.count < rows:
        log.warning(
            "%s holds %d of %d rows. Repeat its command to finish.", folder, store.count, rows
        )
    return Run(store, description)


def export(run: Run | str | os.PathLike[str], out: str | os.PathLike[str]) -> Path:
    """Write a run's results as CSV that a spreadsheet opens safely."""
    path, results = Path(out), run if isinstance(run, Run) else load_run(run)
    if path.suffix.lower() != ".csv":
        raise InputError(f"The export is a CSV file. Give a name that ends in .csv, not {path}.")
    names = [each.name for each in fields(Result)]
    with replacing_file(path) as raw:
        # Without a byte-order mark, Excel reads UTF-8 as Windows-1252.
        file = io.TextIOWrapper(raw, "utf-8-sig", errors="backslashreplace", newline="")
        writer = csv.writer(file)
        writer.writerow(names)
        for record in map(Result.to_dict, results):
            writer.writerow([_cell(record[name]) for name in names])
        file.detach()
    return path


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False) if value else ""
    if isinstance(value, str) and (
        value.lstrip().startswith(_FORMULA_STARTS) or value[:1] in ("\t", "\r")
    ):
        return f"'{value}"
    return value
