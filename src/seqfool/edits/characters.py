"""The four edits of one character, which is a whole grapheme."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from seqfool.core.edit_kind import EditKind, Slot
from seqfool.core.graphemes import composed, grapheme_bounds
from seqfool.core.language import Language
from seqfool.edits.alphabets import Alphabet


@lru_cache(maxsize=4096)
def _distinct(characters: str, but: str = "") -> tuple[str, ...]:
    return tuple(new for new in dict.fromkeys(characters) if new != but)


@dataclass(frozen=True)
class SubstituteCharacter(EditKind):
    alphabet: Alphabet
    name = "substitute"

    def slots(self, text: str, language: Language) -> Iterator[Slot]:
        for at, (start, end) in enumerate(pairwise(grapheme_bounds(text))):
            old = composed(text[start:end])
            others = _distinct(self.alphabet.substitutes(old, language), old)
            yield Slot(start, end, others, self.name, at)

    def puts_in(self) -> str:
        return self.alphabet.description


@dataclass(frozen=True)
class InsertCharacter(EditKind):
    alphabet: Alphabet
    name = "insert"

    def slots(self, text: str, language: Language) -> Iterator[Slot]:
        bounds = grapheme_bounds(text)
        for at, gap in enumerate(bounds):
            sides = composed(text[bounds[max(at - 1, 0)] : bounds[min(at + 1, len(bounds) - 1)]])
            offered = _distinct(self.alphabet.insertions(sides, language))
            yield Slot(gap, gap, offered, self.name, at)

    def puts_in(self) -> str:
        return self.alphabet.description


class DeleteCharacter(EditKind):
    name = "delete"

    def slots(self, text: str, language: Language) -> Iterator[Slot]:
        for at, (start, end) in enumerate(pairwise(grapheme_bounds(text))):
            yield Slot(start, end, ("",), self.name, at)


class SwapCharacters(EditKind):
    name = "swap"

    def slots(self, text: str, language: Language) -> Iterator[Slot]:
        bounds = grapheme_bounds(text)
        for at in range(len(bounds) - 2):
            start, middle, end = bounds[at : at + 3]
            first, second = text[start:middle], text[middle:end]
            if first != second:
                yield Slot(start, end, (second + first,), self.name, at)


def character_kinds(alphabet: Alphabet) -> list[EditKind]:
    return [
        SubstituteCharacter(alphabet),
        InsertCharacter(alphabet),
        DeleteCharacter(),
        SwapCharacters(),
    ]
