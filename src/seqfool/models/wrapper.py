"""A model that reads another network's outputs in its own way."""

import copy
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Generic, Self, TypeVar

from seqfool.core.capabilities import Scores
from seqfool.core.inputs import Input
from seqfool.core.model import Trainable
from seqfool.core.replies import Span
from seqfool.models.backends.network import Network
from seqfool.models.borrowed_tokens import BorrowedTokens

Net = TypeVar("Net", bound=Network)


class Derived(BorrowedTokens, Trainable, Scores, Generic[Net]):
    """It shares the network's tokeniser, weights and window. A subclass gives the answers."""

    network: Net

    def __init__(self, network: Net) -> None:
        self._use(network)
        self.name, self.device, self.reserved = network.name, network.device, network.reserved
        self.takes_pairs, self.is_small = network.takes_pairs, network.is_small
        self.learning_rate, self.tolerance = network.learning_rate, network.tolerance
        self.saves_only_weights = network.saves_only_weights
        self.is_transformer = network.is_transformer

    def _use(self, network: Net) -> None:
        self.network, self.module, self.embedding = network, network.module, network.embedding

    @property
    def batch_size(self) -> int:
        return self.network.batch_size

    @batch_size.setter
    def batch_size(self, size: int) -> None:
        self.network.batch_size = size

    def measure_noise(self) -> None:
        self.network.measure_noise()
        self.tolerance = self.network.tolerance

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        return self.network.keys(inputs)

    def visible(self, strings: Input) -> dict[str, Span]:
        return self.network.visible(strings)

    def fingerprint(self) -> str:
        return f"{self.task.name} {self.network.fingerprint()}"

    def copied(self) -> Self:
        own = copy.copy(self)
        own._use(self.network.copied())
        return own

    def save(self, folder: Path) -> None:
        self.network.save(folder)
