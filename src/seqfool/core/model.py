"""What every model offers, and what a differentiable one adds."""

import re
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from seqfool.core.edits import FIELDS, Input
from seqfool.core.errors import InputError
from seqfool.core.example import Example, Label
from seqfool.core.ratings import Ratings
from seqfool.core.result import Likely

Task = Literal["next_word", "seq2seq", "classification", "regression"]
Span = tuple[int, int]
TOP = 10


@dataclass(frozen=True)
class Answer:
    """An output in the steps by which a model writes it. A label is one step."""

    text: str
    tokens: tuple[int, ...]
    spans: tuple[Span, ...] = ()
    """For a sequence, the part of `text` that each step writes."""


@dataclass(frozen=True)
class Reply:
    """A model's ordinary prediction."""

    answer: Answer
    top: list[Likely] | None = None
    ratings: Ratings | None = None
    """Of its own answer, where the pass that made it gave them for nothing."""

    @property
    def output(self) -> str:
        return self.answer.text


class Place(NamedTuple):
    """Where a token came from, as offsets into `Input.seen(field)`."""

    field: str
    start: int
    end: int


class Surprisal(NamedTuple):
    """What one token of a text costs a language model."""

    start: int
    end: int
    bits: float


@dataclass(frozen=True)
class Tokens:
    input: Input
    ids: list[int]
    places: list[Place | None]
    """None for a token that the tokeniser added."""
    extras: dict[str, list[int]] = field(default_factory=dict)

    @cached_property
    def _by_field(self) -> dict[str, tuple[list[int], list[int], list[int]]]:
        """Token numbers, starts and ends, in offsets that leave out the prefix."""
        found: dict[str, tuple[list[int], list[int], list[int]]] = {n: ([], [], []) for n in FIELDS}
        for number, place in enumerate(self.places):
            if place:
                numbers, starts, ends = found[place.field]
                numbers.append(number)
                starts.append(place.start - self.input.offset(place.field))
                ends.append(place.end - self.input.offset(place.field))
        return found

    def at(self, name: str, offset: int) -> int | None:
        """The token that holds an offset of a field, or else the last one before it."""
        numbers, starts, _ = self._by_field[name]
        return numbers[max(bisect_right(starts, offset) - 1, 0)] if numbers else None

    def covering(self, name: str, start: int, end: int) -> Span:
        """The range of tokens that overlap a span of a field: empty, but in place, if none do."""
        numbers, starts, ends = self._by_field[name]
        first, last = bisect_right(ends, start), bisect_left(starts, end)
        if first < last:
            return numbers[first], numbers[last - 1] + 1
        place = numbers[first - 1] + 1 if first else next(iter(numbers), len(self.ids))
        return place, place


class Model(ABC):
    """Strings in, answers out. A row's answer never depends on the rows beside it."""

    name: str
    task: Task
    reading: str | None = None
    """How the output is read, where there is a choice. It completes "The output is read as"."""
    labels: Sequence[str] = ()
    words: Sequence[str] = ()
    """The words that edits may put in, for a model with a vocabulary of whole words."""
    default_unit = "char"
    takes_pairs = False
    corrects_spelling = False
    is_small = False
    """Whether a report may run every method on it, for comparison."""
    gives_ratings = True
    decodes_greedily = True
    """Whether an answer whose every step is the likeliest is the one that `predict` gives."""
    tolerance = 1e-3
    """Margins closer to zero than this may have another sign in another batch."""
    reserved: re.Pattern[str] | None = None
    """Special tokens, which no edit may spell."""
    special_outputs: frozenset[str] = frozenset()
    batch_size = 64
    device = torch.device("cpu")

    @abstractmethod
    def predict(self, inputs: Sequence[Input]) -> list[Reply]: ...

    @abstractmethod
    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        """How the model rates each step of each answer, when forced to give it."""

    @abstractmethod
    def answer(self, text: str) -> Answer:
        """`text` as an answer, or an InputError if the model could never give it."""

    @abstractmethod
    def fingerprint(self) -> str: ...

    def continuation(self, text: str) -> Answer:
        raise InputError(f"{self.name} cannot score a continuation. Leave out --continuation.")

    def perplexity(self, inputs: Iterable[Input]) -> dict[str, float]:
        raise InputError(f"{self.name} gives no perplexity. Add a label column for its accuracy.")

    def surprisals(self, texts: Sequence[str]) -> list[list[Surprisal]]:
        raise InputError(f"{self.name} is no language model. Give one, such as ptb-lstm.")

    def input_of(self, example: Example, prefix: str = "") -> Input:
        example.check()
        if example.pair is not None and not self.takes_pairs:
            raise InputError(f"{self.name} reads one text, not a pair. Leave the pair out.")
        return Input(example.text, example.pair, prefix)

    def is_right(self, output: str, label: Label | None) -> bool | None:
        if label is None or self.task in ("seq2seq", "regression"):
            return None
        if self.task == "next_word":
            return output.casefold() == str(label).strip().casefold()
        return output == self.answer(str(label)).text

    def describe(self, strings: Input, in_full: bool = False) -> Reply:
        """`predict` for one input, with its likeliest answers even where those cost extra."""
        return self.predict([strings])[0]

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        """Values that are equal only for inputs that the model cannot tell apart."""
        return list(inputs)

    def visible(self, strings: Input) -> dict[str, Span]:
        """The part of each field that falls inside the model's window."""
        return {name: (0, len(strings.field(name))) for name in FIELDS}

    def protected(self, text: str) -> list[Span]:
        """Spans that no edit may touch."""
        return [found.span() for found in self.reserved.finditer(text)] if self.reserved else []

    def remarks(self, strings: Input) -> list[str]:
        """What the user should know about how the model reads this input."""
        return [
            f"The {name} is longer than the model's window: it sees characters {start} to {end} "
            f"of {len(strings.field(name))}."
            for name, (start, end) in self.visible(strings).items()
            if end - start < len(strings.field(name))
        ]


class Differentiable(Model):
    @abstractmethod
    def tokenise(self, strings: Input) -> Tokens: ...

    @abstractmethod
    def pieces(self, fragments: Sequence[str]) -> list[Sequence[int]]:
        """The tokens of short runs of whole words, with none added around them."""

    @abstractmethod
    def vectors(self, ids: Sequence[int]) -> Tensor:
        """The embeddings of tokens, on the CPU."""

    @abstractmethod
    def forced_logits(self, tokens: Tokens, vectors: Tensor, answer: Answer) -> Tensor:
        """Differentiable logits [step, choice] from embeddings [token, width]."""

    @property
    @abstractmethod
    def average_vector(self) -> Tensor: ...

    def towards_average(self, tokens: Tokens) -> Tensor:
        """From each token of the text to the average embedding; zero for added tokens."""
        is_text = torch.tensor([place is not None for place in tokens.places])
        return (self.average_vector - self.vectors(tokens.ids)) * is_text[:, None]

    def choice_name(self, choice: int) -> str:
        """What a column of the logits stands for."""
        return self.labels[choice]

    def nearest_words(self, word: str, vocabulary: Sequence[str], count: int) -> list[str]:
        """By Euclidean distance between embeddings, averaged where a word has several tokens."""
        table = _word_vectors(self, tuple(vocabulary))
        distances = (table - _mean_vectors(self, [word])).norm(dim=1)
        nearest = distances.argsort(stable=True)[: count + 8].tolist()
        return [vocabulary[at] for at in nearest if distances[at] > 1e-6][:count]


def _mean_vectors(model: Differentiable, words: Sequence[str]) -> Tensor:
    pieces = model.pieces([f" {word}" for word in words])
    lengths = torch.tensor([len(ids) for ids in pieces])
    vectors = model.vectors([token for ids in pieces for token in ids])
    sums = vectors.new_zeros(len(words), vectors.shape[1])
    sums.index_add_(0, torch.repeat_interleave(lengths), vectors)
    return sums / lengths.clamp(min=1)[:, None]


_word_vectors = lru_cache(maxsize=1)(_mean_vectors)
