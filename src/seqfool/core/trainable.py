"""The capability of being fine-tuned."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

from seqfool.core.capabilities import Gradients
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.replies import Answer

if TYPE_CHECKING:
    import torch
    from torch import Tensor, nn


class Trainable(Model, Gradients):
    """A model with weights that can be copied, changed and saved."""

    device: "torch.device"
    module: "nn.Module"
    embedding: "nn.Module"
    learning_rate = 1e-3
    is_transformer = False
    """Whether it comes from the transformers library, whose models bear mixed precision."""
    saves_only_weights = False
    """If so, `save` writes no whole model, and the weights go back into the user's own module."""
    line_end = ""
    """What a language model should write after a row of its training text."""
    longest_answer = 256
    """In tokens, for fine-tuning a language model."""

    @property
    def training(self) -> "Trainable | None":
        return self

    @abstractmethod
    def copied(self) -> Self:
        """A copy whose weights may change."""

    def right_answer(self, example: Example, strings: Input) -> Answer | None:
        """What the row says that the answer to `strings` should be, if it says."""
        truth = self.task.truth(example)
        return None if truth is None else self.answer(truth)

    @abstractmethod
    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> "Tensor":
        """The cross-entropy of each step of the answers, in any order, with its gradients."""

    @abstractmethod
    def save(self, folder: Path) -> None: ...
