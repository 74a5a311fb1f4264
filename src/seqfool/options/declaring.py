"""Declaring an option once, for Python, `help()`, the command line and `--config`.

A group of options is a TypedDict, and each field is annotated with an `Option`. An editor
completes the names from the TypedDict. Everything else reads them through `declared_in`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, TypeVar, cast, get_args

from seqfool.options.checks import Check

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
