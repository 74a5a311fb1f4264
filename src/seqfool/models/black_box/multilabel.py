"""A function that gives several labels, or a score for each label by itself."""

import math
from collections.abc import Sequence

import numpy as np

from seqfool.core.arrays import (
    Array,
    logit,
)
from seqfool.core.errors import InputError, NoAnswerError
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.replies import Answer, Reply
from seqfool.models.batching import run_in_batches
from seqfool.models.black_box.calling import Call
from seqfool.models.black_box.outputs import (
    Sample,
    are_names,
    as_scores,
    contradiction,
    gave,
    is_missing,
)
from seqfool.models.black_box.vectors import is_in_unit_range
from seqfool.models.multilabel import MultiLabelModel
from seqfool.tasks.multilabel import MultiLabel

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
