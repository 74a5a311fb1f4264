"""A Hugging Face head with one output, read as a number rather than as a logit."""

import hashlib
import math
from collections.abc import Hashable, Sequence

import torch

from seqfool.core.errors import InputError
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.replies import Answer, Reply, Span
from seqfool.models.huggingface.classifier import SequenceClassifier
from seqfool.models.tensors import no_answer
from seqfool.tasks.regression import Regression


class NumberHead(Model):
    task = Regression()
    reading = "a number"
    takes_pairs = True

    def __init__(self, head: SequenceClassifier) -> None:
        self.head = head
        self.name, self.device, self.reserved = head.name, head.device, head.reserved

    @torch.no_grad()
    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        """Each row runs alone: batching changes the last digits, which are part of the answer."""
        numbers = [float(self.head.logits([row], 1)[0, 0, 1]) for row in self.head.encode(inputs)]
        if not all(map(math.isfinite, numbers)):
            raise no_answer(self.name)
        return [Reply(Answer(repr(number), ())) for number in numbers]

    def answer(self, text: str) -> Answer:
        try:
            return Answer(repr(float(text)), ())
        except ValueError:
            raise InputError(f"{self.name} gives a number, and {text!r} is not one.") from None

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        return self.head.keys(inputs)

    def visible(self, strings: Input) -> dict[str, Span]:
        return self.head.visible(strings)

    def fingerprint(self) -> str:
        return hashlib.sha256(f"number {self.head.fingerprint()}".encode()).hexdigest()
