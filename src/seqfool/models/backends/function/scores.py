"""A function gives a score for each class, or for each label of a multi-label task.

Where the user has not said which, the scores of the test sentences show it.
"""

import math
from collections.abc import Sequence

import numpy as np

from seqfool.core.arrays import Array, logit
from seqfool.core.errors import InputError, OutputTypeError
from seqfool.core.inputs import Input
from seqfool.models.backends.closed_set import ClosedSetModel, Row, logits_from
from seqfool.models.backends.function.calling import Call, FunctionModel, parsed
from seqfool.models.backends.function.outputs import (
    Sample,
    Scores,
    as_label,
    as_scores,
    give_returns,
    is_missing,
)
from seqfool.models.probes import confirmation, warning_about, warning_about_probability
from seqfool.models.uses.answers import MultiLabelModel
from seqfool.tasks.classification import Classification

Vector = Sequence[float]

SUM_TOLERANCE = 0.02
"""Probabilities that were rounded, or made in half precision, miss 1 by about this much."""
ROUNDING = 1e-6
FARTHEST_BEHIND = -1e30
"""No logit is taken to lie further under the best, so that single precision holds the gap."""
GREATEST_LOGIT = 100.0


class _Scored(FunctionModel):
    """Every output must have the same number of scores, under the same names, as the first."""

    _are_probabilities = False

    def _expect(self, first: Scores, labels: list[str] | None) -> None:
        self._width, self._keys = len(first.values), first.names
        if labels and self._keys and sorted(labels) == sorted(self._keys):
            self._keys = tuple(labels)
        self.labels = labels or list(self._keys or map(str, range(self._width)))

    def _scores(self, sample: Sample) -> Scores:
        if is_missing(sample.output):
            raise sample.no_answer()
        if (scores := as_scores(sample.output)) is None:
            raise sample.refusal("but it must give one score for each label", "label", "text")
        return scores

    def _is_no_answer(self, values: Vector) -> bool:
        return any(map(math.isnan, values))

    def _values(self, sample: Sample) -> list[float]:
        """Return the checked scores, in the order of the labels."""
        values, names = self._scores(sample)
        if self._is_no_answer(values):
            raise sample.no_answer()
        if len(values) != self._width or set(names or ()) != set(self._keys or ()):
            before = ", ".join(self._keys[:10]) if self._keys else f"{self._width} scores"
            raise OutputTypeError(
                f"{sample}, but {before} for another text. It must give one score for each of the "
                "same labels every time. Or return the best label alone, and "
                f"{give_returns('label')}."
            )
        if names and self._keys:
            return list(map(dict(zip(names, values, strict=True)).__getitem__, self._keys))
        return values


class ScoreFunction(_Scored, ClosedSetModel):
    """The function gives probabilities or logits, and the highest wins."""

    task = Classification()

    def __init__(
        self,
        call: Call,
        samples: Sequence[Sample],
        labels: list[str] | None,
        returns: str | None,
        is_classifier: bool,
    ) -> None:
        """With `is_classifier`, the user has said that each text gets one class."""
        super().__init__(call)
        self._are_probabilities = returns == "probabilities"
        self._must_sum_to_one = False
        self._multi_label: _MultiLabelSigns | None = None
        # With no answer to go by, the labels give the width. Two classes may share one number.
        unseen = Scores([0.0] * (len(labels) if labels and len(labels) > 2 else 1))
        self._expect(next(iter(parsed(samples, self._scores)), unseen), labels)
        if labels is None and self._width == 1:
            self.labels = [f"not {self._keys[0]}", *self._keys] if self._keys else ["0", "1"]
        if len(self.labels) != max(2, self._width):
            raise InputError(
                f"{samples[0]}. It must give one score for each of {len(self.labels)} labels. If "
                f"that is a label's number, {give_returns('label')}."
            )
        rows = parsed(samples, self._values)
        if returns is None and self._width == 1:
            self._infer_from_numbers([row[0] for row in rows], is_classifier or bool(labels))
        elif returns is None and rows:
            self._infer_from_rows(rows, samples, bool(labels or self._keys), is_classifier)
        parsed(samples, self._checked_values)
        self.output_type = self._described(inferred=returns is None)

    def _infer_from_numbers(self, numbers: Vector, has_classes: bool) -> None:
        self._are_probabilities = bool(numbers) and _is_in_unit_range(numbers)
        if not self._are_probabilities:
            self.warning = warning_about(self.name, numbers, give_returns("number"), has_classes)
        elif not has_classes:
            self.warning = warning_about_probability(self.name, give_returns("number"))

    def _infer_from_rows(
        self, rows: list[list[float]], samples: Sequence[Sample], named: bool, is_classifier: bool
    ) -> None:
        if all(map(_sums_to_one, rows)):
            self._are_probabilities = self._must_sum_to_one = True
            return
        if not named and _are_embeddings(rows):
            raise OutputTypeError(
                f"{samples[0]}. These {self._width} numbers look like an embedding: give --corpus "
                f"with the documents. If they are the scores of classes, {give_returns('logits')}."
            )
        if all(_are_flags(each.output) or is_missing(each.output) for each in samples):
            raise _multi_label_error(samples[0])
        if all(map(_is_in_unit_range, rows)):
            self._multi_label = _MultiLabelSigns()
        if not is_classifier and not _choose_one_class(rows):
            self.warning = (
                f"{self.name} gives {self._width} scores, which are read as logits: only a change "
                "of the highest counts. If each label is on or off by itself, "
                f"{give_returns('multilabel')}. {confirmation('logits')}"
            )

    def _described(self, inferred: bool) -> str:
        if self._width > 1:
            kind = "probabilities" if self._are_probabilities else "logits"
            phrase = f"the {kind} of {self._width} classes"
        elif self._are_probabilities:
            phrase = f"the probability of class {self.labels[1]}"
        else:
            phrase = f"one logit: above 0 is class {self.labels[1]}"
            if inferred:
                return f'{phrase} (inferred; for a rating, give returns="number")'
        return f"{phrase} (inferred)" if inferred else phrase

    def _scores(self, sample: Sample) -> Scores:
        labelled = as_label(sample.output) if self._are_probabilities else None
        if labelled and isinstance(labelled.label, str) and labelled.confidence is not None:
            # In {"label": "toxic", "score": 0.1}, only the score ever changes.
            return Scores([labelled.confidence], (labelled.label,))
        return super()._scores(sample)

    def _is_no_answer(self, values: Vector) -> bool:
        return super()._is_no_answer(values) or (len(values) > 1 and max(values) == -math.inf)

    def _checked_values(self, sample: Sample) -> list[float]:
        row = self._values(sample)
        if self._are_probabilities and not _is_in_unit_range(row):
            problem = "but it is read as giving probabilities, which lie from 0 to 1"
            raise sample.refusal(problem, "logits", *(["number"] if self._width == 1 else []))
        if self._must_sum_to_one and not _sums_to_one(row):
            problem = "but it is read as giving probabilities that sum to 1"
            raise sample.refusal(problem, "probabilities", "logits", "multilabel")
        if self._multi_label and self._multi_label.found_in(row):
            raise _multi_label_error(sample)
        return row

    def encode(self, inputs: Sequence[Input]) -> list[Row]:
        return [(strings,) for strings in inputs]

    def _checked_logits(self, rows: list[Row], steps: int) -> Array:
        samples = self.call([strings for (strings,) in rows])
        scores = np.array(list(map(self._checked_values, samples)), np.float64)
        if self._width == 1:
            other = 1 - scores if self._are_probabilities else np.zeros_like(scores)
            scores = np.hstack([other, scores])
        if self._are_probabilities:
            return logits_from(scores)[:, None]
        with np.errstate(all="ignore"):  # An infinite logit less itself is NaN.
            behind = np.nan_to_num(scores - scores.max(axis=1, keepdims=True))
        return behind.clip(min=FARTHEST_BEHIND)[:, None]


class MultiLabelScoreFunction(_Scored, MultiLabelModel):
    """The function gives a probability or a logit for each label by itself."""

    def __init__(self, call: Call, samples: Sequence[Sample], labels: list[str] | None) -> None:
        super().__init__(call)
        self._expect(parsed(samples, self._scores)[0], labels)
        rows = parsed(samples, self._values)
        if not rows or len(self.labels) != self._width:
            raise InputError(f"{samples[0]}, and never a score for each label.")
        self._are_probabilities = all(map(_is_in_unit_range, rows))
        if not self._are_probabilities and min(map(min, rows)) >= 0:
            self.warning = (
                f"{self.name} gives scores above 1, which are read as logits, but none was under 0 "
                "on the test sentences. If they are percentages or counts, return probabilities, "
                "or the names of the labels that are on."
            )

    def label_logits(self, inputs: Sequence[Input]) -> Array:
        return np.stack(list(map(self._logits, self._samples(inputs))))

    def _logits(self, sample: Sample) -> Array:
        values, cut = self._values(sample), self.threshold_logit
        if self._are_probabilities and not _is_in_unit_range(values):
            problem = "but it is read as giving probabilities. Apply a sigmoid to them"
            raise sample.refusal(problem, "multilabel")
        scores = np.array(values, np.float64)
        is_on = scores > (self.threshold if self._are_probabilities else cut)
        logits = logit(scores.clip(0, 1)) if self._are_probabilities else scores
        logits = logits.clip(-GREATEST_LOGIT, GREATEST_LOGIT)
        # Rounding must not carry a score across the threshold.
        return np.where(is_on, logits.clip(min=math.nextafter(cut, math.inf)), logits.clip(max=cut))


# Telling the scores of classes from multi-label scores and from embeddings


def _is_in_unit_range(row: Vector) -> bool:
    return all(-ROUNDING <= value <= 1 + ROUNDING for value in row)


def _sums_to_one(row: Vector) -> bool:
    return _is_in_unit_range(row) and abs(sum(row) - 1) <= SUM_TOLERANCE


def _are_log_probabilities(rows: Sequence[Vector]) -> bool:
    return all(abs(np.logaddexp.reduce(row)) <= SUM_TOLERANCE for row in rows)


def _choose_one_class(rows: Sequence[Vector]) -> bool:
    has_a_threshold = len(rows[0]) == 2 and any(  # As in [0.5, score].
        min(column) == max(column) >= 0 for column in zip(*rows, strict=True)
    )
    has_one_on = all(sum(value > 0 for value in row) == 1 for row in rows)
    return has_a_threshold or has_one_on or _are_log_probabilities(rows)


def are_mostly_off(rows: Sequence[Vector]) -> bool:
    """Return whether logits look multi-label, as most rows have none above 0."""
    return sum(max(row) < 0 for row in rows) > len(rows) / 2 and not _are_log_probabilities(rows)


def is_embedding_wide(width: int) -> bool:
    return width >= 256 or (width >= 64 and width % 32 == 0)


def _are_embeddings(rows: Sequence[Vector]) -> bool:
    if is_embedding_wide(len(rows[0])):
        return not _are_log_probabilities(rows)
    # A row such as [0, -1] has length 1 too, so one row alone proves little.
    spread = {tuple(row) for row in rows if np.count_nonzero(row) > 1}
    return len(spread) > 1 and all(abs(math.hypot(*row) - 1) < 2e-3 for row in rows)


def _are_flags(output: object) -> bool:
    return isinstance(output, dict) and all(isinstance(value, bool) for value in output.values())


class _MultiLabelSigns:
    """Watch rows of scores from 0 to 1 for signs that each label is scored by itself."""

    _saw_no_label = _saw_first_label = False

    def found_in(self, row: Vector) -> bool:
        if min(row) < -ROUNDING:
            return False
        # A row of zeros has the argmax of the first label, so that change would be missed.
        self._saw_no_label |= not any(row)
        self._saw_first_label |= row[0] > 0
        if self._saw_no_label and self._saw_first_label:
            return True
        is_beside_a_threshold = len(row) == 2 and 0.5 in row
        if _sums_to_one(row) or not _is_in_unit_range(row) or is_beside_a_threshold:
            return False
        return sum(0 < value < 1 for value in row) > 1 or row.count(1) > 1


def _multi_label_error(sample: Sample) -> OutputTypeError:
    return OutputTypeError(
        f"{sample}. It seems to score each label by itself, as a multi-label model does. If so, "
        f"{give_returns('multilabel')}. If only the highest score counts, "
        f"{give_returns('probabilities', 'logits')}."
    )
