"""Read the value of one cell: as text, as a label, or as something that JSON can hold."""

import json
import math
import re
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

from seqfool.core.errors import InputError
from seqfool.core.example import Label, LabelledSpan, SingleLabel

TYPE_NAMES = ("label", "labels", "type", "entity_group", "entity", "tag")
"""A span's type may be under any of these keys."""
_DEEPEST_NESTING = 50
_SPREADSHEET_ERRORS = frozenset("#N/A #VALUE! #REF! #DIV/0! #NAME? #NUM! #NULL! #SPILL!".split())
_SPAN_ENDS = (
    ("start", "end"), ("start_offset", "end_offset"), ("startOffset", "endOffset"),
    ("start_char", "end_char"), ("begin", "end"),
)  # fmt: skip
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_SHORT_FLOAT = re.compile(r"\d{1,9}(\.\d+(e\+?0?\d)?|e\+?0?\d)", re.IGNORECASE)


class ErrorCell(str):
    """A workbook's cell may hold an error, such as #N/A, at a `place` such as C7."""

    place = ""


def as_number(cell: object) -> float | None:
    """Return the number that a cell spells, with a decimal point or comma, or else None."""
    written = str(cell).strip()
    return float(written.replace(",", ".")) if _NUMBER.fullmatch(written) else None


def is_number(cell: object) -> bool:
    return as_number(cell) is not None


def is_strings(cell: Any) -> bool:
    return isinstance(cell, list) and all(isinstance(each, str) for each in cell)


def as_list(label: Any) -> list[Any]:
    return label if isinstance(label, list) else [label]


def single_value(value: Any) -> SingleLabel | None:
    """Return a cell as a string or a number, or None if it is missing."""
    if isinstance(value, ErrorCell):
        raise InputError(f"The cell {value.place} holds {value}. Correct it, or type its value in.")
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeError as error:
            raise InputError("The cell holds bytes that are not UTF-8. Give a string.") from error
    if isinstance(value, Decimal):
        return single_value(_tidy(float(value)))
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return None
    if isinstance(value, (int, Integral)) or type(value).__name__ in ("bool", "bool_"):
        return int(value)
    if isinstance(value, Real):
        return float(value) if math.isfinite(value) else None
    raise InputError(
        f"The {type(value).__name__} {str(value)[:40]} is neither text nor a label. Give a string, "
        "or reach one with a JMESPath expression in the column option, such as name[0]."
    )


def json_value(value: Any, depth: int = 0) -> Any:
    """Convert to JSON's types. Bytes, such as an image's, become None, and other objects text."""
    if isinstance(value, str) or type(value) in (bool, int):
        return value
    if isinstance(value, bytes) or depth > _DEEPEST_NESTING:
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


def is_a_call(item: Any) -> bool:
    """Tell whether this is a tool call: BFCL's, OpenAI's, or a name with its arguments."""
    if not isinstance(item, dict):
        return False
    is_bfcl = len(item) == 1 and isinstance(next(iter(item.values())), dict)
    return is_bfcl or isinstance(item.get("function"), dict) or {"name", "arguments"} <= item.keys()


def as_label(value: Any) -> Label | None:
    """Read a cell as one label, or as a list of labels, spans or tool calls."""
    if not (isinstance(value, (list, tuple, Mapping)) or getattr(value, "ndim", 0) > 0):
        label = _tidy(single_value(value))
        if label in _SPREADSHEET_ERRORS:
            raise InputError(f"The label is {label}, a spreadsheet's error. Correct that cell.")
        return None if label == "" else label
    items = json_value(value)
    if isinstance(items, list) and items and all(map(is_a_call, items)):
        return items
    if isinstance(items, dict) and not all(isinstance(v, dict | list) for v in items.values()):
        return json.dumps(items, ensure_ascii=False)  # It is the right answer of a reply in JSON.
    try:
        if isinstance(items, dict) and all(isinstance(each, dict) for each in items.values()):
            items = [{**span, "label": name} for name, span in items.items()]
        elif isinstance(items, dict):  # Hugging Face keeps a list of records as a record of lists.
            items = records_from(items)
        if all(isinstance(item, SingleLabel) for item in items):
            return list(map(_tidy, items))
        return [span for item in items for span in _spans(item)]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot read the label {str(value)[:40]}. Give a name, a number, a list of those, or "
            "a list of spans with a start and an end."
        ) from error


def records_from(lists: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Turn a record of equally long lists into a list of records."""
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def _spans(item: Any) -> list[LabelledSpan]:
    """Return one span for each of the item's types."""
    if isinstance(item, list):
        item = dict(zip(("start", "end", "label"), item, strict=True))
    if "answer_start" in item:
        start = int(item["answer_start"])
        return [{"start": start, "end": start + len(item["text"]), "text": item["text"]}]
    ends = ((item[first], item[last]) for first, last in _SPAN_ENDS if first in item)
    start, end = next(ends, None) or item["span"]
    span: LabelledSpan = {"start": int(start), "end": int(end)}
    if item.get("text") is not None:
        span["text"] = str(item["text"])
    types: Any = next((item[name] for name in TYPE_NAMES if item.get(name) is not None), [])
    return [{**span, "label": str(each)} for each in as_list(types)] or [span]


def _tidy(label: Any) -> Any:
    """Undo the way in which spreadsheets and pandas write the label 1 as 1.0 or 1.00E+00."""
    if isinstance(label, str):
        label = label.strip()
        return str(_tidy(float(label))) if _SHORT_FLOAT.fullmatch(label) else label
    return int(label) if isinstance(label, float) and label.is_integer() else label
