"""Rename labels, and resolve those that only the other rows can explain.

The label -1 may be a class or a missing label. A label beside choices may be an answer or an index.
"""

import json
import logging
import weakref
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from tempfile import SpooledTemporaryFile
from typing import Any
from unicodedata import normalize

from seqfool.core.errors import InputError
from seqfool.core.example import CHOICES, Example, Label, choice_named, choices_cell, choices_in
from seqfool.data.cells import as_list, as_number, is_number, is_strings

log = logging.getLogger("seqfool.data")

_BYTES_IN_MEMORY = 1 << 20
_ROWS_SEARCHED = 1000
_TEXT, _INDEX, _KEY, _FROM_ONE = "text", "index", "key", "from one"


class RowFile:
    """Keep examples in a temporary file, so that memory stays flat."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets = array("q")

    def __getitem__(self, number: int) -> Example:
        """Read one example, and leave any iteration where it was."""
        place = self._file.tell()
        self._file.seek(self._offsets[number])
        line = self._file.readline()
        self._file.seek(place)
        return Example(**json.loads(line))

    def append(self, example: Example) -> None:
        self._offsets.append(self._file.tell())
        self._file.write(json.dumps(vars(example)).encode() + b"\n")

    def __iter__(self) -> Iterator[Example]:
        self._file.seek(0)
        for line in self._file:
            yield Example(**json.loads(line))


def normal_label_map(given: Mapping[Any, Any] | None) -> dict[str, str]:
    """Return the map with its keys in lower case, and with "" where a label is to be dropped."""
    return {
        str(old).strip().casefold(): "" if new is None else str(new).strip()
        for old, new in (given or {}).items()
    }


def _renamed(label: Any, label_map: Mapping[str, str]) -> Any:
    if label is None or not label_map:
        return label
    if isinstance(label, list):
        return [new for item in label if (new := _renamed(item, label_map)) is not None]
    if isinstance(label, dict):
        if "label" not in label:
            return label
        new = _renamed(label["label"], label_map)
        return None if new is None else {**label, "label": new}
    key = str(label).casefold()
    if key not in label_map and as_number(label) == -1:
        key = "-1"
    return (label_map[key] or None) if key in label_map else label


def rename_label(
    label: Label | None, classes: Sequence[str], label_map: Mapping[str, str]
) -> tuple[Label | None, str | list[str] | None]:
    """Return the label and its name among `classes`. A map of either leaves it with no name."""
    numbers = as_list(label)
    is_a_class = classes and all(isinstance(n, int) and 0 <= n < len(classes) for n in numbers)
    if not is_a_class or any(str(number) in label_map for number in range(len(classes))):
        return _renamed(label, label_map), None
    name: Any = [classes[n] for n in numbers] if isinstance(label, list) else classes[numbers[0]]
    if any(each.casefold() in label_map for each in classes):
        return _renamed(name, label_map), None
    return label, name


def with_one_label(example: Example) -> Example:
    """Unwrap a list of one label, as annotation tools write it. An empty list is no label."""
    labels: Any = example.label
    if not isinstance(labels, list) or len(labels) > 1 or any(isinstance(e, dict) for e in labels):
        return example
    return replace(example, label=labels[0] if labels else None, label_name=None)


def resolve_minus_one(examples: Iterator[Example], look_ahead: int | None) -> Iterator[Example]:
    """Treat the label -1 as no label, unless the other labels show it to be a class or a score.

    To decide, it reads up to `look_ahead` rows after the first -1, or all of them for None.
    """
    kinds: set[str | None] = set()
    for example in examples:
        kinds.add(_kind_of(example.label))
        if "-1" in kinds:
            break
        yield example
    else:
        return
    waiting = RowFile()
    for each in chain([example], islice(examples, look_ahead)):
        kinds.add(_kind_of(each.label))
        waiting.append(each)
    kinds -= {"-1", None}
    rest: Iterable[Example] = chain(waiting, examples)
    if kinds in ({"0"}, {"0", "1"}):
        log.warning(
            "Reading the label -1 as a class, as in -1, 0 and 1. If it marks a row without a "
            "label, add --label-map=-1= (with nothing after the sign)."
        )
    elif "score" not in kinds and kinds != {"1"}:
        log.warning("Reading the label -1 as no label. If it is a class, add --label-map=-1=-1.")
        rest = (
            replace(each, label=None, ignored_label=each.label)
            if not isinstance(each.label, list) and _kind_of(each.label) == "-1"
            else each
            for each in rest
        )
    yield from rest


def _kind_of(label: Label | None) -> str | None:
    """Return "-1", "0", "1", "score" for any other fraction or negative number, or "class"."""
    number = as_number(label)
    if number is None:
        return None if label is None else "class"
    if number in (-1, 0, 1):
        return str(int(number))
    return "score" if number < 0 or not number.is_integer() else "class"


def resolve_choice_labels(examples: Iterator[Example], given: str | None) -> Iterator[Example]:
    """Read all labels beside choices in the way that is `given`, or that fits the most rows."""
    for first in examples:
        if _choices_named(first):
            break
        yield first
    else:
        return
    waiting, fitting, ambiguous = RowFile(), Counter[str | None](), None
    for example in chain([first], islice(examples, 0 if given else _ROWS_SEARCHED)):
        waiting.append(example)
        named = _choices_named(example)
        fitting.update([None, *named] if named else ())
        if _TEXT in named and named.get(_INDEX, named[_TEXT]) != named[_TEXT]:
            ambiguous = ambiguous or example
    counts_from_one = fitting[_FROM_ONE] == fitting[None]
    ways = (_KEY, _TEXT, _INDEX, _FROM_ONE) if counts_from_one else (_KEY, _TEXT, _INDEX)
    way = given or max(ways, key=fitting.__getitem__)
    if not given and ambiguous and way == _TEXT and fitting[_TEXT] == fitting[_INDEX]:
        way = _way_by_type(ambiguous)
    if way == _FROM_ONE:
        log.warning(
            "Reading the labels as places among the choices that count from 1, since none is 0 "
            "and some reach the last. If they count from 0, add --choice-labels index."
        )
    yield from (_read_as(way, example) for example in chain(waiting, examples))


def _choices_named(example: Example) -> dict[str, str]:
    """Return the choice that the label names, for each way in which it names one."""
    if example.label is None or isinstance(example.label, list) or not example.column(CHOICES):
        return {}
    try:
        choices, cell = choices_in(example), choices_cell(example)
    except InputError:
        return {}
    keys = cell.get("label") if isinstance(cell, dict) else None
    ways = {
        _KEY: keys if isinstance(keys, list) else [],  # ARC's are A to D, or 1 to 4.
        _TEXT: choices,
        _INDEX: range(len(choices)),
        _FROM_ONE: range(1, len(choices) + 1),
    }
    return {
        way: choice
        for way, names in ways.items()
        for name, choice in zip(names, choices, strict=False)
        if normalize("NFKC", str(name)).strip() == normalize("NFKC", str(example.label))
    }


def _way_by_type(example: Example) -> str:
    """Take a number beside string choices for an index. A table's cells have no types to tell."""
    cell = example.column(CHOICES)
    if is_strings(cell.get("text") if isinstance(cell, dict) else cell):
        return _TEXT if isinstance(example.label, str) else _INDEX
    named = _choices_named(example)
    raise InputError(
        f"The label {example.label} of row {example.id} could be the answer {named[_TEXT]!r}, or "
        f"the place from 0 of {named[_INDEX]!r}. Add --choice-labels text or --choice-labels index."
    )


def _read_as(way: str, example: Example) -> Example:
    """Make the label name the right choice. One that already does so is left as it is."""
    named = _choices_named(example)
    if way not in named:
        if not (named and any(map(is_number, choices_in(example)))):
            return example
        problem = (
            f"The label {example.label} does not name one of the row's choices in the way that "
            "the other rows' labels do. Correct it."
        )
        return replace(example, problem=problem)
    with suppress(InputError):
        if choice_named(choices_in(example), example.label) == named[way]:
            return example
    if way in (_TEXT, _INDEX):
        return replace(example, label=named[way] if way == _TEXT else int(str(example.label)))
    return replace(example, label_name=named[way])
