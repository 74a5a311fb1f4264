"""What a defence has in common with the model that it stands before."""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from random import Random

from rapidfuzz.distance import Levenshtein
from torch import Tensor

from seqfool.core.edits import FIELDS, Input
from seqfool.core.example import Label
from seqfool.core.model import Answer, Differentiable, Model, Place, Reply, Span, Tokens
from seqfool.core.ratings import Ratings

_INHERITED = (
    "task reading labels words default_unit takes_pairs corrects_spelling is_small gives_ratings "
    "decodes_greedily tolerance reserved special_outputs device"
).split()


class Wrapper(Model):
    """By default, a defence that changes nothing."""

    def __init__(self, inner: Model, label: str = "") -> None:
        self.inner, self.label = inner, label
        self.name = inner.name
        for name in _INHERITED:
            setattr(self, name, getattr(inner, name))

    @property
    def batch_size(self) -> int:
        return self.inner.batch_size

    @batch_size.setter
    def batch_size(self, size: int) -> None:
        self.inner.batch_size = size

    def passed_on(self, inputs: Sequence[Input], random: Random) -> list[Input]:
        """What the inner model reads. Where that is random, one sample of it."""
        return list(inputs)

    def hint(self, text: str) -> str:
        """As much of the defence as is cheap to apply to any fragment of a text."""
        return text

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        return self.inner.predict(inputs)

    def describe(self, strings: Input, in_full: bool = False) -> Reply:
        return self.inner.describe(strings, in_full)

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        return self.inner.rate(inputs, answers)

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        return self.inner.keys(inputs)

    def visible(self, strings: Input) -> dict[str, Span]:
        return self.inner.visible(strings)

    def remarks(self, strings: Input) -> list[str]:
        return self.inner.remarks(strings)

    def answer(self, text: str) -> Answer:
        return self.inner.answer(text)

    def is_right(self, output: str, label: Label | None) -> bool | None:
        return self.inner.is_right(output, label)

    def continuation(self, text: str) -> Answer:
        return self.inner.continuation(text)

    def perplexity(self, inputs: Iterable[Input]) -> dict[str, float]:
        return self.inner.perplexity(inputs)

    def protected(self, text: str) -> list[Span]:
        return self.inner.protected(text)

    def fingerprint(self) -> str:
        return hashlib.sha256(f"{self.label} {self.inner.fingerprint()}".encode()).hexdigest()


def stages_of(model: Model) -> tuple[list[Wrapper], Model]:
    """The defences, outermost first, and the bare model."""
    stages = []
    while isinstance(model, Wrapper):
        stages.append(model)
        model = model.inner
    return stages, model


def raw_offsets(raw: str, changed: str) -> Callable[[int], int]:
    """From an offset in what a defence made of a text to the same place in the text."""
    offsets = [len(raw)] * (len(changed) + 1)
    for block in Levenshtein.opcodes(raw, changed):
        for at in range(block.dest_start, block.dest_end):
            offsets[at] = min(block.src_start + at - block.dest_start, block.src_end)
    offsets[0] = 0
    return offsets.__getitem__


class Hinted(Wrapper, Differentiable):
    """A pipeline that lends the bare model's gradients. They rank edits, and decide nothing."""

    def __init__(self, pipeline: Model) -> None:
        super().__init__(pipeline)
        self._stages, bare = stages_of(pipeline)
        assert isinstance(bare, Differentiable)
        self._bare = bare

    def _hinted(self, text: str) -> str:
        for stage in self._stages:
            text = stage.hint(text)
        return text

    def tokenise(self, strings: Input) -> Tokens:
        text, pair = (self._hinted(strings.field(name)) for name in FIELDS)
        read = Input(text if text.strip() else strings.text, strings.pair and pair, strings.prefix)
        tokens = self._bare.tokenise(read)
        back = {name: raw_offsets(strings.seen(name), read.seen(name)) for name in FIELDS}
        places = [
            place and Place(place.field, *map(back[place.field], place[1:]))
            for place in tokens.places
        ]
        return replace(tokens, input=strings, places=places)

    def pieces(self, fragments: Sequence[str]) -> list[Sequence[int]]:
        return self._bare.pieces([self._hinted(fragment) for fragment in fragments])

    def vectors(self, ids: Sequence[int]) -> Tensor:
        return self._bare.vectors(ids)

    def forced_logits(self, tokens: Tokens, vectors: Tensor, answer: Answer) -> Tensor:
        return self._bare.forced_logits(tokens, vectors, answer)

    @property
    def average_vector(self) -> Tensor:
        return self._bare.average_vector

    def choice_name(self, choice: int) -> str:
        return self._bare.choice_name(choice)
