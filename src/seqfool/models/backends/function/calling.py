"""A user's function is called in whichever way it takes its texts and hands back its answers."""

import hashlib
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Literal, TypeVar

import numpy as np

from seqfool.core.arrays import is_tensor
from seqfool.core.capabilities import Outputs
from seqfool.core.errors import InputError, NoAnswerError, OutputTypeError, SeqfoolError
from seqfool.core.inputs import Input
from seqfool.core.model import WITHOUT_ANSWERS, Model
from seqfool.models.backends.function.outputs import Sample, plain, shown
from seqfool.models.batching import run_in_batches
from seqfool.models.probes import MORE_PROBES, PROBES

Form = Literal["one text", "rows", "labels and scores"]
"""A function takes one text, or a list for which it gives rows or a tuple of two lists."""
OUTAGES = (OSError, MemoryError)
"""These errors say nothing about the text that was sent."""
Parsed = TypeVar("Parsed")


@contextmanager
def exit_as_error(name: str) -> Iterator[None]:
    """Turn a model's `sys.exit(0)` into an error, or the command would end as if it had passed."""
    try:
        yield
    except SystemExit as error:
        raise SeqfoolError(
            f"{name} called sys.exit({error.code!r}) and gave no answer. Make it return one."
        ) from error


class Call:
    """Wrap the user's function so that it takes a list of inputs."""

    takes_two_arguments = False
    """If so, a text and its pair are passed apart, and not as a tuple."""

    def __init__(self, function: Callable[..., Any], batched: bool | None, pairs: bool) -> None:
        self.function, self.pairs = function, pairs
        self.name: str = getattr(function, "__name__", type(function).__name__)
        if inspect.iscoroutinefunction(function):
            raise InputError(
                f"{self.name} is an async function. Give a plain one, which may call it with "
                "asyncio.run."
            )
        self.form: Form = "one text" if batched is False else self._find_form()
        if batched and self.form == "one text":
            self.form = "rows"

    def __call__(self, inputs: Sequence[Input]) -> list[Sample]:
        outputs = zip(inputs, self.outputs(inputs), strict=True)
        return [Sample(self.name, each.seen(), plain(output)) for each, output in outputs]

    def outputs(self, inputs: Sequence[Input]) -> list[Any]:
        """Return the function's output for each input. Their `repr` goes into the fingerprint."""
        arguments = self._arguments(inputs)
        if self.form == "one text":
            return [_copied(self._run(argument)) for argument in arguments]
        return list(map(_copied, self._rows(self._run(arguments), inputs)))

    def samples(self) -> list[Sample]:
        """Return the answers to the test sentences. One that makes it raise is left out."""
        first = _inputs(PROBES)
        more = list(map(Input.of, MORE_PROBES, MORE_PROBES[1:] + MORE_PROBES[:1]))
        try:
            return self(first) + self._samples_of(more)
        except (*OUTAGES, OutputTypeError):
            raise
        except Exception:
            if samples := self._samples_of(first + more):
                return samples
            raise

    def fingerprint(self) -> str:
        """Hash the function's source and its answers to the probes, since it shows no weights."""
        try:
            source = inspect.getsource(self.function)
        except (OSError, TypeError):
            source = self.name
        if WITHOUT_ANSWERS.get():
            return hashlib.sha256(source.encode()).hexdigest()
        try:
            answers = repr(self.outputs(_inputs(PROBES)))
        except OUTAGES:
            raise
        except Exception:
            written = (f"Sample(text={s.text!r}, output={s.output!r})" for s in self.samples())
            answers = f"[{', '.join(written)}]"
        # Stored runs hold this hash, so the string is frozen.
        return hashlib.sha256(f"({source!r}, {answers})".encode()).hexdigest()

    def _samples_of(self, inputs: list[Input]) -> list[Sample]:
        with suppress(Exception):
            return self(inputs)
        samples = []
        for strings in inputs:
            with suppress(Exception):
                samples += self([strings])
        return samples

    def _find_form(self) -> Form:
        """Try lists of one text and of two. If the function raises, other texts are tried."""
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
        return [(*each.segments(), None)[:2] if self.pairs else each.seen() for each in inputs]

    def _run(self, argument: Any) -> Any:
        if self.takes_two_arguments and self.form != "one text":
            argument = map(list, zip(*argument, strict=True))
        with exit_as_error(self.name):
            result = self.function(*(argument if self.takes_two_arguments else [argument]))
            return list(result) if isinstance(result, Iterator) else result

    def _rows(self, result: Any, inputs: Sequence[Input]) -> list[Any]:
        if result is None:
            raise Sample(self.name, inputs[0].seen(), None).no_answer()
        if self.form == "labels and scores" and _is_two_columns(result, len(inputs)):
            labels, scores = map(plain, result)
            return [{"label": a, "score": b} for a, b in zip(labels, scores, strict=True)]
        if hasattr(result, "columns") and hasattr(result, "to_dict"):
            result = result.to_dict("records")  # Iterating a DataFrame gives its column names.
        rows = list(result) if _is_collection(result) else [result]
        if len(rows) != len(inputs):
            raise OutputTypeError(
                f"{self.name} gave {len(rows)} answers for {len(inputs)} strings, of which the "
                f"first is {shown(inputs[0].seen())}. It must give one for each."
            )
        return rows


def _copied(output: Any) -> Any:
    """Copy an output, since a function may write each answer into the same buffer."""
    if is_tensor(output) or isinstance(output, np.ndarray):
        return output.tolist()
    return output.copy() if type(output) in (list, dict) else output


def _inputs(texts: Sequence[str]) -> list[Input]:
    return [Input.of(text, text) for text in texts]


def _is_collection(result: Any) -> bool:
    if isinstance(result, str | Mapping) or getattr(result, "ndim", None) == 0:
        return False
    return isinstance(result, Iterable) or hasattr(result, "__getitem__")


def _length(result: Any) -> int | None:
    return len(result) if _is_collection(result) and hasattr(result, "__len__") else None


def _is_two_columns(result: Any, rows: int) -> bool:
    return isinstance(result, tuple) and [_length(part) for part in result] == [rows, rows]


class FunctionModel(Model, Outputs):
    """Each subclass reads one type of output from a function."""

    def __init__(self, call: Call) -> None:
        self.call, self.name, self.takes_pairs = call, call.name, call.pairs

    def _samples(self, inputs: Sequence[Input]) -> list[Sample]:
        return run_in_batches(self, inputs, self.call, lambda _: 1)

    def _outputs(self, inputs: Sequence[Input]) -> list[Any]:
        """Return the outputs as the function gave them, and not in Python's own types."""
        return run_in_batches(self, inputs, self.call.outputs, lambda _: 1)

    def fingerprint(self) -> str:
        return self.call.fingerprint()


def parsed(samples: Iterable[Sample], parse: Callable[[Sample], Parsed]) -> list[Parsed]:
    """Parse the answers to the test sentences. One without an answer is no evidence."""
    found = []
    for sample in samples:
        with suppress(NoAnswerError):
            found.append(parse(sample))
    return found
