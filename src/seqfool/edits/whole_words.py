"""The four edits of one word."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from seqfool.core.edit_kind import EditKind, Slot
from seqfool.core.edits import Edit
from seqfool.core.graphemes import places_to_cut
from seqfool.core.language import Language
from seqfool.core.words import is_unspaced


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
