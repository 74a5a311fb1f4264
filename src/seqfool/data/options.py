"""The options say how to read rows. A format's reader takes a `Request` and returns `Contents`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from annotated_types import Predicate

from seqfool.core.errors import InputError
from seqfool.data.columns import ROLES, Columns, listed
from seqfool.options.declaring import Option
from seqfool.options.shared import FormatOptions

_ByRole = Annotated[
    Mapping[str, Any], Predicate(set(ROLES).issuperset), f"a dict with keys among {listed(ROLES)}"
]


class ReadOptions(FormatOptions, total=False):
    columns: Annotated[
        _ByRole | None,
        Option(
            "Which column holds the text, pair, label, reference or target. Each is mapped to a "
            'name, a number from 1, a JMESPath expression, or "none". By default the usual names '
            "are looked for."
        ),
    ]
    label_map: Annotated[
        Mapping[Any, Any] | None,
        Option("From the data's labels to the model's. A label mapped to None is dropped."),
    ]


@dataclass
class Request:
    """Hold the options while one source is read. The defaults suit a corpus or a word list."""

    columns: Columns = field(default_factory=Columns)
    format: str | None = None
    encoding: str | None = None
    header: bool = True
    part: str | None = None
    """`choose_part` takes it away, so one that is left over did not apply to the source."""
    choice_labels: str | None = None
    answers_file: Any = None
    name: str = ""
    """Messages call the file by it. It is empty for rows from Python."""
    id_names: Sequence[str] = ()
    """A corpus's column of ids may have these names. The first that is there counts."""
    is_described: bool = True
    description: str | None = None
    """The description says what was read, once the first rows have been."""

    def choose_part(self, what: str, parts: Sequence[str], likely: Sequence[str]) -> str:
        """Return the sheet, split or key that the user named, or else the only likely one."""
        part, self.part = self.part, None
        if part is not None:
            if part not in parts:
                remedy = f"Give --part one of {listed(parts)}" if parts else "Leave out --part"
                raise InputError(f"There is no {what} {part!r}. {remedy}.")
            return part
        if len(likely) > 1:
            raise InputError(
                f"The {what}s {listed(likely)} each hold rows. Choose one with --part."
            )
        if not likely:
            raise InputError(f"No {what} holds any rows. Give at least one text.")
        return likely[0]


@dataclass(frozen=True)
class Unreadable:
    problem: str
    start: str = ""
    """The user can recognise the row by this start of it."""


@dataclass
class Contents:
    kind: str
    """The description calls the format by this name, such as "CSV"."""
    rows: Iterable[Any]
    """A row is a string, a list, a mapping, `Fields` or `Unreadable`."""
    details: list[str] = field(default_factory=list)
    """The details say what else was found out about the file, such as "header on line 3"."""
    names: Sequence[Any] | None = None
    """The columns' names are given only if every row has the same ones."""
