"""Ranking documents by how near their embeddings lie to the query's."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from seqfool.core.inputs import Input
from seqfool.core.replies import Answer
from seqfool.models.ranking.batches import Forced
from seqfool.models.ranking.embedder import Embedder
from seqfool.models.ranking.embedding_use import EmbeddingUse
from seqfool.models.ranking.index import Index
from seqfool.models.ranking.ranker import Ranker
from seqfool.tasks.ranking import Ranking
from seqfool.tasks.ranks import contest

COSINE_SCALE = 20.0
"""Embedding models are usually trained with their cosines multiplied by this."""
REMEMBERED_ROWS = 64


class Retriever(Ranker, EmbeddingUse):
    role = "query"
    reads_each_pair = False

    def __init__(self, embedder: Embedder, task: Ranking) -> None:
        super().__init__(embedder)
        self.task, self._fingerprint = task, embedder.fingerprint()
        self.reading = f"{self.described()}, by {embedder.described('query', 'document')}"
        self.scale = COSINE_SCALE if embedder.similarity == "cosine" else 1.0
        self._index = Index(embedder, task.corpus, self._fingerprint) if task.corpus else None
        self._candidates: dict[tuple[str, ...], Index] = {}

    def _scores(self, queries: Tensor, strings: Input) -> Tensor:
        """[query, document], for the documents that `strings` is offered."""
        if self._index and self.task.corpus:
            places = [self.task.corpus.place_of_id[name] for name in strings.choices]
            return self._index.scores(self.embedder, queries, places)
        if strings.choices not in self._candidates:
            if len(self._candidates) >= REMEMBERED_ROWS:
                self._candidates.clear()
            with torch.inference_mode(False):  # They take part in gradients later.
                index = Index(self.embedder, self.documents(strings), None)
            self._candidates[strings.choices] = index
        return self._candidates[strings.choices].scores(self.embedder, queries)

    def _scores_of_one(self, query: Tensor, strings: Input) -> Tensor:
        return self._scores(query, strings)[0]

    def scoring(self, strings: Input) -> Callable[[], Tensor]:
        return partial(self._scores_of_one, self.embedded([strings])[0], strings)

    def batch_logits(self, rows: list[Forced]) -> list[Tensor]:
        inputs = [strings for strings, _ in rows]
        queries = self.embedded(inputs)
        if len({strings.choices for strings in inputs}) == 1:
            scores = list(self._scores(torch.cat(queries), inputs[0]))
        else:
            scores = list(map(self._scores_of_one, queries, inputs))
        return [self._contest(own, answer) for own, (_, answer) in zip(scores, rows, strict=True)]

    def logits_from(self, embedded: Tensor, strings: Input, answer: Answer) -> Tensor:
        return self._contest(self._scores_of_one(embedded, strings), answer)

    def _contest(self, scores: Tensor, answer: Answer) -> Tensor:
        return contest(scores, answer, self.task.top_k) * self.scale

    def fingerprint(self) -> str:
        return self.fingerprint_with(self._fingerprint)
