"""Goals for classifiers and language models."""

import math
from collections.abc import Sequence

from torch import Tensor

from seqfool.core.edits import Input
from seqfool.core.goals.base import Goal, TowardsAnswer, Verdict
from seqfool.core.model import Model, Reply
from seqfool.core.ratings import Ratings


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
        return reply.output == self.answer.text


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
        return self._entropy_alone(strings) >= self.needed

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
