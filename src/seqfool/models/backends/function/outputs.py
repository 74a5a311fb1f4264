"""One output of a user's function is parsed as a label or as scores, or refused with a remedy.

The details of `--returns` list the accepted forms. Nothing else is guessed.
"""

import math
from collections.abc import Mapping
from enum import Enum
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from seqfool.core.errors import NoAnswerError, OutputTypeError
from seqfool.core.json_values import is_a_record
from seqfool.tasks.reply import answer_start
from seqfool.tasks.sources import ANSWER
from seqfool.tasks.structured import is_free_text

_LABEL_FIELDS = ("label", "prediction", "class")
"""A mapping with one of these is a record, and not the scores of classes. Only `label` is read."""
SCORE_FIELDS = ("score", "confidence", "probability")


class Sample(NamedTuple):
    """The function `name` gave `output` for `text`."""

    name: str
    text: str
    output: Any

    def __str__(self) -> str:
        return f"{self.name} gave {shown(self.output)} for {shown(self.text)}"

    def refusal(self, problem: str, *fitting: str) -> OutputTypeError:
        """Return the error for an output of the wrong type. `fitting` are types that may fit."""
        remedy = remedy_for_other_task(self.output) or (
            f"To say how its output is read, {give_returns(*fitting)}."
        )
        return OutputTypeError(f"{self}, {problem}. {remedy}")

    def no_answer(self) -> NoAnswerError:
        return NoAnswerError(f"{self}, which is no answer.")


class Labelled(NamedTuple):
    label: str | int
    confidence: float | None = None


class Scores(NamedTuple):
    values: list[float]
    names: tuple[str, ...] | None = None


def shown(value: Any) -> str:
    written = repr(value)
    return written if len(written) <= 80 else f"{written[:80]}..."


def give_returns(*types: str) -> str:
    in_python = " or ".join(f'returns="{each}"' for each in types)
    return f"give {in_python} (--returns on the command line)"


def remedy_for_other_task(output: Any, takes_records: bool = False) -> str | None:
    """Say how to test an output that, read as a class, could look robust when it is not."""
    items = output if isinstance(output, list | tuple | set | frozenset) else [output]
    fields = {name for each in items if isinstance(each, dict) for name in each}
    if {"start", "end"} <= fields:
        return f"These look like spans. If so, {give_returns('spans')}."
    if {"labels", "scores"} <= fields:
        return (
            "This looks like a zero-shot model. Give the model itself with --choices, or return a "
            "mapping from each label to its score."
        )
    if takes_records:
        return None
    if are_names(output):
        return (
            f"For several labels in any order, {give_returns('multilabel')}. If there is always "
            f'exactly one, give returns="label". For ranked ids, give --task retrieval.'
        )
    if is_a_structured_reply(output):
        return (
            f'To compare this record by value, {give_returns("json")}, or returns="text" if it '
            "may write prose too. --answer-path picks the part that counts."
        )
    return None


def is_a_structured_reply(output: Any) -> bool:
    """Tell a record, tool calls, or an answer with its sources, from a label or scores."""
    match output:
        case (str(answer), list(sources) | tuple(sources)) if isinstance(output, tuple):
            # A label may come with its scores, or with the words that led to it.
            is_a_label = not is_free_text(answer, ANSWER) and not answer.endswith(".")
            return not (is_a_label or any(isinstance(each, float) for each in sources))
    items = output if isinstance(output, list) and output else [output]
    are_records = all(map(is_a_record, items))
    return are_records and not (is_missing(output) or as_label(output) or as_scores(output))


def may_be_a_prediction(output: Any) -> bool:
    """Tell whether a record holds only a class and its score, so that not all of it may count."""
    record = unwrapped(output)
    return (
        isinstance(record, dict)
        and bool(record)
        and record.keys() <= {*_LABEL_FIELDS, *SCORE_FIELDS}
    )


def without_thinking(text: str) -> str | None:
    """Return what follows a model's thinking, or None if that never ends."""
    return None if (start := answer_start(text)) is None else text[start:]


def plain(output: Any) -> Any:
    """Turn arrays, tensors and their scalars into Python's own lists, numbers and strings."""
    if isinstance(output, Enum):
        return plain(output.value)
    if hasattr(output, "tolist"):
        return output.tolist()
    if isinstance(output, Mapping):
        return {str(key): plain(value) for key, value in output.items()}
    if isinstance(output, tuple):
        return tuple(map(plain, output))
    if isinstance(output, list):
        return list(map(plain, output))
    return None if type(output).__name__ == "NAType" else output  # The missing value of pandas.


def unwrapped(output: Any) -> Any:
    """Return the item of a list of one, which is what `predict([text])` gives."""
    while isinstance(output, list | tuple) and len(output) == 1:
        output = output[0]
    return output


def is_missing(output: Any) -> bool:
    output = unwrapped(output)
    if isinstance(output, dict) and "label" in output:
        return is_missing(output["label"])
    if isinstance(output, str):
        return bool(output) and not without_thinking(output)
    return output is None or (isinstance(output, float) and math.isnan(output))


def are_names(output: Any) -> bool:
    is_collection = isinstance(output, list | tuple | set | frozenset)
    return is_collection and all(isinstance(each, str) for each in output)


def as_label(output: Any) -> Labelled | None:
    """Parse a string, an integer, a bool, `{"label": ..., "score": ...}` or `(label, score)`."""
    label, score = unwrapped(output), None
    match label:
        case {"label": own}:
            label, score = own, next((label[key] for key in SCORE_FIELDS if key in label), None)
        case [own, float() | list() | tuple() as beside] if isinstance(unwrapped(own), str | int):
            label, score = own, beside
    label, scores = unwrapped(label), None if score is None else as_scores(score)
    is_probability = scores and all(0 <= value <= 1 for value in scores.values)
    confidence = max(scores.values) if scores and is_probability else None
    if isinstance(label, int) or (isinstance(label, float) and label.is_integer()):
        return Labelled(int(label), confidence)
    label = without_thinking(label) if isinstance(label, str) else None
    return None if label is None else Labelled(label, confidence)


def as_scores(output: Any) -> Scores | None:
    """Parse a number, numbers, a mapping to numbers, or a record for each class."""
    output = unwrapped(output)
    if isinstance(output, str) or _is_record(output):
        return None
    if isinstance(output, list | tuple) and all(
        isinstance(each, dict) and "label" in each and "score" in each for each in output
    ):
        # Records come best first, so only their names give a steady order.
        by_name = {str(record["label"]): record["score"] for record in output}
        if len(by_name) < len(output):
            return None
        output = dict(sorted(by_name.items()))
    names = tuple(output) if isinstance(output, dict) else None
    given = list(output.values()) if names else output
    try:
        values = np.asarray(given, dtype=float).squeeze()
    except (TypeError, ValueError, OverflowError):
        return None
    if values.ndim > 1 or not values.size or (names and values.size != len(names)):
        return None
    return Scores(_without_a_false_tie(values.reshape(-1).tolist(), given), names)


def _is_record(output: Any) -> bool:
    """Return whether it has a label field. A float by itself may be the score of such a class."""
    return isinstance(output, dict) and any(
        not isinstance(output[key], float) or not output.keys().isdisjoint(SCORE_FIELDS)
        for key in output.keys() & _LABEL_FIELDS
    )


def _without_a_false_tie(values: list[float], given: Any) -> list[float]:
    """Break a tie of floats where the decimals, fractions or large integers behind them differ."""
    best = max(values)
    if values.count(best) > 1:
        exact = np.asarray(given, dtype=object).reshape(-1).tolist()
        if all(isinstance(each, Number) for each in exact) and not any(map(math.isnan, values)):
            most = max(exact)
            if any(value == best and own < most for value, own in zip(values, exact, strict=True)):
                values[exact.index(most)] = math.nextafter(best, math.inf)
    return values
