"""Define the base of every model that stands around another: uses and defences alike."""

import copy
from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from seqfool.core.capabilities import (
    BorrowedTokens,
    Coverage,
    Guarding,
    ModelVocabulary,
    Outputs,
    Runtime,
    Scores,
    Window,
)
from seqfool.core.example import Example
from seqfool.core.goal import Goal
from seqfool.core.inputs import Input
from seqfool.core.model import (
    Delegating,
    Model,
    Observation,
    ReadsColumns,
    Trainable,
    columns_of,
    input_of,
    scores_of,
)
from seqfool.core.replies import Answer, Ratings, Reply, Span

if TYPE_CHECKING:
    from seqfool.models.backends.network import Network

Inner = TypeVar("Inner", bound=Model)
Net = TypeVar("Net", bound="Network")


class Wrapper(ReadsColumns, Runtime, Window, ModelVocabulary, Outputs, Delegating, Generic[Inner]):
    """Pass on all that a sound verdict rests on, and no shortcut. A subclass gives the answers.

    That is the inner model's tolerance, repeatability, window, special tokens and warnings.
    """

    def __init__(self, inner: Inner) -> None:
        self.inner, self.name, self.takes_pairs = inner, inner.name, inner.takes_pairs
        self.warning = Outputs.of(inner).warning
        self.reserved = ModelVocabulary.of(inner).reserved
        runs = Runtime.of(inner)
        self.device, self.is_small, self.is_remote = runs.device, runs.is_small, runs.is_remote
        self.tolerance, self.training_refusal = runs.tolerance, runs.training_refusal

    @property
    def batch_size(self) -> int:
        return self.inner.batch_size

    @batch_size.setter
    def batch_size(self, size: int) -> None:
        self.inner.batch_size = size

    def measure_noise(self) -> None:
        Runtime.of(self.inner).measure_noise()
        self.tolerance = Runtime.of(self.inner).tolerance

    def is_sampling(self) -> bool:
        return Runtime.of(self.inner).is_sampling()

    def is_repeatable(self, strings: Input) -> bool:
        return Runtime.of(self.inner).is_repeatable(strings)

    def cached(self) -> AbstractContextManager[None]:
        return Runtime.of(self.inner).cached()

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        return Window.of(self.inner).keys(inputs)

    def visible(self, strings: Input) -> dict[str, Span]:
        return Window.of(self.inner).visible(strings)

    def warnings(self, strings: Input) -> list[str]:
        return Window.of(self.inner).warnings(strings)

    def fingerprint(self) -> str:
        return self.inner.fingerprint()


class Proxy(Wrapper[Model], Guarding, Scores):
    """Read rows and answer them just as the inner model does, until a subclass changes that."""

    def __init__(self, inner: Model) -> None:
        super().__init__(inner)
        outputs = Outputs.of(inner)
        self.task, self.labels, self.output_type = inner.task, outputs.labels, outputs.output_type
        known = ModelVocabulary.of(inner)
        self.words, self.default_unit = known.words, known.default_unit
        self.default_alphabet = known.default_alphabet
        self.special_outputs, self.gives_strings = known.special_outputs, known.gives_strings
        scores = scores_of(inner)
        self.decodes_greedily = scores.decodes_greedily if scores else True
        self.only_decides = bool(scores and scores.only_decides)
        self.may_flag = Guarding.of(inner).may_flag

    def coverage(self, goal: Goal, clean: Observation) -> Coverage | None:
        return Guarding.of(self.inner).coverage(goal, clean)

    def measure_noise(self) -> None:
        super().measure_noise()
        if (scores := scores_of(self.inner)) and not scores.decodes_greedily:
            self.decodes_greedily = False

    def input_of(self, example: Example, prefix: str = "") -> Input:
        return input_of(self.inner, example, prefix)

    def columns_of(self, example: Example) -> dict[str, Any]:
        return columns_of(self.inner, example)

    def protected(self, text: str) -> list[Span]:
        return ModelVocabulary.of(self.inner).protected(text)

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        return self.inner.replies(inputs)

    def reply(self, strings: Input, in_full: bool = False) -> Reply:
        return self.inner.reply(strings, in_full)

    def answer(self, text: str) -> Answer:
        return Outputs.of(self.inner).answer(text)

    def matches(self, output: str, label: str) -> bool:
        return Outputs.of(self.inner).matches(output, label)

    @property
    def scores(self) -> Scores | None:
        return self if scores_of(self.inner) else None

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        scores = scores_of(self.inner)
        assert scores  # Or `scores` is None, and nothing calls this.
        return scores.rate(inputs, answers)


class NetworkWrapper(Wrapper[Net], BorrowedTokens, Trainable, Scores):
    """Share a network's tokeniser and weights, and read its outputs in another way."""

    network: Net
    warnings = Window.warnings  # They must follow a subclass's own `visible`.

    def __init__(self, network: Net) -> None:
        super().__init__(network)
        self._adopt(network)
        self.warning = None  # The user has asked for this output type, so nothing is inferred.
        self.learning_rate, self.is_transformer = network.learning_rate, network.is_transformer
        self.saves_only_weights = network.saves_only_weights

    def _adopt(self, network: Net) -> None:
        self.inner = self.network = network
        self.module, self.embedding = network.module, network.embedding

    def fingerprint(self) -> str:
        return f"{self.task.name} {self.network.fingerprint()}"

    def copied(self) -> Self:
        own = copy.copy(self)
        own._adopt(self.network.copied())
        return own

    def save(self, folder: Path) -> None:
        self.network.save(folder)
