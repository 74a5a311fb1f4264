"""A function embeds texts, or scores (query, document) pairs."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from seqfool.core.arrays import Array, to_numpy
from seqfool.core.errors import JobError, NoAnswerError, OutputTypeError
from seqfool.core.inputs import Input
from seqfool.core.replies import Reply
from seqfool.models.backends.function.calling import FunctionModel
from seqfool.models.backends.function.outputs import shown, unwrapped
from seqfool.models.uses.answers import no_answer
from seqfool.models.uses.embedder import Embedder, Role
from seqfool.models.uses.ranker import CheckedBatches, Forced, Ranker
from seqfool.tasks.ranking import Ranking, contest


class EmbeddingFunction(FunctionModel, Embedder):
    _width: int | None = None

    def embed_batch(self, texts: list[str], role: Role) -> Array:
        outputs = self.call.outputs([Input.of(text) for text in texts])
        return np.stack([self._vector(*each) for each in zip(texts, outputs, strict=True)])

    def _vector(self, text: str, output: Any) -> Array:
        if output is None:
            raise NoAnswerError(f"{self.name} gave no vector for this text.")
        try:
            dense = output.toarray() if hasattr(output, "toarray") else output
            vector = to_numpy(dense).astype(np.float64, casting="same_kind").squeeze()
        except (TypeError, ValueError, RuntimeError):
            vector = np.empty(0)
        if vector.ndim != 1 or len(vector) < 2 or self._width not in (None, len(vector)):
            raise OutputTypeError(
                f"{self.name} gave {shown(output)} for {shown(text)}, but it is read as giving "
                "vectors of one length. If it scores (query, document) pairs, give --task ranking."
            )
        self._width = len(vector)
        # A cosine ignores length. Scaling by a power of two changes no digit, and lets single
        # precision hold a vector of any length.
        return np.ldexp(vector, -np.frexp(abs(vector).max())[1]).astype(np.float32)


class PairScorer(FunctionModel):
    """Hold a function of pairs as it is loaded. Ranking is its only use."""

    task = Ranking()

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        raise JobError(f"{self.name} ranks documents. Add a candidates column, or --corpus.")

    def pair_scores(self, pairs: list[Input]) -> Array:
        return np.array(list(map(self._number, pairs, map(unwrapped, self._outputs(pairs)))))

    def _number(self, pair: Input, output: Any) -> float:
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

    def _scores(self, inputs: Sequence[Input]) -> list[Array]:
        pairs = [[Input.of(q.seen(), text) for text in self.documents(q).texts] for q in inputs]
        scores = self.scorer.pair_scores([pair for own in pairs for pair in own])
        return np.split(scores, np.cumsum([len(own) for own in pairs[:-1]], dtype=int))

    def scoring(self, strings: Input) -> Callable[[], Array]:
        return partial(np.copy, self._scores([strings])[0])

    def batch_logits(self, rows: list[Forced]) -> list[Array]:
        scored = zip(self._scores([strings for strings, _ in rows]), rows, strict=True)
        return [contest(scores, answer, self.task.top_k) for scores, (_, answer) in scored]

    def fingerprint(self) -> str:
        return self.fingerprint_with(self.scorer.fingerprint())
