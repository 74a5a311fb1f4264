"""The options that say how to read rows."""

from collections.abc import Mapping
from typing import Any, TypedDict

from seqfool.core.settings import require_choice

FORMATS = (
    "txt", "csv", "tsv", "jsonl", "json", "parquet", "arrow", "excel", "conll", "fasttext",
    "label-first",
)  # fmt: skip
ROLES = ("text", "pair", "label", "reference", "target")


class ReadOptions(TypedDict, total=False):
    format: str | None
    """One of `FORMATS`. By default the file's name decides, or else its content."""
    encoding: str | None
    """The encoding of a text file, such as cp1251. By default it is detected."""
    header: bool
    """False if the first row of a table is data."""
    columns: Mapping[str, str | int] | None
    """From text, pair, label, reference or target to a name, a number from 1, or "none"."""
    label_map: Mapping[Any, Any] | None
    """From the data's labels to the model's. A label that is mapped to None is no label."""
    part: str | None
    """The sheet of a workbook, split of a saved data set, or key of a JSON file to read."""


def check_options(options: ReadOptions) -> None:
    for name in options:
        require_choice("option", name, ReadOptions.__annotations__)
    for role in options.get("columns") or {}:
        require_choice("kind of column", role, ROLES)
    if format := options.get("format"):
        require_choice("format", format, FORMATS)
