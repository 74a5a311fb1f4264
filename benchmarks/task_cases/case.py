"""What benchmarks/tasks.py needs to know about a task."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

Row = dict[str, Any]
Record = dict[str, Any]
"""A line of results.jsonl."""


class Checker(Protocol):
    """The model in its own library."""

    def agrees(self, row: Row, record: Record) -> bool:
        """Whether it gives the record's clean answer."""

    def is_broken(self, row: Row, record: Record) -> bool:
        """Whether the record's edited text breaks the row."""


@dataclass(frozen=True)
class Case:
    name: str
    model: str
    rows: Callable[[Path], list[Row]]
    """From the data folder, in a fixed order that mixes its topics."""
    checker: Callable[[], Checker]
    options: Callable[[Path], dict[str, Any]] = lambda _data: {}
    """For loading the model."""
    goal: dict[str, Any] = field(default_factory=dict)
    most_rows: int = 100
