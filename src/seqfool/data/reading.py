"""Read examples from a file or from Python objects, and say in one sentence what was read."""

import logging
import os
import re
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import replace
from itertools import chain, count, islice, repeat
from pathlib import Path
from typing import Any, Unpack

from seqfool.core.conversation import MESSAGES
from seqfool.core.errors import InputError
from seqfool.core.example import MAX_CHARACTERS, Example
from seqfool.data.cells import as_number
from seqfool.data.columnar import class_names_in
from seqfool.data.columns import (
    NO_COLUMN,
    ROLES,
    Columns,
    Fields,
    listed,
    plain_name,
    require_likeliest_text,
)
from seqfool.data.conversations import has_later_turns
from seqfool.data.formats import open_contents
from seqfool.data.labels import normal_label_map, resolve_choice_labels, resolve_minus_one
from seqfool.data.options import Contents, ReadOptions, Request, Unreadable
from seqfool.data.shapes import Row, shaped_rows
from seqfool.data.tools import answers_beside, with_answers
from seqfool.options.config import with_options

log = logging.getLogger("seqfool.data")

_SAMPLE_ROWS = 50
_SAMPLE_CHARACTERS = 5_000_000
_ENDLESS_LOOK_AHEAD = 10_000
"""An iterator that may never end is read only this far past a label of -1."""
_LABEL_LIKE = re.compile(
    r"is[_ ].*|.*label.*|y|score|rating|stars|intents?|topic|answer(_?key)?|entities|ents|spans",
    re.IGNORECASE,
)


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
        An iterator with an `Example` for each row, which any function that takes rows accepts. A
        row that cannot be read is kept, and its `problem` says why. Once a row has been taken, the
        iterator's `description` says what was read.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("reviews.csv").write_text("body,stars\\na fine film,5\\na dull film,1\\n")
        >>> rows = seqfool.read("reviews.csv", columns={"text": "body", "label": "stars"})
        >>> [(row.text, row.label) for row in rows]
        [('a fine film', '5'), ('a dull film', '1')]
    """
    named = {role: str(name) for role, name in (options["columns"] or {}).items()}
    request = Request(
        Columns(named, normal_label_map(options["label_map"])),
        options["format"],
        options["encoding"],
        header,
        options["part"],
        options["choice_labels"],
        options["answers_file"],
    )
    return Reading(source, request)


class Reading(Iterator[Example]):
    """Iterate over the examples of one source, which are read as they are asked for."""

    def __init__(self, source: Any, request: Request) -> None:
        self._request = request
        if isinstance(source, str | os.PathLike):
            self._examples = _from_file(Path(source), request)
        else:
            self._examples = _examples(_from_python(source, request), request)

    @property
    def description(self) -> str | None:
        """Return a sentence that says what was read, once the first example has been."""
        return self._request.description

    def __next__(self) -> Example:
        return next(self._examples)

    def close(self) -> None:
        self._examples.close()


def _from_python(source: Any, request: Request) -> Contents:
    if hasattr(source, "itertuples") and hasattr(source, "columns"):
        names = list(source.columns)
        rows = (dict(zip(names, row, strict=True)) for row in source.itertuples(index=False))
        return Contents("a data frame", rows, names=names)
    if isinstance(source, Mapping):
        request.is_described = False
        return Contents("one row", [source])
    if not isinstance(source, Iterable) or isinstance(source, bytes):
        kind = type(source).__name__
        raise InputError(f"Cannot read rows from {kind}. Give text, a path or rows.")
    features: Any = getattr(source, "features", None)
    if hasattr(features, "to_dict"):  # It is a Hugging Face data set.
        request.columns.class_names |= class_names_in(features.to_dict())
    return Contents("Python rows", source)


def _from_file(path: Path, request: Request) -> Generator[Example, None, None]:
    try:
        with open_contents(path, request) as contents:
            yield from _examples(contents, request, path)
    except MemoryError as error:
        raise InputError(
            f"{request.name} does not fit in memory. Save the rows as JSON Lines or CSV, which "
            "are read a row at a time."
        ) from error


def _answered(contents: Contents, request: Request, path: Path | None) -> Iterable[Any]:
    """Join the rows to any file of their answers. BFCL's is found without being named."""
    rows, file = contents.rows, request.answers_file
    if file is None and path and contents.kind.startswith("JSON") and answers_beside(path):
        first = list(islice(rows := iter(rows), 1))
        if (
            first
            and isinstance(first[0], dict)
            and first[0].keys() >= {"id", "question", "function"}
        ):
            file = answers_beside(path)
        rows = chain(first, rows)
    if file is None:
        return rows
    contents.details.append(f"answers from {file}")
    with open_contents(Path(file), Request(format="jsonl")) as answers:
        return with_answers(rows, list(answers.rows), str(file))


def _examples(
    contents: Contents, request: Request, path: Path | None = None
) -> Generator[Example, None, None]:
    """Check the first rows, log the description, and yield every example."""
    columns = request.columns
    has_an_end = request.name or contents.names is not None or isinstance(contents.rows, Sized)
    rows = shaped_rows(_answered(contents, request, path), columns)
    first = _sample(rows, _SAMPLE_ROWS if has_an_end else 1)
    sample = [row for row in first if isinstance(row, Fields)]
    if contents.names is not None and not any(map(columns.places, sample)):
        _refuse_the_columns(contents.names, first, columns)
    if not first:
        return
    is_text_guessed = sample and "text" not in (*columns.named, *sample[0].roles)
    if is_text_guessed and "text" in (found := columns.places(sample[0])):
        names = sample[0].names
        require_likeliest_text(names, [row.values for row in sample if row.names == names], found)
    if request.is_described and (description := _describe(contents, request, sample)):
        log.info("%s", description)
        request.description = description
    said = _warning_of_later_turns(chain(first, rows))
    examples: Iterator[Example] = map(_example, count(), said, repeat(columns))
    if not isinstance(first[0], Example):
        if -1 not in map(as_number, [*columns.label_map, *columns.label_map.values()]):
            examples = resolve_minus_one(examples, None if has_an_end else _ENDLESS_LOOK_AHEAD)
        examples = resolve_choice_labels(examples, request.choice_labels)
    yield from examples


def _warning_of_later_turns(rows: Iterator[Row]) -> Iterator[Row]:
    for row in rows:
        is_cut = isinstance(row, Fields) and row.preset and has_later_turns(row.original or {})
        if is_cut:
            log.warning(
                "Only the first turn of each row is tested, since the later ones follow a reply "
                "that the row lacks. To test one, write the conversation up to it as `messages`."
            )
        yield row
        if is_cut:
            break
    yield from rows


def _sample(rows: Iterator[Row], most: int) -> list[Row]:
    """Take the first rows. There are fewer if they are very long, so that memory stays flat."""
    first, size = [], 0
    for row in islice(rows, most):
        first.append(row)
        size += len(str(row))
        if size > _SAMPLE_CHARACTERS:
            break
    return first


def _refuse_the_columns(names: Sequence[Any], first: Sequence[Row], columns: Columns) -> None:
    """Where every row has the same columns, their fault is the file's and not a row's."""
    try:
        columns.locate(Fields(names, ()))
    except InputError as error:
        if first and isinstance(first[0], Unreadable) and not first[0].start:
            raise InputError(first[0].problem) from error
        raise


def _example(number: int, row: Row, columns: Columns) -> Example:
    """Turn a row into an example. A bad row keeps only its start, so that records stay small."""
    if isinstance(row, Example):
        return replace(row, id=number)
    if isinstance(row, Unreadable):
        return Example(number, row.start[:200], problem=row.problem)
    text = ""
    try:
        example = Example(number, row) if isinstance(row, str) else columns.example(number, row)
        text = example.text
        if len(text) > MAX_CHARACTERS or len(example.pair or "") > MAX_CHARACTERS:
            example.check()
    except InputError as error:
        return Example(number, text[:200], problem=str(error))
    return example


def _describe(contents: Contents, request: Request, sample: Sequence[Fields]) -> str | None:
    """Say how the rows were read. Nothing is said of Python's strings, or without a text column."""
    used: dict[str, dict[str, None]] = {role: {} for role in ROLES}
    seen: dict[str, None] = {}
    for row in sample:
        with suppress(InputError):  # Such a row becomes an error of its own.
            names = [row.made_from.get(each) or [str(each)] for each in row.names]
            for role, at in request.columns.locate(row).items():
                used[role] |= dict.fromkeys(names[at])
            seen |= dict.fromkeys(name for own in names for name in own if name.strip())
    if not used["text"] and (sample or not request.name):
        return None
    start = f"Read {request.name} as {contents.kind}" if request.name else f"Read {contents.kind}"
    if details := [*contents.details, *dict.fromkeys(row.preset for row in sample if row.preset)]:
        start += f" ({', '.join(details)})"
    parts = [f"{role} from {listed(list(names))}" for role, names in used.items() if names]
    taken = {name for names in used.values() for name in names}
    taken |= {MESSAGES} if any(row.preset for row in sample) else set()  # The text is among them.
    unused = [each for each in seen if not {each, each.partition(".")[0]} & taken]
    if request.id_names:
        by_name = {plain_name(each): each for each in unused}
        titles = () if "question" in used["text"] else ("title",)
        for what, wanted in (("ids", request.id_names), ("titles", titles)):
            if name := next((by_name[each] for each in wanted if each in by_name), None):
                parts.append(f"{what} from {name!r}")
                unused.remove(name)
    elif not (used["label"] or used["reference"]):
        parts.append("no labels")
        likely = next(filter(_LABEL_LIKE.fullmatch, unused), None)
        if likely and request.columns.named.get("label") != NO_COLUMN:
            log.warning("No column is read as the label. If %r is it, add --label-column.", likely)
    ending = f"; other columns: {listed(unused)}." if unused else "."
    return f"{start}: {', '.join(parts)}{ending}"
