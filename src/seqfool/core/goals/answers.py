"""Goals for classifiers and language models."""

import math
from collections.abc import Sequence

from torch import Tensor

from seqfool.core.edits import Input
from seqfool.core.goals.base import Goal, TowardsAnswer, Verdict
from seqfool.core.model import Model, Reply
from seqfool.core.ratings import Ratings

NUMBER_NOISE = 1e-6
"""A relative change this small is rounding."""


class OtherAnswer(Goal):
    """Any other label or next word."""

    def is_met(self, strings: Input, reply: Reply) -> bool:
        return reply.output != self.clean.output


class ChosenAnswer(TowardsAnswer):
    """One label or next word."""

    def __init__(self, model: Model, original: Input, clean: Reply, target: str) -> None:
        super().__init__(model, original, clean)
        self.answer = model.answer(target)
        # A subword model can reach the same word through other tokens.
        self.screen_is_complete = model.task == "classification" or bool(model.words)

    def is_met(self, strings: Input, reply: Reply) -> bool:
        if self.model.task == "classification":
            return bool(self.model.is_right(reply.output, self.answer.text))
        return reply.output == self.answer.text


class MovedNumber(Goal):
    """The model's number moves by at least `least` or, without that, at all."""

    def __init__(self, model: Model, original: Input, clean: Reply, least: float | None) -> None:
        super().__init__(model, original, clean)
        self.least = least

    def _change(self, reply: Reply) -> float:
        return abs(float(reply.output) - float(self.clean.output))

    def is_met(self, strings: Input, reply: Reply) -> bool:
        change = self._change(reply)
        if self.least is None:
            return change > NUMBER_NOISE * max(1.0, abs(float(self.clean.output)))
        return change >= self.least * (1 - 1e-9)  # 0.3 - 0.1 is a change of 0.2.

    def progress(self, reply: Reply) -> float:
        return self._change(reply) / (self.least or 1.0) - 1

    def verdict(self, strings: Input, reply: Reply) -> Verdict:
        return Verdict(reply, measures={"change": self._change(reply)})


class RaisedPerplexity(Goal):
    """The perplexity of a fixed continuation grows by at least `ratio` times."""

    def __init__(
        self, model: Model, original: Input, clean: Reply, continuation: str, ratio: float
    ) -> None:
        super().__init__(model, original, clean)
        self.answer = model.continuation(continuation)
        self.clean_entropy = self._entropy_alone(original)
        self.needed = self.clean_entropy + math.log(ratio)

    def _entropy(self, ratings: Ratings) -> Tensor:
        return self.loss(ratings) / len(self.answer.tokens)

    def _entropy_alone(self, strings: Input) -> float:
        return float(self._entropy(self.model.rate([strings], [self.answer])))

    def is_met(self, strings: Input, reply: Reply) -> bool:
        entropy = self._entropy_alone(strings)
        return entropy >= self.needed or math.isnan(entropy)

    def verdict(self, strings: Input, reply: Reply) -> Verdict:
        measures = {
            "perplexity": math.exp(self.clean_entropy),
            "adversarial_perplexity": math.exp(self._entropy_alone(strings)),
        }
        return Verdict(reply, measures=measures)

    def objective(self, ratings: Ratings, inputs: Sequence[Input]) -> Tensor:
        return self._entropy(ratings) - self.needed

    def suspects(self, ratings: Ratings) -> Tensor:
        return self._entropy(ratings) > self.needed - self.model.tolerance

    def gaps(self, logits: Tensor, offset: int, rivals: int) -> Tensor:
        return self._entropy(self.rate(logits[None])) - self.needed
