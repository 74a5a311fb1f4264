"""What retrieval and similarity share: a model around an embedder, and its gradients."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from seqfool.core.capabilities import Gradients
from seqfool.core.inputs import Input
from seqfool.core.replies import Answer, Span
from seqfool.core.tokens import Tokens
from seqfool.models.borrowed_tokens import BorrowedTokens
from seqfool.models.ranking.batches import CheckedBatches
from seqfool.models.ranking.embedder import Embedder, Role

if TYPE_CHECKING:  # It needs the hf extra.
    from seqfool.models.ranking.encoders import EncoderNetwork


class EmbeddingUse(CheckedBatches):
    role: Role
    """That of the texts which are edited. Each segment of an input is embedded by itself."""
    takes_templates = False

    def __init__(self, embedder: Embedder) -> None:
        super().__init__(embedder, embedder.module)
        self.embedder = embedder
        self.reserved = embedder.network.reserved if embedder.network else None

    @abstractmethod
    def logits_from(self, embedded: Tensor, strings: Input, answer: Answer) -> Tensor:
        """[1, choice], from the vectors of the input's segments."""

    def embedded(self, inputs: Sequence[Input]) -> list[Tensor]:
        """[segment, width] for each input, from one pass in which no text comes twice."""
        segments = [strings.segments() for strings in inputs]
        texts = list(dict.fromkeys(text for own in segments for text in own))
        vectors = self.embedder.embed(texts, self.role)
        rows = {text: row for row, text in enumerate(texts)}
        return [vectors[[rows[text] for text in own]] for own in segments]

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        by_segment = zip(*(strings.segments() for strings in inputs), strict=True)
        keys = [self.embedder.text_keys(list(texts), self.role) for texts in by_segment]
        return list(zip(*keys, (strings.choices for strings in inputs), strict=True))

    def lengths(self, inputs: Sequence[Input]) -> list[int]:
        longest = [max(strings.segments(), key=len) for strings in inputs]
        return self.embedder.lengths(longest, self.role)

    def visible(self, strings: Input) -> dict[str, Span]:
        if self.embedder.network is None:
            return super().visible(strings)
        return self.embedder.network.visible_after(strings, self.embedder.prompt_for(self.role))

    @cached_property
    def gradients(self) -> Gradients | None:
        return _EmbeddingGradients(self) if self.embedder.network else None

    def why_untrainable(self) -> str:
        return (
            f"seqfool does not train an embedding model such as {self.name}: each step would move "
            "the documents' vectors too. Put a --defence before it, or fine-tune it with "
            "sentence-transformers on rows from `seqfool augment`."
        )


class _EmbeddingGradients(BorrowedTokens):
    network: "EncoderNetwork"

    def __init__(self, use: EmbeddingUse) -> None:
        assert use.embedder.network
        self.use, self.embedder, self.network = use, use.embedder, use.embedder.network

    def tokenise(self, strings: Input) -> Tokens:
        return self.network.tokens_of(strings, self.embedder.prompt_for(self.use.role))

    def forced_logits(self, tokens: Tokens, vectors: Tensor, answer: Answer) -> Tensor:
        embedded, start = [], 0
        for length in tokens.extras["lengths"]:
            own = slice(start, start + length)
            embedded.append(
                self.embedder.forced_vector(tokens.ids[own], vectors[own], self.use.role)
            )
            start += length
        return self.use.logits_from(self.embedder.ready(torch.cat(embedded)), tokens.input, answer)
