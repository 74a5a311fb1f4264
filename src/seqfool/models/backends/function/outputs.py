"""Taking one output of a user's function apart: its label, its scores, or nothing.

Telling the scores of rival classes from multi-label scores and from embeddings.
"""

import math
from collections.abc import Mapping, Sequence
from enum import Enum
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from seqfool.core.errors import NoAnswerError, OutputTypeError

LABEL_KEYS = ("label", "prediction", "class")
SCORE_KEYS = ("score", "confidence", "probability")
SHOWN_CHARACTERS = 80
RANKING_REMEDY = (
    "seqfool does not read a list of ranked ids. To test one, return its first id with "
    'returns="label", or its first few with returns="multilabel".'
)


class Sample(NamedTuple):
    text: str
    output: Any
    """In Python's own types: see `plain`."""


class Labelled(NamedTuple):
    label: str | int
    confidence: float | None = None


class Scores(NamedTuple):
    values: list[float]
    names: tuple[str, ...] | None = None


def plain(output: Any) -> Any:
    """Arrays, tensors and their scalars as Python's own lists, numbers and strings."""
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
    """The item of a list of one, which is what `predict([text])` gives."""
    while isinstance(output, list | tuple) and len(output) == 1:
        output = output[0]
    return output


def is_missing(output: Any) -> bool:
    output = unwrapped(output)
    if isinstance(output, dict) and (key := _key_among(output, LABEL_KEYS)):
        return is_missing(output[key])
    return output is None or (isinstance(output, float) and math.isnan(output))


def as_label(output: Any) -> Labelled | None:
    """From a string, an integer, a bool, `{"label": ..., "score": ...}` or `(label, score)`."""
    output, score = unwrapped(output), None
    if isinstance(output, dict) and (key := _key_among(output, LABEL_KEYS)):
        output, score = unwrapped(output[key]), output.get(_key_among(output, SCORE_KEYS))
    elif _is_label_and_score(output):
        output, score = unwrapped(output[0]), output[1]
    if isinstance(output, str):
        return Labelled(output, _confidence(score))
    if isinstance(output, int) or (isinstance(output, float) and output.is_integer()):
        return Labelled(int(output), _confidence(score))
    return None


def as_scores(output: Any) -> Scores | None:
    """From a number, numbers, a mapping to numbers, or a record for each class."""
    output = unwrapped(output)
    if isinstance(output, str) or has_label(output):
        return None
    if _is_records(output):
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


def _without_a_false_tie(values: list[float], given: Any) -> list[float]:
    """Decimals, fractions and large integers may differ where their floats do not."""
    best = max(values)
    if values.count(best) > 1:
        exact = np.asarray(given, dtype=object).reshape(-1).tolist()
        if all(isinstance(each, Number) for each in exact) and not any(map(math.isnan, values)):
            most = max(exact)
            if any(value == best and own < most for value, own in zip(values, exact, strict=True)):
                values[exact.index(most)] = math.nextafter(best, math.inf)
    return values


def are_names(output: Any) -> bool:
    is_collection = isinstance(output, list | tuple | set | frozenset)
    return is_collection and all(isinstance(each, str) for each in output)


def has_label(output: Any) -> bool:
    """Whether it is a record with a label field, rather than a mapping from classes to scores."""
    if not isinstance(output, dict) or not (key := _key_among(output, LABEL_KEYS)):
        return False
    return not isinstance(output[key], float) or _key_among(output, SCORE_KEYS) is not None


def _key_among(record: dict[str, Any], keys: Sequence[str]) -> str | None:
    return next((key for key in keys if key in record), None)


def _is_records(output: Any) -> bool:
    return isinstance(output, list | tuple) and all(
        isinstance(each, dict) and "label" in each and "score" in each for each in output
    )


def _is_label_and_score(output: Any) -> bool:
    if not isinstance(output, list | tuple) or len(output) != 2:
        return False
    label, score = output
    return isinstance(unwrapped(label), str | int) and isinstance(score, float | list | tuple)


def _confidence(score: Any) -> float | None:
    """The probability that came with a label, if it is one."""
    scores = None if score is None else as_scores(score)
    if scores and all(0 <= value <= 1 for value in scores.values):
        return max(scores.values)
    return None


def shown(value: Any) -> str:
    written = repr(value)
    return written if len(written) <= SHOWN_CHARACTERS else f"{written[:SHOWN_CHARACTERS]}..."


def gave(name: str, sample: Sample) -> str:
    return f"{name} gave {shown(sample.output)} for {shown(sample.text)}"


def say_outright(*kinds: str) -> str:
    """The advice to set `returns` to one of `kinds`, in Python or on the command line."""
    in_python = " or ".join(f'returns="{kind}"' for kind in kinds)
    return f"give {in_python} (--returns on the command line)"


def contradiction(name: str, sample: Sample, problem: str, *kinds: str) -> OutputTypeError:
    """The error for an output that does not fit its reading. `kinds` are readings that may fit."""
    output = unwrapped(sample.output)
    if not as_scores(output) and not as_label(output):
        # No value of `returns` reads these as they are.
        if isinstance(output, dict):
            return OutputTypeError(
                f"{gave(name, sample)}: a record with the fields {shown(list(output))}, which "
                "seqfool does not compare. Return only the field that matters. Or return "
                f"json.dumps(record, sort_keys=True), and {say_outright('label')}, so that any "
                "change counts."
            )
        if are_names(output):
            return OutputTypeError(
                f"{gave(name, sample)}, {problem}. For several labels in any order, "
                f"{say_outright('multilabel')}. {RANKING_REMEDY}"
            )
    return OutputTypeError(
        f"{gave(name, sample)}, {problem}. To say how its output is read, {say_outright(*kinds)}."
    )


def require_answer(name: str, sample: Sample) -> None:
    if is_missing(sample.output):
        raise NoAnswerError(f"{gave(name, sample)}, which is no answer.")


Vector = Sequence[float]

SUM_TOLERANCE = 0.02
"""Probabilities that were rounded, or made in half precision, miss 1 by about this much."""
ROUNDING = 1e-6


def is_in_unit_range(row: Vector) -> bool:
    return all(-ROUNDING <= value <= 1 + ROUNDING for value in row)


def sums_to_one(row: Vector) -> bool:
    return is_in_unit_range(row) and abs(sum(row) - 1) <= SUM_TOLERANCE


def is_embedding_wide(width: int) -> bool:
    """Whether so many outputs suggest an embedding: 256 or more, or 64, 96, 128 and so on."""
    return width >= 256 or (width >= 64 and width % 32 == 0)


def _are_log_probabilities(rows: Sequence[Vector]) -> bool:
    return all(abs(np.logaddexp.reduce(row)) <= SUM_TOLERANCE for row in rows)


def are_rivals(rows: Sequence[Vector]) -> bool:
    """Whether logits show that they choose one class, where they might be multi-label."""
    # As in [0.5, score].
    has_a_threshold = len(rows[0]) == 2 and any(
        min(column) == max(column) >= 0 for column in zip(*rows, strict=True)
    )
    has_one_on = all(sum(value > 0 for value in row) == 1 for row in rows)
    return has_a_threshold or has_one_on or _are_log_probabilities(rows)


def are_mostly_off(rows: Sequence[Vector]) -> bool:
    """Whether logits look multi-label, as most rows have none above 0."""
    off = sum(max(row) < 0 for row in rows)
    return off > len(rows) / 2 and not _are_log_probabilities(rows)


def are_embeddings(rows: Sequence[Vector]) -> bool:
    """Whether rows that are not probabilities look like embeddings: wide, or of unit length."""
    if is_embedding_wide(len(rows[0])):
        return not _are_log_probabilities(rows)
    # A row such as [0, -1] has length 1 too, so one row alone proves little.
    spread = {tuple(row) for row in rows if np.count_nonzero(row) > 1}
    return len(spread) > 1 and all(abs(math.hypot(*row) - 1) < 2e-3 for row in rows)


class MultiLabelSigns:
    """Watches rows of scores from 0 to 1 for signs that each label is scored by itself."""

    def __init__(self) -> None:
        self._saw_no_label = self._saw_first_label = False

    def found_in(self, row: Vector) -> bool:
        if min(row) < -ROUNDING:
            return False
        # A row of zeros and a row for the first label have the same argmax, so a change from one to
        # the other would be missed.
        if not any(row):
            self._saw_no_label = True
        if row[0] > 0:
            self._saw_first_label = True
        if self._saw_no_label and self._saw_first_label:
            return True
        if sums_to_one(row) or not is_in_unit_range(row):
            return False
        if len(row) == 2 and 0.5 in row:
            return False  # One score beside its threshold.
        fractions = sum(0 < value < 1 for value in row)
        ones = sum(value == 1 for value in row)
        return fractions > 1 or ones > 1
