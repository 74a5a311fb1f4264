"""Split items into batches, and write numbers in sentences."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")


def in_batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    waiting = iter(items)
    while batch := list(islice(waiting, size)):
        yield batch


def counted(count: float, noun: str) -> str:
    """Put a count before its noun, as in "1 row" or "1,200 queries"."""
    if count == 1:
        return f"1 {noun}"
    if noun.endswith("y"):
        return f"{count:,} {noun[:-1]}ies"
    return f"{count:,} {noun}es" if noun.endswith("s") else f"{count:,} {noun}s"


def percent(rate: float | None) -> str:
    return "n/a" if rate is None else f"{rate:.1%}"
