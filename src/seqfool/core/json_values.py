"""JSON is found in a reply, and written in one form, so that equal values give equal strings."""

import dataclasses
import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from typing import Any

NOT_JSON: Any = object()
"""A text that holds no JSON gives this, since None stands for JSON's null."""
DEEPEST = 100
_FENCE = re.compile(r"```[ \t]*(?:json\w*|tool_\w+)?\s*(.*?)```", re.DOTALL | re.IGNORECASE)
SCHEMA_TYPES = {
    **dict.fromkeys(("dict", "hashmap", "hashtable", "object"), "object"),
    **dict.fromkeys(("array", "list", "tuple", "arraylist", "queue", "stack"), "array"),
    **dict.fromkeys(("integer", "int", "long", "short", "byte", "bigint"), "integer"),
    **dict.fromkeys(("number", "float", "double"), "number"),
    **dict.fromkeys(("string", "str", "char"), "string"),
    **dict.fromkeys(("boolean", "bool"), "boolean"),
    "null": "null",
}
"""BFCL names a parameter's type as Python, Java or JavaScript does. Any other takes any value."""


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


_DECODER = json.JSONDecoder(parse_constant=_refuse)


def parse_json(text: str) -> Any:
    """Parse a text that is one JSON value and nothing else, or return NOT_JSON."""
    with suppress(ValueError, RecursionError):
        return as_json(_DECODER.decode(text))
    return NOT_JSON


def unfenced(text: str) -> str:
    """Return what is inside a code fence that is the whole text, or else the text."""
    found = _FENCE.fullmatch(text.strip())
    return (found[1] if found else text).strip()


def json_in(text: str) -> Any:
    """Parse a reply that is JSON, or that has JSON in its only code fence."""
    if (whole := parse_json(unfenced(text))) is not NOT_JSON:
        return whole
    fences = _FENCE.findall(text)
    return parse_json(fences[0]) if len(fences) == 1 else NOT_JSON


def leading_json(text: str) -> tuple[Any, str]:
    """Return the JSON value that a text starts with, or NOT_JSON, and the rest of the text."""
    with suppress(ValueError, RecursionError):
        value, end = _DECODER.raw_decode(text)
        return as_json(value), text[end:]
    return NOT_JSON, text


def as_json(value: Any, depth: int = 0) -> Any:
    """Turn any value into JSON's types, with sorted keys, and with 1.0 as 1.

    It takes what applications return: Pydantic models, dataclasses, named tuples and arrays.
    """
    if depth > DEEPEST:
        raise ValueError(f"The value is nested more than {DEEPEST} deep.")
    if isinstance(value, Enum):
        return as_json(value.value, depth + 1)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # Half a surrogate pair cannot be saved.
    if isinstance(value, float | Decimal):
        if not math.isfinite(value):
            return str(value)
        return int(value) if value == int(value) else float(value)
    if (fields := _fields_of(value)) is not None:
        named = {as_json(str(key)): each for key, each in fields.items()}
        return {key: as_json(named[key], depth + 1) for key in sorted(named)}
    if hasattr(value, "tolist"):
        return as_json(value.tolist(), depth + 1)
    if isinstance(value, set | frozenset):
        return sorted((as_json(each, depth + 1) for each in value), key=written)
    if isinstance(value, list | tuple):
        return [as_json(each, depth + 1) for each in value]
    return str(value)


def is_a_record(value: Any) -> bool:
    return _fields_of(value) is not None


def _fields_of(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    for method in ("model_dump", "_asdict"):
        if callable(getattr(value, method, None)):
            return dict(getattr(value, method)())
    # A `str` such as an address, or `<Response [200]>`, says nothing of the object's value.
    is_plain_object = hasattr(value, "__dict__") and re.search(r" at 0x|\A<.*>\Z", str(value))
    return vars(value) if is_plain_object else None


def written(value: Any) -> str:
    """Write a value that `as_json` gave."""
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


Path = tuple[str | int, ...]


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield each scalar or empty container with the keys and indices that lead to it."""
    if not (value and isinstance(value, dict | list)):
        yield path, value
        return
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        yield from leaves(each, (*path, key))


def changed_leaves(before: Any, after: Any) -> list[tuple[Path, Any, Any]]:
    """List the leaves that differ. One that a side lacks is NOT_JSON there."""
    old, new = dict(leaves(before)), dict(leaves(after))
    found = ((path, old.get(path, NOT_JSON), new.get(path, NOT_JSON)) for path in old | new)
    return [(path, a, b) for path, a, b in found if a != b or type(a) is not type(b)]
