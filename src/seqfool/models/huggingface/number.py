"""A Hugging Face head with one output, read as a number rather than as a logit."""

import hashlib
import math
from collections.abc import Hashable, Sequence

import torch

from seqfool.core.edits import Input
from seqfool.core.errors import InputError
from seqfool.core.example import Label
from seqfool.core.model import Answer, Model, Reply, Span
from seqfool.core.ratings import Ratings
from seqfool.models.huggingface.classifier import SequenceClassifier
from seqfool.models.tensors import no_answer


class NumberHead(Model):
    task = "regression"
    reading = "a number"
    takes_pairs = True
    gives_ratings = False

    def __init__(self, head: SequenceClassifier) -> None:
        self.head = head
        self.name, self.device, self.reserved = head.name, head.device, head.reserved

    @torch.no_grad()
    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        """Each row alone, since every digit is part of the answer and a batch changes the last."""
        numbers = [float(self.head.logits([row], 1)[0, 0, 1]) for row in self.head.encode(inputs)]
        if not all(map(math.isfinite, numbers)):
            raise no_answer(self.name)
        return [Reply(Answer(repr(number), ())) for number in numbers]

    def answer(self, text: str) -> Answer:
        try:
            return Answer(repr(float(text)), ())
        except ValueError:
            raise InputError(f"{self.name} gives a number, and {text!r} is not one.") from None

    def is_right(self, output: str, label: Label | None) -> bool | None:
        return None

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        raise InputError(f"{self.name} gives a number and no scores.")

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        return self.head.keys(inputs)

    def visible(self, strings: Input) -> dict[str, Span]:
        return self.head.visible(strings)

    def fingerprint(self) -> str:
        return hashlib.sha256(f"number {self.head.fingerprint()}".encode()).hexdigest()
