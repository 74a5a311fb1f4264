"""What the reader of each format gives, before its rows become examples."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from seqfool.core.errors import InputError
from seqfool.data.columns import Columns, listed


@dataclass(frozen=True)
class Fields:
    """A row of a table. Unlike a mapping's keys, its names may repeat."""

    names: Sequence[Any]
    values: Sequence[Any]
    made_from: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The source columns of each field that the reader built, such as {"text": ["tokens"]}."""
    roles: Mapping[str, str] = field(default_factory=dict)
    """From role to name, where the row's layout or an expression has decided it."""
    added: Sequence[str] = ()
    """The names that are expressions, and no columns of the row."""
    layout: str | None = None
    """The name of the preset that applied."""
    original: Mapping[Any, Any] | None = None
    """The row as it was given, if the fields were taken from inside it."""


@dataclass(frozen=True)
class Unreadable:
    problem: str
    start: str = ""
    """The start of the row, so that the user can recognise it."""


@dataclass
class Contents:
    kind: str
    """The format's name, such as "CSV"."""
    rows: Iterable[Any]
    """Strings, mappings, `Fields` or `Unreadable`s."""
    columns: Columns
    details: list[str] = field(default_factory=list)
    """What else was decided about the file, such as "header on line 3"."""
    names: Sequence[Any] | None = None
    """The columns' names, where every row has the same ones."""


def choose_part(what: str, parts: Sequence[str], likely: Sequence[str], part: str | None) -> str:
    """The sheet, split or key that the user named, or else the only likely one."""
    if part is not None:
        if part not in parts:
            remedy = f"Give --part one of {listed(parts)}" if parts else "Leave out --part"
            raise InputError(f"There is no {what} {part!r}. {remedy}.")
        return part
    if len(likely) > 1:
        raise InputError(f"The {what}s {listed(likely)} each hold rows. Choose one with --part.")
    if not likely:
        raise InputError(f"No {what} holds any rows. Give at least one text.")
    return likely[0]
