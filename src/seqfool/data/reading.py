"""The one reader of examples, from files and from Python objects."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.settings import require_choice
from seqfool.data.columns import Columns, make_example, normal_label_map
from seqfool.data.tables import read_table, starts_like_a_table
from seqfool.data.text import LONGEST_DOCUMENT, LONGEST_LINE, open_text

FORMATS = ("txt", "csv", "tsv", "jsonl", "json")
_OTHER_SUFFIXES = {"tab": "tsv", "ndjson": "jsonl", "text": "txt"}


def read(
    source: str | os.PathLike[str] | Iterable[Any],
    *,
    format: str | None = None,
    encoding: str | None = None,
    header: bool = True,
    columns: Mapping[str, str | int] | None = None,
    label_map: Mapping[Any, Any] | None = None,
) -> Iterator[Example]:
    """Examples from a file (`-` is standard input), a pandas frame, or strings or mappings.

    `columns` maps text, pair, label, reference or target to a column's name, its number from
    1, or "none". `label_map` renames the labels. A row that cannot be read is kept, with its
    `problem`.
    """
    for role in columns or {}:
        require_choice("kind of column", role, ("text", "pair", "label", "reference", "target"))
    if format:
        require_choice("format", format, FORMATS)
    finder = Columns(
        {role: str(name) for role, name in (columns or {}).items()},
        normal_label_map(label_map),
    )
    if isinstance(source, str | os.PathLike):
        return _from_file(Path(source), format, encoding, header, finder)
    if hasattr(source, "itertuples") and hasattr(source, "columns"):
        names = list(source.columns)
        finder.locate(names)
        source = (dict(zip(names, row, strict=True)) for row in source.itertuples(index=False))
    elif isinstance(source, Mapping):
        source = [source]
    elif not isinstance(source, Iterable) or isinstance(source, bytes):
        raise InputError(
            f"Cannot read rows from {type(source).__name__}. Give text, a path or rows."
        )
    return (_from_object(number, row, finder) for number, row in enumerate(source))


def _from_object(number: int, row: Any, columns: Columns) -> Example:
    if isinstance(row, Example):
        return replace(row, id=number)
    if isinstance(row, str):
        return make_example(number, row)
    if not isinstance(row, Mapping):
        problem = f"The row is {str(row)[:40]}. Give a string, or a mapping with a text field."
        return Example(number, "", problem=problem)
    try:
        return columns.example(number, list(row), list(row.values()))
    except InputError as error:
        return Example(number, "", problem=str(error))


def _from_file(
    path: Path, format: str | None, encoding: str | None, header: bool, columns: Columns
) -> Iterator[Example]:
    is_json = (format or path.suffix.lower().lstrip(".")) == "json"
    with open_text(path, encoding, LONGEST_DOCUMENT if is_json else LONGEST_LINE) as file:
        format = format or _format_of(path, file, columns)
        file.seek(0)
        if format in ("csv", "tsv"):
            yield from _from_table(file, "," if format == "csv" else "\t", header, columns)
        elif format != "txt":
            yield from _from_json(file, columns)
        elif columns.named:
            raise InputError(f"{path} is plain text, with no columns. Add --format csv or tsv.")
        else:
            lines = (line.removesuffix("\n") for line in file if line.strip())
            yield from (make_example(number, line) for number, line in enumerate(lines))


def _format_of(path: Path, file: TextIO, columns: Columns) -> str:
    suffix = path.suffix.lower().lstrip(".")
    if (known := _OTHER_SUFFIXES.get(suffix, suffix)) in FORMATS:
        return known
    first = next((line for line in file if line.strip()), "").strip()
    if first.startswith('{"') or (first.startswith("{") and isinstance(_parse(first), dict)):
        return "jsonl"
    return "csv" if columns.named or starts_like_a_table(file) else "txt"


def _from_table(file: TextIO, delimiter: str, header: bool, columns: Columns) -> Iterator[Example]:
    if not header:
        columns = replace(columns, named={"text": "1", **columns.named})
    table = read_table(file, delimiter, columns, header)
    columns.locate(table.names)
    for number, (line, cells) in enumerate(table.rows):
        if any(cell.strip() for cell in cells[len(table.names) :]):
            problem = (
                f"Line {line} has {len(cells)} fields, and the table has {len(table.names)} "
                "columns. Put quotes around text that holds the delimiter."
            )
            yield Example(number, cells[0][:200], problem=problem)
        else:
            yield columns.example(number, table.names, cells)


def _parse(text: str) -> Any:
    """The JSON value, or the error."""
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        return error


def _from_json(file: TextIO, columns: Columns) -> Iterator[Example]:
    first = next((line.strip() for line in file if line.strip()), "")
    file.seek(0)
    if (first.startswith("[") or first == "{") and isinstance(
        whole := _parse(file.read()), list | dict
    ):
        yield from (
            _from_object(n, row, columns)
            for n, row in enumerate(whole if isinstance(whole, list) else [whole])
        )
        return
    file.seek(0)
    lines = ((line, text) for line, text in enumerate(file, 1) if text.strip())
    for number, (line, text) in enumerate(lines):
        row = _parse(text.lstrip("\ufeff"))
        if isinstance(row, Exception):
            problem = f"Line {line} is not valid JSON. Write one object a line, with a text field."
            yield Example(number, text.rstrip("\n")[:200], problem=problem)
        else:
            yield _from_object(number, row, columns)
