"""The four edits of one character."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from seqfool.core.edit_kind import EditKind, Slot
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
        for at, old in enumerate(text):
            others = _distinct(self.alphabet.substitutes(old, language), old)
            yield Slot(at, at + 1, others, self.name, at)

    def puts_in(self) -> str:
        return self.alphabet.description


@dataclass(frozen=True)
class InsertCharacter(EditKind):
    alphabet: Alphabet
    name = "insert"

    def slots(self, text: str, language: Language) -> Iterator[Slot]:
        for at in range(len(text) + 1):
            sides = text[max(at - 1, 0) : at + 1]
            yield Slot(at, at, _distinct(self.alphabet.insertions(sides, language)), self.name, at)

    def puts_in(self) -> str:
        return self.alphabet.description


class DeleteCharacter(EditKind):
    name = "delete"

    def slots(self, text: str, language: Language) -> Iterator[Slot]:
        for at in range(len(text)):
            yield Slot(at, at + 1, ("",), self.name, at)


class SwapCharacters(EditKind):
    name = "swap"

    def slots(self, text: str, language: Language) -> Iterator[Slot]:
        for at in range(len(text) - 1):
            if text[at] != text[at + 1]:
                yield Slot(at, at + 2, (text[at + 1] + text[at],), self.name, at)


def character_kinds(alphabet: Alphabet) -> list[EditKind]:
    return [
        SubstituteCharacter(alphabet),
        InsertCharacter(alphabet),
        DeleteCharacter(),
        SwapCharacters(),
    ]
