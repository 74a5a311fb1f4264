"""The one reader of examples, from files and from Python objects.

The one sentence that says what was read.

Whether the labels of multiple-choice rows are the answers, or their places in the list.
"""

import logging
import os
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, Unpack
from unicodedata import normalize

from seqfool.core.errors import InputError
from seqfool.core.example import CHOICES, Example, choice_named, choices_cell, choices_in
from seqfool.data.cells import is_number, json_value
from seqfool.data.columnar import class_names_in
from seqfool.data.columns import (
    NO_COLUMN,
    Columns,
    listed,
    normal_label_map,
    plain_name,
    require_likeliest_text,
    warn_of_unused_label,
    within_length_limit,
)
from seqfool.data.files import name_of
from seqfool.data.formats import open_contents
from seqfool.data.labels import RowFile, names_minus_one, settle_minus_one
from seqfool.data.options import ROLES, Contents, Fields, ReadOptions, ReadSettings, Unreadable
from seqfool.data.shapes import Row, places_in, shaped_rows
from seqfool.options.config import with_options
from seqfool.options.declaring import picked


def describe(name: str | None, contents: Contents, sample: Sequence[Fields]) -> str | None:
    """Say how the rows were read and which columns were used. `name` is the file's, if any.

    There is nothing to say for plain strings in Python, or if no text column was found.
    """
    used: dict[str, dict[str, None]] = {role: {} for role in ROLES}
    seen: dict[str, None] = {}
    for row in sample:
        with suppress(InputError):  # Such a row becomes an error of its own.
            names = [row.made_from.get(each) or [str(each)] for each in row.names]
            for role, at in contents.columns.locate(row.names, row.roles).items():
                used[role] |= dict.fromkeys(names[at])
            seen |= dict.fromkeys(name for own in names for name in own if name.strip())
    if not used["text"] and (name is None or sample):
        return None
    start = f"Read {name} as {contents.kind}" if name else f"Read {contents.kind}"
    if details := [*contents.details, *dict.fromkeys(row.layout for row in sample if row.layout)]:
        start += f" ({', '.join(details)})"
    parts = [f"{role} from {listed(list(names))}" for role, names in used.items() if names]
    taken = {name for names in used.values() for name in names}
    unused = [each for each in seen if not {each, each.partition(".")[0]} & taken]
    by_name = {plain_name(each): each for each in unused}
    if ids := next((by_name[n] for n in contents.columns.id_names if n in by_name), None):
        parts.append(f"ids from {ids!r}")
        unused.remove(ids)
    elif not (used["label"] or used["reference"] or contents.columns.id_names):
        parts.append("no labels")
        if contents.columns.named.get("label") != NO_COLUMN:
            warn_of_unused_label(unused)
    if contents.columns.id_names and "title" in by_name and "question" not in used["text"]:
        parts.append(f"titles from {by_name['title']!r}")
        unused.remove(by_name["title"])
    ending = f"; other columns: {listed(unused)}." if unused else "."
    return f"{start}: {', '.join(parts)}{ending}"


log = logging.getLogger("seqfool.data")

TEXT, INDEX, KEY, FROM_ONE = "text", "index", "key", "from one"
ROWS_SEARCHED = 1000


def settle_choice_labels(examples: Iterator[Example], given: str | None) -> Iterator[Example]:
    """Read all labels in the one way that fits the most rows, or in the way that is `given`."""
    for first in examples:
        if _readings(first):
            break
        yield first
    else:
        return
    waiting, fitting, doubtful = RowFile(), Counter[str | None](), None
    for example in chain([first], islice(examples, 0 if given else ROWS_SEARCHED)):
        waiting.append(example)
        readings = _readings(example)
        fitting.update([None, *readings] if readings else ())
        if TEXT in readings and readings.get(INDEX, readings[TEXT]) != readings[TEXT]:
            doubtful = doubtful or example
    counts_from_one = fitting[FROM_ONE] == fitting[None]
    ways = (KEY, TEXT, INDEX, FROM_ONE) if counts_from_one else (KEY, TEXT, INDEX)
    way = given or max(ways, key=fitting.__getitem__)
    if not given and doubtful and way == TEXT and fitting[TEXT] == fitting[INDEX]:
        way = _way_of_its_type(doubtful)
    if way == FROM_ONE:
        log.warning(
            "Reading the labels as places among the choices that count from 1, since none is 0 "
            "and some reach the last. If they count from 0, add --choice-labels index."
        )
    yield from (_read_as(way, example) for example in chain(waiting, examples))


def _readings(example: Example) -> dict[str, str]:
    """The choice that the label names, in each way that it names one."""
    if example.label is None or isinstance(example.label, list) or not example.column(CHOICES):
        return {}
    try:
        choices, cell = choices_in(example), choices_cell(example)
    except InputError:
        return {}
    keys = cell.get("label") if isinstance(cell, dict) else None
    ways = {
        KEY: keys if isinstance(keys, list) else [],  # ARC's are A to D, or 1 to 4.
        TEXT: choices,
        INDEX: range(len(choices)),
        FROM_ONE: range(1, len(choices) + 1),
    }
    return {
        way: choice
        for way, names in ways.items()
        for name, choice in zip(names, choices, strict=False)
        if normalize("NFKC", str(name)).strip() == normalize("NFKC", str(example.label))
    }


def _way_of_its_type(example: Example) -> str:
    """Beside choices that are strings, a number is a place. A table's cells have no types."""
    cell = example.column(CHOICES)
    cell = cell.get("text") if isinstance(cell, dict) else cell
    if isinstance(cell, list) and all(isinstance(each, str) for each in cell):
        return TEXT if isinstance(example.label, str) else INDEX
    readings = _readings(example)
    raise InputError(
        f"The label {example.label} of row {example.id} could be the answer {readings[TEXT]!r}, or "
        f"the place from 0 of {readings[INDEX]!r}. Add --choice-labels text or --choice-labels "
        "index."
    )


def _read_as(way: str, example: Example) -> Example:
    """A label that names the right choice as it stands is left as it is."""
    readings = _readings(example)
    if way not in readings:
        if not (readings and any(map(is_number, choices_in(example)))):
            return example
        problem = (
            f"The label {example.label} does not name one of the row's choices in the way that "
            "the other rows' labels do. Mend it."
        )
        return replace(example, problem=problem)
    with suppress(InputError):
        if choice_named(choices_in(example), example.label) == readings[way]:
            return example
    if way in (TEXT, INDEX):
        return replace(example, label=readings[way] if way == TEXT else int(str(example.label)))
    return replace(example, label_name=readings[way])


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
