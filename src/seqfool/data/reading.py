"""The one reader of examples, from files and from Python objects."""

import logging
import os
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, Unpack

from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.data.columns import Columns, normal_label_map, within_length_limit
from seqfool.data.contents import Contents, Fields, Unreadable
from seqfool.data.description import describe
from seqfool.data.doubts import require_likeliest_text
from seqfool.data.files import name_of
from seqfool.data.formats import open_contents
from seqfool.data.labels import names_minus_one, settle_minus_one
from seqfool.data.options import ReadOptions, ReadSettings
from seqfool.data.shapes import Row, shaped
from seqfool.options.functions import with_options

log = logging.getLogger("seqfool.data")

SAMPLE_ROWS = 50
ONE_ROW = "one row"
ENDLESS_LOOK_AHEAD = 10_000
"""How far past a label of -1 to read, in an iterator that may never end."""


@with_options
def read(
    source: str | os.PathLike[str] | Iterable[Any],
    *,
    header: bool = True,
    **options: Unpack[ReadOptions],
) -> "Reading":
    """Read rows from a file or from Python objects, with control over how they are read.

    Args:
        source: The path of a file (`-` is standard input) or of a saved Hugging Face data set,
            a pandas frame, or rows. A row is a string, a mapping, or a `(text, label)` tuple.
        header: False if the first row of a table is data.

    Returns:
        An iterator of examples, which any function that takes rows accepts. A row that cannot
        be read is kept, and its `problem` says why.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("reviews.csv").write_text("body,stars\\na fine film,5\\na dull film,1\\n")
        >>> rows = seqfool.read("reviews.csv", columns={"text": "body", "label": "stars"})
        >>> [(row.text, row.label) for row in rows]
        [('a fine film', '5'), ('a dull film', '1')]
    """
    settings: ReadSettings = {**options, "header": header}
    columns = Columns(
        {role: str(name) for role, name in (options["columns"] or {}).items()},
        normal_label_map(options["label_map"]),
    )
    return reading_of(source, columns, settings)


def reading_of(source: Any, columns: Columns, settings: ReadSettings) -> "Reading":
    if isinstance(source, str | os.PathLike):
        return Reading(Path(source), columns, settings)
    if hasattr(source, "itertuples") and hasattr(source, "columns"):
        return Reading(_from_frame(source, columns), columns, settings)
    if isinstance(source, Mapping):
        return Reading(Contents(ONE_ROW, [source], columns), columns, settings)
    if not isinstance(source, Iterable) or isinstance(source, bytes):
        raise InputError(
            f"Cannot read rows from {type(source).__name__}. Give text, a path or rows."
        )
    return Reading(Contents("Python rows", source, columns), columns, settings)


def _from_frame(frame: Any, columns: Columns) -> Contents:
    names = list(frame.columns)
    if "tokens" not in names:
        columns.locate(names)
    rows = (dict(zip(names, row, strict=True)) for row in frame.itertuples(index=False))
    return Contents("a data frame", rows, columns, names=names)


class Reading(Iterator[Example]):
    """The examples of one source, read as they are asked for."""

    def __init__(self, source: Path | Contents, columns: Columns, options: ReadSettings) -> None:
        self._descriptions: list[str] = []
        if isinstance(source, Path):
            self._examples = _from_file(source, columns, options, self._descriptions)
        else:
            self._examples = _from_contents(source, None, self._descriptions)

    @property
    def description(self) -> str | None:
        """The sentence that says what was read, once the first example has been."""
        return self._descriptions[0] if self._descriptions else None

    def __next__(self) -> Example:
        return next(self._examples)

    def close(self) -> None:
        self._examples.close()


def _from_file(
    path: Path, columns: Columns, options: ReadSettings, descriptions: list[str]
) -> Generator[Example, None, None]:
    with open_contents(path, columns, options) as contents:
        if contents.names is not None:
            contents.columns.locate(contents.names)
        yield from _from_contents(contents, name_of(path), descriptions)


def _from_contents(
    contents: Contents, name: str | None, descriptions: list[str]
) -> Generator[Example, None, None]:
    """The examples. The sentence that says what was read is logged and put in `descriptions`."""
    columns = contents.columns
    has_an_end = name is not None or contents.names is not None or isinstance(contents.rows, Sized)
    rows = (shaped(row, columns) for row in contents.rows)
    first = list(islice(rows, SAMPLE_ROWS if has_an_end else 1))
    if not first:
        return
    sample = [row for row in first if isinstance(row, Fields)]
    _check_text_column(sample, columns)
    if contents.kind != ONE_ROW and (description := describe(name, contents, sample)):
        log.info("%s", description)
        descriptions.append(description)
    examples = (_example(number, row, columns) for number, row in enumerate(chain(first, rows)))
    if isinstance(first[0], Example) or names_minus_one(columns.label_map):
        yield from examples
    else:
        yield from settle_minus_one(examples, None if has_an_end else ENDLESS_LOOK_AHEAD)


def _check_text_column(sample: Sequence[Fields], columns: Columns) -> None:
    if not sample or "text" in columns.named:
        return
    names = sample[0].names
    try:
        found = columns.locate(names)
    except InputError:
        return  # The row becomes an error of its own.
    require_likeliest_text(names, [row.values for row in sample if row.names == names], found)


def _example(number: int, row: Row, columns: Columns) -> Example:
    if isinstance(row, Example):
        return replace(row, id=number)
    if isinstance(row, str):
        return within_length_limit(Example(number, row))
    if isinstance(row, Unreadable):
        return Example(number, row.start[:200], problem=row.problem)
    try:
        return columns.example(number, row.names, row.values)
    except InputError as error:
        return Example(number, "", problem=str(error))
