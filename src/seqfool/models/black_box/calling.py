"""Calling a user's function, whatever way it takes its texts and hands back its answers."""

import hashlib
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Literal

import numpy as np
from torch import Tensor

from seqfool.core.edits import Input
from seqfool.core.errors import NoAnswerError, ReadingError, SeqfoolError
from seqfool.models.black_box.outputs import Sample, plain, shown
from seqfool.models.black_box.probes import MORE_PROBES, PROBES

Form = Literal["one text", "rows", "labels and scores"]
"""A function takes one text, or a list. For a list it gives a row a text, or two columns."""

OUTAGES = (OSError, MemoryError)
"""Errors that say nothing about the text that was sent."""


@contextmanager
def exit_as_error(name: str) -> Iterator[None]:
    """Left alone, a model's `sys.exit(0)` would end the command as if it had passed."""
    try:
        yield
    except SystemExit as error:
        raise SeqfoolError(
            f"{name} called sys.exit({error.code!r}) and gave no answer. Make it return one."
        ) from error


class Call:
    """The user's function, in the one form that the adapters use."""

    def __init__(self, function: Callable[..., Any], batched: bool | None, pairs: bool) -> None:
        self.function, self.pairs = function, pairs
        self.name: str = getattr(function, "__name__", type(function).__name__)
        self.form: Form = "one text" if batched is False else self._find_form()
        if batched and self.form == "one text":
            self.form = "rows"

    def __call__(self, inputs: Sequence[Input]) -> list[Sample]:
        outputs = self._outputs(inputs)
        return [Sample(each.seen(), plain(o)) for each, o in zip(inputs, outputs, strict=True)]

    def samples(self) -> list[Sample]:
        """The answers to the test sentences. One that makes the function raise is left out."""
        first = _inputs(PROBES)
        others = MORE_PROBES[1:] + MORE_PROBES[:1]
        more = [Input(text, pair) for text, pair in zip(MORE_PROBES, others, strict=True)]
        try:
            return self(first) + self._samples_of(more)
        except (*OUTAGES, ReadingError):
            raise
        except Exception:
            if samples := self._samples_of(first + more):
                return samples
            raise

    def fingerprint(self) -> str:
        """A function has no weights to hash: its source and its answers stand in."""
        try:
            source = inspect.getsource(self.function)
        except (OSError, TypeError):
            source = self.name
        try:
            answers = self._outputs(_inputs(PROBES))
        except OUTAGES:
            raise
        except Exception:
            answers = self.samples()
        return hashlib.sha256(repr((source, answers)).encode()).hexdigest()

    def _samples_of(self, inputs: list[Input]) -> list[Sample]:
        with suppress(Exception):
            return self(inputs)
        samples = []
        for strings in inputs:
            with suppress(Exception):
                samples += self([strings])
        return samples

    def _find_form(self) -> Form:
        """By what lists of one and of two texts give. A function may fail on some texts."""
        for texts in [PROBES, *((text, text) for text in MORE_PROBES)]:
            arguments = self._arguments(_inputs(texts))
            try:
                one, two = self._run(arguments[:1]), self._run(arguments)
            except OUTAGES:
                raise
            except Exception:
                continue
            if (_length(one), _length(two)) == (1, 2):
                return "rows"
            if _is_two_columns(one, 1) and _is_two_columns(two, 2):
                return "labels and scores"
            break
        return "one text"

    def _arguments(self, inputs: Sequence[Input]) -> list[Any]:
        return [(each.seen(), each.pair) if self.pairs else each.seen() for each in inputs]

    def _run(self, argument: Any) -> Any:
        with exit_as_error(self.name):
            result = self.function(argument)
            return list(result) if isinstance(result, Iterator) else result

    def _outputs(self, inputs: Sequence[Input]) -> list[Any]:
        """One for each input. The fingerprint is made from their `repr`."""
        arguments = self._arguments(inputs)
        if self.form == "one text":
            outputs = [self._run(argument) for argument in arguments]
        else:
            outputs = self._rows(self._run(arguments), inputs)
        return [o.tolist() if isinstance(o, Tensor | np.ndarray) else o for o in outputs]

    def _rows(self, result: Any, inputs: Sequence[Input]) -> list[Any]:
        if result is None:
            raise NoAnswerError(f"{self.name} gave None for {shown(inputs[0].seen())}.")
        if self.form == "labels and scores" and _is_two_columns(result, len(inputs)):
            labels, scores = map(plain, result)
            return [{"label": a, "score": b} for a, b in zip(labels, scores, strict=True)]
        if hasattr(result, "columns") and hasattr(result, "to_dict"):
            result = result.to_dict("records")  # Iterating a DataFrame gives its column names.
        rows = list(result) if _is_collection(result) else [result]
        if len(rows) != len(inputs):
            raise ReadingError(
                f"{self.name} gave {len(rows)} answers for {len(inputs)} strings, of which the "
                f"first is {shown(inputs[0].seen())}. It must give one for each."
            )
        return rows


def _inputs(texts: Sequence[str]) -> list[Input]:
    return [Input(text, text) for text in texts]


def _is_collection(result: Any) -> bool:
    if isinstance(result, str | Mapping) or getattr(result, "ndim", None) == 0:
        return False
    return isinstance(result, Iterable) or hasattr(result, "__getitem__")


def _length(result: Any) -> int | None:
    return len(result) if _is_collection(result) and hasattr(result, "__len__") else None


def _is_two_columns(result: Any, rows: int) -> bool:
    return isinstance(result, tuple) and [_length(part) for part in result] == [rows, rows]
