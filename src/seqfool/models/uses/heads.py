"""Read a network's scores as labels that are on or off, a number or a ranking."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextvars import Context
from typing import Self

import torch
from torch import Tensor, nn

from seqfool.core.arrays import Array, to_numpy
from seqfool.core.capabilities import Scores, Window
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import Model, Trainable
from seqfool.core.replies import Answer, Ratings, Reply, Span, Tokens
from seqfool.models.backends.network import ClosedSetNetwork
from seqfool.models.uses.answers import ONE_STEP, MultiLabelModel, no_answer
from seqfool.models.uses.ranker import Ranker, ratings_of
from seqfool.models.wrapper import NetworkWrapper
from seqfool.tasks.multilabel import answer_of
from seqfool.tasks.ranking import InTheTop, Ranking, as_step, contenders, contest
from seqfool.tasks.regression import Regression, number_logits, number_ratings, number_reply

ANY_LABEL = Answer("", ONE_STEP)
"""A classifier's logits are the same whichever label is forced."""
NEGATIVES_WITH_GRADIENTS = 2
CACHED_QUERIES = 1024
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


def cross_encoder_in(model: Model) -> ClosedSetNetwork | None:
    """Return the network that gives one score for a pair, if the model is or has one."""
    network = model.network if isinstance(model, NumberHead) else model
    if isinstance(network, ClosedSetNetwork) and network.has_one_output and network.takes_pairs:
        return network
    return None


def logits_to_learn(network: ClosedSetNetwork, inputs: Sequence[Input]) -> Tensor:
    """Return a classifier's logits [row, label], differentiable by its weights."""
    rows = network.encode(inputs)
    batches = [rows] if network.pads else [[row] for row in rows]
    return torch.cat([network.logits(batch, 1)[:, 0] for batch in batches]).float()


class ScoringNetwork(Trainable, Scores):
    """Give each label or choice of an input a score, in the three ways that jobs need."""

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
        return self._own(self.network.forced_logits(tokens, vectors, ANY_LABEL)[0])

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


class CrossEncoderRanker(Ranker, NetworkWrapper[ClosedSetNetwork]):
    def __init__(self, network: ClosedSetNetwork, task: Ranking) -> None:
        super().__init__(network)
        self.task, self.takes_pairs = task, False
        self.output_type = f"{self.described()}, by the logit of the query with each"
        self._recent: dict[Input, Tensor] = {}
        """Recent scores spare a gradient the search for the runners-up. No verdict uses them."""

    def measure_noise(self) -> None:
        super().measure_noise()
        self.tolerance *= 2  # A margin is the difference of two passes.

    def _pairs(self, strings: Input) -> list[Input]:
        return [Input.of(strings.seen(), text) for text in self.documents(strings).texts]

    def _remember(self, strings: Input, scores: Tensor) -> None:
        if len(self._recent) >= CACHED_QUERIES:
            self._recent.clear()
        self._recent[strings] = scores

    def scoring(self, strings: Input) -> Callable[[], Array]:
        scores = torch.cat([self.network.class_logits([pair]) for pair in self._pairs(strings)])
        self._remember(strings, scores[:, 1])
        return to_numpy(scores[:, 1]).copy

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
        """Return all of it, since how much of a long query is read depends on the document."""
        return Window.visible(self, strings)

    def _pairs_that_matter(self, strings: Input, answer: Answer, top_k: int) -> list[Input]:
        assert isinstance(answer, InTheTop)
        scores = self._recent.get(strings)
        if scores is None:
            (scores,) = self._batched_scores([strings])
        pairs = self._pairs(strings)
        return [
            pairs[at]
            for at in contenders(to_numpy(scores), answer.places, top_k, NEGATIVES_WITH_GRADIENTS)
        ]

    def forced_logits(self, tokens: Tokens, vectors: Tensor, answer: Answer) -> Array:
        query = vectors[[at for at, place in enumerate(tokens.places) if place]]
        pairs = self._pairs_that_matter(tokens.input, answer, self.task.top_k)
        return as_step(torch.stack([self._forced_score(pair, query) for pair in pairs]).cpu())

    def _forced_score(self, pair: Input, query: Tensor) -> Tensor:
        """Return the pair's score, with `query` as the embeddings of the query's tokens."""
        tokens = self.network.tokenise(pair)
        own = [at for at, place in enumerate(tokens.places) if place and place.segment == 0]
        own = own[: len(query)]
        places = torch.tensor(own, dtype=torch.long)
        vectors = self.network.vectors(tokens.ids).index_copy(0, places, query[: len(own)])
        return self.network.forced_logits(tokens, vectors, ANY_LABEL)[0, 1].float()

    def right_answer(self, example: Example, strings: Input) -> Answer | None:
        places = self.task.right_places(example)
        return None if places is None else InTheTop(places=places)

    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Tensor:
        """Return the cross-entropy of each query's document against its hardest negatives."""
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
