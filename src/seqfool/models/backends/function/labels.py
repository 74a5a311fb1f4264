"""A function that gives a label. Unless the user lists the labels, the set of them is open."""

import logging
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from seqfool.core.capabilities import Scores
from seqfool.core.errors import InputError, NoAnswerError, OutputTypeError
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.replies import TOP, Answer, Ratings, Reply
from seqfool.core.result import Likely
from seqfool.models.backends.closed_set import is_a_place
from seqfool.models.backends.function.calling import Call
from seqfool.models.backends.function.outputs import (
    Labelled,
    Sample,
    as_label,
    as_scores,
    contradiction,
    gave,
    require_answer,
    shown,
)
from seqfool.models.batching import run_in_batches
from seqfool.models.probes import confirmation
from seqfool.tasks.classification import Classification

log = logging.getLogger("seqfool")

LONGEST_LABEL = 80
"""In characters. This and `MOST_LABELS` hold only where the reading was inferred."""
MOST_LABELS = 100
MOST_WARNINGS = 5
LEAST_MARGIN = 0.01
LEAST_PROBABILITY = 1e-30
ONE_STEP = (0,)
"""The tokens of every answer. Labels are compared by name, so they need no ids of their own."""


class Choice(NamedTuple):
    label: str
    confidence: float | None


class LabelFunction(Model, Scores):
    task = Classification()
    labels: list[str]
    """Every label met so far. It grows, and defences share the list."""
    first_labels: tuple[str, ...]
    """Those known from the start, which are the same in every process."""

    def __init__(
        self, call: Call, samples: Sequence[Sample], labels: list[str] | None, inferred: bool
    ) -> None:
        self.call, self.name, self.takes_pairs = call, call.name, call.pairs
        self._is_open, self._is_inferred = labels is None, inferred
        self._warned: set[str] = set()
        answered = []
        for sample in samples:
            with suppress(NoAnswerError):  # A test sentence without an answer is no evidence.
                answered.append((sample, self._labelled(sample)))
        given = [labelled.label for _, labelled in answered]
        self._gives_integers = bool(given) and all(isinstance(label, int) for label in given)
        self.gives_strings = self._is_open and not self._gives_integers
        if labels is None:
            is_binary = self._gives_integers and set(given) <= {0, 1}
            labels = ["0", "1"] if is_binary else sorted(set(map(str, given)))
        self.labels, self.first_labels = list(labels), tuple(labels)
        self._met = set(labels)
        for sample, labelled in answered:
            self._require_a_choice(labelled.confidence, sample)
        is_certain = not inferred or not (self._is_open or self._gives_integers)
        self.may_be_text = inferred and self.gives_strings
        self.reading = "a label" if is_certain else "a label (inferred)"
        unscored = [sample.output for sample, own in answered if own.confidence is None]
        if inferred and len(set(given)) == 1 and any(each != unscored[0] for each in unscored):
            self.doubt = (
                f"{self.name} gave the label {shown(given[0])} for every test sentence, and what "
                "came with it varied. Only a change of the label counts. If the rest is what "
                f"matters, return that alone. {confirmation('label')}"
            )

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        return [
            Reply(
                Answer(choice.label, ONE_STEP),
                self._top(choice),
                _ratings([choice], [choice.label]) if len(inputs) == 1 else None,
            )
            for choice in self._choices(inputs)
        ]

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        return _ratings(self._choices(inputs), [answer.text for answer in answers])

    def answer(self, text: str) -> Answer:
        label = self._known(text)
        if label is None:
            label = self._as_number(text) or text.strip()
            self._check_unmet(label)
        return Answer(label, ONE_STEP)

    def matches(self, output: str, label: str) -> bool:
        if not self._is_open:
            return super().matches(output, label)
        return _folded(output) == _folded(self.answer(label).text)

    def fingerprint(self) -> str:
        return self.call.fingerprint()

    def _choices(self, inputs: Sequence[Input]) -> list[Choice]:
        return list(map(self._choice, run_in_batches(self, inputs, self.call, lambda _: 1)))

    def _labelled(self, sample: Sample) -> Labelled:
        require_answer(self.name, sample)
        if labelled := as_label(sample.output):
            return labelled
        scores = as_scores(sample.output)
        if scores and any(map(math.isnan, scores.values)):
            raise NoAnswerError(f"{gave(self.name, sample)}: scores that are not numbers.")
        if scores and scores.names and not self._is_inferred:
            # The few likeliest classes, with their scores.
            score, name = max(zip(scores.values, scores.names, strict=True))
            return Labelled(name, score if 0 <= score <= 1 else None)
        problem = "but it is read as giving a label"
        raise contradiction(self.name, sample, problem, "probabilities", "logits", "number")

    def _choice(self, sample: Sample) -> Choice:
        given, confidence = self._labelled(sample)
        if self._is_open:
            self._meet(str(given), sample)
            self._require_a_choice(confidence, sample)
            return Choice(str(given), confidence)
        label = self._known(str(given))
        if label is None:
            raise OutputTypeError(
                f"{gave(self.name, sample)}, which is not among its labels: {self._listed()}. Add "
                'it to `labels`, or leave `labels` out and give returns="label".'
            )
        return Choice(label, confidence)

    def _require_a_choice(self, confidence: float | None, sample: Sample) -> None:
        """A label that never changes, beside a low score, only names what the score is of."""
        is_unlikely = confidence is not None and confidence < 0.5
        if self._is_inferred and is_unlikely and len(self.labels) == 1:
            problem = "and never another label, so its score may be the real answer"
            raise contradiction(self.name, sample, problem, "probabilities", "label")

    def _meet(self, label: str, sample: Sample) -> None:
        """Add a label that the function gave to the open set, unless it suggests a misreading."""
        if label in self._met:
            return
        other_kind = "number" if self._gives_integers else "text"
        if self._is_inferred and len(label) > LONGEST_LABEL:
            problem = "but it is read as giving a label, and this is too long for one"
            raise contradiction(self.name, sample, problem, other_kind, "label")
        if self._is_inferred and len(self.labels) >= MOST_LABELS:
            problem = f"but it is read as giving a label, and has given {MOST_LABELS} others"
            raise contradiction(self.name, sample, problem, other_kind, "label")
        self._met.add(label)
        self.labels.append(label)

    def _known(self, text: str) -> str | None:
        """The label that `text` names, in any case, or by its place among listed labels."""
        if text in self._met:
            return text
        for label in self.labels:
            if _folded(label) == _folded(text):
                return label
        number = self._as_number(text)
        if number is not None and self._is_open:
            return number if number in self._met else None
        if number is not None and is_a_place(int(number), self.labels):
            return self.labels[int(number)]
        return None

    def _as_number(self, text: str) -> str | None:
        if self._is_open and not self._gives_integers:
            return None
        text = {"false": "0", "true": "1"}.get(_folded(text), text)
        return str(int(text)) if _is_integer(text) else None

    def _check_unmet(self, label: str) -> None:
        """Refuse a label that the function could never give, and warn of one that it may not."""
        if not self._is_open:
            raise InputError(
                f"{label!r} is not a label of {self.name}. Its labels are: {self._listed()}."
            )
        if self.first_labels and _is_integer(label) not in map(_is_integer, self.labels):
            raise InputError(
                f"{label!r} is not a label of {self.name}, which gives labels such as: "
                f"{self._listed()}. Rename yours with --label-map, or list its own in `labels`."
            )
        if label not in self._warned and len(self._warned) < MOST_WARNINGS:
            self._warned.add(label)
            log.warning(
                "%s has not given the label %s so far, only: %s. If it never does, rows with that "
                "label count as wrong, and no edit can reach it as a target. --label-map renames "
                "the labels of a file.",
                self.name,
                shown(label),
                self._listed(),
            )

    def _listed(self) -> str:
        if self._is_open:
            return ", ".join(map(shown, sorted(self.labels)[:20]))
        return ", ".join(f"{label} ({number})" for number, label in enumerate(self.labels[:20]))

    def _top(self, choice: Choice) -> list[Likely]:
        if choice.confidence is not None:
            return [Likely(answer=choice.label, probability=choice.confidence)]
        rivals = [label for label in self.first_labels[:TOP] if label != choice.label]
        top = [Likely(answer=choice.label, probability=1.0)]
        top += [Likely(answer=label, probability=LEAST_PROBABILITY) for label in rivals]
        return top[:TOP]


def _folded(label: str) -> str:
    return label.strip().casefold()


def _is_integer(label: str) -> bool:
    return re.fullmatch(r"-?\d{1,18}", label.strip()) is not None


def _ratings(choices: Sequence[Choice], wanted: Sequence[str]) -> Ratings:
    margins = [[_margin(*pair)] for pair in zip(choices, wanted, strict=True)]
    return Ratings.of_margins(np.array(margins, np.float32))


def _margin(choice: Choice, wanted: str) -> float:
    """Above zero if the function chose `wanted`. Its score sets the size, to guide the search."""
    doubt = 0.0 if choice.confidence is None else 1 - choice.confidence
    size = max(-math.log(max(doubt, LEAST_PROBABILITY)), LEAST_MARGIN)
    if choice.label == wanted:
        return size
    # If only the letter case differs, a tie lets the goal decide.
    return 0.0 if _folded(choice.label) == _folded(wanted) else -size
