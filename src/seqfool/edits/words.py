"""Word edits substitute, insert, delete or swap a word. A word source narrows their choice."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from seqfool.core.capabilities import Gradients
from seqfool.core.edits import EditKind, Slot
from seqfool.core.language import Language
from seqfool.core.parts import Part
from seqfool.core.replies import Span
from seqfool.core.words import is_unspaced


class Vocabulary(NamedTuple):
    """These are the words that edits may put in."""

    words: Sequence[str]
    description: str


@lru_cache(maxsize=2)
def _spaced(words: tuple[str, ...]) -> tuple[list[str], list[str]]:
    return [f"{word} " for word in words], [f" {word}" for word in words]


@dataclass(frozen=True)
class SubstituteWord(EditKind):
    """Every slot shares one list. The edit space refuses to put a word in place of itself."""

    vocabulary: Vocabulary
    name = "substitute"

    def slots(self, text: str, language: Language) -> Iterator[Slot]:
        for at, word in enumerate(language.words(text)):
            yield Slot(word.start, word.end, self.vocabulary.words, self.name, at)

    def puts_in(self) -> str:
        return self.vocabulary.description


@dataclass(frozen=True)
class InsertWord(EditKind):
    vocabulary: Vocabulary
    name = "insert"

    def slots(self, text: str, language: Language) -> Iterator[Slot]:
        words, bare = language.words(text), self.vocabulary.words
        before_a_word, after_the_last = _spaced(tuple(bare))
        for at, word in enumerate(words):
            offered = bare if is_unspaced(text[word.start : word.end]) else before_a_word
            yield Slot(word.run_start, word.run_start, offered, self.name, at)
        if words:
            end = words[-1].run_end
            offered = bare if is_unspaced(text[words[-1].start : end]) else after_the_last
            yield Slot(end, end, offered, self.name, len(words))

    def puts_in(self) -> str:
        return self.vocabulary.description


class DeleteWord(EditKind):
    name = "delete"

    def slots(self, text: str, language: Language) -> Iterator[Slot]:
        for at, word in enumerate(language.words(text)):
            yield Slot(word.start, word.end, ("",), self.name, at)


class SwapWords(EditKind):
    name = "swap"

    def slots(self, text: str, language: Language) -> Iterator[Slot]:
        for at, (first, second) in enumerate(pairwise(language.words(text))):
            between = text[first.end : second.start]
            swapped = text[second.start : second.end] + between + text[first.start : first.end]
            if swapped != text[first.start : second.end]:
                yield Slot(first.start, second.end, (swapped,), self.name, at)


def word_kinds(vocabulary: Vocabulary) -> list[EditKind]:
    return [SubstituteWord(vocabulary), InsertWord(vocabulary), DeleteWord(), SwapWords()]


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
    """It gives a masked model's likeliest words for each span. An empty span is a gap."""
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
