"""A network that gives each choice a score."""

from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from seqfool.core.capabilities import Scores
from seqfool.core.choices import choice_named
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.ratings import Ratings
from seqfool.core.replies import TOP, Answer, Reply
from seqfool.core.result import Likely
from seqfool.core.tokens import Tokens
from seqfool.core.trainable import Trainable
from seqfool.models.batching import settle_near_ties
from seqfool.models.choices import OffersChoices
from seqfool.models.tensors import require_numbers, top_margin
from seqfool.tasks.classification import Classification


class ChoiceModel(OffersChoices, Trainable, Scores):
    """A model that gives each choice a score.

    An answer is known by its text, and its score is put first in the logits. So one answer fits
    any row, wherever that row lists it.
    """

    task = Classification()

    @abstractmethod
    def choice_scores(self, inputs: Sequence[Input]) -> list[Tensor]:
        """For each input, a logit for each of its choices. One input alone takes no shortcut."""

    @abstractmethod
    def forced_scores(self, tokens: Tokens, vectors: Tensor) -> Tensor:
        """The same for one input, differentiable by its embeddings."""

    @abstractmethod
    def scores_to_learn(self, inputs: Sequence[Input]) -> list[Tensor]:
        """The same, differentiable by the weights."""

    def answer(self, text: str) -> Answer:
        return Answer(choice_named(self.labels, text) if self.labels else text, (0,))

    def right_answer(self, example: Example, strings: Input) -> Answer | None:
        if example.label is None or self.labels:
            return super().right_answer(example, strings)
        return self.answer(choice_named(strings.choices, example.label))

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        def run(rows: Sequence[Input]) -> list[tuple[Reply, float]]:
            return list(map(self._reply, rows, self.choice_scores(rows)))

        return settle_near_ties(inputs, run, self.tolerance)

    def _reply(self, strings: Input, scores: Tensor) -> tuple[Reply, float]:
        shares = require_numbers(scores, self.name).softmax(dim=0).tolist()
        ranked = scores.argsort(descending=True, stable=True)[:TOP].tolist()
        top = [Likely(answer=strings.choices[n], probability=shares[n]) for n in ranked]
        ratings = Ratings.of(scores[None, None], torch.tensor(ranked[:1]))
        return Reply(Answer(top[0]["answer"], (0,)), top, ratings), float(top_margin(scores))

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        rows = zip(inputs, answers, self.choice_scores(inputs), strict=True)
        logits = (require_numbers(_answer_first(*row), self.name) for row in rows)
        return Ratings.join([Ratings.of(each[None], torch.tensor([0])) for each in logits])

    def forced_logits(self, tokens: Tokens, vectors: Tensor, answer: Answer) -> Tensor:
        return _answer_first(tokens.input, answer, self.forced_scores(tokens, vectors))[None]

    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Tensor:
        rows = zip(inputs, answers, self.scores_to_learn(inputs), strict=True)
        return torch.stack([-_answer_first(*row).log_softmax(dim=0)[0] for row in rows])


def _answer_first(strings: Input, answer: Answer, scores: Tensor) -> Tensor:
    return scores.roll(-strings.choices.index(answer.text))
