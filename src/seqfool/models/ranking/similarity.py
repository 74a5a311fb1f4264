"""How alike an embedding model finds a text and its pair."""

from collections.abc import Sequence

import torch
from torch import Tensor

from seqfool.core.arrays import Array
from seqfool.core.errors import InputError, JobError
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.replies import Answer, Reply
from seqfool.models.noise import PROBES
from seqfool.models.ranking.batches import Forced
from seqfool.models.ranking.embedder import Embedder, no_use
from seqfool.models.ranking.embedding_use import EmbeddingUse
from seqfool.tasks.regression import Regression, number_logits, number_reply


class Similarity(EmbeddingUse):
    task = Regression()
    role = "sentence"
    takes_pairs = True
    depends_on_columns = True

    def __init__(self, embedder: Embedder, job_has_pairs: bool) -> None:
        super().__init__(embedder)
        self.reading = f"the similarity of text and pair, by {embedder.described('sentence')}"
        self._job_has_pairs = job_has_pairs

    def input_of(self, example: Example, prefix: str = "") -> Input:
        strings = super().input_of(example, prefix)
        if example.pair is not None:
            return strings
        if self._job_has_pairs:
            raise InputError("The row has no pair to compare its text with. Give it one.")
        raise JobError(no_use(self.name))

    def _number(self, embedded: Tensor) -> Tensor:
        return self.embedder.compare(embedded[:1], embedded[1:])[0, 0]

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        """Each text runs alone: batching changes the last digits, which are part of the answer."""
        return [number_reply(float(self._number(self._apart(each))), self.name) for each in inputs]

    def _apart(self, strings: Input) -> Tensor:
        return torch.cat([self.embedder.embed([text], self.role) for text in strings.segments()])

    def batch_logits(self, rows: list[Forced]) -> list[Tensor]:
        inputs = [strings for strings, _ in rows]
        embedded = [self._apart(inputs[0])] if len(rows) == 1 else self.embedded(inputs)
        return [self.logits_from(own, *row) for own, row in zip(embedded, rows, strict=True)]

    def logits_from(self, embedded: Tensor, strings: Input, answer: Answer) -> Array:
        return number_logits(self._number(embedded), answer)

    def probes(self) -> list[Forced]:
        zero = number_reply(0.0, self.name).answer
        return [(Input.of(text, PROBES[0]), zero) for text in PROBES[1:]]

    def why_untrainable(self) -> str:
        return (
            f"seqfool does not train an embedding model such as {self.name}. Put a --defence "
            "before it, or fine-tune it with sentence-transformers on rows from `seqfool augment`."
        )

    def fingerprint(self) -> str:
        return f"similarity {self.embedder.fingerprint()}"
