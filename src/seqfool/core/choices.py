"""A row's own choices, and the one that its label names."""

import json
from collections.abc import Sequence
from contextlib import suppress
from string import ascii_lowercase
from typing import Any

from seqfool.core.errors import InputError
from seqfool.core.example import Example

CHOICES = "choices"


def choices_cell(example: Example) -> Any:
    """The row's `choices`, parsed if a table's cell holds them as JSON."""
    given = example.column(CHOICES)
    if isinstance(given, str):
        with suppress(ValueError, RecursionError):
            return json.loads(given)
    return given


def choices_in(example: Example) -> list[str]:
    """From a list, ARC's {"text": [...]}, or a table's cell that holds JSON or commas."""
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
    """The choice that a label names: by its text, its number from 0, or its letter.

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
