"""Reorder a row's choices, tools, passages or examples, and keep its label right."""

import json
import re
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
from seqfool.core.rewrites import Rewrite, renamed
from seqfool.data.cells import as_list, as_number, is_a_call, is_number
from seqfool.edits.orders import CITED_AS

_A_LETTER = r"(?:\b[B-H]|(?<=\w )A)\b|\bA\b(?! (?!(?:is|and|or)\b)\w)"
_ONLY_LETTERS = re.compile(r"(?:[\WA-H]|and)*")
_A_PLACE = re.compile(
    rf"{_A_LETTER}|\[\d+\]|^\W*([a-h]|[A-H]+)\W*$"
    rf"|(?i:\b({'|'.join(CITED_AS)}) ?(\d|10)\b"
    r"|\b(first|second|third|last) (one|option|choice)\b)"
)
_MARKED = re.compile(r"\W*(\w)(?:\W*|[.)] .*)")
_IS_AN_ID = re.compile(r"(?i)_?(id|idx|index|row)|(q|question|row|example)_?id")
MOST_PLACES = 10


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

    def can_follow(self, field: str) -> bool:
        """Tell whether all that may name an option by its place follows, when `field` is edited.

        The label of a list of choices does. So does a letter of options in the text, in a label or
        in a conversation's last turn.
        """
        row, name = self._row, field.removesuffix(ORDER)
        label, is_in_a_text = row.example.label, not field.endswith(ORDER)
        if row.reply and not is_in_a_text and _may_name_a_place(row.reply):
            return False
        marker = None if is_number(label) else _MARKED.fullmatch(str(label))
        follows = bool(marker) if is_in_a_text else name == CHOICES
        own = {name, *_of_turns(row), *[row.names.get("label")] * follows}
        # A lone letter that is not the label's is no copy of it, and may be a grade.
        others = set(ascii_uppercase) - {marker[1].upper()} if marker and is_in_a_text else ()
        return not any(
            _may_name_a_place(each) and str(each) not in others
            for column, cell in row.cells.items()
            if column not in own and not _IS_AN_ID.fullmatch(column)
            for each in (cell if isinstance(cell, list) else [cell])
        )

    def reply_follows(self, rewrite: Rewrite) -> bool:
        """Tell whether a last turn surely follows. Of two letters, one may be that of a vitamin."""
        reply = self._row.reply or ""
        if any(old in reply.lower() for old, _ in rewrite.alternatives):
            return False
        marker = next((old for old, _ in rewrite.renames if len(old) == 1), None)
        if marker is None:
            return True
        if marker.isupper() and _ONLY_LETTERS.fullmatch(reply):
            blanks = [(each, "?") for each in ascii_uppercase]
            return not re.search("[A-H]", renamed(reply, blanks, has_markers=True))
        lone = _A_LETTER if marker.isupper() else r"\b\d\b" if marker.isdigit() else r"\b[a-h]\b"
        if len(found := re.findall(lone, reply)) != 1:
            return not found
        return renamed(reply, [(found[0], "?")], has_markers=True) != reply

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


def _may_name_a_place(value: Any) -> bool:
    if as_number(value) in range(MOST_PLACES + 1):
        return True
    return isinstance(value, str) and bool(_A_PLACE.search(value))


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
