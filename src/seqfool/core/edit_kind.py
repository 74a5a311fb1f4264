"""A kind of edit, and the places where it can be made."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from seqfool.core.edits import MAIN_FIELD, Edit
from seqfool.core.inputs import Input
from seqfool.core.language import Language
from seqfool.core.parts import Part

Likelihoods = Mapping[tuple[int, int, str], float]
"""By an edit's start, end and replacement."""


@dataclass(frozen=True, slots=True, eq=False)
class Slot:
    """The characters from `start` up to `end` of a text, and the strings that may replace them.

    A kind of your own gives only those three. The edit space fills in the rest.
    """

    start: int
    end: int
    replacements: Sequence[str]
    kind: str = ""
    position: int = 0
    """The number of the character or word that it starts at."""
    field: str = MAIN_FIELD

    def edit(self, choice: int) -> Edit:
        return Edit(self.field, self.start, self.end, self.replacements[choice])

    def edits(self) -> list[Edit]:
        return [Edit(self.field, self.start, self.end, new) for new in self.replacements]


class EditKind(Part, ABC):
    """One way to change a text. Each replacement in each slot counts as one edit."""

    @abstractmethod
    def slots(self, text: str, language: Language) -> Iterable[Slot]: ...

    def puts_in(self) -> str | None:
        """Where its new characters or words come from, for a certificate."""
        return None

    def likelihoods(self, text: str, language: Language) -> Likelihoods:
        """How likely a person is to make each edit. Results show it, and random draws follow it."""
        return {}


class Candidate(NamedTuple):
    """An edited input that a search may try."""

    moves: tuple[Edit, ...]
    """Unit edits of the original, as the slots offer them."""
    edits: tuple[Edit, ...]
    """The same, with the space beside each deleted word removed too."""
    input: Input
