"""Word edits substitute, insert, delete or swap a word. A word source narrows their choice."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import pairwise

from seqfool.core.capabilities import Gradients
from seqfool.core.edits import BasicKind, Change, EditKind, Slot
from seqfool.core.language import Language
from seqfool.core.parts import Part
from seqfool.core.replies import Span
from seqfool.core.words import is_unspaced


@lru_cache(maxsize=2)
def _spaced(words: tuple[str, ...]) -> tuple[list[str], list[str]]:
    return [f"{word} " for word in words], [f" {word}" for word in words]


def _substitute(vocabulary: Sequence[str], text: str, language: Language) -> Iterator[Change]:
    """Offer one list at every word. The edit space refuses to put a word in place of itself."""
    return ((word.start, word.end, vocabulary) for word in language.words(text))


def _insert(vocabulary: Sequence[str], text: str, language: Language) -> Iterator[Change]:
    words, (before_a_word, after_the_last) = language.words(text), _spaced(tuple(vocabulary))
    for word in words:
        is_bare = is_unspaced(text[word.start : word.end])
        yield word.run_start, word.run_start, vocabulary if is_bare else before_a_word
    for last in words[-1:]:
        is_bare = is_unspaced(text[last.start : last.run_end])
        yield last.run_end, last.run_end, vocabulary if is_bare else after_the_last


def _swap(text: str, language: Language) -> Iterator[Change]:
    for first, second in pairwise(language.words(text)):
        between = text[first.end : second.start]
        swapped = text[second.start : second.end] + between + text[first.start : first.end]
        is_same = swapped == text[first.start : second.end]
        yield first.start, second.end, () if is_same else (swapped,)


def word_kinds(vocabulary: Sequence[str], source: str) -> list[EditKind]:
    """Make the basic kinds for words. `source` says where `vocabulary` comes from."""
    return [
        BasicKind("substitute", partial(_substitute, vocabulary), source),
        BasicKind("insert", partial(_insert, vocabulary), source),
        BasicKind("delete", partial(_substitute, ("",))),
        BasicKind("swap", _swap),
    ]


class WordSource(Part, ABC):
    @abstractmethod
    def narrowed(self, text: str, slots: Sequence[Slot]) -> list[Slot]:
        """Return `slots`, each with a few words in place of the whole vocabulary."""


@dataclass(frozen=True)
class NearestWords(WordSource):
    embeddings: Gradients
    vocabulary: Sequence[str]
    count: int

    def narrowed(self, text: str, slots: Sequence[Slot]) -> list[Slot]:
        def narrow(slot: Slot) -> Slot:
            old = text[slot.start : slot.end]
            nearest = self.embeddings.nearest_words(old, self.vocabulary, self.count)
            return replace(slot, replacements=nearest)

        return [narrow(slot) if slot.kind == "substitute" else slot for slot in slots]

    def describe(self) -> str:
        return f"a substitute is one of the nearest words (--neighbours {self.count})"


@dataclass(frozen=True)
class FittingWords(WordSource):
    fill: Callable[[str, Sequence[Span], int], list[Sequence[str]]]
    """A masked model gives its likeliest words for each span. An empty span is a gap."""
    count: int

    def narrowed(self, text: str, slots: Sequence[Slot]) -> list[Slot]:
        masked = [slot for slot in slots if slot.kind in ("substitute", "insert")]
        fitting = self.fill(text, [(slot.start, slot.end) for slot in masked], self.count)
        narrowed = dict(zip(masked, map(_with_words, masked, fitting), strict=True))
        return [narrowed.get(slot, slot) for slot in slots]

    def describe(self) -> str:
        return f"a new word is among the {self.count} that fit its place best (--masked-lm)"


def _with_words(slot: Slot, words: Sequence[str]) -> Slot:
    """Return `slot` with `words`, spaced as its own are."""
    if slot.kind == "insert" and slot.replacements[0].startswith(" "):
        words = [f" {word}" for word in words]
    elif slot.kind == "insert" and slot.replacements[0].endswith(" "):
        words = [f"{word} " for word in words]
    return replace(slot, replacements=words)
