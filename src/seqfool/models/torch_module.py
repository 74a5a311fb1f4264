"""The adapter of a user's own PyTorch module."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from seqfool.core.edits import Input
from seqfool.core.errors import InputError
from seqfool.core.model import Model, Tokens
from seqfool.models.checkpoint import MODEL_FILE, OWN_WEIGHTS, save_checkpoint
from seqfool.models.chooser import Row
from seqfool.models.network import ChoosingNetwork, perplexity_of, places_by_word
from seqfool.models.tensors import borrowed, shared_start

PROBE = "the test"


def from_torch(
    module: nn.Module,
    tokenize: Callable[[str], Sequence[int] | Tensor],
    labels: Sequence[str] | None = None,
    *,
    embedding: nn.Module | None = None,
) -> Model:
    """Wrap a module that maps token ids [batch, token] to logits, with its gradients.

    Logits [batch, label] make it a classifier, and [batch, token, word] a language model;
    `labels` names the last axis. `embedding` is the layer that looks the ids up, by default
    the module's first `nn.Embedding`. Batches are never padded.
    """
    found = (part for part in module.modules() if isinstance(part, nn.Embedding))
    embedding = embedding or next(found, None)
    if embedding is None:
        raise InputError(
            "The module has no nn.Embedding. Pass its input layer as `embedding=`, or wrap a "
            "function with seqfool.from_function."
        )
    return TorchModule(module, tokenize, labels, embedding)


class TorchModule(ChoosingNetwork):
    pads = False

    def __init__(
        self,
        module: nn.Module,
        tokenize: Callable[[str], Sequence[int] | Tensor],
        labels: Sequence[str] | None,
        embedding: nn.Module,
    ) -> None:
        super().__init__(type(module).__name__, module, embedding)
        self._tokenize = tokenize
        with torch.no_grad():
            shape = self._forward([tuple(self._ids(PROBE))]).shape
        self.task = "next_word" if len(shape) == 3 else "classification"
        if self.task == "next_word" and labels is None:
            raise InputError("This module is a language model. Pass its vocabulary as `labels`.")
        self.labels = [str(label) for label in (range(shape[-1]) if labels is None else labels)]
        if len(self.labels) != shape[-1]:
            raise InputError(
                f"The module gives {shape[-1]} scores, but there are {len(self.labels)} labels. "
                "Give one label a score."
            )
        if self.task == "next_word":
            self.words = tuple(word for word in self.labels if word.isalpha())
        self._opening = shared_start([self._ids(""), self._ids(PROBE)])
        self._closing = len(self._ids("")) - self._opening

    def _ids(self, text: str) -> list[int]:
        ids = self._tokenize(text)
        return ids.flatten().tolist() if isinstance(ids, Tensor) else list(ids)

    def _forward(self, rows: list[Row]) -> Tensor:
        with borrowed(self.module):
            output = self.module(torch.tensor(rows, dtype=torch.long, device=self.device))
        logits: Tensor = (
            output[0] if isinstance(output, tuple) else getattr(output, "logits", output)
        )
        if logits.numel() == len(rows):
            # One logit is the log odds of the second of two classes.
            return nn.functional.pad(logits.reshape(-1, 1), (1, 0))
        return logits

    def encode(self, inputs: Sequence[Input]) -> list[Row]:
        return [tuple(self._ids(strings.seen())) for strings in inputs]

    def logits(self, rows: list[Row], steps: int) -> Tensor:
        logits = self._forward(rows)
        return logits[:, -steps:] if self.task == "next_word" else logits[:, None]

    def tokenise(self, strings: Input) -> Tokens:
        ids = self._ids(strings.seen())
        return Tokens(strings, ids, places_by_word(strings.seen(), ids, self._ids))

    def pieces(self, fragments: Sequence[str]) -> list[Sequence[int]]:
        rows = map(self._ids, fragments)
        return [ids[self._opening : len(ids) - self._closing] for ids in rows]

    def perplexity(self, inputs: Iterable[Input]) -> dict[str, float]:
        rows = (self.encode([strings])[0] for strings in inputs)
        return perplexity_of((self._forward([row])[0, :-1], row[1:]) for row in rows)

    def save(self, folder: Path) -> None:
        save_checkpoint(folder / MODEL_FILE, OWN_WEIGHTS, {}, self.module.state_dict())
