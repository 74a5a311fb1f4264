"""Edits to the fields of an input."""

from collections.abc import Iterable
from typing import NamedTuple

MAIN_FIELD, PAIR_FIELD = "text", "pair"


class Edit(NamedTuple):
    """Replace the code points from `start` up to `end` of a field with `replacement`."""

    field: str
    start: int
    end: int
    replacement: str

    @property
    def growth(self) -> int:
        return len(self.replacement) - (self.end - self.start)


def place_of(edit: Edit) -> tuple[bool, str, int, int]:
    """The key of reading order: the main field first."""
    return edit.field != MAIN_FIELD, edit.field, edit.start, edit.end


def in_order(edits: Iterable[Edit]) -> tuple[Edit, ...]:
    """In reading order. Insertions at one point keep the order in which they were given."""
    return tuple(sorted(edits, key=place_of))


def apply_edits(text: str, edits: Iterable[Edit], field: str = MAIN_FIELD) -> str:
    """Apply those of `edits` that are in `field`. They must be in order and must not overlap."""
    pieces, done = [], 0
    for edit in edits:
        if edit.field == field:
            pieces += [text[done : edit.start], edit.replacement]
            done = edit.end
    return "".join(pieces) + text[done:]


def offset_after(edits: Iterable[Edit], field: str, offset: int) -> int:
    """Where an offset into the original lies once `edits` are applied."""
    return offset + sum(e.growth for e in edits if e.field == field and e.end <= offset)
