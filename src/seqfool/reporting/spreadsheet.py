"""Results as CSV that a spreadsheet opens safely."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from dataclasses import fields
from pathlib import Path

from seqfool.core.files import replacing_file
from seqfool.core.result import Result

# Programs may read columns by their place, so those that are newer than the first go last.
COLUMNS = sorted((each.name for each in fields(Result)), key=lambda name: name == "value")
COLUMNS_OF_THE_FIRST_RELEASE = COLUMNS[: COLUMNS.index("battery") + 1]
LARGEST_FIELD = 2**31 - 1
_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(path: Path, results: Iterable[Result]) -> None:
    with replacing_file(path) as raw:
        # Without a byte-order mark, Excel reads UTF-8 as Windows-1252.
        file = io.TextIOWrapper(raw, "utf-8-sig", errors="backslashreplace", newline="")
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for record in map(Result.to_dict, results):
            writer.writerow([_cell(record[name]) for name in COLUMNS])
        file.detach()


def is_export_of(path: Path, results: Sequence[Result]) -> bool:
    """Whether `write_csv` wrote `path` from this run, perhaps before the run had finished."""
    csv.field_size_limit(LARGEST_FIELD)
    remaining = iter(results)
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.DictReader(file)
            if reader.fieldnames not in (COLUMNS, COLUMNS_OF_THE_FIRST_RELEASE):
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


def looks_like_a_formula(text: str) -> bool:
    return text.lstrip().startswith(_FORMULA_STARTS) or text[:1] in ("\t", "\r")
