"""Declaring an option once, for Python, `help()`, the command line and `--config`.

A group of options is a TypedDict, and each field is annotated with an `Option`. An editor
completes the names from the TypedDict. Everything else reads them through `declared_in`.

Checks of an option's value. Each is given the option's name, and refuses with the remedy.

Options that take one value or several.
"""

import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, TypeVar, cast, get_args

from seqfool.core.errors import InputError


def listed(given: object) -> list[Any]:
    """Parts, functions and names, from one or from a list. Names may be joined by commas."""
    if given is None:
        return []
    items = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    found: list[Any] = []
    for item in items:
        found += [name.strip() for name in item.split(",")] if isinstance(item, str) else [item]
    return found


def strings_in(given: str | os.PathLike[str] | Iterable[str] | None) -> tuple[str, ...]:
    """From one string or from several. Commas are kept."""
    return (os.fspath(given),) if isinstance(given, str | os.PathLike) else tuple(given or ())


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


Group = TypeVar("Group")


@dataclass(frozen=True)
class Option:
    help: str
    panel: str | None = None
    """Its heading in `--help`."""
    metavar: str | None = None
    default: object = None
    flags: tuple[str, ...] = ()
    """Its spellings on the command line, if not just its name with dashes."""
    repeatable: bool = False
    python_only: bool = False
    check: Check | None = None
    may_name_code: bool = False
    """Whether a value of the form `package.module:name` is imported."""


class Declared(NamedTuple):
    type: Any
    option: Option
    required: bool


@cache
def declared_in(group: type) -> dict[str, Declared]:
    """The options of a group, by name."""
    found = {}
    for name, annotation in group.__annotations__.items():
        required = name in cast(Any, group).__required_keys__
        kind, option = get_args(get_args(annotation)[0] if required else annotation)
        found[name] = Declared(kind, option, required)
    return found


def picked(group: type[Group], given: Mapping[str, object]) -> Group:
    """Every option of `group`: its value in `given` or, if that is missing or None, its default."""
    values = {
        name: declared.option.default if given.get(name) is None else given[name]
        for name, declared in declared_in(cast(type, group)).items()
    }
    return cast(Group, values)


def chosen(group: type, given: Mapping[str, object]) -> list[str]:
    """The names of the options of `group` that `given` sets to something but their default."""
    return [
        name
        for name, declared in declared_in(group).items()
        if given.get(name) not in (None, declared.option.default) and given[name] is not False
    ]


def checked(group: type[Group], given: Mapping[str, object]) -> Group:
    """`picked`, once each value that the user gave has passed its option's check."""
    for name, declared in declared_in(cast(type, group)).items():
        if declared.option.check and given.get(name) is not None:
            declared.option.check(name, given[name])
    return picked(group, given)
