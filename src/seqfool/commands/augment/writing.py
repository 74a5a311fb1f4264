"""Writing rows, one at a time, in the format that a file's name stands for."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import IO, Any

from seqfool.commands.augment.rows import Cells, EditableRow, tags_column
from seqfool.commands.augment.spans import spans_in
from seqfool.core.errors import InputError, the_extra
from seqfool.core.utils import in_batches
from seqfool.data.conll import OTHER_COLUMN
from seqfool.data.shapes import flattened, keys_read

ROWS_AT_ONCE = 1024
REMEDY = "Give --out a name that ends in .jsonl, which holds any row."

Writer = Callable[[IO[bytes], Iterable[EditableRow], Iterable[Cells]], None]
"""It gets a file, the original rows to learn the columns from, and the rows to write."""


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
            raise InputError(f"Plain text holds no other columns, and no line breaks. {REMEDY}")
    for row in rows:
        (text,) = row.values()
        _put(file, text + "\n")


class _Encoding:
    def __init__(self, file: IO[bytes]) -> None:
        self.write = partial(_put, file)


def _write_table(
    delimiter: str, file: IO[bytes], originals: Iterable[EditableRow], rows: Iterable[Cells]
) -> None:
    names: dict[str, None] = {}
    for original in originals:
        cells, roles = original.cells, original.names.values()
        if any(name not in cells for name in roles):  # A dotted name reads back from a column.
            cells = flattened(cells)
        names |= dict.fromkeys(cells)
        for name in roles:
            read = (
                [cells[name]]
                if name in cells
                else map(original.cells.get, keys_read(name, original.cells))
            )
            if any(isinstance(cell, list | dict) for cell in read):
                raise InputError(f"A table cannot hold spans, lists or nested texts. {REMEDY}")
    writer = csv.writer(_Encoding(file), delimiter=delimiter)
    writer.writerow(names)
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
        for batch in in_batches((each.edited(()) for each in originals), ROWS_AT_ONCE):
            own = pyarrow.schema(pyarrow.array(batch).type)
            schema = pyarrow.unify_schemas([schema, own], promote_options="permissive")
        with parquet.ParquetWriter(file, schema) as writer:
            for batch in in_batches(rows, ROWS_AT_ONCE):
                writer.write_table(pyarrow.Table.from_pylist(batch, schema))
    except (pyarrow.ArrowException, OverflowError, UnicodeError) as error:
        raise InputError(f"Parquet cannot hold these rows: {error}. {REMEDY}") from error


def _write_conll(file: IO[bytes], _originals: Iterable[EditableRow], rows: Iterable[Cells]) -> None:
    for row in rows:
        _put(file, "\n".join(_conll_lines(row)) + "\n\n")


def _conll_lines(row: Cells) -> Iterator[str]:
    tokens, tags = row.get("tokens"), tags_column(row)
    is_tagged = tags or row.get("label") is None
    if not (isinstance(tokens, list) and "text" in row and is_tagged) or not all(
        str(token).strip() and not set(str(token)) & set("\t\r\n") for token in tokens
    ):
        raise InputError(f"CoNLL needs tokens, and a tag by name for each of them. {REMEDY}")
    others = {int(found[1]): row[name] for name in row if (found := OTHER_COLUMN.fullmatch(name))}
    free_places = (place for place in count(1) if place not in others)
    columns = others | dict(
        zip(free_places, [tokens, row[tags]] if tags else [tokens], strict=False)
    )
    for name, cell in row.items():
        is_a_column = name in ("tokens", "label", tags) or OTHER_COLUMN.fullmatch(name)
        if not is_a_column and not spans_in(cell):
            yield f"# {name} = {_on_one_line(cell)}"
    yield from map("\t".join, zip(*(columns[place] for place in sorted(columns)), strict=True))


def _on_one_line(cell: Any) -> str:
    return " ".join(cell.splitlines()) if isinstance(cell, str) else _json(cell)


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
