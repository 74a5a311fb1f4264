"""A classifier's outputs, read as labels that are each on or off, or as a number."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from seqfool.core.arrays import Array
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.ratings import Ratings
from seqfool.core.replies import Answer, Reply
from seqfool.core.tokens import Tokens
from seqfool.models.derived import Derived
from seqfool.models.multilabel import MultiLabelModel
from seqfool.models.network import ClosedSetNetwork
from seqfool.models.tensors import no_answer
from seqfool.tasks.multilabel import answer_of
from seqfool.tasks.regression import Regression, number_logits, number_ratings, number_reply

ONE_STEP = Answer("", (0,))


def read_as(model: Model, task: str | None) -> Model:
    """A classifier that has gradients, as a model for `task` if its outputs allow that."""
    if not isinstance(model, ClosedSetNetwork) or not model.task.has_labels:
        return model
    if task == MultiLabelHead.task.name:
        return MultiLabelHead(model.read_for(task))
    if task == NumberHead.task.name and model.has_one_output:
        return NumberHead(model.read_for(task))
    return model


class _Head(Derived[ClosedSetNetwork]):
    def _own(self, logits: Tensor) -> Tensor:
        """Without the zero that the network puts before a single output."""
        return logits[..., 1:] if self.network.has_one_output else logits

    def outputs(self, inputs: Sequence[Input]) -> Tensor:
        """[row, output]"""
        outputs = self._own(self.network.class_logits(inputs))
        if outputs.isnan().any():
            raise no_answer(self.name)
        return outputs

    def _forced_outputs(self, tokens: Tokens, vectors: Tensor) -> Tensor:
        return self._own(self.network.forced_logits(tokens, vectors, ONE_STEP)[0])

    def _outputs_to_learn(self, inputs: Sequence[Input]) -> Tensor:
        rows, network = self.network.encode(inputs), self.network
        batches = [rows] if network.pads else [[row] for row in rows]
        return self._own(torch.cat([network.logits(batch, 1)[:, 0] for batch in batches])).float()


class MultiLabelHead(_Head, MultiLabelModel):
    def __init__(self, network: ClosedSetNetwork) -> None:
        super().__init__(network)
        self.labels = network.labels[1:] if network.has_one_output else network.labels

    def label_logits(self, inputs: Sequence[Input]) -> Tensor:
        return self.outputs(inputs)

    def forced_logits(self, tokens: Tokens, vectors: Tensor, answer: Answer) -> Array:
        return self.steps_of(self._forced_outputs(tokens, vectors))

    def right_answer(self, example: Example, strings: Input) -> Answer | None:
        expected = self.task.expected(self, example)
        return None if expected is None else answer_of(self.labels, expected)

    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Tensor:
        logits = self._outputs_to_learn(inputs)
        wanted = torch.tensor([answer.tokens for answer in answers]).to(logits)
        losses = nn.functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
        return losses.flatten()


class NumberHead(_Head):
    task = Regression()
    reading = "a number"

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        """Each row runs alone: batching changes the last digits, which are part of the answer."""
        return [number_reply(float(self.outputs([strings])), self.name) for strings in inputs]

    def answer(self, text: str) -> Answer:
        try:
            return number_reply(float(text), self.name).answer
        except ValueError:
            raise InputError(f"{self.name} gives a number, and {text!r} is not one.") from None

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        return number_ratings(self.outputs(inputs)[:, 0], answers)

    def forced_logits(self, tokens: Tokens, vectors: Tensor, answer: Answer) -> Array:
        return number_logits(self._forced_outputs(tokens, vectors)[0], answer)

    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Tensor:
        numbers = self._outputs_to_learn(inputs)[:, 0]
        return (numbers - numbers.new_tensor([float(each.text) for each in answers])).square()
