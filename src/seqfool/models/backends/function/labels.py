"""A function gives a label. Unless the user lists the labels, the set of them is open."""

import logging
import math
import re
from collections.abc import Sequence

import numpy as np

from seqfool.core.capabilities import ModelVocabulary, Scores
from seqfool.core.errors import InputError, OutputTypeError
from seqfool.core.inputs import Input
from seqfool.core.replies import TOP, Answer, Ratings, Reply
from seqfool.core.result import Likely
from seqfool.models.backends.function.calling import Call, FunctionModel, parsed
from seqfool.models.backends.function.outputs import (
    Labelled,
    Sample,
    as_label,
    as_scores,
    is_missing,
    shown,
)
from seqfool.models.probes import confirmation
from seqfool.models.uses.answers import LEAST_MARGIN, ONE_STEP
from seqfool.tasks.classification import (
    Classification,
    as_digits,
    folded,
    label_named,
    listed_label,
)

log = logging.getLogger("seqfool")

LONGEST_LABEL, MOST_LABELS = 80, 100
"""A longer string, or more of them, contradicts the inference that they are labels."""
MOST_WARNINGS = 5
LEAST_PROBABILITY = 1e-30

Chosen = tuple[str, float | None]
"""A function chooses a label, and may give its probability."""


class LabelFunction(FunctionModel, ModelVocabulary, Scores):
    task = Classification()
    labels: list[str]
    """The list grows with each label that is met, and defences share it."""
    first_labels: tuple[str, ...]
    """These labels were known from the start, so they are the same in every process."""

    def __init__(
        self, call: Call, samples: Sequence[Sample], labels: list[str] | None, inferred: bool
    ) -> None:
        super().__init__(call)
        self._is_open, self._is_inferred = labels is None, inferred
        self._warned: set[str] = set()
        answered = parsed(samples, lambda sample: (sample, _labelled(sample)))
        given = {labelled.label for _, labelled in answered}
        self._gives_integers = bool(given) and all(isinstance(label, int) for label in given)
        self.gives_strings = self._is_open and not self._gives_integers
        if labels is None:
            labels = ["0", "1"] if given and given <= {0, 1} else sorted(set(map(str, given)))
        self.labels, self.first_labels, self._met = list(labels), tuple(labels), set(labels)
        for sample, labelled in answered:
            self._require_a_choice(labelled.confidence, sample)
        self.may_be_text = inferred and self.gives_strings
        is_unsure = inferred and (self._is_open or self._gives_integers)
        self.output_type = "a label (inferred)" if is_unsure else "a label"
        unscored = [sample.output for sample, own in answered if own.confidence is None]
        self.only_decides = len(unscored) == len(answered)
        if inferred and len(given) == 1 and any(each != unscored[0] for each in unscored):
            self.warning = (
                f"{self.name} gave the label {shown(*given)} for every test sentence, and what "
                "came with it varied. Only a change of the label counts. If the rest is what "
                f"matters, return that alone. {confirmation('label')}"
            )

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        chosen = list(map(self._chosen, self._samples(inputs)))
        tables = _ratings(chosen, [label for label, _ in chosen])
        return [
            Reply(Answer(label, ONE_STEP), self._top(label, confidence), Ratings(*own))
            for (label, confidence), *own in zip(chosen, *(t[:, None] for t in tables), strict=True)
        ]

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        chosen = list(map(self._chosen, self._samples(inputs)))
        return _ratings(chosen, [answer.text for answer in answers])

    def answer(self, text: str) -> Answer:
        if not self._is_open:
            return Answer(listed_label(text, self.labels, self.name), ONE_STEP)
        if self._gives_integers and _is_integer(as_digits(text)):
            text = str(int(as_digits(text)))
        label = text if text in self._met else label_named(text, self.labels)
        return Answer(self._unmet(text.strip()) if label is None else label, ONE_STEP)

    def matches(self, output: str, label: str) -> bool:
        own = self.answer(label).text
        return folded(output) == folded(own) if self._is_open else output == own

    def _chosen(self, sample: Sample) -> Chosen:
        given, confidence = _labelled(sample)
        if self._is_open:
            self._meet(str(given), sample)
            self._require_a_choice(confidence, sample)
            return str(given), confidence
        try:
            return listed_label(str(given), self.labels, self.name), confidence
        except InputError:
            raise OutputTypeError(
                f"{sample}, which is not among its labels: {', '.join(self.labels[:20])}. Add it "
                'to `labels`, or leave `labels` out and give returns="label".'
            ) from None

    def _require_a_choice(self, confidence: float | None, sample: Sample) -> None:
        """Refuse a label that never changes beside a low score: it only names what is scored."""
        is_unlikely = confidence is not None and confidence < 0.5
        if self._is_inferred and is_unlikely and len(self.labels) == 1:
            problem = "and never another label, so its score may be the real answer"
            raise sample.refusal(problem, "probabilities", "label")

    def _meet(self, label: str, sample: Sample) -> None:
        """Add a label to the open set, unless it shows that the outputs are no labels."""
        if label in self._met:
            return
        if self._is_inferred and (len(label) > LONGEST_LABEL or len(self.labels) >= MOST_LABELS):
            raise sample.refusal(
                f"but it is read as giving at most {MOST_LABELS} labels, of at most "
                f"{LONGEST_LABEL} characters",
                "number" if self._gives_integers else "text",
                "label",
            )
        self._met.add(label)
        self.labels.append(label)

    def _unmet(self, label: str) -> str:
        """Refuse a label that the function could never give, and warn of one that it may not."""
        listed = ", ".join(map(shown, sorted(self.labels)[:20]))
        if self.first_labels and _is_integer(label) not in map(_is_integer, self.labels):
            raise InputError(
                f"{label!r} is not a label of {self.name}, which gives labels such as: "
                f"{listed}. Rename yours with --label-map, or list its own in `labels`."
            )
        if label not in self._warned and len(self._warned) < MOST_WARNINGS:
            self._warned.add(label)
            log.warning(
                "%s has not given the label %s so far, only: %s. If it never does, rows with that "
                "label count as wrong, and no edit can reach it as a target. --label-map renames "
                "the labels of a file.",
                self.name,
                shown(label),
                listed,
            )
        return label

    def _top(self, label: str, confidence: float | None) -> list[Likely]:
        if confidence is not None:
            return [Likely(answer=label, probability=confidence)]
        others = (other for other in self.first_labels[:TOP] if other != label)
        unlikely = [Likely(answer=other, probability=LEAST_PROBABILITY) for other in others]
        return [Likely(answer=label, probability=1.0), *unlikely][:TOP]


def _labelled(sample: Sample) -> Labelled:
    if labelled := as_label(sample.output):
        return labelled
    scores = as_scores(sample.output)
    if is_missing(sample.output) or (scores and any(map(math.isnan, scores.values))):
        raise sample.no_answer()
    raise sample.refusal("but it is read as giving a label", "probabilities", "logits", "number")


def _is_integer(label: str) -> bool:
    return re.fullmatch(r"-?\d{1,18}", label.strip()) is not None


def _ratings(chosen: Sequence[Chosen], wanted: Sequence[str]) -> Ratings:
    margins = [[_margin(*own, label)] for own, label in zip(chosen, wanted, strict=True)]
    return Ratings.of_margins(np.array(margins, np.float32).reshape(-1, 1))


def _margin(label: str, confidence: float | None, wanted: str) -> float:
    """Return a margin above zero if `label` is `wanted`. Its size only guides the search."""
    rest = 0.0 if confidence is None else 1 - confidence
    size = max(-math.log(max(rest, LEAST_PROBABILITY)), LEAST_MARGIN)
    if label == wanted:
        return size
    # If only the letter case differs, a tie lets the goal decide.
    return 0.0 if folded(label) == folded(wanted) else -size
