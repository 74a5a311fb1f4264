"""Turning a row of any shape, such as a tuple or a nested record, into flat named fields."""

from collections.abc import Mapping
from typing import Any

from seqfool.core.example import Example
from seqfool.core.tags import place_tokens, spans_of
from seqfool.data.cells import json_value
from seqfool.data.columns import Columns, plain_name
from seqfool.data.contents import Fields, Unreadable

TUPLE_NAMES = {1: ("text",), 2: ("text", "label"), 3: ("text", "pair", "label")}
TAG_NAMES = ("ner_tags", "tags", "labels", "label", "pos_tags", "upos")

Row = Example | str | Fields | Unreadable


def shaped(row: Any, columns: Columns) -> Row:
    if isinstance(row, Row):
        return row
    if isinstance(row, tuple) and hasattr(row, "_asdict"):
        row = row._asdict()
    if isinstance(row, Mapping):
        return _from_mapping(row, columns)
    if isinstance(row, tuple):
        return _from_tuple(row, columns)
    return Unreadable(
        f"The row is {str(row)[:40]}. Give a string, a mapping with a text field, or in Python a "
        "(text, label) tuple."
    )


def _from_tuple(row: tuple[Any, ...], columns: Columns) -> Fields | Unreadable:
    if "text" in columns.named:
        return Fields([str(place) for place in range(1, len(row) + 1)], row)
    if len(row) in TUPLE_NAMES and isinstance(row[0], str):
        return Fields(TUPLE_NAMES[len(row)], row)
    return Unreadable(
        f"The row is {str(row)[:40]}. Give (text, label) or (text, pair, label), or name the "
        'places, as in read(rows, columns={"label": 1, "text": 2}).'
    )


def _from_mapping(row: Mapping[Any, Any], columns: Columns) -> Fields | Unreadable:
    if not columns.finds_text(list(row)):
        tokens = json_value(row.get("tokens"))
        if isinstance(tokens, list) and all(isinstance(token, str) for token in tokens):
            return _from_tokens(row, tokens, columns)
        row = _flattened(row)
    elif any("." in name and name not in row for name in columns.named.values()):
        row = _flattened(row)
    return Fields(list(row), list(row.values()))


def _flattened(row: Mapping[Any, Any]) -> dict[Any, Any]:
    """Lift the fields of nested records to the top, with names such as `translation.en`."""
    flat: dict[Any, Any] = {}
    for name, value in row.items():
        if isinstance(value, Mapping) and plain_name(name) not in ("answers", "label", "labels"):
            flat |= {f"{name}.{inner}": each for inner, each in value.items()}
        else:
            flat[name] = value
    return flat


def _from_tokens(
    row: Mapping[Any, Any], tokens: list[str], columns: Columns
) -> Fields | Unreadable:
    """Tokens and tags, as Hugging Face keeps them, read as they would from a CoNLL file."""
    text, starts = place_tokens(tokens)
    fields = {**row, "text": text}
    name = columns.named.get("label") or next((each for each in TAG_NAMES if each in row), None)
    tags, made_from = json_value(row.get(name)), {"text": "tokens"}
    if isinstance(tags, list):
        if len(tags) != len(tokens):
            problem = f"The row has {len(tokens)} tokens and {len(tags)} tags. Give one tag each."
            return Unreadable(problem, text)
        if all(isinstance(tag, str) for tag in tags):
            tags = spans_of(text, tokens, starts, tags)
        label = name if "label" in columns.named else "label"
        fields[label], made_from[str(label)] = tags, str(name)
    return Fields(list(fields), list(fields.values()), made_from)
