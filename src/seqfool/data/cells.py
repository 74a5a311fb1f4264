"""The value of one cell, as text, as a label, or as JSON can hold it."""

import math
import re
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

from seqfool.core.errors import InputError
from seqfool.core.example import Label, LabelledSpan, SingleLabel

DEEPEST_NESTING = 20
SPREADSHEET_ERRORS = ("#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!")
SPAN_ENDS = (
    ("start", "end"), ("start_offset", "end_offset"), ("startOffset", "endOffset"),
    ("start_char", "end_char"), ("begin", "end"),
)  # fmt: skip
TYPE_NAMES = ("label", "labels", "type", "entity_group", "entity", "tag")
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


class ErrorCell(str):
    """A workbook's cell that holds an error, such as #N/A."""

    place = ""

    @classmethod
    def at(cls, row: int, column: int, error: str) -> "ErrorCell":
        """`row` and `column` count from 0."""
        cell = cls(error)
        cell.place = f"{_letters(column)}{row + 1}"
        return cell


def _letters(column: int) -> str:
    before, last = divmod(column, 26)
    return (_letters(before - 1) if before else "") + chr(ord("A") + last)


def is_number(cell: object) -> bool:
    return _NUMBER.fullmatch(str(cell).strip()) is not None


def single_value(value: Any) -> SingleLabel | None:
    """A cell as a string or a number, or None if it is missing."""
    if isinstance(value, ErrorCell):
        raise InputError(f"The cell {value.place} holds {value}. Mend it, or type its value in.")
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeError as error:
            raise InputError("The cell holds bytes that are not UTF-8. Give a string.") from error
    if isinstance(value, Decimal):
        return _tidy(single_value(float(value)))
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return None
    if isinstance(value, Integral) or type(value).__name__ in ("bool", "bool_"):
        return int(value)
    if isinstance(value, Real):
        return float(value) if math.isfinite(value) else None
    raise InputError(
        f"The {type(value).__name__} {str(value)[:40]} is neither text nor a label. Give a string, "
        "or reach one with a JMESPath expression in the column option, such as name[0]."
    )


def json_value(value: Any, depth: int = 0) -> Any:
    """`value` in JSON's types. Bytes, such as an image's, become None, and other objects text."""
    if isinstance(value, str | bool):
        return value
    if isinstance(value, bytes) or depth > DEEPEST_NESTING:
        return None
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, Mapping):
        return {str(key): json_value(each, depth + 1) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [json_value(each, depth + 1) for each in value]
    if hasattr(value, "tolist"):  # An array or a tensor.
        return json_value(value.tolist(), depth + 1)
    try:
        return single_value(value)
    except InputError:
        return value.isoformat() if isinstance(value, date | time) else str(value)


def as_label(value: Any) -> Label | None:
    """One label, a list of them, or spans."""
    if not (isinstance(value, Mapping | list | tuple) or getattr(value, "ndim", 0) > 0):
        label = _tidy(single_value(value))
        if label in SPREADSHEET_ERRORS:
            raise InputError(f"The label is {label}, a spreadsheet's error. Mend that cell.")
        return None if label == "" else label
    items = json_value(value)
    try:
        if isinstance(items, dict) and all(isinstance(each, dict) for each in items.values()):
            items = [{**span, "label": name} for name, span in items.items()]
        elif isinstance(items, dict):  # Hugging Face keeps a list of records as a record of lists.
            items = [
                dict(zip(items, row, strict=True)) for row in zip(*items.values(), strict=True)
            ]
        if all(isinstance(item, SingleLabel) for item in items):
            return [label for item in items if (label := _tidy(item)) is not None]
        return [span for item in items for span in _spans(item)]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot read the label {str(value)[:40]}. Give a name, a number, a list of those, or "
            "a list of spans with a start and an end."
        ) from error


def _spans(item: Any) -> list[LabelledSpan]:
    """One for each of the item's types."""
    if isinstance(item, list):
        item = dict(zip(("start", "end", "label"), item, strict=True))
    if "answer_start" in item:
        start = int(item["answer_start"])
        return [{"start": start, "end": start + len(item["text"]), "text": item["text"]}]
    ends = ((item[first], item[last]) for first, last in SPAN_ENDS if first in item)
    start, end = next(ends, None) or item["span"]
    span: LabelledSpan = {"start": int(start), "end": int(end)}
    if item.get("text") is not None:
        span["text"] = str(item["text"])
    types: Any = next((item[name] for name in TYPE_NAMES if item.get(name) is not None), [])
    types = types if isinstance(types, list) else [types]
    return [{**span, "label": str(each)} for each in types] or [span]


def _tidy(label: SingleLabel | None) -> SingleLabel | None:
    """Spreadsheets and pandas write the label 1 as 1.0 or 1.00E+00."""
    if isinstance(label, str):
        label = label.strip()
        if re.fullmatch(r"\d{1,9}(\.\d+(e\+?0?\d)?|e\+?0?\d)", label, re.IGNORECASE):
            return str(_tidy(float(label)))
    return int(label) if isinstance(label, float) and label.is_integer() else label
