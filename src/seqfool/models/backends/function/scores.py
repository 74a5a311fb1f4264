"""A function that gives probabilities or logits.

A function that gives several labels, or a score for each label by itself.
"""

import math
from collections.abc import Sequence

import numpy as np

from seqfool.core.arrays import (
    Array,
    logit,
)
from seqfool.core.errors import InputError, NoAnswerError, OutputTypeError
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.replies import Answer, Reply
from seqfool.models.backends.closed_set import ClosedSetModel, Row, logits_from
from seqfool.models.backends.function.calling import Call
from seqfool.models.backends.function.outputs import (
    MultiLabelSigns,
    Sample,
    Scores,
    Vector,
    are_embeddings,
    are_names,
    are_rivals,
    as_label,
    as_scores,
    contradiction,
    gave,
    is_in_unit_range,
    is_missing,
    require_answer,
    say_outright,
    sums_to_one,
)
from seqfool.models.batching import run_in_batches
from seqfool.models.probes import confirmation, warning_about, warning_about_probability
from seqfool.models.uses.choices import MultiLabelModel
from seqfool.tasks.classification import Classification
from seqfool.tasks.multilabel import MultiLabel

FARTHEST_BEHIND = -1e30
"""No logit is taken to lie further under the best, so that single precision holds the gap."""


class ScoreFunction(ClosedSetModel):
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
        self.call, self.name, self.takes_pairs = call, call.name, call.pairs
        answered = [sample for sample in samples if not is_missing(sample.output)]
        self._are_probabilities = returns == "probabilities"
        self._set_labels(answered, labels)
        self._must_sum_to_one = False
        self._multi_label: MultiLabelSigns | None = None
        evidence = [sample for sample in answered if _are_numbers(self._values(sample))]
        if returns is None and self._width == 1:
            self._infer_from_numbers(evidence, is_classifier or labels is not None)
        elif returns is None and evidence:
            self._infer_from_vectors(evidence, bool(labels or self._keys), is_classifier)
        for sample in evidence:
            self._checked_values(sample)
        self.reading = self._phrase(inferred=returns is None)

    def _set_labels(self, samples: Sequence[Sample], labels: list[str] | None) -> None:
        # With no answer to go by, the labels give the width; two classes may share one number.
        unseen = Scores([0.0] * (len(labels) if labels and len(labels) > 2 else 1))
        first = self._scores(samples[0]) if samples else unseen
        self._width, self._keys = len(first.values), first.names
        classes = max(2, self._width)
        if labels is None and self._keys:
            labels = [f"not {self._keys[0]}", *self._keys] if self._width == 1 else [*self._keys]
        elif labels is None:
            labels = [str(number) for number in range(classes)]
        elif self._keys and sorted(labels) == sorted(self._keys):
            self._keys = tuple(labels)
        if len(labels) != classes:
            source = gave(self.name, samples[0]) if samples else f"{self.name} gave no scores"
            raise InputError(
                f"{source}. It must give one score for each of {len(labels)} labels. If that is "
                f"a label's number, {say_outright('label')}."
            )
        self.labels = labels

    def _infer_from_numbers(self, samples: Sequence[Sample], has_classes: bool) -> None:
        numbers = [self._values(sample)[0] for sample in samples]
        self._are_probabilities = bool(numbers) and is_in_unit_range(numbers)
        if not self._are_probabilities:
            self.doubt = warning_about(self.name, numbers, say_outright("number"), has_classes)
        elif not has_classes:
            self.doubt = warning_about_probability(self.name, say_outright("number"))

    def _infer_from_vectors(
        self, samples: Sequence[Sample], are_named: bool, is_classifier: bool
    ) -> None:
        rows = [self._values(sample) for sample in samples]
        if all(map(sums_to_one, rows)):
            self._are_probabilities = self._must_sum_to_one = True
            return
        if not are_named and are_embeddings(rows):
            raise OutputTypeError(
                f"{gave(self.name, samples[0])}. These {self._width} numbers look like an "
                "embedding: give --corpus with the documents. If they are the scores of classes, "
                f"{say_outright('logits')}."
            )
        if _are_flags(samples):
            raise self._multi_label_error(samples[0])
        if all(map(is_in_unit_range, rows)):
            self._multi_label = MultiLabelSigns()
        if not is_classifier and not are_rivals(rows):
            self.doubt = (
                f"{self.name} gives {self._width} scores, which are read as logits: only a change "
                "of the highest counts. If each label is on or off by itself, "
                f"{say_outright('multilabel')}. {confirmation('logits')}"
            )

    def _phrase(self, inferred: bool) -> str:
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
        scores = as_scores(sample.output)
        labelled = as_label(sample.output) if self._are_probabilities else None
        if labelled and isinstance(labelled.label, str) and labelled.confidence is not None:
            # Such as {"label": "toxic", "score": 0.1}, where only the score ever changes.
            return Scores([labelled.confidence], (labelled.label,))
        if scores is None:
            problem = "but it must give one score for each label, or always a label or text"
            raise contradiction(self.name, sample, problem, "label", "text")
        return scores

    def _values(self, sample: Sample) -> list[float]:
        """The scores, in the order of the labels."""
        values, names = self._scores(sample)
        if len(values) != self._width or set(names or ()) != set(self._keys or ()):
            if not _are_numbers(values):
                return [math.nan] * self._width
            before = ", ".join(self._keys[:10]) if self._keys else f"{self._width} scores"
            raise OutputTypeError(
                f"{gave(self.name, sample)}, but {before} for another text. It must give one "
                "score for each of the same labels every time. Or return the best label alone, "
                f"and {say_outright('label')}."
            )
        if names and self._keys:
            by_name = dict(zip(names, values, strict=True))
            return [by_name[key] for key in self._keys]
        return values

    def _checked_values(self, sample: Sample) -> list[float]:
        require_answer(self.name, sample)
        row = self._values(sample)
        if not _are_numbers(row):
            raise NoAnswerError(f"{gave(self.name, sample)}: scores that are not numbers.")
        if self._are_probabilities and not is_in_unit_range(row):
            problem = "but it is read as giving probabilities, which lie from 0 to 1"
            kinds = ("logits", "number") if self._width == 1 else ("logits",)
            raise contradiction(self.name, sample, problem, *kinds)
        if self._must_sum_to_one and not sums_to_one(row):
            problem = "but it is read as giving probabilities that sum to 1"
            raise contradiction(self.name, sample, problem, "probabilities", "logits", "multilabel")
        if self._multi_label and self._multi_label.found_in(row):
            raise self._multi_label_error(sample)
        return row

    def _multi_label_error(self, sample: Sample) -> OutputTypeError:
        return OutputTypeError(
            f"{gave(self.name, sample)}. It seems to score each label by itself, as a "
            f"multi-label model does. If so, {say_outright('multilabel')}. "
            f"If only the highest score counts, {say_outright('probabilities', 'logits')}."
        )

    def encode(self, inputs: Sequence[Input]) -> list[Row]:
        return [(strings,) for strings in inputs]

    def _checked_logits(self, rows: list[Row], steps: int) -> Array:
        samples = self.call([strings for (strings,) in rows])
        values = [self._checked_values(sample) for sample in samples]
        scores = np.array(values, np.float64)
        if self._width == 1:
            other = 1 - scores if self._are_probabilities else np.zeros_like(scores)
            scores = np.hstack([other, scores])
        if self._are_probabilities:
            return logits_from(scores)[:, None]
        with np.errstate(all="ignore"):  # An infinite logit less itself is NaN.
            behind = np.nan_to_num(scores - scores.max(axis=1, keepdims=True))
        return behind.clip(min=FARTHEST_BEHIND)[:, None]

    def fingerprint(self) -> str:
        return self.call.fingerprint()


def _are_numbers(row: Vector) -> bool:
    """Whether the row is an answer: it has no NaN, and not every class is at minus infinity."""
    rules_out_all = len(row) > 1 and max(row) == -math.inf
    return not rules_out_all and not any(map(math.isnan, row))


def _are_flags(samples: Sequence[Sample]) -> bool:
    """Whether every output maps its labels to True or False."""
    return all(
        isinstance(output, dict) and all(isinstance(value, bool) for value in output.values())
        for _, output in samples
    )


GREATEST_LOGIT = 100.0


def multilabel_function(call: Call, samples: Sequence[Sample], labels: list[str] | None) -> Model:
    answered = [sample for sample in samples if not is_missing(sample.output)]
    if all(are_names(sample.output) for sample in answered):
        return LabelSetFunction(call, labels)
    return LabelScoresFunction(call, answered, labels)


class LabelSetFunction(Model):
    task = MultiLabel()
    reading = "a set of labels"

    def __init__(self, call: Call, labels: list[str] | None) -> None:
        self.call, self.name, self.takes_pairs = call, call.name, call.pairs
        self.labels = labels or ()

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        return list(map(self._reply, run_in_batches(self, inputs, self.call, lambda _: 1)))

    def _reply(self, sample: Sample) -> Reply:
        if sample.output is None:
            raise NoAnswerError(f"{gave(self.name, sample)}, which is no answer.")
        if not are_names(sample.output):
            problem = "but it is read as giving a list of labels"
            raise contradiction(self.name, sample, problem, "label", "probabilities")
        names = sorted(set(sample.output))
        return Reply(Answer(self.task.show(names), ()), value=names)

    def fingerprint(self) -> str:
        return self.call.fingerprint()


class LabelScoresFunction(MultiLabelModel):
    def __init__(self, call: Call, samples: Sequence[Sample], labels: list[str] | None) -> None:
        self.call, self.name, self.takes_pairs = call, call.name, call.pairs
        first = as_scores(samples[0].output)
        width = len(first.values) if first else 0
        self._keys = first.names if first else None
        self.labels = labels or self._keys or [str(number) for number in range(width)]
        if self._keys and sorted(self.labels) == sorted(self._keys):
            self._keys = tuple(self.labels)
        rows = [row for row in map(self._values, samples) if not any(map(math.isnan, row))]
        self._are_probabilities = all(map(is_in_unit_range, rows))
        if not rows:
            raise InputError(f"{gave(self.name, samples[0])}, and never a score for each label.")
        if not self._are_probabilities and min(map(min, rows)) >= 0:
            self.doubt = (
                f"{self.name} gives scores above 1, which are read as logits, but none was under 0 "
                "on the test sentences. If they are percentages or counts, return probabilities, "
                "or the names of the labels that are on."
            )

    def _values(self, sample: Sample) -> list[float]:
        scores = as_scores(sample.output)
        if is_missing(sample.output):
            return [math.nan]
        fits = scores and len(scores.values) == len(self.labels)
        if not scores or not fits or set(scores.names or ()) != set(self._keys or ()):
            problem = "but it must give a score for each of the same labels, or a list of names"
            raise contradiction(self.name, sample, problem, "label", "probabilities")
        by_name = dict(zip(scores.names or (), scores.values, strict=False))
        return [by_name[key] for key in self._keys] if self._keys else scores.values

    def _logits(self, sample: Sample) -> Array:
        values = self._values(sample)
        if any(map(math.isnan, values)):
            raise NoAnswerError(f"{gave(self.name, sample)}: scores that are not numbers.")
        if self._are_probabilities and not is_in_unit_range(values):
            problem = "but it is read as giving probabilities. Apply a sigmoid to them"
            raise contradiction(self.name, sample, problem, "multilabel")
        scores = np.array(values, np.float64)
        cut = self.threshold_logit
        is_on = scores > (self.threshold if self._are_probabilities else cut)
        logits = logit(scores.clip(0, 1)) if self._are_probabilities else scores
        logits = logits.clip(-GREATEST_LOGIT, GREATEST_LOGIT)
        # Rounding must not carry a score across the threshold.
        on, off = logits.clip(min=math.nextafter(cut, math.inf)), logits.clip(max=cut)
        return np.where(is_on, on, off)

    def label_logits(self, inputs: Sequence[Input]) -> Array:
        samples = run_in_batches(self, inputs, self.call, lambda _: 1)
        return np.stack([self._logits(sample) for sample in samples])

    def fingerprint(self) -> str:
        return self.call.fingerprint()
