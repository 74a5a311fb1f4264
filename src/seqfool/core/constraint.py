"""What an edit must not do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence

from seqfool.core.edit_kind import Candidate, Slot
from seqfool.core.edits import Edit
from seqfool.core.errors import JobError
from seqfool.core.inputs import Input
from seqfool.core.language import Language
from seqfool.core.parts import Part, name_of
from seqfool.core.replies import Span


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
