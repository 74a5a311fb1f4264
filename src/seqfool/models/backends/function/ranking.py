"""Functions that embed texts, or that score (query, document) pairs."""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from seqfool.core.errors import JobError, OutputTypeError
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.replies import Reply
from seqfool.models.backends.function.calling import Call
from seqfool.models.backends.function.outputs import shown
from seqfool.models.backends.tensors import no_answer
from seqfool.models.batching import run_in_batches
from seqfool.models.uses.embedder import Embedder, Role
from seqfool.models.uses.ranker import CheckedBatches, Forced, Ranker
from seqfool.tasks.ranking import Ranking, contest


def embedding_function(call: Call) -> Model:
    return EmbeddingFunction(call)


def ranking_function(call: Call) -> Model:
    return PairScorer(call)


class EmbeddingFunction(Embedder):
    def __init__(self, call: Call) -> None:
        self.call, self.name = call, call.name
        self._width: int | None = None

    def embed_batch(self, texts: list[str], role: Role) -> Tensor:
        outputs = self.call.outputs([Input.of(text) for text in texts])
        return torch.stack([self._vector(*each) for each in zip(texts, outputs, strict=True)])

    def _vector(self, text: str, output: Any) -> Tensor:
        if output is None:
            raise no_answer(self.name)
        try:
            dense = output.toarray() if hasattr(output, "toarray") else output
            vector = torch.as_tensor(dense, dtype=torch.float64).squeeze()
        except (TypeError, ValueError, RuntimeError):
            vector = torch.empty(0)
        if vector.ndim != 1 or len(vector) < 2 or self._width not in (None, len(vector)):
            raise OutputTypeError(
                f"{self.name} gave {shown(output)} for {shown(text)}, but it is read as giving "
                "vectors of one length. If it scores (query, document) pairs, give --task ranking."
            )
        self._width = len(vector)
        # A cosine ignores length. Scaling by a power of two changes no digit, and lets single
        # precision hold a vector of any length.
        return torch.ldexp(vector, -vector.abs().max().frexp().exponent.double()).float()

    def fingerprint(self) -> str:
        return self.call.fingerprint()


class PairScorer(Model):
    """A function of pairs as it is loaded. Ranking is its only use."""

    task = Ranking()

    def __init__(self, call: Call) -> None:
        self.call, self.name = call, call.name

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        raise JobError(f"{self.name} ranks documents. Add a candidates column, or --corpus.")

    def pair_scores(self, pairs: list[Input]) -> Tensor:
        outputs = run_in_batches(self, pairs, self.call.outputs, lambda _: 1)
        numbers = [self._number(*each) for each in zip(pairs, outputs, strict=True)]
        return torch.tensor(numbers, dtype=torch.float64)

    def _number(self, pair: Input, output: Any) -> float:
        if isinstance(output, list | tuple) and len(output) == 1:
            (output,) = output
        if output is not None and not isinstance(output, Real):
            raise OutputTypeError(
                f"{self.name} gave {shown(output)} for the query {shown(pair.text)}. For ranking "
                "it must give one number for each (query, document) pair."
            )
        if output is None or not math.isfinite(output):
            raise no_answer(self.name)
        return float(output)


class FunctionRanker(Ranker, CheckedBatches):
    def __init__(self, scorer: PairScorer, task: Ranking) -> None:
        super().__init__(scorer, None)
        self.scorer, self.task = scorer, task
        self.output_type = f"{self.described()}, by the score of the query with each"

    def _scores(self, inputs: Sequence[Input]) -> list[Tensor]:
        pairs = [[Input.of(q.seen(), text) for text in self.documents(q).texts] for q in inputs]
        scores = self.scorer.pair_scores([pair for own in pairs for pair in own])
        return list(scores.split_with_sizes([len(own) for own in pairs]))

    def scoring(self, strings: Input) -> Callable[[], Tensor]:
        return self._scores([strings])[0].clone

    def batch_logits(self, rows: list[Forced]) -> list[Tensor]:
        scored = zip(self._scores([strings for strings, _ in rows]), rows, strict=True)
        return [contest(scores, answer, self.task.top_k) for scores, (_, answer) in scored]

    def fingerprint(self) -> str:
        return self.fingerprint_with(self.scorer.call.fingerprint())
