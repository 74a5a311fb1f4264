"""Reorder a row's choices, tools, passages or examples, and keep its label right."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from string import ascii_uppercase
from typing import Any

from seqfool.commands.augment.rows import Cells, EditableRow
from seqfool.core.conversation import ORDER, reordered
from seqfool.core.errors import InputError
from seqfool.core.example import CHOICES, choice_named, choices_cell, choices_in
from seqfool.core.inputs import Input
from seqfool.core.rewrites import Pairs
from seqfool.data.cells import as_list, is_a_call, is_number


class RowLists:
    """Hold the lists of a row whose order no other column depends on."""

    def __init__(self, row: EditableRow) -> None:
        self._row, example = row, row.example
        lists = {name: cell for name, cell in row.cells.items() if isinstance(cell, list)}
        if any(map(is_a_call, as_list(example.label))):
            lists.pop(row.names["label"], None)
        # A list of the same length may have a value for each item, and a number may be a place.
        lengths = [len(cell) for name, cell in lists.items() if name not in _of_turns(row)]
        self._lists = {
            name: cell
            for name, cell in lists.items()
            if lengths.count(len(cell)) == 1 and name != CHOICES and not is_number(example.label)
        }
        with suppress(InputError):
            if CHOICES in row.cells and row.names.get("label") in row.cells:
                choices = choices_in(example)
                self._right = choices.index(
                    choice_named(choices, example.label_name or example.label)
                )
                if lengths.count(len(choices)) == (CHOICES in lists):
                    self._lists[CHOICES] = choices

    def offered_in(self, strings: Input) -> Input:
        return strings.with_lists(self._lists)

    def can_follow(self, renames: Pairs) -> bool:
        """Tell whether the label follows options that move, as a letter does and a place not."""
        markers = [old for old, _ in renames if len(old) == 1]
        return not (markers and markers[0].isalpha() and is_number(self._row.example.label))

    def reorder(self, cells: Cells, field: str, order: str) -> None:
        name = field.removesuffix(ORDER)
        if name != CHOICES:
            cells[name] = reordered(cells[name], order)
            return
        given = choices_cell(replace(self._row.example, columns=cells))
        choices = self._lists[CHOICES]
        label, keys = self._row.names["label"], None
        new: Any
        if isinstance(given, dict):  # ARC's letters stay in their order.
            new, keys = given | {"text": reordered(given["text"], order)}, given.get("label")
        else:
            new = reordered(given, order) if isinstance(given, list) else reordered(choices, order)
        cells[name] = json.dumps(new, ensure_ascii=False) if isinstance(cells[name], str) else new
        place = reordered(range(len(choices)), order).index(self._right)
        cells[label] = _moved(cells[label], choices, keys, self._right, place)


def _of_turns(row: EditableRow) -> set[Any]:
    return {piece.place[0] for pieces in row.pieces.values() for piece in pieces}


def _moved(label: Any, choices: Sequence[str], keys: Any, old: int, new: int) -> Any:
    """Return the label for the right choice's new place, in the form that it had."""
    count = len(choices)
    texts = choices if isinstance(label, str) else ()  # A number is first taken for a place.
    forms = (keys or (), texts, range(count), range(1, count + 1), choices, ascii_uppercase)
    for form in (*forms, ascii_uppercase.lower()):
        if old < len(form) and str(form[old]) == str(label).strip():
            return label if form is choices else type(label)(form[new])
    return choices[old]
