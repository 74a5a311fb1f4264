"""Adapters of plain functions from strings to scores or strings."""

import hashlib
import inspect
from collections.abc import Callable, Mapping, Sequence, Sized
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqfool.core.edits import Input
from seqfool.core.errors import InputError
from seqfool.core.model import Answer, Model, Reply
from seqfool.core.ratings import Ratings
from seqfool.core.settings import require_choice
from seqfool.models.batching import run_in_batches
from seqfool.models.chooser import Chooser, Row

PROBES = ("this is a short test", "and here is another one")
RETURNS = ("probabilities", "logits", "label", "text", "number")


def from_function(
    function: Callable[..., Any],
    labels: Sequence[str] | None = None,
    *,
    batched: bool | None = None,
    pairs: bool = False,
    returns: str | None = None,
) -> Model:
    """Wrap a function of a list of strings, or of one string, as a model without gradients.

    For each string it gives probabilities or logits (a list, a mapping from labels, or one
    number for two classes), or a string: a label if `labels` is given, else output text.
    With `pairs`, it gets (text, pair) tuples in place of strings. The function is called on
    two short test sentences to learn its form; `batched` settles whether it takes a list.
    `returns` says outright what it gives: probabilities, logits, label, text or number.
    """
    if returns in ("multilabel", "spans", "number"):
        raise InputError(f"seqfool cannot test a function that returns {returns} yet.")
    if returns is not None:
        require_choice("returns", returns, RETURNS)
    call = _Call(function, batched, pairs)
    sample = call([Input(text, text) for text in PROBES])[0]
    if returns == "text" or (returns is None and isinstance(sample, str) and labels is None):
        return TextFunction(call)
    model = ScoreFunction(call, sample, labels)
    if returns is not None:
        model._gives_labels = returns == "label"
        model._gives_probabilities = returns == "probabilities"
    return model


class _Call:
    """The user's function, in the one form that the adapters use."""

    def __init__(self, function: Callable[..., Any], batched: bool | None, pairs: bool) -> None:
        self.function, self.pairs = function, pairs
        self.name = getattr(function, "__name__", type(function).__name__)
        self.batched = self._takes_lists() if batched is None else batched

    def _arguments(self, inputs: Sequence[Input]) -> list[Any]:
        return [(each.seen(), each.pair) if self.pairs else each.seen() for each in inputs]

    def _takes_lists(self) -> bool:
        probes = self._arguments([Input(text, text) for text in PROBES])
        try:
            outputs = [self.function(probes[:count]) for count in (1, 2)]
        except (AttributeError, TypeError, ValueError, IndexError):
            return False
        lists = all(isinstance(o, Sized) and not isinstance(o, str | Mapping) for o in outputs)
        return lists and [len(output) for output in outputs] == [1, 2]

    def __call__(self, inputs: Sequence[Input]) -> list[Any]:
        arguments = self._arguments(inputs)
        outputs = self.function(arguments) if self.batched else map(self.function, arguments)
        results = [o.tolist() if isinstance(o, Tensor | np.ndarray) else o for o in outputs]
        if len(results) != len(inputs):
            raise InputError(
                f"{self.name} gave {len(results)} answers for {len(inputs)} strings. "
                "It must give one for each."
            )
        return results

    def fingerprint(self) -> str:
        """A function has no weights to hash: its source and its answers stand in."""
        try:
            source = inspect.getsource(self.function)
        except (OSError, TypeError):
            source = self.name
        answers = self([Input(text, text) for text in PROBES])
        return hashlib.sha256(repr((source, answers)).encode()).hexdigest()


class ScoreFunction(Chooser):
    task = "classification"

    def __init__(self, call: _Call, sample: Any, labels: Sequence[str] | None) -> None:
        self.call, self.name, self.takes_pairs = call, call.name, call.pairs
        self._keys = list(sample) if isinstance(sample, Mapping) else []
        if labels is None:
            labels = self._keys or [str(n) for n in range(max(2, int(np.size(sample))))]
        self.labels = [str(label) for label in labels]
        self._gives_labels = isinstance(sample, str | bool | int | np.integer | np.bool_)
        self._gives_probabilities = not self._gives_labels and _are_probabilities(self._row(sample))

    def _row(self, output: Any) -> list[float]:
        if self._gives_labels:
            named = output if isinstance(output, str) else str(int(output))
            return [float(label == self.answer(named).text) for label in self.labels]
        try:
            values = [output[key] for key in self._keys] if self._keys else output
            row: list[float] = np.asarray(values, dtype=float).reshape(-1).tolist()
        except (KeyError, TypeError, ValueError):
            row = []
        if output is None or max(len(row), 2 * bool(row)) != len(self.labels):
            raise InputError(
                f"{self.name} gave {str(output)[:60]}. It must give one score for each of "
                f"{len(self.labels)} labels, or a string."
            )
        return row

    def encode(self, inputs: Sequence[Input]) -> list[Row]:
        return [(strings,) for strings in inputs]

    def logits(self, rows: list[Row], steps: int) -> Tensor:
        outputs = self.call([strings for (strings,) in rows])
        scores = torch.tensor([self._row(output) for output in outputs], dtype=torch.float64)
        if scores.shape[1] == 1:
            other = 1 - scores if self._gives_probabilities else torch.zeros_like(scores)
            scores = torch.cat([other, scores], dim=1)
        if self._gives_labels or (self._gives_probabilities and (scores >= 0).all()):
            scores = scores.clamp(min=1e-30).log()
        return scores[:, None]

    def fingerprint(self) -> str:
        return self.call.fingerprint()


def _are_probabilities(row: Sequence[float]) -> bool:
    return all(0 <= value <= 1 for value in row) and (len(row) == 1 or abs(sum(row) - 1) < 1e-3)


class TextFunction(Model):
    task = "seq2seq"
    gives_ratings = False

    def __init__(self, call: _Call) -> None:
        self.call, self.name, self.takes_pairs = call, call.name, call.pairs

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        outputs = run_in_batches(self, inputs, self.call, lambda _: 1)
        return [Reply(self.answer(str(output))) for output in outputs]

    def answer(self, text: str) -> Answer:
        return Answer(text, ())

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        raise InputError(f"{self.name} gives text and no scores.")

    def fingerprint(self) -> str:
        return self.call.fingerprint()
