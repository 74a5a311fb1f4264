"""A kind of edit, and the places where it can be made.

What an edit must not do.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from seqfool.core.errors import JobError
from seqfool.core.inputs import MAIN_FIELD, Edit, Input
from seqfool.core.language import Language
from seqfool.core.parts import Part, name_of
from seqfool.core.replies import Span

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


class Constraint(Part, ABC):
    """A test of whole candidates."""

    is_costly = False
    """If so, it is asked in batches, and only about candidates that a search has chosen."""

    @abstractmethod
    def allows(self, original: Input, candidates: Sequence[Candidate]) -> list[bool]: ...

    def describe(self) -> str:
        """It completes "Only edits where"."""
        return f"{self.name} allows it"


class FunctionConstraint(Constraint):
    """A function of the original and the edited string. It is asked about each edited field."""

    def __init__(self, function: Callable[[str, str], bool]) -> None:
        self.function, self.name = function, name_of(function)

    def allows(self, original: Input, candidates: Sequence[Candidate]) -> list[bool]:
        return [
            all(map(self._allows, original.values, candidate.input.values))
            for candidate in candidates
        ]

    def _allows(self, before: str, after: str) -> bool:
        verdict = before == after or self.function(before, after)
        if verdict is None:
            raise JobError(f"The constraint {self.name} gave None. It must return True or False.")
        return bool(verdict)


SlotTest = Callable[[Slot], bool]
EditsTest = Callable[[Sequence[Edit]], bool]


class FieldConstraint(Part):
    """A quicker form of constraint, which studies each field once. It may define any of these."""

    def protected(self, text: str, language: Language) -> Iterable[Span]:
        """Spans that no edit may touch."""
        return ()

    def slot_test(self, text: str, language: Language) -> SlotTest | None:
        return None

    def edits_test(self, text: str, language: Language) -> EditsTest | None:
        """A test of all of a field's edits together."""
        return None
