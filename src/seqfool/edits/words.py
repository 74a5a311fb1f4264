"""The four edits of one word.

Choosing, for each place, a few words out of the whole vocabulary.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from seqfool.core.capabilities import Gradients
from seqfool.core.edits import EditKind, Slot
from seqfool.core.inputs import Edit
from seqfool.core.language import Language
from seqfool.core.parts import Part
from seqfool.core.replies import Span
from seqfool.core.words import is_unspaced, places_to_cut


class Vocabulary(NamedTuple):
    """The words that edits may put in."""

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


def _is_a_bare_space(text: str, at: int) -> bool:
    """A space may carry a combining mark."""
    return text[at : at + 1] == " " and 1 in places_to_cut(text[at : at + 2])


def close_gaps(text: str, edits: Sequence[Edit]) -> list[Edit]:
    """Widen each deletion of a word over one space beside it that no other edit needs."""
    closed: list[Edit] = []
    for edit in edits:
        taken = closed[-1].end if closed else 0
        start, end = edit.start, edit.end
        if not edit.replacement:
            if start > taken and text[start - 1] == " ":
                start -= 1
            elif _is_a_bare_space(text, end) and all(other.start != end for other in edits):
                end += 1
        closed.append(Edit(edit.field, start, end, edit.replacement))
    return closed


class WordSource(Part, ABC):
    @abstractmethod
    def words_for(self, text: str, slots: Sequence[Slot]) -> dict[Slot, Sequence[str]]:
        """The words for those of `slots` that it narrows."""

    def narrowed(self, text: str, slots: Sequence[Slot]) -> list[Slot]:
        words = self.words_for(text, slots)
        return [_offering(slot, words[slot]) if slot in words else slot for slot in slots]


def _offering(slot: Slot, words: Sequence[str]) -> Slot:
    """`slot` with `words`, spaced as its own are."""
    if slot.kind == "insert" and slot.replacements[0].startswith(" "):
        words = [f" {word}" for word in words]
    elif slot.kind == "insert" and slot.replacements[0].endswith(" "):
        words = [f"{word} " for word in words]
    return replace(slot, replacements=words)


@dataclass(frozen=True)
class NearestWords(WordSource):
    embeddings: Gradients
    vocabulary: Sequence[str]
    count: int

    def words_for(self, text: str, slots: Sequence[Slot]) -> dict[Slot, Sequence[str]]:
        nearest = self.embeddings.nearest_words
        return {
            slot: nearest(text[slot.start : slot.end], self.vocabulary, self.count)
            for slot in slots
            if slot.kind == "substitute"
        }

    def describe(self) -> str:
        return f"a substitute is one of the nearest words (--neighbours {self.count})"


@dataclass(frozen=True)
class FittingWords(WordSource):
    fill: Callable[[str, Sequence[Span], int], list[Sequence[str]]]
    """A masked model's likeliest words for each span. An empty span is a gap between words."""
    count: int

    def words_for(self, text: str, slots: Sequence[Slot]) -> dict[Slot, Sequence[str]]:
        open_ones = [slot for slot in slots if slot.kind in ("substitute", "insert")]
        fitting = self.fill(text, [(slot.start, slot.end) for slot in open_ones], self.count)
        return dict(zip(open_ones, fitting, strict=True))

    def describe(self) -> str:
        return f"a new word is among the {self.count} that fit its place best (--masked-lm)"
