"""Declare an option once, for Python, `help()`, the command line and `--config`.

A group of options is a TypedDict, so that an editor completes its names. Each field is annotated
with an `Option`, and its type holds its limits, which Pydantic checks:

    copies: Annotated[Count, Option("Copies of each row.", default=1)]

The help is for `--help`, so it is short. A docstring under the field, or under the alias that it
uses, adds details to the manual's reference. It is Markdown.
"""

import math
import os
import re
import reprlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin

from annotated_types import Ge, Gt, Interval, Predicate

from seqfool.core.errors import InputError

Group = TypeVar("Group")


@dataclass(eq=False)
class Option:
    help: str
    """The default is appended to the help, unless the help mentions it."""
    metavar: str | None = None
    """The usual metavar is N for a whole number, X for another, FILE for a path, or else NAME."""
    default: object = None
    """A `bool` without a default is False."""
    _: KW_ONLY
    section: str | None = None
    """`--help-all` and `help()` show the option under this heading. See `section`."""
    flags: tuple[str, ...] = ()
    """Give these if the option is not just spelt as its name with dashes."""
    repeatable: bool = False
    python_only: bool = False
    may_name_code: bool = False
    """A value of the form `package.module:name` is imported, so a stored run must not set it."""
    stored: bool = False
    """`--config` takes it from a run's settings, although no shared group declares it."""
    only_for: str = "another kind of model"
    """A model that cannot honour an option of loading says that it is for this."""
    type: Any = None
    """`declared_in` sets this to the whole annotation, and sets `required` too."""
    required: bool = False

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


def section(heading: str) -> Callable[[Group], Group]:
    """Put a group's options under a heading, which they keep in any other group."""

    def mark(group: Group) -> Group:
        for part in parts_of(*group.__annotations__.values()):
            if isinstance(part, Option):
                part.section = part.section or heading
        return group

    return mark


def parts_of(*annotations: Any) -> Iterator[Any]:
    """Yield the members of unions, and whatever they are annotated with."""
    for annotation in annotations:
        if get_origin(annotation) in (Annotated, Union, UnionType):
            yield from parts_of(*get_args(annotation))
        else:
            yield annotation


@cache
def declared_in(group: Any) -> dict[str, Option]:
    """Return the options of a group by name, with all that their types imply."""
    found = {}
    for name, annotation in group.__annotations__.items():
        required = name in group.__required_keys__
        kind = get_args(annotation)[0] if required else annotation
        option = found[name] = replace(get_args(kind)[-1], type=kind, required=required)
        if option.repeatable:
            option.help += " Repeatable."
        if option.default not in (None, "", ()) and "default" not in option.help.lower():
            option.help += f" Default: {'yes' if option.default is True else option.default}."
        if get_args(kind)[0] is bool:
            option.default = bool(option.default)
        usual = "FILE" if os.PathLike[str] in parts_of(kind) else "NAME"
        metavars = {bool: None, int: "N", float: "X"}
        option.metavar = option.metavar or metavars.get(option.scalar, usual)
    return found


def picked(group: type[Group], given: Mapping[str, object]) -> Group:
    """Return every option of `group`, with its default where `given` has None or nothing."""
    values = {
        name: option.default if (value := given.get(name)) is None else value
        for name, option in declared_in(cast(type, group)).items()
    }
    return cast(Group, values)


def chosen(group: type, given: Mapping[str, object]) -> list[str]:
    """Return the names of the options of `group` that `given` sets to other than their default."""
    return [
        name
        for name, option in declared_in(group).items()
        if given.get(name) not in (None, option.default) and given[name] is not False
    ]


def checked(group: type[Group], given: Mapping[str, Any]) -> Group:
    """Validate the values that were given, and return them with the defaults of the others."""
    values = dict(given)
    for name, option in declared_in(cast(type, group)).items():
        if (value := given.get(name)) is not None and option.has_limits:
            if type(value).__module__ == "numpy":  # JSON cannot store NumPy's types.
                value = values[name] = value.tolist()
            validate(flag(name), int(value) if isinstance(value, bool) else value, option.type)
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
    from pydantic import ValidationError  # This would slow down `--help`.

    try:
        _adapter(annotation).validate_python(value, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        context = first.get("ctx", {})
        if "error" in context:
            raise InputError(f"{name} {context['error']}.") from None
        expected = next((part for part in parts_of(annotation) if isinstance(part, str)), None)
        expected = expected or _EXPECTED.get(first["type"], "of another type").format(**context)
        raise InputError(f"{name} must be {expected}, not {reprlib.repr(value)}.") from None


@cache
def _adapter(annotation: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(annotation)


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
