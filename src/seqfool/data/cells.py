"""The value of one cell, as text, as a label, or as JSON can hold it."""

import math
import re
from collections.abc import Mapping
from datetime import date, time
from numbers import Integral, Real
from typing import Any

from seqfool.core.errors import InputError
from seqfool.core.example import Label, LabelledSpan, SingleLabel

DEEPEST_NESTING = 8
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


def is_number(cell: object) -> bool:
    return _NUMBER.fullmatch(str(cell).strip()) is not None


def single_value(value: Any) -> SingleLabel | None:
    """A cell as a string or a number, or None if it is missing."""
    if value is None or isinstance(value, str):
        return value
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return None
    if isinstance(value, Integral) or type(value).__name__ in ("bool", "bool_"):
        return int(value)
    if isinstance(value, Real):
        return float(value) if math.isfinite(value) else None
    raise InputError(f"A {type(value).__name__} is neither text nor a label. Give a string.")


def json_value(value: Any, depth: int = 0) -> Any:
    """`value` in JSON's types. Bytes, such as an image's, become None, and other objects text."""
    if isinstance(value, str | bool):
        return value
    if isinstance(value, bytes) or depth > DEEPEST_NESTING:
        return None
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
        return None if label == "" else label
    items = json_value(value)
    try:
        if isinstance(items, dict):  # Hugging Face keeps a list of records as a record of lists.
            items = [
                dict(zip(items, row, strict=True)) for row in zip(*items.values(), strict=True)
            ]
        if all(isinstance(item, SingleLabel) for item in items):
            return [label for item in items if (label := _tidy(item)) is not None]
        return [_span(item) for item in items]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot read the label {str(value)[:40]}. Give a name, a number, a list of those, or "
            "a list of spans with a start and an end."
        ) from error


def _span(item: Any) -> LabelledSpan:
    if isinstance(item, list):
        item = dict(zip(("start", "end", "label"), item, strict=True))
    if "answer_start" in item:
        start = int(item["answer_start"])
        return {"start": start, "end": start + len(item["text"]), "text": item["text"]}
    span: LabelledSpan = {"start": int(item["start"]), "end": int(item["end"])}
    if item.get("text") is not None:
        span["text"] = str(item["text"])
    if item.get("label") is not None:
        span["label"] = str(item["label"])
    return span


def _tidy(label: SingleLabel | None) -> SingleLabel | None:
    """Spreadsheets and pandas write the label 1 as 1.0 or 1.00E+00."""
    if isinstance(label, str):
        label = label.strip()
        if re.fullmatch(r"\d{1,9}(\.\d+(e\+?0?\d)?|e\+?0?\d)", label, re.IGNORECASE):
            return str(_tidy(float(label)))
    return int(label) if isinstance(label, float) and label.is_integer() else label
