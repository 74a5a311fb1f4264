"""A Hugging Face model that scores every token, and reads a long text in overlapping windows."""

import hashlib
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from seqfool.core.errors import InputError
from seqfool.core.inputs import Input
from seqfool.core.replies import CERTAIN, Answer, Ratings, Reply, Tokens
from seqfool.models.backends.huggingface.base import Transformer
from seqfool.models.backends.huggingface.config import crosses_rope_switch
from seqfool.models.backends.tensors import length_mask, no_answer, pad, replacing
from seqfool.models.batching import run_in_batches, settle_near_ties
from seqfool.models.speed.shortcuts import Logits, Shortcut, by_equal_lengths
from seqfool.tasks.spans import HOLDS

SAVED_SETTINGS = "seqfool_pipeline"
"""The entry of config.json in which a hardened model keeps its pipeline's settings."""


class Row(NamedTuple):
    ids: tuple[int, ...]
    types: tuple[int, ...]


class Window(NamedTuple):
    numbers: list[int]
    """Which of the input's tokens it holds."""
    logits: Tensor


def windows_of(tokens: Tokens, segment: int, size: int, stride: int) -> list[list[int]]:
    """Each has a run of the segment's tokens, and all the others. Runs share `stride` tokens."""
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


class WindowedTransformer(Transformer):
    def __init__(self, name: str, module: Any, tokenizer: Any) -> None:
        if not tokenizer.is_fast:
            raise InputError(
                f"The tokeniser of {name} does not say where its tokens lie in the text. Give a "
                "fast tokeniser, or wrap the model with seqfool.from_function."
            )
        super().__init__(name, module, tokenizer)

    @abstractmethod
    def _options_from(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Those of a pipeline's parameters that decide the answer, in JSON's types."""

    @abstractmethod
    def _tokenise_all(self, inputs: Sequence[Input]) -> list[Tokens]: ...

    @abstractmethod
    def _windows(self, tokens: Tokens) -> list[list[int]]: ...

    @abstractmethod
    def _logits_in(self, output: Any, row: int, length: int) -> Tensor:
        """One row of the module's output, without padding. A softmax is over the last axis."""

    @abstractmethod
    def _decoded(self, tokens: Tokens, windows: list[Window]) -> tuple[Reply, float]:
        """The reply, and the smallest lead that decided it."""

    @abstractmethod
    def _margin(self, tokens: Tokens, windows: list[Window], answer: Answer) -> Tensor:
        """One differentiable number, above zero while `answer` holds. It only ranks edits."""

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
        return self._tokenise_all([strings])[0]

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
                windows.append(Window(numbers, self._alone(_row_of(tokens, numbers))))
        return self._as_a_step(tokens, windows, answer)

    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Tensor:
        read = zip(self._read(inputs, to_learn=True), answers, strict=True)
        return torch.cat([self._losses_of(*each, answer) for each, answer in read])

    def _read(
        self, inputs: Sequence[Input], to_learn: bool = False
    ) -> list[tuple[Tokens, list[Window]]]:
        """A window that several inputs share is run once, which spares most of a long text."""
        tokenised = self._tokenise_all(inputs)
        cuts = [[(own, _row_of(each, own)) for own in self._windows(each)] for each in tokenised]
        rows = list(dict.fromkeys(row for cut in cuts for _, row in cut))
        with torch.set_grad_enabled(to_learn):
            if to_learn:
                logits = self._padded(rows) if self._pads(rows) else list(map(self._alone, rows))
            elif len(inputs) == 1:
                logits = run_in_batches(self, rows, self._checked, _length, lambda row: row)
            else:
                logits = run_in_batches(self, rows, self._checked, _length)
        by_row = dict(zip(rows, logits, strict=True))
        windows = [[Window(numbers, by_row[row]) for numbers, row in cut] for cut in cuts]
        return list(zip(tokenised, windows, strict=True))

    def _pads(self, rows: list[Row]) -> bool:
        config = self.module.config
        if config.model_type == "fnet" or "padding" in self.shortcuts.refuted:
            return False
        return not crosses_rope_switch(config, list(map(_length, rows)))

    def _checked(self, rows: list[Row]) -> list[Tensor]:
        lengths = list(map(_length, rows))

        def unpadded(batch: list[Row]) -> Logits:
            return by_equal_lengths(batch, lengths, self._padded)

        shortcuts: dict[str, Shortcut[Row]] = {"padding": self._padded} if self._pads(rows) else {}
        shortcuts["batches"] = unpadded
        logits = list(self.shortcuts.run(rows, lengths, shortcuts, self._alone, self.tolerance))
        if not all(each.isfinite().all() for each in logits):
            raise no_answer(self.name)
        return logits

    def _alone(self, row: Row) -> Tensor:
        return self._padded([row])[0]

    def _padded(self, rows: list[Row]) -> list[Tensor]:
        ids, lengths = pad([row.ids for row in rows], self.padding, self.device)
        arguments = {"input_ids": ids}
        if self.module.config.model_type != "fnet":  # It has no attention to mask.
            arguments["attention_mask"] = length_mask(ids, lengths)
        if rows[0].types:
            arguments["token_type_ids"], _ = pad([row.types for row in rows], 0, self.device)
        with self.running():
            output = self.module(**arguments, return_dict=True)
        each_row = (self._logits_in(output, n, _length(row)) for n, row in enumerate(rows))
        return [logits.float().cpu() for logits in each_row]

    def fingerprint(self) -> str:
        content = f"{super().fingerprint()} {sorted(self.options.items())}"
        return hashlib.sha256(content.encode()).hexdigest()

    def save(self, folder: Path) -> None:
        if self.options:
            setattr(self.module.config, SAVED_SETTINGS, self.options)
        super().save(folder)


def _row_of(tokens: Tokens, numbers: list[int]) -> Row:
    types = tokens.extras["types"]
    return Row(tuple(tokens.ids[n] for n in numbers), tuple(types[n] for n in numbers if types))


def _length(row: Row) -> int:
    return len(row.ids)
