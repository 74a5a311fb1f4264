"""Reading a network's scores as labels that are each on or off, as a number, or as choices."""

from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from seqfool.core.arrays import Array
from seqfool.core.capabilities import Scores
from seqfool.core.errors import InputError
from seqfool.core.example import Example, choice_named
from seqfool.core.inputs import Input
from seqfool.core.model import Model, Trainable
from seqfool.core.replies import TOP, Answer, Ratings, Reply, Tokens
from seqfool.core.result import Likely
from seqfool.models.backends.network import ClosedSetNetwork
from seqfool.models.backends.tensors import no_answer, require_numbers, top_margin
from seqfool.models.batching import settle_near_ties
from seqfool.models.uses.choices import MultiLabelModel, OffersChoices
from seqfool.models.wrapper import NetworkWrapper
from seqfool.tasks.classification import Classification
from seqfool.tasks.multilabel import answer_of
from seqfool.tasks.regression import Regression, number_logits, number_ratings, number_reply

ONE_STEP = Answer("", (0,))
Rows = Sequence[Tensor] | Tensor


def with_head_for(model: Model, task: str | None) -> Model:
    """Make a classifier with gradients a model for `task`, if its outputs allow that."""
    if not isinstance(model, ClosedSetNetwork) or not model.task.has_labels:
        return model
    if task == MultiLabelHead.task.name:
        return MultiLabelHead(model.read_for(task))
    if task == NumberHead.task.name and model.has_one_output:
        return NumberHead(model.read_for(task))
    return model


def logits_to_learn(network: ClosedSetNetwork, inputs: Sequence[Input]) -> Tensor:
    """Return a classifier's logits [row, label], differentiable by its weights."""
    rows = network.encode(inputs)
    batches = [rows] if network.pads else [[row] for row in rows]
    return torch.cat([network.logits(batch, 1)[:, 0] for batch in batches]).float()


class ScoringNetwork(Trainable, Scores):
    """Gives each label or choice of an input a score, in the three ways that jobs need."""

    @abstractmethod
    def plain_scores(self, inputs: Sequence[Input]) -> Rows:
        """Return the scores of each input. One input alone takes no shortcut."""

    @abstractmethod
    def forced_scores(self, tokens: Tokens, vectors: Tensor) -> Tensor:
        """Return the scores of one input, differentiable by its embeddings."""

    @abstractmethod
    def scores_to_learn(self, inputs: Sequence[Input]) -> Rows:
        """Return the scores of each input, differentiable by the weights."""

    def score_table(self, inputs: Sequence[Input]) -> Tensor:
        """Return the scores [row, label], or raise if one is NaN."""
        table = _stacked(self.plain_scores(inputs))
        if table.isnan().any():
            raise no_answer(self.name)
        return table


def _stacked(rows: Rows) -> Tensor:
    return rows if isinstance(rows, Tensor) else torch.stack(list(rows))


class MultiLabelNetwork(MultiLabelModel, ScoringNetwork):
    def label_logits(self, inputs: Sequence[Input]) -> Tensor:
        return self.score_table(inputs)

    def forced_logits(self, tokens: Tokens, vectors: Tensor, answer: Answer) -> Array:
        return self.steps_of(self.forced_scores(tokens, vectors))

    def right_answer(self, example: Example, strings: Input) -> Answer | None:
        expected = self.task.expected(self, example)
        return None if expected is None else answer_of(self.labels, expected)

    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Tensor:
        logits = _stacked(self.scores_to_learn(inputs))
        wanted = torch.tensor([answer.tokens for answer in answers]).to(logits)
        losses = nn.functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
        return losses.flatten()


class _Head(NetworkWrapper[ClosedSetNetwork], ScoringNetwork):
    def _own(self, logits: Tensor) -> Tensor:
        """Drop the zero that the network puts before a single output."""
        return logits[..., 1:] if self.network.has_one_output else logits

    def plain_scores(self, inputs: Sequence[Input]) -> Tensor:
        return self._own(self.network.class_logits(inputs))

    def forced_scores(self, tokens: Tokens, vectors: Tensor) -> Tensor:
        return self._own(self.network.forced_logits(tokens, vectors, ONE_STEP)[0])

    def scores_to_learn(self, inputs: Sequence[Input]) -> Tensor:
        return self._own(logits_to_learn(self.network, inputs))


class MultiLabelHead(_Head, MultiLabelNetwork):
    def __init__(self, network: ClosedSetNetwork) -> None:
        super().__init__(network)
        self.labels = network.labels[1:] if network.has_one_output else network.labels


class NumberHead(_Head):
    task = Regression()
    output_type = "a number"

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        # Each row runs alone: batching changes the last digits, which are part of the answer.
        return [number_reply(float(self.score_table([each])), self.name) for each in inputs]

    def answer(self, text: str) -> Answer:
        try:
            return number_reply(float(text), self.name).answer
        except ValueError:
            raise InputError(f"{self.name} gives a number, and {text!r} is not one.") from None

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        return number_ratings(self.score_table(inputs)[:, 0], answers)

    def forced_logits(self, tokens: Tokens, vectors: Tensor, answer: Answer) -> Array:
        return number_logits(self.forced_scores(tokens, vectors)[0], answer)

    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Tensor:
        numbers = self.scores_to_learn(inputs)[:, 0]
        return (numbers - numbers.new_tensor([float(each.text) for each in answers])).square()


class ChoiceModel(OffersChoices, ScoringNetwork):
    """Answers with the choice that has the highest score.

    An answer is known by its text, and its score is put first in the logits. So one answer fits
    any row, wherever that row lists it.
    """

    task = Classification()

    def answer(self, text: str) -> Answer:
        return Answer(choice_named(self.labels, text) if self.labels else text, (0,))

    def right_answer(self, example: Example, strings: Input) -> Answer | None:
        if example.label is None or self.labels:
            return super().right_answer(example, strings)
        return self.answer(choice_named(strings.choices, example.label))

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        def run(rows: Sequence[Input]) -> list[tuple[Reply, float]]:
            return list(map(self._reply, rows, self.plain_scores(rows)))

        return settle_near_ties(inputs, run, self.tolerance)

    def _reply(self, strings: Input, scores: Tensor) -> tuple[Reply, float]:
        shares = require_numbers(scores, self.name).softmax(dim=0).tolist()
        ranked = scores.argsort(descending=True, stable=True)[:TOP].tolist()
        top = [Likely(answer=strings.choices[n], probability=shares[n]) for n in ranked]
        ratings = Ratings.of(scores[None, None], torch.tensor(ranked[:1]))
        return Reply(Answer(top[0]["answer"], (0,)), top, ratings), float(top_margin(scores))

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        rows = zip(inputs, answers, self.plain_scores(inputs), strict=True)
        logits = (require_numbers(_answer_first(*row), self.name) for row in rows)
        return Ratings.join([Ratings.of(each[None], torch.tensor([0])) for each in logits])

    def forced_logits(self, tokens: Tokens, vectors: Tensor, answer: Answer) -> Tensor:
        return _answer_first(tokens.input, answer, self.forced_scores(tokens, vectors))[None]

    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Tensor:
        rows = zip(inputs, answers, self.scores_to_learn(inputs), strict=True)
        return torch.stack([-_answer_first(*row).log_softmax(dim=0)[0] for row in rows])


def _answer_first(strings: Input, answer: Answer, scores: Tensor) -> Tensor:
    return scores.roll(-strings.choices.index(answer.text))
