"""Declare an option once, for Python, `help()`, the command line and `--config`.

A group of options is a TypedDict, so that an editor completes its names. Each field is annotated
with an `Option`, and its type holds its limits, which Pydantic checks:

    copies: Annotated[Count, Option("Copies of each row. Default: 1.", metavar="N", default=1)]
"""

import math
import os
import re
import reprlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, cast, get_args, get_origin

from annotated_types import Ge, Gt, Interval, Predicate

from seqfool.core.errors import InputError

Group = TypeVar("Group")


@dataclass(frozen=True)
class Option:
    help: str
    section: str | None = None
    """This is its heading in `--help-all` and `help()`."""
    metavar: str | None = None
    default: object = None
    flags: tuple[str, ...] = ()
    """Give these if the option is not just spelt as its name with dashes."""
    repeatable: bool = False
    python_only: bool = False
    may_name_code: bool = False
    """A value of the form `package.module:name` is imported, so a stored run must not set it."""
    stored: bool = False
    """`--config` takes it from a run's settings, although no shared group declares it."""
    check: Callable[[str, Any], None] | None = None


class Declared(NamedTuple):
    type: Any
    """This is the whole annotation, with its limits."""
    option: Option
    required: bool

    @property
    def scalar(self) -> Any:
        """Return the type in which the option is written in a file or on the command line."""
        first = next(parts_of(self.type))
        return first if first in (bool, int, float) else str

    @property
    def has_limits(self) -> bool:
        """Say whether values are validated. The others may be any object of the user's."""
        return self.scalar in (int, float) or any(
            isinstance(part, str) or get_origin(part) is Literal for part in parts_of(self.type)
        )


def parts_of(annotation: Any) -> Iterator[Any]:
    """Yield the members of a union, and whatever they are annotated with."""
    if get_origin(annotation) in (Annotated, Union, UnionType):
        for each in get_args(annotation):
            yield from parts_of(each)
    else:
        yield annotation


@cache
def declared_in(group: type) -> dict[str, Declared]:
    """Return the options of a group, by name."""
    found = {}
    for name, annotation in group.__annotations__.items():
        required = name in cast(Any, group).__required_keys__
        kind = get_args(annotation)[0] if required else annotation
        found[name] = Declared(kind, get_args(kind)[-1], required)
    return found


def picked(group: type[Group], given: Mapping[str, object]) -> Group:
    """Return every option of `group`, with its default where `given` has None or nothing."""
    values = {
        name: declared.option.default if given.get(name) is None else given[name]
        for name, declared in declared_in(cast(type, group)).items()
    }
    return cast(Group, values)


def chosen(group: type, given: Mapping[str, object]) -> list[str]:
    """Return the names of the options of `group` that `given` sets to other than their default."""
    return [
        name
        for name, declared in declared_in(group).items()
        if given.get(name) not in (None, declared.option.default) and given[name] is not False
    ]


def checked(group: type[Group], given: Mapping[str, Any]) -> Group:
    """Validate the values that were given, and return them with the defaults of the others."""
    values = dict(given)
    for name, declared in declared_in(cast(type, group)).items():
        value = given.get(name)
        if value is not None and declared.has_limits:
            if type(value).__module__ == "numpy":  # JSON cannot store NumPy's types.
                value = values[name] = value.tolist()
            validate(flag(name), int(value) if isinstance(value, bool) else value, declared.type)
        if value is not None and declared.option.check:
            declared.option.check(name, value)
    return picked(group, values)


_EXPECTED = {
    "bool_type": "true or false",
    "int_type": "a whole number",
    "float_type": "a number",
    "string_type": "text in quotes",
    "literal_error": "{expected}",
    "greater_than": "above {gt:g}",
    "greater_than_equal": "at least {ge:,}",
    "predicate_failed": "finite",
    "less_than_equal": "at most {le:,g}",
}


def validate(name: str, value: object, annotation: Any) -> None:
    """Raise an `InputError` that says what `name` must be, unless `value` fits `annotation`.

    Nothing is converted, since runs store and compare their options as they were given. A string
    in the annotation says what is expected; without one, Pydantic's error does.
    """
    from pydantic import TypeAdapter, ValidationError  # This would slow down `--help`.

    try:
        TypeAdapter(annotation).validate_python(value, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        context = first.get("ctx", {})
        if "error" in context:
            raise InputError(f"{name} {context['error']}.") from None
        expected = next((part for part in parts_of(annotation) if isinstance(part, str)), None)
        expected = expected or _EXPECTED.get(first["type"], "of another type").format(**context)
        raise InputError(f"{name} must be {expected}, not {reprlib.repr(value)}.") from None


def _compiles(patterns: Any) -> bool:
    for pattern in strings_in(patterns):
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"{pattern!r} is not a regular expression: {error}") from error
    return True


_T = TypeVar("_T")

Count = Annotated[int, Ge(1)]
Positive = Annotated[float, Gt(0), Predicate(math.isfinite)]
Fraction = Annotated[float, Interval(ge=0, le=1), "a fraction between 0 and 1"]
OpenFraction = Annotated[float, Interval(gt=0, lt=1), "a fraction between 0 and 1"]
NameOrPath = Annotated[str | os.PathLike[str], "a name or a path"]
NotBlank = Annotated[_T, Predicate(lambda value: bool(str(value).strip())), "some text"]
Regex = Annotated[_T, Predicate(_compiles), "a regular expression"]


def require_choice(what: str, value: object, choices: Collection[str]) -> None:
    """Refuse a name that is not in a table, where a `Literal` cannot list the table."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"Unknown {what} {value!r}. Choose from: {', '.join(choices)}.")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def listed(given: object) -> list[Any]:
    """Return a list, from one item or from several. Strings are split at commas."""
    if given is None:
        return []
    items = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    found: list[Any] = []
    for item in items:
        found += [name.strip() for name in item.split(",")] if isinstance(item, str) else [item]
    return found


def strings_in(given: str | os.PathLike[str] | Iterable[str] | None) -> tuple[str, ...]:
    """Return a tuple, from one string or from several. Commas are kept."""
    return (os.fspath(given),) if isinstance(given, str | os.PathLike) else tuple(given or ())


def one_of(*choices: str) -> Callable[[str, Any], None]:
    return lambda name, value: require_choice(name.replace("_", " "), value, choices)


def count(most: int) -> Callable[[str, Any], None]:
    return lambda name, value: validate(flag(name), value, Annotated[int, Interval(ge=1, le=most)])


def fraction(ends_allowed: bool) -> Callable[[str, Any], None]:
    return lambda name, value: validate(
        flag(name), value, Fraction if ends_allowed else OpenFraction
    )
