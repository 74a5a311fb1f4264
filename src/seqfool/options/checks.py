"""Checks of an option's value. Each is given the option's name, and refuses with the remedy."""

import math
import os
import re
from collections.abc import Callable, Collection
from typing import Any

from seqfool.core.errors import InputError
from seqfool.options.values import strings_in

Check = Callable[[str, Any], None]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def require_choice(what: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"Unknown {what} {value!r}. Choose from: {', '.join(choices)}.")


def one_of(*choices: str) -> Check:
    return lambda name, value: require_choice(name.replace("_", " "), value, choices)


def count(least: int = 1, most: float = math.inf) -> Check:
    def check(name: str, value: Any) -> None:
        if not isinstance(value, int) or value < least:
            raise InputError(
                f"{flag(name)} must be a whole number of at least {least}, not {value!r}."
            )
        if value > most:
            raise InputError(f"{flag(name)} can be at most {most:,}.")

    return check


def whole_number(name: str, value: Any) -> None:
    if not isinstance(value, int):
        raise InputError(f"{flag(name)} must be a whole number, not {value!r}.")


def above(least: float, most: float = math.inf) -> Check:
    def check(name: str, value: Any) -> None:
        if not (isinstance(value, int | float) and least < value <= most and math.isfinite(value)):
            limit = f" and at most {most}" if math.isfinite(most) else ""
            raise InputError(f"{flag(name)} must be a number above {least}{limit}, not {value!r}.")

    return check


def within(least: float, most: float) -> Check:
    def check(name: str, value: Any) -> None:
        if not (isinstance(value, int | float) and least <= value <= most):
            raise InputError(
                f"{flag(name)} must be a number from {least} to {most}, not {value!r}."
            )

    return check


def fraction(ends_allowed: bool = True) -> Check:
    def check(name: str, value: Any) -> None:
        is_number = isinstance(value, int | float)
        if not (is_number and (0 < value < 1 or (ends_allowed and value in (0, 1)))):
            raise InputError(f"{flag(name)} must be a fraction between 0 and 1, not {value!r}.")

    return check


def not_blank(name: str, value: Any) -> None:
    if not str(value).strip():
        raise InputError(f"{flag(name)} is blank. Give it some text, or leave it out.")


def name_or_path(name: str, value: Any) -> None:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{flag(name)} is a name or a path, not a {type(value).__name__}.")


def patterns(name: str, value: Any) -> None:
    for pattern in strings_in(value):
        try:
            re.compile(pattern)
        except re.error as error:
            raise InputError(
                f"{flag(name)} {pattern!r} is not a regular expression: {error}."
            ) from error
