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
from seqfool.data.cells import json_value
from seqfool.data.choice_labels import settle_choice_labels
from seqfool.data.columnar import class_names_in
from seqfool.data.columns import Columns, normal_label_map, within_length_limit
from seqfool.data.contents import Contents, Fields, Unreadable
from seqfool.data.description import describe
from seqfool.data.doubts import require_likeliest_text
from seqfool.data.files import name_of
from seqfool.data.formats import open_contents
from seqfool.data.labels import names_minus_one, settle_minus_one
from seqfool.data.options import ReadOptions, ReadSettings
from seqfool.data.shapes import Row, places_in, shaped_rows
from seqfool.options.declaring import picked
from seqfool.options.functions import with_options

log = logging.getLogger("seqfool.data")

SAMPLE_ROWS = 50
SAMPLE_CHARACTERS = 5_000_000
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
        source: The path of a file (`-` is standard input) or of a data set's folder, a pandas
            frame, or rows. A row is a string, a mapping, or a `(text, label)` tuple.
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


def plain_settings() -> ReadSettings:
    """For a file that the user's options for reading do not apply to."""
    return {**picked(ReadOptions, {}), "header": True}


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
    if hasattr(features := getattr(source, "features", None), "to_dict"):  # From Hugging Face.
        columns.class_names |= class_names_in(features.to_dict())  # type: ignore[union-attr]
    return Reading(Contents("Python rows", source, columns), columns, settings)


def _from_frame(frame: Any, columns: Columns) -> Contents:
    names = list(frame.columns)
    rows = (dict(zip(names, row, strict=True)) for row in frame.itertuples(index=False))
    return Contents("a data frame", rows, columns, names=names)


class Reading(Iterator[Example]):
    """The examples of one source, read as they are asked for."""

    def __init__(self, source: Path | Contents, columns: Columns, options: ReadSettings) -> None:
        self._descriptions: list[str] = []
        if isinstance(source, Path):
            self._examples = _from_file(source, columns, options, self._descriptions)
        else:
            self._examples = _from_contents(source, None, options, self._descriptions)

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
    try:
        with open_contents(path, columns, options) as contents:
            yield from _from_contents(contents, name_of(path), options, descriptions)
    except MemoryError as error:
        raise InputError(
            f"{name_of(path)} does not fit in memory. Save the rows as JSON Lines or CSV, which "
            "are read a row at a time."
        ) from error


def _from_contents(
    contents: Contents, name: str | None, options: ReadSettings, descriptions: list[str]
) -> Generator[Example, None, None]:
    """The examples. The sentence that says what was read is logged and put in `descriptions`."""
    columns = contents.columns
    has_an_end = name is not None or contents.names is not None or isinstance(contents.rows, Sized)
    rows = shaped_rows(contents.rows, columns)
    first = _sample(rows, SAMPLE_ROWS if has_an_end else 1)
    sample = [row for row in first if isinstance(row, Fields)]
    if contents.names is not None and not any(places_in(row, columns) for row in sample):
        _refuse_the_columns(contents.names, first, columns)
    if not first:
        return
    _check_text_column(sample, columns)
    is_described = columns.is_described and contents.kind != ONE_ROW
    if is_described and (description := describe(name, contents, sample)):
        log.info("%s", description)
        descriptions.append(description)
    examples: Iterator[Example]
    examples = (_example(number, row, columns) for number, row in enumerate(chain(first, rows)))
    if not isinstance(first[0], Example):
        if not names_minus_one(columns.label_map):
            examples = settle_minus_one(examples, None if has_an_end else ENDLESS_LOOK_AHEAD)
        examples = settle_choice_labels(examples, options["choice_labels"])
    yield from examples


def _sample(rows: Iterator[Row], most: int) -> list[Row]:
    """The first rows. There are fewer if they are very long, so that memory stays flat."""
    first, size = [], 0
    for row in islice(rows, most):
        first.append(row)
        size += len(str(row))
        if size > SAMPLE_CHARACTERS:
            break
    return first


def _refuse_the_columns(names: Sequence[Any], first: Sequence[Row], columns: Columns) -> None:
    """Where every row has the same columns, their fault is the file's and not a row's."""
    try:
        columns.locate(names)
    except InputError as error:
        if first and isinstance(first[0], Unreadable) and not first[0].start:
            raise InputError(first[0].problem) from error
        raise


def _check_text_column(sample: Sequence[Fields], columns: Columns) -> None:
    if not sample or "text" in columns.named or "text" in sample[0].roles:
        return
    names, found = sample[0].names, places_in(sample[0], columns)
    if "text" in found:
        require_likeliest_text(names, [row.values for row in sample if row.names == names], found)


def _example(number: int, row: Row, columns: Columns) -> Example:
    if isinstance(row, Example):
        return replace(row, id=number)
    if isinstance(row, str):
        return within_length_limit(Example(number, row))
    if isinstance(row, Unreadable):
        return Example(number, row.start[:200], problem=row.problem)
    try:
        example = columns.example(number, row.names, row.values, row.roles)
    except InputError as error:
        return Example(number, "", problem=str(error))
    if row.original is None or example.problem:
        return example
    added = {name.strip() for name in row.added}
    own = {name: cell for name, cell in example.columns.items() if name not in added}
    return replace(example, columns=own, original=json_value(row.original))
