"""The options that say how to read rows.

What the reader of each format gives, before its rows become examples.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, TypedDict

from seqfool.core.errors import InputError
from seqfool.data.columns import Columns, listed
from seqfool.options.declaring import Option, one_of, require_choice

FORMATS = (
    "txt", "csv", "tsv", "jsonl", "json", "parquet", "arrow", "excel", "conll", "fasttext",
    "label-first",
)  # fmt: skip
ROLES = ("text", "pair", "label", "reference", "target")


def _check_format(name: str, value: Any) -> None:
    if value:  # An empty string leaves the format to be detected.
        require_choice(name, value, FORMATS)


def _check_roles(_name: str, columns: Any) -> None:
    for role in columns or {}:
        require_choice("kind of column", role, ROLES)


class ReadOptions(TypedDict, total=False):
    format: Annotated[
        str | None,
        Option(
            f"One of {', '.join(FORMATS)}. By default it is told from the file's name and content.",
            check=_check_format,
        ),
    ]
    encoding: Annotated[
        str | None,
        Option("The encoding of a text file, such as cp1251. By default it is detected."),
    ]

    columns: Annotated[
        Mapping[str, str | int] | None,
        Option(
            "Which column holds the text, pair, label, reference or target. Each is mapped to a "
            'name, a number from 1, a JMESPath expression, or "none". By default the usual names '
            "are looked for.",
            check=_check_roles,
        ),
    ]
    label_map: Annotated[
        Mapping[Any, Any] | None,
        Option("From the data's labels to the model's. A label mapped to None is dropped."),
    ]
    part: Annotated[
        str | None,
        Option("The sheet of a workbook, split of a folder, or key of a JSON file."),
    ]
    choice_labels: Annotated[
        str | None,
        Option(
            "Whether a label beside a choices column is the answer's text, or its index from 0. "
            "By default the rows decide.",
            check=one_of("text", "index"),
        ),
    ]


class ReadSettings(ReadOptions):
    """`read` takes `header` apart from the options: as in pandas, None there means no header."""

    header: bool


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
