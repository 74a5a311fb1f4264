"""Ranking with a classifier that reads the query together with each document."""

from collections.abc import Callable, Hashable, Sequence
from contextvars import Context
from typing import Self

import torch
from torch import Tensor

from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.ratings import Ratings
from seqfool.core.replies import Answer, Span
from seqfool.core.tokens import Tokens
from seqfool.models.derived import Derived
from seqfool.models.heads import ONE_STEP
from seqfool.models.network import ClosedSetNetwork
from seqfool.models.ranking.batches import ratings_of
from seqfool.models.ranking.ranker import Ranker
from seqfool.tasks.ranking import Ranking
from seqfool.tasks.ranks import InTheTop, as_step, contenders, contest

RIVALS_WITH_GRADIENTS = 2
REMEMBERED_QUERIES = 1024


class CrossEncoderRanker(Ranker, Derived[ClosedSetNetwork]):
    def __init__(self, network: ClosedSetNetwork, task: Ranking) -> None:
        super().__init__(network)
        self.task, self.takes_pairs = task, False
        self.reading = f"{self.described()}, by the logit of the query with each"
        self._recent: dict[Input, Tensor] = {}
        """Scores that spare a gradient the passes which find its rivals. No verdict uses them."""

    def measure_noise(self) -> None:
        super().measure_noise()
        self.tolerance *= 2  # A margin is the difference of two passes.

    def _pairs(self, strings: Input) -> list[Input]:
        return [Input.of(strings.seen(), text) for text in self.documents(strings).texts]

    def _remember(self, strings: Input, scores: Tensor) -> None:
        if len(self._recent) >= REMEMBERED_QUERIES:
            self._recent.clear()
        self._recent[strings] = scores

    def scoring(self, strings: Input) -> Callable[[], Tensor]:
        scores = torch.cat([self.network.class_logits([pair]) for pair in self._pairs(strings)])
        self._remember(strings, scores[:, 1])
        return scores[:, 1].clone

    def _batched_scores(self, inputs: Sequence[Input]) -> list[Tensor]:
        pairs = [self._pairs(strings) for strings in inputs]
        logits = self.network.class_logits([pair for own in pairs for pair in own])[:, 1]
        scores = list(logits.split_with_sizes([len(own) for own in pairs]))
        for strings, own in zip(inputs, scores, strict=True):
            self._remember(strings, own)
        return scores

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        # A few queries at a time, since each becomes many long rows.
        starts = range(0, len(inputs), self.batch_size)
        parts = (self._batched_scores(inputs[at : at + self.batch_size]) for at in starts)
        rows = zip((scores for part in parts for scores in part), answers, strict=True)
        return ratings_of([contest(*row, self.task.top_k) for row in rows], answers)

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        choices = (strings.choices for strings in inputs)
        return list(zip(self.network.keys(inputs), choices, strict=True))

    def visible(self, strings: Input) -> dict[str, Span]:
        """All of it. How much of a long query is read depends on the document."""
        return Model.visible(self, strings)

    def _pairs_that_matter(self, strings: Input, answer: Answer, top_k: int) -> list[Input]:
        assert isinstance(answer, InTheTop)
        scores = self._recent.get(strings)
        if scores is None:
            (scores,) = self._batched_scores([strings])
        pairs = self._pairs(strings)
        return [pairs[at] for at in contenders(scores, answer.places, top_k, RIVALS_WITH_GRADIENTS)]

    def forced_logits(self, tokens: Tokens, vectors: Tensor, answer: Answer) -> Tensor:
        query = vectors[[at for at, place in enumerate(tokens.places) if place]]
        pairs = self._pairs_that_matter(tokens.input, answer, self.task.top_k)
        return as_step(torch.stack([self._forced_score(pair, query) for pair in pairs]).cpu())

    def _forced_score(self, pair: Input, query: Tensor) -> Tensor:
        """The pair's score, with `query` as the embeddings of the query's tokens."""
        tokens = self.network.tokenise(pair)
        own = [at for at, place in enumerate(tokens.places) if place and place.segment == 0]
        own = own[: len(query)]
        places = torch.tensor(own, dtype=torch.long)
        vectors = self.network.vectors(tokens.ids).index_copy(0, places, query[: len(own)])
        return self.network.forced_logits(tokens, vectors, ONE_STEP)[0, 1].float()

    def right_answer(self, example: Example, strings: Input) -> Answer | None:
        places = self.task.right_places(example)
        return None if places is None else InTheTop(places=places)

    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Tensor:
        """The cross-entropy of each query's document against its strongest rivals."""
        self._recent.clear()  # The weights have moved since.
        losses = []
        for strings, answer in zip(inputs, answers, strict=True):
            # In a new context dropout is off, or the batches would fail their check.
            pairs = Context().run(self._pairs_that_matter, strings, answer, 1)
            logits = [self.network.logits([row], 1)[0, 0, 1] for row in self.network.encode(pairs)]
            losses.append(-torch.stack(logits).float().log_softmax(dim=0)[0])
        return torch.stack(losses)

    def copied(self) -> Self:
        own = super().copied()
        own._recent = {}
        return own

    def fingerprint(self) -> str:
        return self.fingerprint_with(self.network.fingerprint())
