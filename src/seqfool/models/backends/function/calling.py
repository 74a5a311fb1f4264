"""A user's function is called in whichever way it takes its texts and hands back its answers."""

import hashlib
import inspect
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, Literal, NamedTuple, TypeVar

from seqfool.core.capabilities import Outputs, Runtime, checking
from seqfool.core.cost import LEDGER
from seqfool.core.errors import (
    BudgetError,
    InputError,
    JobError,
    NoAnswerError,
    OutputTypeError,
    describe_error,
)
from seqfool.core.example import Example
from seqfool.core.inputs import MAIN_FIELD, Input
from seqfool.core.model import WITHOUT_ANSWERS, Model, Use
from seqfool.core.parts import name_of
from seqfool.core.replies import Reply
from seqfool.core.request import RequestTemplate
from seqfool.models.backends.function.arguments import argument_of, is_async, takes_two_arguments
from seqfool.models.backends.function.outputs import Sample, plain, shown
from seqfool.models.backends.function.session import FunctionSession, copied, exit_error
from seqfool.models.backends.function.signatures import MESSAGES, ROW, TEXT
from seqfool.models.batching import run_in_batches
from seqfool.models.probes import MORE_PROBES, PROBES
from seqfool.models.session import Asked, TryAgain
from seqfool.tasks.differences import right_value

log = logging.getLogger("seqfool")

Form = Literal["one text", "rows", "labels and scores"]
"""A function takes one text, or a list for which it gives rows or a tuple of two lists."""
OUTAGES = (OSError, MemoryError)
"""These errors say nothing about the text that was sent."""
EVERY_COLUMN = RequestTemplate(reads_every_column=True)
ONLY_MESSAGES = RequestTemplate(only_messages=True)
_PAIRS_OF_PROBES = [PROBES, *((text, text) for text in MORE_PROBES)]
SHORTEST_TELLING_TEXT = 8
Parsed = TypeVar("Parsed")


@contextmanager
def exit_as_error(name: str) -> Iterator[None]:
    """Turn a model's `sys.exit(0)` into an error, or the command would end as if it had passed."""
    try:
        yield
    except SystemExit as error:
        raise exit_error(name, error) from error


class Calling(NamedTuple):
    """Hold what the user, and the job's rows, say of how a function is called."""

    takes: str | None = None
    batched: bool | None = None
    max_requests: int | None = None
    concurrency: int | None = None
    has_conversations: bool = False
    first_row: Example | None = None


class Call:
    """Wrap the user's function so that it takes a list of inputs."""

    takes_two_arguments = False
    """If so, a text and its pair are passed apart, and not as a tuple."""

    def __init__(self, function: Callable[..., Any], calling: Calling, pairs: bool) -> None:
        self.function, self.pairs, self.name = function, pairs, name_of(function)
        takes, batched, cap, concurrency, has_conversations, self._first_row = calling
        self.argument = argument_of(function, takes, batched, pairs, has_conversations)
        self.reads_requests, awaits = self.argument.kind != TEXT, is_async(function)
        self.is_remote = bool(self.reads_requests or awaits or cap or concurrency)
        """If true, each call may cost money, and is made as a request to a server is."""
        self.session = FunctionSession(
            function,
            f"{self.name} {_source_of(function)}" if self.is_remote else self.name,
            cap,
            concurrency or (None if awaits else 1),  # Few functions are safe in threads.
            joins_chunks=not self.argument.batched and (self.reads_requests or awaits),
        )
        if self.is_remote:
            log.info("%s", self.session.describe(self.name))
        self.form: Form = "rows" if self.argument.batched else "one text"
        self._lengths: set[int] | None = set() if self.argument.is_inferred else None
        """So far it has given an answer for each character, to texts of these lengths."""
        if self.argument.batched and (self.argument.is_inferred or not self.is_remote):
            self.form = self._form_of_a_list()

    def labelled_sample(self) -> Sample | None:
        """Return the answer to the job's first row, if that has a label which is not JSON."""
        row = self._first_row
        if row is None or row.problem or row.label is None or right_value(row) is not None:
            return None
        strings, self.session.probes = Input.of_row(row), 1
        request = (EVERY_COLUMN if self.argument.kind == ROW else ONLY_MESSAGES).filled(row, {})
        samples = self._samples_of([strings.with_request(request) if request else strings])
        return next(iter(samples), None)

    def __call__(self, inputs: Sequence[Input]) -> list[Sample]:
        outputs = zip(inputs, self.outputs(inputs), strict=True)
        return [Sample(self.name, each.seen(), plain(output)) for each, output in outputs]

    def outputs(self, inputs: Sequence[Input]) -> list[Any]:
        """Return the function's output for each input. Their `repr` goes into the fingerprint."""
        arguments = self._arguments(inputs)
        if self.is_remote:
            outputs = self._requested(arguments, inputs)
        elif self.form == "one text":
            outputs = [copied(self._run(argument)) for argument in arguments]
        else:
            outputs = list(map(copied, self._rows(self._run(arguments), inputs)))
        if self._lengths is not None and self.form == "one text" and not self.pairs:
            self._require_one_answer(arguments, outputs)
        return outputs

    def _require_one_answer(self, texts: Sequence[str], outputs: Sequence[Any]) -> None:
        """Given a string, a function of a list may answer each character, and not raise."""
        for text, output in zip(texts, outputs, strict=True):
            if len(text) != _length(output) and not _is_two_columns(output, len(text)):
                self._lengths = None
            elif (lengths := self._lengths) is not None and len(text) >= SHORTEST_TELLING_TEXT:
                lengths.add(len(text))
                if len(lengths) > 1:
                    problem = f"{self.name} gave an answer for each character."
                    raise OutputTypeError(problem + self.argument.remedy)

    def _requested(self, arguments: Sequence[Any], inputs: Sequence[Input]) -> list[Any]:
        """Make one call for each input, even of a function that takes a list."""
        is_plain = self.form == "one text"
        calls = (self._spread(each if is_plain else [each]) for each in arguments)
        results = self.session.replies(list(map(Asked, calls, (each.sample for each in inputs))))
        if is_plain:
            return results
        return [self._rows(each, [own])[0] for each, own in zip(results, inputs, strict=True)]

    def samples(self) -> list[Sample]:
        """Return the answers to the test sentences. One that makes it raise is left out."""
        first, self.session.probes = _inputs(PROBES), len(PROBES + MORE_PROBES)
        more = list(map(Input.of, MORE_PROBES, MORE_PROBES[1:] + MORE_PROBES[:1]))
        try:
            return self(first) + self._samples_of(more)
        except (*OUTAGES, JobError):
            raise
        except Exception as error:
            if samples := self._samples_of(first + more):
                return samples
            lacks_one = takes_two_arguments(self.function) and not self.takes_two_arguments
            if lacks_one and isinstance(error, TypeError):
                raise InputError(
                    f"{self.name} was given one argument ({describe_error(error)}). Wrap it in a "
                    "function of one: a text, a dict of columns or a list of messages."
                ) from error
            if not self.argument.is_inferred:
                raise
            problem = f"{self.name} failed on every test sentence ({describe_error(error)})."
            raise InputError(problem + self.argument.remedy) from error

    def fingerprint(self) -> str:
        """Hash the function's source and its answers to the probes, since it shows no weights."""
        source = _source_of(self.function)
        if self.reads_requests or WITHOUT_ANSWERS.get():
            return hashlib.sha256(source.encode()).hexdigest()
        try:
            answers = repr(self.outputs(_inputs(PROBES)))
        except (*OUTAGES, BudgetError):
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

    def _form_of_a_list(self) -> Form:
        """Give it a list of one text and a list of two, to see how it hands back its answers."""
        self.session.probes = len(PROBES + MORE_PROBES)
        for texts in _PAIRS_OF_PROBES:
            arguments = self._arguments(_inputs(texts))
            try:
                one, two = self._run(arguments[:1]), self._run(arguments)
            except (*OUTAGES, JobError):
                raise
            except Exception:
                continue
            if _is_two_columns(one, 1) and _is_two_columns(two, 2):
                return "labels and scores"
            if one is not None and two is not None:
                # The two scores of one text would pass for the answers to two.
                self._rows(one, _inputs(texts[:1]))
                self._rows(two, _inputs(texts))
            break
        return "rows"

    def _arguments(self, inputs: Sequence[Input]) -> list[Any]:
        if self.argument.kind == MESSAGES:
            return [each.messages() for each in inputs]
        if self.argument.kind == ROW:
            return [self._with_columns(each).row() for each in inputs]
        return [(*each.segments(), None)[:2] if self.pairs else each.seen() for each in inputs]

    def _with_columns(self, strings: Input) -> Input:
        """Give a test sentence the other columns of the job's first row."""
        if strings.template.request or not self._first_row:
            return strings
        request = EVERY_COLUMN.filled(self._first_row, {})
        own = Input.of_row(self._first_row).with_field(MAIN_FIELD, strings.text)
        return own.with_request(request) if request else strings

    def _spread(self, argument: Any) -> list[Any]:
        """Return the arguments of one call."""
        if not self.takes_two_arguments:
            return [argument]
        return list(argument if self.form == "one text" else map(list, zip(*argument, strict=True)))

    def _run(self, argument: Any) -> Any:
        arguments = self._spread(argument)
        if self.is_remote:
            return self.session.replies([Asked(arguments)])[0]
        if not isinstance(result := self.session.called(arguments), TryAgain):
            self.session.outages = 0
            return result
        if LEDGER.get() is None:  # An application that is being served must not wait for retries.
            raise result.error
        return self.session.with_retries(partial(self.session.called, arguments), first=result)

    def _rows(self, result: Any, inputs: Sequence[Input]) -> list[Any]:
        if result is None:
            raise Sample(self.name, inputs[0].seen(), None).no_answer()
        may_be_rows = self.form == "rows" and len(inputs) == 2
        if _is_two_columns(result, len(inputs)) and not may_be_rows:
            labels, scores = map(plain, result)
            return [{"label": a, "score": b} for a, b in zip(labels, scores, strict=True)]
        if hasattr(result, "columns") and hasattr(result, "to_dict"):
            result = result.to_dict("records")  # Iterating a DataFrame gives its column names.
        rows = list(result) if _is_collection(result) else [result]
        if len(rows) != len(inputs):
            raise OutputTypeError(
                f"{self.name} gave {len(rows)} answers for {len(inputs)} strings, of which the "
                f"first is {shown(inputs[0].seen())}. It must give one for each."
                + self.argument.remedy
            )
        return rows


def _source_of(function: Callable[..., Any]) -> str:
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):
        return name_of(function)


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


class FunctionModel(Model, Runtime, Outputs):
    """Each subclass reads one type of output from a function."""

    def __init__(self, call: Call) -> None:
        self.call, self.name, self.takes_pairs = call, call.name, call.pairs
        if call.is_remote:
            self.is_remote = True
        if call.reads_requests:
            request = EVERY_COLUMN if call.argument.kind == ROW else ONLY_MESSAGES
            self.use = Use(request=request, default_field=MAIN_FIELD)

    def reply(self, strings: Input, in_full: bool = False) -> Reply:
        with checking() if self.is_remote else nullcontext():
            return super().reply(strings, in_full)

    def measure_noise(self) -> None:
        self.call.session.start_job()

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
