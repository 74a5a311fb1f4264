"""Write rows, one at a time, in the format that a file's name stands for."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

from seqfool.commands.augment.rows import Cells, EditableRow, tags_column
from seqfool.commands.augment.spans import spans_in
from seqfool.core.errors import InputError, the_extra
from seqfool.core.utils import in_batches
from seqfool.data.conll import OTHER_COLUMN
from seqfool.data.shapes import flattened, keys_read

_ROWS_AT_ONCE = 1024
_REMEDY = "Give --out a name that ends in .jsonl, which holds any row."

Writer = Callable[[IO[bytes], Iterable[EditableRow], Iterable[Cells]], None]
"""A writer gets a file, the original rows to learn the columns from, and the rows to write."""


def _put(file: IO[bytes], text: str) -> None:
    file.write(text.encode(errors="backslashreplace"))


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _write_jsonl(file: IO[bytes], _originals: Iterable[EditableRow], rows: Iterable[Cells]) -> None:
    for row in rows:
        _put(file, _json(row) + "\n")


def _write_json(file: IO[bytes], _originals: Iterable[EditableRow], rows: Iterable[Cells]) -> None:
    _put(file, "[")
    for number, row in enumerate(rows):
        _put(file, (",\n" if number else "\n") + _json(row))
    _put(file, "\n]\n")


def _write_lines(file: IO[bytes], originals: Iterable[EditableRow], rows: Iterable[Cells]) -> None:
    for original in originals:
        is_plain = len(original.cells) == 1 and isinstance(next(iter(original.cells.values())), str)
        if not is_plain or not {"\n", "\r"}.isdisjoint(original.texts["text"]):
            raise InputError(f"Plain text holds no other columns, and no line breaks. {_REMEDY}")
    for row in rows:
        (text,) = row.values()
        _put(file, text + "\n")


def _write_table(
    delimiter: str, file: IO[bytes], originals: Iterable[EditableRow], rows: Iterable[Cells]
) -> None:
    names: dict[str, None] = {}
    may_pass_for_unquoted = False
    for original in originals:
        cells, roles = original.cells, original.names.values()
        if any(name not in cells for name in roles):  # A dotted name reads back from a column.
            cells = flattened(cells)
        names |= dict.fromkeys(cells)
        strings = "".join(cell for cell in cells.values() if isinstance(cell, str))
        may_pass_for_unquoted |= delimiter == "\t" and "\t" in strings and "\n" in strings
        for name in roles:
            row = cells if name in cells else original.cells
            if any(isinstance(row[key], list | dict) for key in keys_read(name, row)):
                raise InputError(f"A table cannot hold spans, lists or nested texts. {_REMEDY}")
    text = SimpleNamespace(write=partial(_put, file))
    # A quoted header tells the reader that a cell with a tab and a line break is not two rows.
    header_quoting: Any = csv.QUOTE_ALL if may_pass_for_unquoted else csv.QUOTE_MINIMAL
    csv.writer(text, delimiter=delimiter, quoting=header_quoting).writerow(names)
    writer = csv.writer(text, delimiter=delimiter)
    for row in rows:
        own = map((flattened(row) | row).get, names)
        writer.writerow([_json(cell) if isinstance(cell, list | dict) else cell for cell in own])


def _write_parquet(
    file: IO[bytes], originals: Iterable[EditableRow], rows: Iterable[Cells]
) -> None:
    try:
        import pyarrow  # type: ignore[import-untyped]
        from pyarrow import parquet
    except ImportError as error:
        raise InputError(f"Writing Parquet needs {the_extra('arrow')}.") from error
    try:
        schema = pyarrow.schema([])
        for batch in in_batches((each.edited(()) for each in originals), _ROWS_AT_ONCE):
            own = pyarrow.schema(pyarrow.array(batch).type)
            schema = pyarrow.unify_schemas([schema, own], promote_options="permissive")
        with parquet.ParquetWriter(file, schema) as writer:
            for batch in in_batches(rows, _ROWS_AT_ONCE):
                writer.write_table(pyarrow.Table.from_pylist(batch, schema))
    except (pyarrow.ArrowException, OverflowError, UnicodeError) as error:
        raise InputError(f"Parquet cannot hold these rows: {error}. {_REMEDY}") from error


def _write_conll(file: IO[bytes], _originals: Iterable[EditableRow], rows: Iterable[Cells]) -> None:
    for row in rows:
        _put(file, "\n".join(_conll_lines(row)) + "\n\n")


def _conll_lines(row: Cells) -> Iterator[str]:
    tokens, tags = row.get("tokens"), tags_column(row)
    is_tagged = tags or row.get("label") is None
    if not (isinstance(tokens, list) and "text" in row and is_tagged) or not all(
        str(token).strip() and not set(str(token)) & set("\t\r\n") for token in tokens
    ):
        raise InputError(f"CoNLL needs tokens, and a tag by name for each of them. {_REMEDY}")
    others = {int(found[1]): row[name] for name in row if (found := OTHER_COLUMN.fullmatch(name))}
    free_places = (place for place in count(1) if place not in others)
    own = [tokens, row[tags]] if tags else [tokens]
    columns = others | dict(zip(free_places, own, strict=False))
    for name, cell in row.items():
        is_a_column = name in ("tokens", "label", tags) or OTHER_COLUMN.fullmatch(name)
        if not is_a_column and not spans_in(cell):
            value = " ".join(cell.splitlines()) if isinstance(cell, str) else _json(cell)
            yield f"# {name} = {value}"
    yield from map("\t".join, zip(*(columns[place] for place in sorted(columns)), strict=True))


TABLES = {".csv": ",", ".tsv": "\t"}
_WRITERS: dict[str, Writer] = {
    ".jsonl": _write_jsonl,
    ".ndjson": _write_jsonl,
    ".json": _write_json,
    **{suffix: partial(_write_table, delimiter) for suffix, delimiter in TABLES.items()},
    ".txt": _write_lines,
    ".parquet": _write_parquet,
    **dict.fromkeys((".conll", ".iob", ".iob2", ".bio"), _write_conll),
}


def writer_for(path: Path) -> Writer:
    if path.suffix.lower() not in _WRITERS:
        raise InputError(
            f"Cannot tell how to write {path}. Give --out a name that ends in one of: "
            f"{', '.join(_WRITERS)}."
        )
    return _WRITERS[path.suffix.lower()]
