"""An example is one row of input. Its label may name one of its choices, or mark spans in it."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from string import ascii_lowercase
from typing import Any, NotRequired, TypedDict

from seqfool.core.errors import InputError
from seqfool.core.words import is_unspaced

MAX_CHARACTERS = 100_000
ENTITY_TYPES = "entity_types"
"""This column lists the types, or tags, that the data marks anywhere."""
WORKED_SOLUTION = "####"
"""A job's columns have this name among them if its answers end as GSM8K's do, in `#### 18`."""
IS_IMPOSSIBLE = "is_impossible"
"""Where a row has this column of SQuAD 2, true or false, a model may give no answer."""


class LabelledSpan(TypedDict):
    """The characters from `start` to `end` are an entity in the text, or an answer in the pair."""

    start: int
    end: int
    text: NotRequired[str]
    label: NotRequired[str]


SingleLabel = str | int | float
Label = SingleLabel | list[SingleLabel] | list[LabelledSpan]


def id_from(cell: object) -> str:
    """Return an id as a string. Spreadsheets and pandas write the id 1 as 1.0."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


@dataclass(frozen=True)
class Example:
    """An example is one row, as it was read.

    Attributes:
        id, text, pair, label, reference, target: Its number from 0, and the columns in those roles.
        columns: Every column of the row by its name, as a value that JSON can hold.
        problem: Why the row could not be read, if it could not.
    """

    id: int
    text: str
    pair: str | None = None
    label: Label | None = None
    reference: str | None = None
    target: str | None = None
    problem: str | None = None
    columns: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    sources: dict[str, str] = field(default_factory=dict, repr=False, compare=False)
    """Each role maps to the name of its column, as in {"text": "review"}."""
    ignored_label: SingleLabel | None = field(default=None, repr=False, compare=False)
    """A -1 in the data is kept here, where it was read as no label."""
    label_name: str | list[str] | None = field(default=None, repr=False, compare=False)
    """The data gives this name to a label that is a number, or these to a list of them."""
    original: dict[str, Any] | None = field(default=None, repr=False, compare=False)
    """The row is kept as it was given, if its text or its columns were taken from inside it."""

    def column(self, name: str) -> Any:
        """Return the value of the column that has this name in any letter case, or None."""
        if name in self.columns:
            return self.columns[name]
        for own, cell in self.columns.items():
            if own.lower() == name:
                return cell
        return None

    def threshold(self, name: str, default: float) -> float:
        """Return the number in a column that says how near a right answer must be."""
        if (cell := self.column(name)) in (None, ""):
            return default
        with suppress(TypeError, ValueError, OverflowError):
            if 0 <= float(cell) < math.inf:
                return float(cell)
        raise InputError(f"The row's {name} is {cell!r:.40}. Give a number of 0 or more.")

    def unlabelled(self) -> "Example":
        """Return a copy with only what the model reads."""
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


CHOICES = "choices"


def choices_cell(example: Example) -> Any:
    """Return the row's `choices`, parsed if a table's cell holds them as JSON."""
    given = example.column(CHOICES)
    if isinstance(given, str):
        with suppress(ValueError, RecursionError):
            return json.loads(given)
    return given


def choices_in(example: Example) -> list[str]:
    """Read the choices from a list, ARC's {"text": [...]}, or a cell of JSON or with commas."""
    given = choices_cell(example)
    if isinstance(given, dict):
        given = given.get("text")
    if isinstance(given, str):
        given = [each.strip() for each in given.split(",")]
    if not isinstance(given, list):
        raise InputError("This row has no list of choices. Give it one, or give --choices.")
    choices = [str(each) for each in given]
    if len(choices) < 2 or len(set(choices)) < len(choices) or not all(map(str.strip, choices)):
        raise InputError("A row's choices must be two or more different answers.")
    return choices


def choice_named(choices: Sequence[str], label: object) -> str:
    """Return the choice that a label names: by its text, its number from 0, or its letter.

    A label that is a number in the data, and not a string, is first taken for a place in the list.
    """
    if isinstance(label, int) and 0 <= label < len(choices):
        return choices[label]
    given = str(label).strip().casefold()
    by_name = {
        **dict(zip(ascii_lowercase, choices, strict=False)),
        **{str(number): choice for number, choice in enumerate(choices)},
        **dict(zip(("false", "true"), choices, strict=False)),
        **{choice.strip().casefold(): choice for choice in choices},
    }
    if label in choices:
        return str(label)
    if given not in by_name:
        listed = ", ".join(f"{choice} ({number})" for number, choice in enumerate(choices[:20]))
        raise InputError(f"The label {label!r} is none of the choices: {listed}.")
    return by_name[given]


PREFIXED_TAG = re.compile(r"([BIESLUM])-(.+)")
"""This pattern matches the tags of the IOB1, IOB2, BIOES and BILOU schemes."""


def place_tokens(tokens: Sequence[str], written: str | None = None) -> tuple[str, list[int]]:
    """Return the text and where each token starts. `written` is kept if it spells the tokens."""
    if written is not None and "".join(written.split()) == "".join(tokens):
        starts, end = [], 0
        for token in tokens:
            starts.append(written.find(token, end))
            end = starts[-1] + len(token)
        if -1 not in starts:
            return written, starts
    text, starts = "", []
    for token in tokens:
        if text and not (is_unspaced(text[-1]) or is_unspaced(token[:1])):
            text += " "
        starts.append(len(text))
        text += token
    return text, starts


def spans_of(
    text: str, tokens: Sequence[str], starts: Sequence[int], tags: Sequence[str]
) -> list[LabelledSpan]:
    """Turn tags into spans. One without a prefix, such as a part of speech, spans one token."""
    spans: list[LabelledSpan] = []
    open_label = None
    for token, start, tag in zip(tokens, starts, tags, strict=True):
        if tag in ("O", "_"):
            open_label = None
            continue
        found = PREFIXED_TAG.fullmatch(tag)
        prefix, label = found.groups() if found else (tag if tag in ("B", "I") else "S", tag)
        if tag in ("B", "I"):
            label = "entity"
        first = spans.pop()["start"] if prefix in "IMEL" and label == open_label else start
        end = start + len(token)
        spans.append({"start": first, "end": end, "text": text[first:end], "label": label})
        open_label = label if prefix in "BIM" else None
    return spans
