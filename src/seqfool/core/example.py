"""One row of input."""

from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict

from seqfool.core.errors import InputError

MAX_CHARACTERS = 100_000
ENTITY_TYPES = "entity_types"
"""The column of the types, or tags, that the data marks anywhere."""
IS_IMPOSSIBLE = "is_impossible"
"""SQuAD 2's column. Where a row has it, true or false, a model may give no answer."""


class LabelledSpan(TypedDict):
    """Characters `start` to `end`: an entity in the text, or an answer in the pair."""

    start: int
    end: int
    text: NotRequired[str]
    label: NotRequired[str]


SingleLabel = str | int | float
Label = SingleLabel | list[SingleLabel] | list[LabelledSpan]


def id_from(cell: object) -> str:
    """Spreadsheets and pandas write the id 1 as 1.0."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


@dataclass(frozen=True)
class Example:
    id: int
    text: str
    pair: str | None = None
    label: Label | None = None
    reference: str | None = None
    target: str | None = None
    problem: str | None = None
    """Why the row could not be read, if so."""
    columns: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """Every column of the row by its name, as values that JSON can hold."""
    sources: dict[str, str] = field(default_factory=dict, repr=False, compare=False)
    """The name of the column that has each role, such as {"text": "review"}."""
    ignored_label: SingleLabel | None = field(default=None, repr=False, compare=False)
    """The -1 that stood in the data, where it was read as no label."""
    label_name: str | list[str] | None = field(default=None, repr=False, compare=False)
    """The name that the data gives a label that is a number, or each of a list of them."""
    original: dict[str, Any] | None = field(default=None, repr=False, compare=False)
    """The row as it was given, if its text or its columns were taken from inside it."""

    def column(self, name: str) -> Any:
        """The value of the column that has this name in any letter case, or None."""
        if name in self.columns:
            return self.columns[name]
        return next((cell for own, cell in self.columns.items() if own.lower() == name), None)

    def unlabelled(self) -> "Example":
        """Only what the model reads."""
        return Example(self.id, self.text, self.pair, problem=self.problem, columns=self.columns)

    def check(self) -> None:
        if self.problem:
            raise InputError(self.problem)
        if not self.text.strip():
            raise InputError("The text is empty. Give at least one character that is not a space.")
        for text in (self.text, self.pair or ""):
            if len(text) > MAX_CHARACTERS:
                raise InputError(
                    f"The text has {len(text):,} characters, and the limit is "
                    f"{MAX_CHARACTERS:,}. Split it into shorter rows."
                )
            try:
                text.encode()
            except UnicodeEncodeError as error:
                raise InputError(
                    f"Character {error.start} is not valid Unicode. Save the text as UTF-8."
                ) from error
