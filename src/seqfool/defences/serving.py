"""Answer an application's texts and rows through its defences, from any number of threads."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from seqfool.core.capabilities import Runtime
from seqfool.core.cost import LEDGER
from seqfool.core.errors import FlaggedError, InputError, may_be_the_text
from seqfool.core.example import Example
from seqfool.core.inputs import MAIN_FIELD, PAIR_FIELD, Input
from seqfool.core.locks import locked
from seqfool.core.model import Model, input_of, language_model_of
from seqfool.core.replies import Reply
from seqfool.core.result import Prediction, texts_in
from seqfool.data.reading import read
from seqfool.defences.cleaned import NOTHING_LEFT
from seqfool.defences.wrapper import Defended
from seqfool.models.backends.function.calling import FunctionModel
from seqfool.models.session import IS_DEPLOYED
from seqfool.models.uses.dispatch import COLUMNS_OF_A_USE
from seqfool.models.wrapper import Wrapper
from seqfool.reporting.marks import flag_text
from seqfool.tasks.structured import as_given

Rows = str | Mapping[str, Any] | Iterable[Any]


class DefendedModel(Defended):
    """This model stands outside all the defences, and is what `seqfool.defend` returns.

    Threads may share it, but take turns at a function or a local model. Blank text goes to the
    model as it is, or as a full stop if the model fails on that.

    A server is called by many threads at once, and has no cap on requests unless it was loaded
    with `max_requests`. A defence of your own must itself be safe across threads. Do not attack or
    train a model while it is serving.
    """

    def __init__(self, inner: Model, is_fingerprinted: bool) -> None:
        """Stored fingerprints count this stage only for a model with gradients."""
        super().__init__(inner)
        self._is_fingerprinted = is_fingerprinted
        self._uses: dict[frozenset[str], Defended] = {}

    def around(self, inner: Model) -> Defended:
        return DefendedModel(inner, self._is_fingerprinted)

    def fingerprint(self) -> str:
        return super().fingerprint() if self._is_fingerprinted else self.inner.fingerprint()

    def replies(self, inputs: Sequence[Input]) -> list[Reply]:
        return self.inner.replies(inputs)

    def predict(self, rows: Rows) -> list[Prediction]:  # type: ignore[override]
        """Return a `seqfool.Prediction` for each text or row, with its scores and any guard's flag.

        Raises:
            InputError: A row cannot be read, as when it has over 100,000 characters. An error of
                the model itself is raised as it is.
        """
        return [prediction_of(*each) for each in self._answered(rows)]

    def _answered(self, rows: Rows) -> list[tuple[Example, Reply]]:
        examples = _examples_of(rows)
        with _in_turn(self):
            model = self._in_use_for({name for each in examples for name in each.columns})
            replies = iter(_replies(model, [each for each in examples if not _is_blank(each)]))
            return [
                (each, _blank_reply(model, each) if _is_blank(each) else next(replies))
                for each in examples
            ]

    def __call__(self, rows: Rows) -> Any:
        """Return the answer to one text or row, or a list of the answers to several.

        Raises:
            FlaggedError: A guard flags an answer. The error holds the predictions.
        """
        answered = self._answered(rows)
        predictions = [prediction_of(*each) for each in answered]
        if flagged := next((each for each in predictions if each.suspect), None):
            assert flagged.suspect
            raise FlaggedError(
                f"The guard flags the answer to row {flagged.id}. {flag_text(flagged.suspect)} "
                "Call .predict to get the flag beside each answer.",
                flagged,
                predictions,
            )
        answers = [as_given(reply) for _, reply in answered]
        return answers[0] if isinstance(rows, str | Mapping) else answers

    def _in_use_for(self, columns: Collection[str]) -> Defended:
        """Put the model to each use once, since that builds the defences anew."""
        deciding = frozenset(columns) & {*COLUMNS_OF_A_USE, PAIR_FIELD}
        if deciding not in self._uses:
            self._uses[deciding] = self.for_columns(columns)
        return self._uses[deciding]


@contextmanager
def _in_turn(model: Model) -> Iterator[None]:
    """Let one call at a time use a local model. A server takes many at once."""
    runtime = Runtime.of(model)
    if not runtime.is_remote:
        with locked(_what_runs(model)):
            yield
        return
    token = IS_DEPLOYED.set(LEDGER.get() is None)  # A job may be testing the application.
    try:
        yield
    finally:
        IS_DEPLOYED.reset(token)
        runtime.measure_noise()  # It forgets the server's replies, which a job would keep.


def _what_runs(model: Model) -> object:
    """Return the module or function behind a model, since several models may share it."""
    while isinstance(model, Wrapper):
        model = model.inner
    if isinstance(model, FunctionModel):
        return getattr(model.call.function, "__self__", model.call.function)
    return getattr(model, "module", model.use.base or model)


def _examples_of(rows: Rows) -> list[Example]:
    if isinstance(rows, bytes) or not isinstance(rows, Iterable):
        raise InputError(f"A model takes a text, a row or a list of them, not {rows!r:.60}.")
    if hasattr(rows, "columns"):  # Iterating a data frame gives the names of its columns.
        return list(read(rows))
    given: list[Any] = [rows] if isinstance(rows, str | Mapping) else list(rows)
    if all(isinstance(each, str) for each in given):
        return [Example(number, text) for number, text in enumerate(given)]
    return list(read(given))


def _is_blank(example: Example) -> bool:
    return not (example.problem or example.text.strip())


def _replies(model: Model, examples: Sequence[Example]) -> list[Reply]:
    return _with_scores(model, [input_of(model, each) for each in examples]) if examples else []


def _with_scores(model: Model, inputs: Sequence[Input]) -> list[Reply]:
    if language_model_of(model):  # A batch does not write out the likeliest next words.
        return [model.reply(strings, in_full=True) for strings in inputs]
    return model.replies(inputs)


def _blank_reply(model: Model, example: Example) -> Reply:
    """Return the model's own answer to a blank text or, if it has none, that to a full stop."""
    column = example.sources.get(MAIN_FIELD)
    columns = example.columns | ({column: NOTHING_LEFT} if column else {})
    stand_in = input_of(model, replace(example, text=NOTHING_LEFT, columns=columns))
    try:
        return _with_scores(model, [stand_in.with_field(MAIN_FIELD, example.text)])[0]
    except Exception as error:
        if not may_be_the_text(error):
            raise
    return _with_scores(model, [stand_in])[0]


def prediction_of(example: Example, reply: Reply) -> Prediction:
    return Prediction(
        id=example.id,
        **texts_in(example),
        output=reply.output,
        top=reply.top,
        value=reply.value,
        flagged=reply.flagged,
        suspect=reply.suspect,
    )
