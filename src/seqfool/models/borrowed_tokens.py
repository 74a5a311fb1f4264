"""Gradients that are taken at another model's embeddings."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from seqfool.core.capabilities import Gradients
from seqfool.core.inputs import Input
from seqfool.core.replies import Tokens

if TYPE_CHECKING:
    from torch import Tensor


class BorrowedTokens(Gradients):
    """The tokens and their vectors are those of `network`. A subclass gives the logits."""

    network: Gradients

    def tokenise(self, strings: Input) -> Tokens:
        return self.network.tokenise(strings)

    def pieces(self, fragments: Sequence[str]) -> list[Sequence[int]]:
        return self.network.pieces(fragments)

    def vectors(self, ids: Sequence[int]) -> "Tensor":
        return self.network.vectors(ids)

    @property
    def average_vector(self) -> "Tensor":
        return self.network.average_vector
