"""The adapter of a user's own PyTorch module."""

import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from seqfool.core.edits import Input
from seqfool.core.errors import InputError
from seqfool.core.model import Model, Tokens
from seqfool.models.black_box.calling import exit_as_error
from seqfool.models.black_box.probes import MORE_PROBES, PROBES
from seqfool.models.black_box.vectors import is_embedding_wide
from seqfool.models.checkpoint import MODEL_FILE, OWN_WEIGHTS, save_checkpoint
from seqfool.models.chooser import Row
from seqfool.models.network import ChoosingNetwork, perplexity_of, places_by_word
from seqfool.models.tensors import borrowed, shared_start

log = logging.getLogger("seqfool")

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
    `labels` names the last axis. One output is the logit of the second of two classes, or its
    probability if the module ends in a sigmoid. `embedding` is the layer that looks the ids
    up, by default the module's first `nn.Embedding`. Batches are never padded.
    """
    found = (part for part in module.modules() if isinstance(part, nn.Embedding))
    embedding = embedding or next(found, None)
    if embedding is None:
        raise InputError(
            "The module has no nn.Embedding. Pass its input layer as `embedding=`, or wrap a "
            "function with seqfool.from_function."
        )
    return TorchModule(module, tokenize, labels, embedding)


class _SigmoidWatcher(TorchFunctionMode):
    """Remembers what the last sigmoid of a forward pass gave."""

    last: Tensor | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if getattr(func, "__name__", "") in ("sigmoid", "sigmoid_", "special_expit"):
            self.last = result
        return result

    def gave(self, output: Tensor) -> bool:
        return self.last is not None and self.last.flatten().tolist() == output.flatten().tolist()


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
        with torch.no_grad(), _SigmoidWatcher() as watcher:
            output = self._output([tuple(self._ids(PROBE))])
        self._ends_in_sigmoid = watcher.gave(output)
        shape = (1, 2) if output.numel() == 1 else tuple(output.shape)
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
        elif output.numel() > 1:
            self._refuse_other_tasks(has_labels=labels is not None)
            self.reading = f"the logits of {len(self.labels)} classes"
        elif self._ends_in_sigmoid:
            self.reading = f"the probability of class {self.labels[1]} (it ends in a sigmoid)"
        else:
            self.reading = f"one logit: above 0 is class {self.labels[1]}"
            self._warn_if_one_sided()
        self._added: list[int] = []
        """The tokens that the tokeniser puts around every text."""
        self._added = self._fragment_ids("")
        self._opening = shared_start([self._added, self._ids(PROBE)])
        self._closing = len(self._added) - self._opening

    def _refuse_other_tasks(self, has_labels: bool) -> None:
        if self._ends_in_sigmoid:
            raise InputError(
                f"{self.name} ends in a sigmoid for each label, and seqfool cannot test "
                "multi-label models yet. Return one label's output to test that one. If only the "
                "highest counts, return the logits before the sigmoid."
            )
        if not has_labels and is_embedding_wide(len(self.labels)):
            raise InputError(
                f"{self.name} gives {len(self.labels)} numbers. They look like an embedding, which "
                "seqfool cannot test yet. If they are the logits of classes, name them in `labels`."
            )

    @torch.no_grad()
    def _warn_if_one_sided(self) -> None:
        logits = []
        for text in (PROBE, *PROBES, *MORE_PROBES):
            with suppress(Exception):  # A tokeniser need not know these words.
                logits.append(float(self._output([tuple(self._ids(text))])))
        if min(logits) >= 0 or max(logits) <= 0:
            log.warning(
                "%s gives one number, which is read as a logit, but it never crossed 0 on the "
                "test sentences. If it cannot, no edit can change the class. For a rating, use "
                'seqfool.from_function with returns="number".',
                self.name,
            )

    def _ids(self, text: str) -> list[int]:
        with exit_as_error(self.name):
            ids = self._tokenize(text)
        return ids.flatten().tolist() if isinstance(ids, Tensor) else list(ids)

    def _fragment_ids(self, fragment: str) -> list[int]:
        """Fragments only help to rank edits, so one that the tokeniser refuses counts as empty."""
        try:
            return self._ids(fragment)
        except Exception:
            return self._added

    def _output(self, rows: list[Row]) -> Tensor:
        with borrowed(self.module), exit_as_error(self.name):
            output = self.module(torch.tensor(rows, dtype=torch.long, device=self.device))
        scores: Tensor = (
            output[0] if isinstance(output, tuple) else getattr(output, "logits", output)
        )
        return scores

    def _forward(self, rows: list[Row]) -> Tensor:
        logits = self._output(rows)
        if logits.numel() != len(rows):
            return logits
        if self._ends_in_sigmoid:
            logits = logits.float().logit(eps=1e-7)
        # One logit is the log odds of the second of two classes.
        return nn.functional.pad(logits.reshape(-1, 1), (1, 0))

    def encode(self, inputs: Sequence[Input]) -> list[Row]:
        return [tuple(self._ids(strings.seen())) for strings in inputs]

    def logits(self, rows: list[Row], steps: int) -> Tensor:
        logits = self._forward(rows)
        return logits[:, -steps:] if self.task == "next_word" else logits[:, None]

    def tokenise(self, strings: Input) -> Tokens:
        ids = self._ids(strings.seen())
        return Tokens(strings, ids, places_by_word(strings.seen(), ids, self._fragment_ids))

    def pieces(self, fragments: Sequence[str]) -> list[Sequence[int]]:
        rows = map(self._fragment_ids, fragments)
        return [ids[self._opening : len(ids) - self._closing] for ids in rows]

    def perplexity(self, inputs: Iterable[Input]) -> dict[str, float]:
        rows = (self.encode([strings])[0] for strings in inputs)
        return perplexity_of((self._forward([row])[0, :-1], row[1:]) for row in rows)

    def save(self, folder: Path) -> None:
        save_checkpoint(folder / MODEL_FILE, OWN_WEIGHTS, {}, self.module.state_dict())
