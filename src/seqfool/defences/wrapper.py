"""Define the base of every defence, and of a model behind one.

A defended model caches the inner one's answers, and borrows the bare one's gradients.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random
from typing import TYPE_CHECKING, Any, TypeVar

from rapidfuzz.distance import Levenshtein

from seqfool.core.capabilities import (
    IS_A_CHECK,
    BorrowedTokens,
    Correcting,
    Gradients,
    LanguageModel,
    Speedups,
)
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import (
    Model,
    Trainable,
    Use,
    gradients_of,
    input_of,
    language_model_of,
    scores_of,
    trainable_of,
)
from seqfool.core.parts import Part
from seqfool.core.replies import Answer, Place, Ratings, Reply, Tokens
from seqfool.models.options import LoadRequest
from seqfool.models.uses.dispatch import COLUMNS_OF_A_USE, put_to_use
from seqfool.models.wrapper import Proxy

if TYPE_CHECKING:
    from torch import Tensor


class Defence(Part, ABC):
    @abstractmethod
    def wrap(self, model: Model) -> "Defended": ...


class Defended(Proxy, Speedups):
    """Stand for a model behind one defence. By itself it changes nothing."""

    variant = ""
    """The variant tells two defences with one label apart, by their language for example."""

    def __init__(self, inner: Model, defence: Defence | None = None, label: str = "") -> None:
        """`label` goes into the fingerprint, so a released defence must keep its own."""
        super().__init__(inner)
        self.defence, self.label = defence, label
        self.use = Use(
            settings=inner.use.settings,
            default_field=inner.use.default_field,
            takes_templates=False,  # A template belongs to the model, so it is given first.
            undefended=inner.use.undefended or inner,
        )

    def for_columns(self, columns: Collection[str]) -> "Defended":
        """Put the inner model to another use, if a column of choices or candidates calls for it."""
        if COLUMNS_OF_A_USE.isdisjoint(columns):
            return self
        if isinstance(self.inner, Defended):
            inner: Model = self.inner.for_columns(columns)
        else:
            inner = put_to_use(self.inner, LoadRequest.of({}, columns))
        if inner is self.inner:
            return self
        wrapped = self.around(inner)
        wrapped.name = self.name
        wrapped.measure_noise()
        return wrapped

    def around(self, inner: Model) -> "Defended":
        """Put another model behind the same defence."""
        assert self.defence  # A stage without one overrides this.
        return self.defence.wrap(inner)

    @cached_property
    def gradients(self) -> Gradients | None:
        stages, bare = stages_of(self)
        gradients = gradients_of(bare)
        if gradients is None:
            return None
        return _SurrogateGradients(gradients, [stage.clean_fragment for stage in stages])

    @property
    def language_model(self) -> LanguageModel | None:
        return language_model_of(self.inner)

    @property
    def correcting(self) -> Correcting | None:
        return None if self.defence else Speedups.of(self.inner).correcting

    @property
    def training(self) -> Trainable | None:
        return trainable_of(self.inner)

    def passed_on(self, inputs: Sequence[Input], random: Random) -> list[Input]:
        """Return what the inner model reads or, where that is random, one sample of it."""
        return list(inputs)

    def clean_fragment(self, text: str) -> str:
        """Apply as much of the defence as is cheap, and is right for any fragment of a text."""
        return text

    def is_repeatable(self, strings: Input) -> bool:
        return super().is_repeatable(self.passed_on([strings], Random(0))[0])

    def fingerprint(self) -> str:
        described = f"{self.label}{self.variant} {self.inner.fingerprint()}"
        return hashlib.sha256(described.encode()).hexdigest()


@dataclass(frozen=True)
class Prefix(Defence):
    """Do what `--prefix` does, and stay with a model so that its callers need not give it."""

    text: str
    name = "prefix"

    def wrap(self, model: Model) -> Defended:
        return _Prefixed(model, self)


class _Prefixed(Defended):
    def __init__(self, inner: Model, prefix: Prefix) -> None:
        super().__init__(inner, prefix, f"Prefix({prefix.text!r})")
        self._prefix = prefix.text

    @property
    def correcting(self) -> Correcting | None:
        return Speedups.of(self.inner).correcting

    def input_of(self, example: Example, prefix: str = "") -> Input:
        return input_of(self.inner, example, prefix or self._prefix)


def stages_of(model: Model) -> tuple[list[Defended], Model]:
    """Return the defences, outermost first, and the bare model."""
    stages = []
    while isinstance(model, Defended):
        stages.append(model)
        model = model.inner
    return stages, model


MOST_CHARACTERS = 20_000_000
CHARACTERS_OF_AN_ENTRY = 500

Found = TypeVar("Found")
Question = tuple[Input, Answer | None]


class AnswerCache:
    """Run each distinct input of a call once. Within `kept`, that holds across calls too."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._known: dict[Question, Any] | None = None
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
        """Return a row of ratings for each input."""

        def run(new: list[Question]) -> list[Ratings]:
            scores = scores_of(self._model)
            assert scores  # Or the wrapper has none either, and nothing calls this.
            ratings = scores.rate([s for s, _ in new], [a for _, a in new if a])
            return [Ratings(*row) for row in zip(*ratings, strict=True)]

        return self._answered(list(zip(inputs, answers, strict=True)), run)

    def _answered(
        self, questions: Sequence[Question], run: Callable[[list[Question]], list[Found]]
    ) -> list[Found]:
        # Another thread may empty the cache at any time, so this call keeps its own answers.
        known = {} if IS_A_CHECK.get() else self._known or {}
        found = {each: old for each in questions if (old := known.get(each)) is not None}
        if new := [each for each in dict.fromkeys(questions) if each not in found]:
            found.update(zip(new, run(new), strict=True))
            self._keep({each: found[each] for each in new})
        return [found[each] for each in questions]

    def _keep(self, answers: Mapping[Question, Any]) -> None:
        if (known := self._known) is None:
            return
        if self._size > MOST_CHARACTERS:
            known.clear()
            self._size = 0
        known.update(answers)
        self._size += sum(strings.length() + CHARACTERS_OF_AN_ENTRY for strings, _ in answers)


def raw_offsets(raw: str, changed: str) -> Callable[[int], int]:
    """Return a map from an offset in what a defence made of a text to the same place in `raw`."""
    offsets = [len(raw)] * (len(changed) + 1)
    for block in Levenshtein.opcodes(raw, changed):
        for at in range(block.dest_start, block.dest_end):
            offsets[at] = min(block.src_start + at - block.dest_start, block.src_end)
    offsets[0] = 0
    return offsets.__getitem__


class _SurrogateGradients(BorrowedTokens):
    """Rank edits by the bare model's gradients. The defended model decides every success.

    Each edit is first cleaned as far as is cheap, so typos that a corrector restores rank low. The
    ranking is blind to a masked model, to `spell-lstm` and to `deletion`.
    """

    def __init__(self, bare: Gradients, cleaners: Sequence[Callable[[str], str]]) -> None:
        """`cleaners` are the cheap parts of the defences, in the order that text passes them."""
        self.network, self._cleaners = bare, cleaners

    def _cleaned(self, text: str) -> str:
        for clean in self._cleaners:
            text = clean(text)
        return text

    def tokenise(self, strings: Input) -> Tokens:
        read = strings.mapped(lambda text: new if (new := self._cleaned(text)).strip() else text)
        tokens = self.network.tokenise(read)
        back = list(map(raw_offsets, strings.segments(), read.segments()))
        places = [
            at and Place(at.segment, back[at.segment](at.start), back[at.segment](at.end))
            for at in tokens.places
        ]
        return replace(tokens, input=strings, places=places)

    def pieces(self, fragments: Sequence[str]) -> list[Sequence[int]]:
        return self.network.pieces([self._cleaned(fragment) for fragment in fragments])

    def forced_logits(self, tokens: Tokens, vectors: "Tensor", answer: Answer) -> "Tensor":
        return self.network.forced_logits(tokens, vectors, answer)
