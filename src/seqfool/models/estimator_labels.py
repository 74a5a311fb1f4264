"""Matching a row's label with an estimator's classes, which may be numbers such as -1 and 1."""

from collections.abc import Sequence

from seqfool.core.errors import InputError


def label_named(text: str, labels: Sequence[str], model_name: str) -> str:
    """The label that `text` names: in any case, or by its place if no label is a number."""
    if text in labels:
        return text
    numbers = [_number(label) for label in labels]
    has_numbers = any(number is not None for number in numbers)
    for label in labels:
        if label.strip().casefold() == text.strip().casefold():
            return label
    for label, own in zip(labels, numbers if has_numbers else range(len(labels)), strict=True):
        if own is not None and own == _number(text):
            return label
    raise InputError(
        f"{text!r} is not a label of {model_name}. Its labels are: {', '.join(labels[:20])}."
    )


def _number(text: str) -> float | None:
    try:
        return float({"false": "0", "true": "1"}.get(text.strip().casefold(), text))
    except ValueError:
        return None
