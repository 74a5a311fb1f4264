"""Reaching into a nested row: by a dotted name, by JMESPath, or by a preset of expressions."""

import re
import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import jmespath
from jmespath.exceptions import JMESPathError

from seqfool.core.choices import CHOICES
from seqfool.core.errors import InputError
from seqfool.data.cells import json_value
from seqfool.data.columns import USUAL_NAMES, is_expression, matching, plain_name

Record = Mapping[Any, Any]
_WHOLE = ("answers", "label", "labels")


class Preset(NamedTuple):
    name: str
    keys: list[str]
    when: str
    columns: dict[str, str]


class Reached(NamedTuple):
    expression: str
    value: Any
    keys: list[str]
    """The row's own columns that the expression reads."""


@cache
def presets() -> list[Preset]:
    written = tomllib.loads((files("seqfool.data") / "presets.toml").read_text("utf-8"))
    return [Preset(**each) for each in written["presets"]]


def flattened(record: Record) -> dict[Any, Any]:
    """Lift the fields of nested records to the top, with names such as `translation.en`."""
    flat: dict[Any, Any] = {}
    for name, value in record.items():
        is_lifted = isinstance(value, Mapping) and plain_name(name) not in _WHOLE
        if not is_lifted or name == CHOICES:
            flat[name] = value
        if is_lifted:
            flat |= {f"{name}.{inner}": each for inner, each in value.items()}
    return flat


def _key(name: object) -> str:
    return str(name).strip().lower()


def search(expression: str, record: Record) -> Any:
    """What the expression finds, or None. `record` holds only JSON's types."""
    try:
        return jmespath.search(expression, {_key(n): v for n, v in record.items()} | dict(record))
    except (JMESPathError, TypeError, RecursionError) as error:
        cause = str(error).partition("\n")[0][:120].rstrip(":.")
        raise InputError(
            f"{expression[:60]!r} is no column, nor a JMESPath expression that fits the row: "
            f"{cause}. Mend the column option."
        ) from error


def cell_at(name: str, record: Record) -> Any:
    """The value of a column, a dotted name or an expression."""
    if name in record:
        return record[name]
    flat = flattened(record)
    return flat[name] if name in flat else search(name, record)


def preset_for(record: Record, named: Mapping[str, str]) -> Preset | None:
    keys = set(map(_key, record))
    for preset in presets():
        if keys.issuperset(preset.keys) and search(preset.when, json_value(record)):
            # A user who names a plain column as the text does not want the preset's.
            is_declined = "text" in preset.columns and isinstance(
                _own_cell(named.get("text"), record), str
            )
            return None if is_declined else preset
    return None


def _own_cell(name: str | None, record: Record) -> Any:
    cells = list(record.values())
    if name is not None and name.isdecimal() and 1 <= int(name) <= len(cells):
        return cells[int(name) - 1]
    return next((cells[at] for at in matching(name, record)), None) if name else None


def reached(
    record: Record, columns: Record, named: Mapping[str, str], preset: Preset | None
) -> dict[str, Reached]:
    """What expressions find for each role, where none of the row's `columns` has it."""
    expressions = {
        role: name
        for role, name in named.items()
        if (is_expression(name) or ("." in name and _is_valid(name)))
        and not matching(name, columns)
    }
    of_the_user = set(expressions)
    for role, expression in preset.columns.items() if preset else ():
        if role in named:  # A nested column that is named whole is read as the preset reads it.
            is_nested = isinstance(_own_cell(named[role], record), Mapping | list)
            applies = is_nested and _reads(expression, named[role])
        else:
            applies = role == "text" or not any(plain_name(n) in USUAL_NAMES[role] for n in record)
        if applies:
            expressions[role] = expression
    plain, found = json_value(record) if expressions else {}, {}
    for role, expression in expressions.items():
        value = search(expression, plain)
        if value is not None or not (role in of_the_user or role == "text"):
            found[role] = Reached(expression, value, keys_read(expression, record))
    return found


def keys_read(name: str, record: Record) -> list[str]:
    """The row's own columns that a column's name, or an expression, reads."""
    return [name] if name in record else [str(key) for key in record if _reads(name, key)]


def _is_valid(expression: str) -> bool:
    try:
        jmespath.compile(expression)
    except JMESPathError:
        return False
    return True


def _reads(expression: str, name: object) -> bool:
    word = re.escape(_key(name))
    return bool(word and re.search(rf"(?<![\w.]){word}(?![\w(])", expression, re.IGNORECASE))
