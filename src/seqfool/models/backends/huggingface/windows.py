"""Run a model that scores every token, and read a long text in overlapping windows."""

import hashlib
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from seqfool.core import capabilities
from seqfool.core.errors import InputError
from seqfool.core.inputs import Input
from seqfool.core.model import Delegating
from seqfool.core.replies import CERTAIN, Answer, Ratings, Reply, Span, Tokens
from seqfool.models.backends.closed_set import Row
from seqfool.models.backends.huggingface.base import Transformer
from seqfool.models.backends.tensors import replacing
from seqfool.models.batching import run_in_batches, settle_near_ties
from seqfool.models.uses.answers import no_answer
from seqfool.tasks.spans import HOLDS

SAVED_SETTINGS = "seqfool_pipeline"
"""In this entry of config.json, a hardened model keeps its pipeline's settings."""


class Window(NamedTuple):
    numbers: list[int]
    """The window holds these of the input's tokens."""
    logits: Tensor


def windows_of(tokens: Tokens, segment: int, size: int, stride: int) -> list[list[int]]:
    """Give each window a run of the segment's tokens, and all others. Runs overlap by `stride`."""
    everything = list(range(len(tokens.ids)))
    if len(everything) <= size:
        return [everything]
    own = [n for n, place in enumerate(tokens.places) if place and place.segment == segment]
    room = size - (len(everything) - len(own))
    if room <= stride:
        raise InputError(
            f"A window of {size} tokens has no room left for the text that it moves over. Give a "
            "shorter question, or a smaller stride."
        )
    before, after = everything[: own[0]], everything[own[-1] + 1 :]
    starts = range(0, len(own) - stride, room - stride)
    return [[*before, *own[start : start + room], *after] for start in starts]


class WindowedTransformer(Transformer, Delegating):
    def __init__(self, name: str, module: Any, tokenizer: Any) -> None:
        if not tokenizer.is_fast:
            raise InputError(
                f"The tokeniser of {name} does not say where its tokens lie in the text. Give a "
                "fast tokeniser, or wrap the model with seqfool.from_function."
            )
        super().__init__(name, module, tokenizer)
        self.pads = module.config.model_type != "fnet"  # It has no attention to mask.

    @abstractmethod
    def _options_from(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Return those of a pipeline's parameters that decide the answer, in JSON's types."""

    @property
    def _truncates(self) -> bool:
        """Return whether a long text is cut at the first window."""
        return False

    @abstractmethod
    def _windows(self, tokens: Tokens) -> list[list[int]]: ...

    @abstractmethod
    def _logits_in(self, output: Any, row: int, length: int) -> Tensor:
        """Return one row of the module's output, unpadded. A softmax is over its last axis."""

    @abstractmethod
    def _decoded(self, tokens: Tokens, windows: list[Window]) -> tuple[Reply, float]:
        """Return the reply, and the smallest margin that decided it."""

    @abstractmethod
    def _margin(self, tokens: Tokens, windows: list[Window], answer: Answer) -> Tensor:
        """Return a differentiable number, above zero while `answer` holds. It only ranks edits."""

    @abstractmethod
    def _losses_of(self, tokens: Tokens, windows: list[Window], answer: Answer) -> Tensor: ...

    @cached_property
    def options(self) -> dict[str, Any]:
        if self.pipeline is None:
            return dict(getattr(self.module.config, SAVED_SETTINGS, {}))
        return self._options_from(self.pipeline.parameters)

    @property
    def scores(self) -> None:
        """A search needs no ratings: they would cost a second pass, and the reply has them."""

    def tokenise(self, strings: Input) -> Tokens:
        return self._tokenise_all([strings], self._truncates)[0]

    def visible(self, strings: Input) -> dict[str, Span]:
        if self._truncates:
            return super().visible(strings)
        return capabilities.Window.visible(self, strings)

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        def decode(rows: Sequence[Input]) -> list[tuple[Reply, float]]:
            return [self._decoded(*each) for each in self._read(rows)]

        return settle_near_ties(inputs, decode, self.tolerance)

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        read = zip(self._read(inputs), answers, strict=True)
        steps = [self._as_a_step(*each, answer) for each, answer in read]
        return Ratings.of(torch.stack(steps), torch.tensor(HOLDS))

    def _bounded_margin(self, tokens: Tokens, windows: list[Window], answer: Answer) -> Tensor:
        return self._margin(tokens, windows, answer).clamp(-CERTAIN, CERTAIN)

    def _as_a_step(self, tokens: Tokens, windows: list[Window], answer: Answer) -> Tensor:
        margin = self._bounded_margin(tokens, windows, answer)
        return nn.functional.pad(margin.reshape(1, 1), (1, 0))

    def forced_logits(self, tokens: Tokens, vectors: Tensor, answer: Answer) -> Tensor:
        windows = []
        for numbers in self._windows(tokens):
            with replacing(self.embedding, vectors[numbers]):
                windows.append(Window(numbers, self._padded([_row_of(tokens, numbers)])[0]))
        return self._as_a_step(tokens, windows, answer)

    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Tensor:
        read = zip(self._read(inputs, to_learn=True), answers, strict=True)
        return torch.cat([self._losses_of(*each, answer) for each, answer in read])

    def _read(
        self, inputs: Sequence[Input], to_learn: bool = False
    ) -> list[tuple[Tokens, list[Window]]]:
        """Run each distinct window once, which spares most of a long text."""
        tokenised = self._tokenise_all(inputs, self._truncates)
        cuts = [[(own, _row_of(each, own)) for own in self._windows(each)] for each in tokenised]
        rows = list(dict.fromkeys(row for cut in cuts for _, row in cut))
        if not to_learn:
            # The windows of a single input run one at a time, as the plain model runs them.
            logits = run_in_batches(
                self, rows, self._checked, len, lambda row: row if len(inputs) == 1 else None
            )
        elif self.may_pad(list(map(len, rows))):
            logits = self._padded(rows)
        else:
            logits = [self._padded([row])[0] for row in rows]
        by_row = dict(zip(rows, logits, strict=True))
        windows = [[Window(numbers, by_row[row]) for numbers, row in cut] for cut in cuts]
        return list(zip(tokenised, windows, strict=True))

    def _checked(self, rows: list[Row]) -> list[Tensor]:
        logits = list(self._run_checked(rows, list(map(len, rows)), self._padded))
        if not all(each.isfinite().all() for each in logits):
            raise no_answer(self.name)
        return logits

    def _padded(self, rows: list[Row]) -> list[Tensor]:
        with self.running():
            output = self.module(**self._typed_arguments(rows), return_dict=True)
        return [self._logits_in(output, n, len(row)).float().cpu() for n, row in enumerate(rows)]

    def fingerprint(self) -> str:
        content = f"{super().fingerprint()} {sorted(self.options.items())}"
        return hashlib.sha256(content.encode()).hexdigest()

    def save(self, folder: Path) -> None:
        if self.options:
            setattr(self.module.config, SAVED_SETTINGS, self.options)
        super().save(folder)


def _row_of(tokens: Tokens, numbers: list[int]) -> Row:
    types = tokens.extras["types"]
    return tuple((tokens.ids[n], types[n] if types else None) for n in numbers)
