"""`export` writes a run's results as CSV that a spreadsheet opens safely."""

import csv
import io
import json
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Annotated

from seqfool.commands.console import Console, RunArgument, command
from seqfool.core.errors import InputError
from seqfool.core.files import replacing_file
from seqfool.core.result import Result
from seqfool.options.declaring import Option
from seqfool.options.shared import PathLike
from seqfool.reporting.marks import looks_like_a_formula
from seqfool.runs.outputs import require_replaceable
from seqfool.runs.run import Run, run_from

COLUMNS = sorted((each.name for each in fields(Result)), key=lambda name: name == "value")
"""Programs may read columns by their place, so a new one goes last."""
LARGEST_FIELD = 2**31 - 1

Out = Annotated[Path, Option("The file to write.", "FILE.csv")]


def export(run: Run | PathLike, out: PathLike) -> Path:
    """Write a run's results as CSV that a spreadsheet opens safely.

    Args:
        run: A run, or its folder.
        out: The file. If it exists, it must be an earlier export of the same run.

    Returns:
        The path of the file.

    Example:
        >>> seqfool.export(seqfool.attack("ptb-lstm", "no it was n't"), "results.csv").name
        'results.csv'
    """
    path, results = Path(out), run_from(run)
    if path.suffix.lower() != ".csv":
        raise InputError(f"The export is a CSV file. Give a name that ends in .csv, not {path}.")
    require_replaceable(path, "an export of this run", lambda file: _is_export_of(file, results))
    with replacing_file(path) as raw:
        # Without a byte-order mark, Excel reads UTF-8 as Windows-1252.
        file = io.TextIOWrapper(raw, "utf-8-sig", errors="backslashreplace", newline="")
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for record in map(Result.to_dict, results):
            writer.writerow([_cell(record[name]) for name in COLUMNS])
        file.detach()
    return path


@command("out json")
def export_command(run: RunArgument, *, out: Out, console: Console) -> None:
    """Write a saved run's results as CSV.

    Examples:
        seqfool export runs/spelling --out results.csv
    """
    console.show({"export": str(export(run, out))})


def _is_export_of(path: Path, results: Sequence[Result]) -> bool:
    """Tell whether `path` was exported from this run, perhaps before the run had finished."""
    csv.field_size_limit(LARGEST_FIELD)
    remaining = iter(results)
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.DictReader(file)
            header = list(reader.fieldnames or ())
            if "adversarial" not in header or header != COLUMNS[: len(header)]:
                return False
            return all(
                _shows(row, next((r for r in remaining if str(r.id) == row["id"]), None))
                for row in reader
            )
    except (UnicodeError, csv.Error):
        return False


def _shows(row: dict[str, str], result: Result | None) -> bool:
    if result is None:
        return False
    if row["status"] == "error":  # It may have been tried again since.
        return (row["text"], row["method"]) == (_text(result.text), result.method)
    cells = (result.text, result.method, result.output, result.adversarial)
    stored = (row["text"], row["method"], row["output"], row["adversarial"])
    return stored == tuple(map(_text, cells))


def _text(value: str | None) -> str:
    return str(_cell(value or "")).encode(errors="backslashreplace").decode()


def _cell(value: object) -> object:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False) if value else ""
    if isinstance(value, str) and looks_like_a_formula(value):
        return f"'{value}"
    return value
