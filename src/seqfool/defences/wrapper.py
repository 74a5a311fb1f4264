"""What a defence has in common with the model that it stands before.

What the model behind a defence has answered. Most typos are mended into a few strings.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Any, TypeVar

from seqfool.core.capabilities import Correcting, Gradients, LanguageModel, Scores
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import Model, Trainable
from seqfool.core.parts import Part
from seqfool.core.replies import Answer, Ratings, Reply, Span
from seqfool.data.reading import read
from seqfool.defences.surrogate import SurrogateGradients
from seqfool.models.options import LoadRequest
from seqfool.models.uses.dispatch import COLUMNS_OF_A_USE, put_to_use


class Defence(Part, ABC):
    @abstractmethod
    def wrap(self, model: Model) -> "Wrapper": ...


class Wrapper(Model, Scores):
    """A model behind a defence. By itself it changes nothing, and passes on every capability."""

    takes_templates = False
    """The template belongs to the model inside, so it is given before the defence."""
    variant = ""
    """What else tells this defence from another of its label, such as its language."""

    def __init__(self, inner: Model, defence: Defence | None = None, label: str = "") -> None:
        """`label` goes into the fingerprint, so a released defence must keep its own."""
        self.inner, self.defence, self.label = inner, defence, label
        self.name, self.task, self.reading = inner.name, inner.task, inner.reading
        self.labels, self.words, self.doubt = inner.labels, inner.words, inner.doubt
        self.default_unit, self.takes_pairs = inner.default_unit, inner.takes_pairs
        self.is_small, self.tolerance, self.device = inner.is_small, inner.tolerance, inner.device
        self.reserved, self.special_outputs = inner.reserved, inner.special_outputs
        self.default_field, self.settings = inner.default_field, inner.settings
        self.is_remote, self.gives_strings = inner.is_remote, inner.gives_strings
        self.decodes_greedily = inner.scores.decodes_greedily if inner.scores else True

    def __call__(self, rows: str | Mapping[str, Any] | Iterable[Any]) -> Any:
        """The answer to one text or row, or a list of the answers to several."""
        if isinstance(rows, str | Mapping):
            return self([rows])[0]
        if not isinstance(rows, Iterable):
            raise InputError(f"A model takes a text, a row or a list of them, not {rows!r:.60}.")
        given = list(rows)
        if all(isinstance(each, str) for each in given):
            examples = [Example(number, text) for number, text in enumerate(given)]
        else:
            examples = list(read(given))
        model = self.for_columns({name for each in examples for name in each.columns})
        replies = model.replies([model.input_of(each) for each in examples]) if examples else []
        return [reply.output if reply.value is None else reply.value for reply in replies]

    def for_columns(self, columns: Collection[str]) -> "Wrapper":
        """A column of choices or candidates may put the model behind the defence to another use."""
        if COLUMNS_OF_A_USE.isdisjoint(columns):
            return self
        if isinstance(self.inner, Wrapper):
            inner: Model = self.inner.for_columns(columns)
        else:
            inner = put_to_use(self.inner, LoadRequest.of({}, columns))
        if inner is self.inner:
            return self
        wrapped = self.defence.wrap(inner) if self.defence else Wrapper(inner)
        wrapped.name = self.name
        wrapped.measure_noise()
        return wrapped

    @property
    def batch_size(self) -> int:
        return self.inner.batch_size

    @batch_size.setter
    def batch_size(self, size: int) -> None:
        self.inner.batch_size = size

    @property
    def scores(self) -> Scores | None:
        return self if self.inner.scores else None

    @cached_property
    def gradients(self) -> Gradients | None:
        stages, bare = stages_of(self)
        if bare.gradients is None:
            return None
        return SurrogateGradients(bare.gradients, [stage.hint for stage in stages])

    @property
    def language_model(self) -> LanguageModel | None:
        return self.inner.language_model

    @property
    def correcting(self) -> Correcting | None:
        return None if self.defence else self.inner.correcting

    @property
    def training(self) -> Trainable | None:
        return self.inner.training

    @property
    def undefended(self) -> Model:
        return stages_of(self)[1]

    def input_of(self, example: Example, prefix: str = "") -> Input:
        return self.inner.input_of(example, prefix)

    def columns_of(self, example: Example) -> dict[str, Any]:
        return self.inner.columns_of(example)

    def passed_on(self, inputs: Sequence[Input], random: Random) -> list[Input]:
        """What the inner model reads. Where that is random, one sample of it."""
        return list(inputs)

    def hint(self, text: str) -> str:
        """As much of the defence as is cheap to apply to any fragment of a text."""
        return text

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        return self.inner.replies(inputs)

    def reply(self, strings: Input, in_full: bool = False) -> Reply:
        return self.inner.reply(strings, in_full)

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        assert self.inner.scores  # Or `scores` is None, and nothing calls this.
        return self.inner.scores.rate(inputs, answers)

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        return self.inner.keys(inputs)

    def measure_noise(self) -> None:
        self.inner.measure_noise()
        self.tolerance = self.inner.tolerance
        if self.inner.scores and not self.inner.scores.decodes_greedily:
            self.decodes_greedily = False

    def cached(self) -> AbstractContextManager[None]:
        return self.inner.cached()

    def is_repeatable(self, strings: Input) -> bool:
        return self.inner.is_repeatable(self.passed_on([strings], Random(0))[0])

    def visible(self, strings: Input) -> dict[str, Span]:
        return self.inner.visible(strings)

    def warnings(self, strings: Input) -> list[str]:
        return self.inner.warnings(strings)

    def answer(self, text: str) -> Answer:
        return self.inner.answer(text)

    def matches(self, output: str, label: str) -> bool:
        return self.inner.matches(output, label)

    def protected(self, text: str) -> list[Span]:
        return self.inner.protected(text)

    def fingerprint(self) -> str:
        described = f"{self.label}{self.variant} {self.inner.fingerprint()}"
        return hashlib.sha256(described.encode()).hexdigest()


@dataclass(frozen=True)
class Prefix(Defence):
    """What `--prefix` does, kept with a model so that its callers need not give it."""

    text: str
    name = "prefix"

    def wrap(self, model: Model) -> Wrapper:
        return _Prefixed(model, self)


class _Prefixed(Wrapper):
    def __init__(self, inner: Model, prefix: Prefix) -> None:
        super().__init__(inner, prefix, f"Prefix({prefix.text!r})")
        self._prefix = prefix.text

    @property
    def correcting(self) -> Correcting | None:
        return self.inner.correcting

    def input_of(self, example: Example, prefix: str = "") -> Input:
        return self.inner.input_of(example, prefix or self._prefix)


def stages_of(model: Model) -> tuple[list[Wrapper], Model]:
    """The defences, outermost first, and the bare model."""
    stages = []
    while isinstance(model, Wrapper):
        stages.append(model)
        model = model.inner
    return stages, model


MOST_CHARACTERS = 20_000_000
CHARACTERS_OF_AN_ENTRY = 500

Found = TypeVar("Found")
Question = tuple[Input, Answer | None]


class Memo:
    """It runs each distinct input of a call once. Within `kept`, that holds across calls too."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._known: dict[Hashable, Any] | None = None
        self._size = 0

    @contextmanager
    def kept(self) -> Iterator[None]:
        if self._known is not None:
            yield
            return
        self._known, self._size = {}, 0
        try:
            yield
        finally:
            self._known = None

    def replies(self, inputs: Sequence[Input]) -> list[Reply]:
        questions = [(strings, None) for strings in inputs]
        return self._answered(questions, lambda new: self._model.replies([s for s, _ in new]))

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> list[Ratings]:
        """A row for each input."""

        def run(new: list[Question]) -> list[Ratings]:
            assert self._model.scores  # Or the wrapper has none either, and nothing calls this.
            ratings = self._model.scores.rate([s for s, _ in new], [a for _, a in new if a])
            return [Ratings(*row) for row in zip(*ratings, strict=True)]

        return self._answered(list(zip(inputs, answers, strict=True)), run)

    def _answered(
        self, questions: Sequence[Question], run: Callable[[list[Question]], list[Found]]
    ) -> list[Found]:
        if self._known and self._size > MOST_CHARACTERS:
            self._known, self._size = {}, 0
        known = {} if self._known is None else self._known
        if new := [each for each in dict.fromkeys(questions) if each not in known]:
            known.update(zip(new, run(new), strict=True))
            self._size += sum(strings.length() + CHARACTERS_OF_AN_ENTRY for strings, _ in new)
        return [known[each] for each in questions]
