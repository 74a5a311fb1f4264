"""Define the kinds of answer that several backends give: choices, sets of labels and spans."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from seqfool.core.arrays import Array, against_zero, sigmoid, softplus, to_numpy
from seqfool.core.capabilities import Outputs, Runtime, Scores
from seqfool.core.errors import InputError, NoAnswerError
from seqfool.core.example import CHOICES, Example, choice_named, choices_in
from seqfool.core.inputs import MAIN_FIELD, Input
from seqfool.core.model import Model, ReadsColumns, Use, input_for
from seqfool.core.replies import TOP, Answer, Ratings, Reply
from seqfool.core.result import Likely
from seqfool.models.batching import settle_near_ties
from seqfool.tasks.multilabel import MultiLabel, answer_of
from seqfool.tasks.question_answering import QuestionAnswering
from seqfool.tasks.spans import SpanReply
from seqfool.tasks.tagging import Entity, TaggedText, Tagging, label_columns, without_prefix

if TYPE_CHECKING:
    from torch import Tensor


ONE_STEP = (0,)
"""A label or a choice that is known by its text has these tokens."""
LEAST_MARGIN = 0.01
"""This margin is above the tolerance, since a decision that has been made is no near-tie."""


def entailment_among(labels: Sequence[str]) -> int | None:
    """Find the label that makes a classifier an NLI model, which can take choices."""
    return next((n for n, label in enumerate(labels) if label.lower().startswith("entail")), None)


def likeliest(labels: Iterable[str], probabilities: Iterable[float]) -> list[Likely]:
    """Return the `top` of a reply. Labels that tie keep their order."""
    ranked = sorted(zip(labels, probabilities, strict=True), key=lambda pair: -pair[1])
    return [Likely(answer=label, probability=p) for label, p in ranked[:TOP]]


class OffersChoices(ReadsColumns, Outputs):
    """Take the choices from `labels` or, without those, from each row."""

    def input_of(self, example: Example, prefix: str = "") -> Input:
        example.check()
        choices = self.labels or choices_in(example)
        return input_for(self, example, prefix, {CHOICES: ", ".join(choices)}).with_choices(choices)

    def columns_of(self, example: Example) -> dict[str, Any]:
        own = {} if self.labels else {CHOICES: example.columns.get(CHOICES)}
        return super().columns_of(example) | own

    def answer(self, text: str) -> Answer:
        return Answer(choice_named(self.labels, text) if self.labels else text, ONE_STEP)


def decided_ratings(is_given: Array, leads: Array) -> Ratings:
    """Rate a model that decides by its own rule, and whose scores only steer a search.

    The margins [row, step] are above zero where the answer was given, and rise with `leads`.
    """
    with np.errstate(over="ignore"):
        sizes = LEAST_MARGIN + softplus(np.where(is_given, leads, -leads).astype(np.float32))
    return Ratings.of_margins(np.where(is_given, sizes, -sizes))


class MultiLabelModel(Model, Runtime, Outputs, Scores):
    task = MultiLabel()
    threshold = 0.5

    @property
    def output_type(self) -> str:  # type: ignore[override]
        return f"{len(self.labels)} labels, each on if its probability is above {self.threshold:g}"

    @property
    def threshold_logit(self) -> float:
        return math.log(self.threshold) - math.log1p(-self.threshold)

    @abstractmethod
    def label_logits(self, inputs: Sequence[Input]) -> Array:
        """Return the logits [row, label]."""

    def steps_of(self, logits: Array) -> Array:
        """Turn [..., label] into [..., label, 2], since each label is either off or on."""
        return against_zero(logits - self.threshold_logit)

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        def run(rows: Sequence[Input]) -> list[tuple[Reply, float]]:
            return list(map(self._reply, to_numpy(self.label_logits(rows))))

        return settle_near_ties(inputs, run, self.tolerance)

    def _reply(self, logits: Array) -> tuple[Reply, float]:
        margins = self.steps_of(logits)[:, 1]
        on = sorted(label for label, margin in zip(self.labels, margins, strict=True) if margin > 0)
        top = likeliest(self.labels, sigmoid(logits).tolist())
        return Reply(answer_of(self.labels, on), top, value=on), float(abs(margins).min())

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        forced = np.array([answer.tokens for answer in answers])
        return Ratings.of(self.steps_of(self.label_logits(inputs)), forced)


class TaggingModel(ReadsColumns):
    task = Tagging()
    use = Use(takes_templates=False)

    def columns_of(self, example: Example) -> dict[str, Any]:
        return label_columns(self, example)


class AnsweringModel(ReadsColumns):
    task = QuestionAnswering()
    takes_pairs = True
    use = Use(default_field=MAIN_FIELD, takes_templates=False)

    def input_of(self, example: Example, prefix: str = "") -> Input:
        strings = super().input_of(example, prefix)
        if not (example.pair or "").strip():
            raise InputError(
                f"{self.name} answers a question from a passage, and this row has none. Give it "
                "with --pair, or name its column with --pair-column."
            )
        return strings


def tagged_reply(
    strings: Input,
    found: Sequence[Entity],
    margin_of: "Callable[[Answer], Tensor] | None" = None,
    confidence: float = 1.0,
) -> SpanReply:
    """Make a reply of entities that point into what the model read, with any prefix."""
    entities = without_prefix(found, strings.prefix, strings.text)
    answer = TaggedText.of(strings.text, entities)
    return SpanReply(answer, value=entities, margin_of=margin_of, confidence=confidence)


def no_answer(model_name: str) -> NoAnswerError:
    return NoAnswerError(f"{model_name} gave scores that are not numbers for this text.")
