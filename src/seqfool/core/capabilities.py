"""What a model may offer beyond its answers. Each is optional, and separate from the others."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from seqfool.core.inputs import Edit, Input
from seqfool.core.replies import Answer, Ratings, Tokens

if TYPE_CHECKING:
    from torch import Tensor


class Scores(ABC):
    """Rating an answer without having to give it. It lets a search rank and screen candidates."""

    decodes_greedily = True
    """Whether an answer whose every step is the likeliest is the one that `predict` gives."""

    @abstractmethod
    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        """How the model rates each step of each answer, when forced to give it."""


class Gradients(ABC):
    """Tokens, their embeddings, and logits that can be differentiated by those."""

    @abstractmethod
    def tokenise(self, strings: Input) -> Tokens: ...

    @abstractmethod
    def pieces(self, fragments: Sequence[str]) -> list[Sequence[int]]:
        """The tokens of short runs of whole words, with none added around them."""

    @abstractmethod
    def vectors(self, ids: Sequence[int]) -> "Tensor":
        """The embeddings of tokens, on the CPU."""

    @abstractmethod
    def forced_logits(self, tokens: Tokens, vectors: "Tensor", answer: Answer) -> "Tensor":
        """Differentiable logits [step, choice] from embeddings [token, width]."""

    @property
    @abstractmethod
    def average_vector(self) -> "Tensor": ...

    def towards_average(self, tokens: Tokens) -> "Tensor":
        """From each token of the text to the average embedding; zero for added tokens."""
        steps = self.average_vector - self.vectors(tokens.ids)
        steps[[at for at, place in enumerate(tokens.places) if place is None]] = 0
        return steps

    def nearest_words(self, word: str, vocabulary: Sequence[str], count: int) -> list[str]:
        """By Euclidean distance between embeddings, averaged where a word has several tokens."""
        table = _word_vectors(self, tuple(vocabulary))
        distances = (table - _mean_vectors(self, [word])).norm(dim=1)
        nearest = distances.argsort(stable=True)[: count + 8].tolist()
        return [vocabulary[at] for at in nearest if distances[at] > 1e-6][:count]


def _mean_vectors(model: Gradients, words: Sequence[str]) -> "Tensor":
    import torch

    pieces = model.pieces([f" {word}" for word in words])
    lengths = torch.tensor([len(ids) for ids in pieces])
    vectors = model.vectors([token for ids in pieces for token in ids])
    sums = vectors.new_zeros(len(words), vectors.shape[1])
    sums.index_add_(0, torch.repeat_interleave(lengths), vectors)
    return sums / lengths.clamp(min=1)[:, None]


_word_vectors = lru_cache(maxsize=1)(_mean_vectors)


class Bfloat16Copy(Scores, Gradients):
    """A quicker and rougher copy of a model. It may rank candidates, and no proof rests on it."""

    tolerance: float
    """A candidate with a margin closer to zero than this is a suspect, for the model to decide."""


class ApproximateScores(ABC):
    """Guessing ratings, at a cost that does not grow with the text. They only rank.

    One of these may remember its latest `base`, so each search takes its own from the model.
    """

    @abstractmethod
    def rate(self, base: Input, inputs: Sequence[Input], answer: Answer) -> Ratings:
        """Each of `inputs` differs from `base` in one place."""


class Surprisal(NamedTuple):
    """What one token of a text costs a language model."""

    start: int
    end: int
    bits: float


class LanguageModel(ABC):
    """Saying how likely a text is."""

    @abstractmethod
    def surprisals(self, texts: Sequence[str]) -> list[list[Surprisal]]: ...

    @abstractmethod
    def perplexity(self, inputs: Iterable[Input]) -> dict[str, float]:
        """`perplexity`, the `accuracy` of the next token, and the number of `tokens`."""

    @abstractmethod
    def continuation(self, text: str) -> Answer:
        """`text` as an answer of any length, for `Scores.rate`."""


class Likeness(NamedTuple):
    """Two typos of a word with the same value are read alike, whatever typos other words hold."""

    alone: Hashable
    """Where the words on both sides have none."""
    before_a_typo: Hashable
    """Where the next word has one."""
    after_a_typo: Hashable


class Correcting(ABC):
    """Telling which typos a defence cannot tell apart. A proof of two tries one of each kind."""

    @abstractmethod
    def likeness(self, text: str, typo: Edit) -> Likeness | None:
        """None if the edit may change how words beyond its neighbours are told apart."""
