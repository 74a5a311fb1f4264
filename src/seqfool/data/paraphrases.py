"""Read the user's own rewordings, from a table with the columns text and rewording."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from seqfool.core.errors import InputError
from seqfool.data.columns import Columns, Fields, plain_name
from seqfool.data.formats import open_contents
from seqfool.data.options import Request, Unreadable
from seqfool.data.shapes import shaped_rows
from seqfool.edits.rewording import plain_spaces
from seqfool.options.rewrites import Paraphrases

_TEXT, _REWORDINGS = "text", ("rewording", "rewordings", "paraphrase", "paraphrases")
_REMEDY = "Give a table with the columns text and rewording, and a row for each rewording."


class Table(dict[str, list[str]]):
    """Each text has its rewordings. The type marks a table that need not be read again."""


def read_paraphrases(given: Paraphrases | None) -> Table | None:
    """Return a file or a mapping as a sorted table, which is the same however it was written."""
    if given is None or isinstance(given, Table):
        return given
    if not isinstance(given, Mapping | str | os.PathLike):
        raise InputError(f"--paraphrases is a path or a dict, not a {type(given).__name__}.")
    source = "--paraphrases" if isinstance(given, Mapping) else os.fspath(given)
    table: dict[str, set[str]] = {}
    for text, cell in given.items() if isinstance(given, Mapping) else _entries(Path(given)):
        is_listed = isinstance(cell, Iterable) and not isinstance(cell, str | Mapping)
        rewordings: list[Any] = list(cell) if is_listed else [cell]
        if not all(isinstance(each, str) for each in (text, *rewordings)):
            raise InputError(f"{source} holds something that is no text: {(text, cell)!r:.80}.")
        own = {each.strip() for each in rewordings} - {"", text.strip()}
        table.setdefault(plain_spaces(text), set()).update(own)
    if not any(table.values()):
        raise InputError(f"{source} has no rewording. {_REMEDY}")
    return Table((text, sorted(table[text])) for text in sorted(table) if table[text])


def _entries(path: Path) -> Iterator[tuple[Any, Any]]:
    with open_contents(path, Request(Columns({"text": _TEXT}))) as contents:
        for row in shaped_rows(contents.rows, Columns()):
            if isinstance(row, Unreadable):
                raise InputError(f"Cannot read {path}. {row.problem}")
            cells = {}
            if isinstance(row, Fields):
                cells = dict(zip(map(plain_name, row.names), row.values, strict=False))
            if _TEXT not in cells or cells.keys().isdisjoint(_REWORDINGS):
                raise InputError(f"{path} lacks a column. {_REMEDY}")
            yield from ((cells[_TEXT], cells[name]) for name in _REWORDINGS if cells.get(name))
