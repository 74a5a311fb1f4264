"""Options that take one value or several."""

import os
from collections.abc import Iterable
from typing import Any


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
