"""Define the base classes of kinds of edit (TextAttack's transformations) and of constraints."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from seqfool.core.errors import JobError
from seqfool.core.inputs import MAIN_FIELD, Edit, Input
from seqfool.core.language import Language
from seqfool.core.parts import Part, name_of
from seqfool.core.replies import Span
from seqfool.core.rewrites import Rewrite

if TYPE_CHECKING:
    from seqfool.core.model import Model

BASIC_KINDS = ("substitute", "insert", "delete", "swap")
"""Characters and words each have these four kinds of edit."""

Likelihoods = Mapping[tuple[int, int, str], float]
"""Each edit's start, end and replacement map to its probability."""


@dataclass(frozen=True, slots=True, eq=False)
class Slot:
    """A slot is a span of a text, with the strings that may replace it.

    A kind of your own gives only these three, and the edit space fills in the rest.

    Attributes:
        start, end: The span, in code points.
        replacements: Each of these counts as one edit.
    """

    start: int
    end: int
    replacements: Sequence[str]
    kind: str = ""
    position: int = 0
    """The slot starts at the character or word that has this index."""
    field: str = MAIN_FIELD

    def edit(self, choice: int) -> Edit:
        return Edit(self.field, self.start, self.end, self.replacements[choice])

    def edits(self) -> list[Edit]:
        """Return a `seqfool.Edit` for each replacement."""
        return [Edit(self.field, self.start, self.end, new) for new in self.replacements]


class EditKind(Part, ABC):
    """A kind of edit is one way to change a text. Give one to `edits=`.

    Constraints apply to its edits too, and no edit may start or end inside a grapheme.
    """

    needs_unit: str | None = None
    """This `--unit` becomes the default, and any other is refused. With None, either will do."""
    makes_typos = True
    """If false, a corrector's default of `--non-word` is turned off."""
    needs_review = False
    """If true, an edit may change the meaning. Its breaks are marked, and gate only on request."""
    manner = ""
    """This follows the kind's name in a description, once for all the kinds that share it."""
    needs_english = False
    """If true, the kind is refused for any other language."""
    needs_models = False
    """If true, it runs other models, so an audit takes it only when it is named."""

    @abstractmethod
    def slots(self, text: str, language: Language) -> Iterable[Slot]:
        """Yield a `seqfool.Slot` for each place where the edit can be made.

        `language.words(text)` finds the words.
        """

    def lists_a_sample(self) -> bool:
        """Tell whether it offers only some of its edits, so that trying them all proves nothing."""
        return False

    def puts_in(self) -> str | None:
        """Say where the new characters or words come from, for a certificate."""
        return None

    def likelihoods(self, text: str, language: Language) -> Likelihoods:
        """Return how likely a person is to make each edit. Random draws follow this."""
        return {}

    def constraints(self) -> "Sequence[Constraint]":
        """Return any tests that every candidate of a search with this kind must pass."""
        return ()

    def objection(self, model: "Model | None", language: Language) -> str | None:
        """Say why the kind does not fit the model or the language, if it does not."""
        if self.needs_english and language.code != "en":
            return f"{self.name} needs English text, and this is {language.name}."
        return None


Change = tuple[int, int, Sequence[str]]
"""A change is a start, an end, and the strings that may replace what lies between."""
Changes = Callable[[str, Language], Iterable[Change]]


class BasicKind(EditKind):
    """Implement one of `BASIC_KINDS`. Its `changes` give one span for each position, in order."""

    def __init__(self, name: str, changes: Changes, source: str | None = None) -> None:
        self.name, self._changes, self._source = name, changes, source

    def slots(self, text: str, language: Language) -> Iterable[Slot]:
        for at, (start, end, replacements) in enumerate(self._changes(text, language)):
            yield Slot(start, end, replacements, self.name, at)

    def puts_in(self) -> str | None:
        return self._source


class RowToRewrite(NamedTuple):
    """A kind of rewrite is given this for each row."""

    input: Input
    fields: Sequence[str]
    """These fields are to be edited. Another changes only to stay in step with them."""
    language: Language
    model: "Model | None" = None
    """There is no model in `augment`."""


class RewriteKind(EditKind):
    """A kind of rewrite is a `seqfool.EditKind` that sees the whole row, and not just one text.

    Write one for an edit that changes several places at once, or the right answer.
    """

    makes_typos = False
    shows_in_a_translation = False
    """If true, a model that translates or sums up its text would rightly carry the edit over."""

    @abstractmethod
    def rewrites(self, row: RowToRewrite) -> Iterable[Sequence[Rewrite]]:
        """Yield lists of `seqfool.Rewrite`. A candidate takes at most one from each list.

        `row` has the `Input` as `input`, the names of the `fields` to edit, the `language`, and the
        `model` if there is one.
        """

    def allows(self, row: RowToRewrite, rewrite: Rewrite) -> bool:
        """Make a costly test of a rewrite. It is made once, just before the rewrite is used."""
        return True

    def promise(self, row: RowToRewrite, rewrite: Rewrite, output: str) -> float:
        """Guess, from -1 to 1, how far an allowed rewrite moves the model from `output`."""
        return 0.0

    def objection(self, model: "Model | None", language: Language) -> str | None:
        if model and not model.task.follows_the_meaning:
            return f"{self.name} keeps only the meaning, and {model.name} answers to the wording."
        if model and model.task.transforms_its_text and self.shows_in_a_translation:
            return f"{self.name} would rightly show in the output of {model.name}."
        return super().objection(model, language)

    def slots(self, text: str, language: Language) -> Iterable[Slot]:
        return ()


class Candidate(NamedTuple):
    """A candidate is an edited input that a search may try."""

    moves: tuple[Edit, ...]
    """A move is one edit of the original, just as a slot offers it."""
    edits: tuple[Edit, ...]
    """The edits are the moves, widened to remove the space beside each deleted word too."""
    input: Input


class Constraint(Part, ABC):
    """A constraint tests whole candidates."""

    is_costly = False
    """A costly one is asked in batches, and only about candidates that a search has chosen."""

    @abstractmethod
    def allows(self, original: Input, candidates: Sequence[Candidate]) -> list[bool]: ...

    def describe(self) -> str:
        """Complete the sentence "Only edits where"."""
        return f"{self.name} allows it"


class FunctionConstraint(Constraint):
    """Ask a function of the original and the edited string about each edited field."""

    def __init__(self, function: Callable[[str, str], bool]) -> None:
        self.function, self.name = function, name_of(function)

    def allows(self, original: Input, candidates: Sequence[Candidate]) -> list[bool]:
        return [all(map(self._allows, original.values, each.input.values)) for each in candidates]

    def _allows(self, before: str, after: str) -> bool:
        verdict = before == after or self.function(before, after)
        if verdict is None:
            raise JobError(f"The constraint {self.name} gave None. It must return True or False.")
        return bool(verdict)


SlotTest = Callable[[Slot], bool]
EditsTest = Callable[[Sequence[Edit]], bool]


class FieldConstraint(Part):
    """This quicker form of constraint reads each field once. It may define any of the methods."""

    description: str

    def describe(self) -> str:
        return self.description

    def protected(self, text: str, language: Language) -> Iterable[Span]:
        """Return the spans that no edit may touch."""
        return ()

    def slot_test(self, text: str, language: Language) -> SlotTest | None:
        return None

    def edits_test(self, text: str, language: Language) -> EditsTest | None:
        """Return a test of all of a field's edits together."""
        return None
