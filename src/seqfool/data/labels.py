"""Renaming labels, and telling a class named -1 from a row without a label.

Examples set aside in a temporary file, so that memory stays flat.
"""

import json
import logging
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from tempfile import SpooledTemporaryFile
from typing import Any

from seqfool.core.example import Example, Label
from seqfool.data.cells import is_number

BYTES_IN_MEMORY = 1 << 20


class RowFile:
    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, example: Example) -> None:
        self._file.write(json.dumps(vars(example)).encode() + b"\n")

    def __iter__(self) -> Iterator[Example]:
        self._file.seek(0)
        for line in self._file:
            yield Example(**json.loads(line))


log = logging.getLogger("seqfool.data")


def renamed(label: Label | None, label_map: Mapping[str, str]) -> Label | None:
    if label is None or not label_map:
        return label
    if isinstance(label, list):
        items = (_renamed_item(item, label_map) for item in label)
        return [item for item in items if item is not None]
    key = str(label).casefold()
    if key not in label_map and _number(label) == -1:
        key = "-1"
    return (label_map[key] or None) if key in label_map else label


def renamed_with_name(
    label: Label | None, classes: Sequence[str], label_map: Mapping[str, str]
) -> tuple[Label | None, str | list[str] | None]:
    """The label, and its name among `classes`. A map may rename either, and then has the say."""
    numbers: list[Any] = label if isinstance(label, list) else [label]
    if not classes or not all(isinstance(n, int) and 0 <= n < len(classes) for n in numbers):
        return renamed(label, label_map), None
    name: Any = [classes[n] for n in numbers] if isinstance(label, list) else classes[numbers[0]]
    if any(str(number) in label_map for number in range(len(classes))):
        return renamed(label, label_map), None
    if any(each.casefold() in label_map for each in classes):
        return renamed(name, label_map), None
    return label, name


def _renamed_item(item: Any, label_map: Mapping[str, str]) -> Any:
    if not isinstance(item, dict):
        return renamed(item, label_map)
    if "label" not in item:
        return item
    label = renamed(item["label"], label_map)
    return None if label is None else {**item, "label": label}


def _number(label: object) -> float | None:
    return float(str(label).replace(",", ".")) if is_number(label) else None


def names_minus_one(label_map: Mapping[str, str]) -> bool:
    return any(_number(label) == -1 for label in (*label_map, *label_map.values()))


def settle_minus_one(examples: Iterator[Example], look_ahead: int | None) -> Iterator[Example]:
    """Treat the label -1 as no label, unless the other labels show it to be a class or a score.

    To decide, up to `look_ahead` rows after the first -1 are read. None reads them all.
    """
    others = _OtherLabels()
    for example in examples:
        if _number(example.label) == -1:
            break
        others.add(example.label)
        yield example
    else:
        return
    waiting = RowFile()
    for each in chain([example], islice(examples, look_ahead)):
        others.add(each.label)
        waiting.append(each)
    rest = chain(waiting, examples)
    if others.are_scores or others.classes == {1}:
        yield from rest
    elif others.classes and others.classes <= {0, 1}:
        log.warning(
            "Reading the label -1 as a class, as in -1, 0 and 1. If it marks a row without a "
            "label, add --label-map=-1= (with nothing after the sign)."
        )
        yield from rest
    else:
        log.warning("Reading the label -1 as no label. If it is a class, add --label-map=-1=-1.")
        yield from map(_without_minus_one, rest)


def _without_minus_one(example: Example) -> Example:
    if isinstance(example.label, list) or _number(example.label) != -1:
        return example
    return replace(example, label=None, ignored_label=example.label)


class _OtherLabels:
    """What the labels other than -1 are like."""

    def __init__(self) -> None:
        self.are_scores = False
        self.classes: set[int] = set()
        """0, 1, and 2 for any other class."""

    def add(self, label: Label | None) -> None:
        number = _number(label)
        if label is None or number == -1:
            return
        if number is not None and (number < 0 or not number.is_integer()):
            self.are_scores = True
        else:
            self.classes.add(int(number) if number is not None and number < 2 else 2)
