"""Define what a model may offer beyond its answers. It declares each of these by inheriting it.

For a capability, such as `Scores`, `scores_of(model)` is None if the model lacks it.
 A trait, such as `Window`, has a
safe default for every member, so `Window.of(model)` works for any model.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from seqfool.core.inputs import Edit, Input
from seqfool.core.replies import Answer, Ratings, Reply, Span, Tokens

if TYPE_CHECKING:
    import torch
    from torch import Tensor

    from seqfool.core.goal import Goal
    from seqfool.core.model import Observation

SINGLE_PRECISION = 1e-3
"""A model has this tolerance if its batches differ only by rounding in single precision."""
REMOTE_NOISE = 0.1
"""A server batches requests as they come, so rounding may move its probabilities this far."""
IS_A_CHECK = ContextVar("is_a_check", default=False)
"""While it is set, the model itself is being checked, so no cache may reuse an answer."""


@contextmanager
def checking() -> Iterator[None]:
    token = IS_A_CHECK.set(True)
    try:
        yield
    finally:
        IS_A_CHECK.reset(token)


class Scores(ABC):
    """Score a given answer by teacher forcing, so that a search can rank and screen candidates."""

    decodes_greedily = True
    """If true, `predict` gives the answer whose every step is the likeliest."""
    only_decides = False
    """If true, a rating says whether the answer was given, and not how nearly."""

    @abstractmethod
    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        """Return the log-probability and the margin of each step of each answer."""


class Gradients(ABC):
    """Give tokens, their embeddings, and logits that can be differentiated by those."""

    @abstractmethod
    def tokenise(self, strings: Input) -> Tokens: ...

    @abstractmethod
    def pieces(self, fragments: Sequence[str]) -> list[Sequence[int]]:
        """Tokenise short runs of whole words, without special tokens."""

    @abstractmethod
    def vectors(self, ids: Sequence[int]) -> "Tensor":
        """Return the embeddings of the tokens, on the CPU."""

    @abstractmethod
    def forced_logits(self, tokens: Tokens, vectors: "Tensor", answer: Answer) -> "Tensor":
        """Compute differentiable logits [step, choice] from embeddings [token, width]."""

    @property
    @abstractmethod
    def average_vector(self) -> "Tensor": ...

    def towards_average(self, tokens: Tokens) -> "Tensor":
        """Return the step from each token to the average embedding, or zero for a special token."""
        steps = self.average_vector - self.vectors(tokens.ids)
        steps[[at for at, place in enumerate(tokens.places) if place is None]] = 0
        return steps

    def nearest_words(self, word: str, vocabulary: Sequence[str], count: int) -> list[str]:
        """Rank words by the Euclidean distance between the means of their tokens' embeddings."""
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


class BorrowedTokens(Gradients):
    """Take the tokens and embeddings from `network`. A subclass gives the logits."""

    network: Gradients

    def tokenise(self, strings: Input) -> Tokens:
        return self.network.tokenise(strings)

    def pieces(self, fragments: Sequence[str]) -> list[Sequence[int]]:
        return self.network.pieces(fragments)

    def vectors(self, ids: Sequence[int]) -> "Tensor":
        return self.network.vectors(ids)

    @property
    def average_vector(self) -> "Tensor":
        return self.network.average_vector


class Surprisal(NamedTuple):
    """Hold the span of one token of a text, and its negative log-probability."""

    start: int
    end: int
    bits: float


class LanguageModel(ABC):
    """Say how likely a text is."""

    @abstractmethod
    def surprisals(self, texts: Sequence[str]) -> list[list[Surprisal]]: ...

    @abstractmethod
    def perplexity(self, inputs: Iterable[Input]) -> dict[str, float]:
        """Return `perplexity`, the `accuracy` of the next token, and the number of `tokens`."""

    @abstractmethod
    def continuation(self, text: str) -> Answer:
        """Turn `text` into an answer of any length, for `Scores.rate`."""


class Bfloat16Copy(Scores, Gradients):
    """Run a model faster and less exactly. It may rank candidates, and no proof rests on it."""

    tolerance: float
    """The model itself decides on a candidate whose margin is closer to zero than this."""


class ApproximateScores(ABC):
    """Approximate ratings, at a cost that does not grow with the text. They only rank.

    It may cache its latest `base`, so each search takes its own from the model.
    """

    @abstractmethod
    def rate(self, base: Input, inputs: Sequence[Input], answer: Answer) -> Ratings:
        """Rate `answer` for inputs that each differ from `base` in one place."""


class Likeness(NamedTuple):
    """Two typos of a word with the same value are read alike, whatever typos other words hold."""

    alone: Hashable
    """This key applies where the words on both sides have no typo."""
    before_a_typo: Hashable
    after_a_typo: Hashable


class Correcting(ABC):
    """Group the typos that a defence corrects alike, so that a proof tries one of each group."""

    @abstractmethod
    def likeness(self, text: str, typo: Edit) -> Likeness | None:
        """Return None if the edit may change how words beyond its neighbours are corrected."""


class Trait(ABC):  # noqa: B024  (As an ABC, it can stand before a capability among bases.)
    """Group some optional members of a model, each with a safe default."""

    @classmethod
    def of(cls, model: object) -> Self:
        """Return the model if it declares this trait, and otherwise the defaults."""
        return model if isinstance(model, cls) else cls()


class Runtime(Trait):
    """Say where a model runs, and how far its answers can be repeated."""

    device: "torch.device | str" = "cpu"
    tolerance = SINGLE_PRECISION
    """A margin closer to zero than this may have another sign in another batch."""
    is_small = False
    """A small model is quick enough for a report to run every method on it."""
    is_remote = False
    """A server runs a remote model, and its requests are counted in this process."""
    training_refusal = (
        "{name} has no weights that seqfool can train. Give a bundled or Hugging Face model, or "
        "one from seqfool.from_torch."
    )
    """`harden` says this about a model whose `training` is None."""

    def measure_noise(self) -> None:
        """Set the model's `tolerance`, where that can be measured. Every job calls this first."""

    def is_sampling(self) -> bool:
        """Tell, at no cost, whether the model is asked to sample or has been seen to."""
        return False

    def is_repeatable(self, strings: Input) -> bool:
        """Return False if the model may answer this input in two ways, which rules out a proof."""
        return True

    def cached(self) -> AbstractContextManager[None]:
        """Allow answers to be reused while no weight changes. `reply` never reuses one."""
        return nullcontext()


class Coverage(NamedTuple):
    """A guard's guarantee covers some edits of a row: none of them breaks it without a flag."""

    covers: Callable[[Input, int], bool]
    """This says whether the guard undoes an edited input as at most so many typos."""
    typos: int
    """It undoes up to this many. Two single ones count if untouched white space parts them."""


class Guarding(Trait):
    """Say whether a model flags answers, and what that guarantees."""

    may_flag = False
    """If true, reports show three shares: right, flagged and silently wrong."""

    def coverage(self, goal: "Goal", clean: "Observation") -> Coverage | None:
        """Return what a proof of this goal need not try on the row, if anything."""
        return None


class Window(Trait):
    """Say how much of an input a model reads."""

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        """Return values that are equal only for inputs that the model cannot tell apart."""
        return list(inputs)

    def visible(self, strings: Input) -> dict[str, Span]:
        """Return the span of each field that is left after truncation."""
        return {name: (0, len(text)) for name, text in strings.fields.items()}

    def warnings(self, strings: Input) -> list[str]:
        """Return what the user should know about how the model reads this input."""
        return [
            f"The {name} is longer than the model's window: it sees characters {start} to {end} "
            f"of {len(strings.field(name))}."
            for name, (start, end) in self.visible(strings).items()
            if end - start < len(strings.field(name))
        ]


class ModelVocabulary(Trait):
    """Say which words, special tokens and labels a model knows."""

    words: Sequence[str] = ()
    """Edits may put in these words, if the model's tokens are whole words."""
    default_unit = "char"
    default_alphabet = "human"
    """An attack starts from this. The two classic experiments were made with every letter."""
    reserved: re.Pattern[str] | None = None
    """This pattern matches the special tokens, which no edit may spell."""
    special_outputs: frozenset[str] = frozenset()
    gives_strings = False
    """If true, a label in digits is a name, and not the number of a class."""

    def protected(self, text: str) -> list[Span]:
        """Return the spans that no edit may touch."""
        return [found.span() for found in self.reserved.finditer(text)] if self.reserved else []


class Outputs(Trait):
    """Say which answers a model can give, and how its output is read."""

    labels: Sequence[str] = ()
    output_type: str | None = None
    """This phrase completes "The output is read as", where it can be read in several ways."""
    warning: str | None = None
    """The warning says how an inferred output type may be wrong, and make the model look robust."""

    def answer(self, text: str) -> Answer:
        """Turn `text` into an answer, or raise an InputError if the model could never give it."""
        return Answer(text, ())

    def matches(self, output: str, label: str) -> bool:
        """Say whether `label`, as a user would write it, names the answer `output`."""
        return output == self.answer(label).text


class Speedups(Trait):
    """Offer the shortcuts that a search may take. No wrapper passes them on by itself."""

    @property
    def bfloat16_copy(self) -> Bfloat16Copy | None:
        return None

    @property
    def approximate_scores(self) -> ApproximateScores | None:
        return None

    @property
    def correcting(self) -> Correcting | None:
        return None

    @property
    def can_batch_exactly(self) -> bool:
        """Say whether `plain_replies` may be used, and is much faster than `reply` for each."""
        return False

    def plain_replies(self: Any, inputs: Sequence[Input]) -> list[Reply]:
        """Return just what `reply` gives for each input, whichever others share its batch."""
        return list(self.replies(inputs))
