"""Whether the labels of multiple-choice rows are the answers, or their places in the list."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from unicodedata import normalize

from seqfool.core.choices import CHOICES, choice_named, choices_cell, choices_in
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.data.cells import is_number
from seqfool.data.row_file import RowFile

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
