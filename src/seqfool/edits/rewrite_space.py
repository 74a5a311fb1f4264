"""An edit space with rewrites has a slot for each list of them, beside any slots of its texts.

Such a slot names no span. Its `field` is the name of the list, and its replacements are the numbers
of the rewrites. So moves are counted, drawn and enumerated as those of any other slot are.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, pairwise

from rapidfuzz.distance import Levenshtein

from seqfool.core.capabilities import ModelVocabulary
from seqfool.core.edits import Candidate, FieldConstraint, RewriteKind, RowToRewrite, Slot
from seqfool.core.errors import JobError
from seqfool.core.inputs import Edit, Input, in_order
from seqfool.core.model import Model
from seqfool.core.replies import Span
from seqfool.core.rewrites import Rewrite, rewritten
from seqfool.edits.space import EditRules, EditSpace

Protected = Mapping[str, Sequence[Span]]
LARGEST_EXTENT, EXTENT_OF_A_TYPO = 200, 16
"""A typo takes a word from the model and gives it another, so it counts as about two words."""


def edit_space(
    model: Model, original: Input, rules: EditRules, protected: Protected | None = None
) -> EditSpace:
    """Build the edit space of a row, for any kinds of edit."""
    return (RewriteSpace if has_rewrites(rules) else EditSpace)(model, original, rules, protected)


def has_rewrites(rules: EditRules) -> bool:
    return any(isinstance(kind, RewriteKind) for kind in rules.kinds)


def overlap(edits: Sequence[Edit]) -> bool:
    """Tell whether any two of these edits, which are in order, change the same text."""
    return any(a.field == b.field and a.end > b.start for a, b in pairwise(edits))


def touches(edit: Edit, spans: Iterable[Span]) -> bool:
    """Tell whether an edit changes the inside of a span. Text may be put in at its ends."""
    return any(edit.start < end and start < edit.end for start, end in spans)


def clash(rewrites: Sequence[Rewrite]) -> bool:
    """Tell whether two rewrites give two things one name, or one thing two."""
    return any(
        (old == other_old) != (new == other_new)
        for one, other in combinations(rewrites, 2)
        for old, new in one.renames
        for other_old, other_new in other.renames
    )


def checked_rewrites(kind: RewriteKind, row: RowToRewrite) -> list[list[Rewrite]]:
    """List a kind's rewrites of a row, complete and in order, but for those that change nothing."""
    lists = []
    for given in kind.rewrites(row):
        if isinstance(given, Rewrite):
            raise JobError(f"The kind of edit {kind.name} gave a rewrite. It must give lists.")
        found = [_checked(kind, row.input, each) for each in given]
        lists.append([each for each in dict.fromkeys(found) if each.edits])
    return list(filter(None, lists))


def _checked(kind: RewriteKind, original: Input, rewrite: Rewrite) -> Rewrite:
    edits = in_order(rewrite.edits)
    texts = {edit.field: original.opened(edit.field).field(edit.field) for edit in edits}
    if overlap(edits) or not all(0 <= e.start <= e.end <= len(texts[e.field]) for e in edits):
        raise JobError(
            f"The kind of edit {kind.name} gave the edits {list(edits)!s:.200}. They must lie "
            "inside their fields, and must not overlap."
        )
    return replace(
        rewrite,
        edits=tuple(e for e in edits if texts[e.field][e.start : e.end] != e.replacement),
        renames=tuple((old, new) for old, new in rewrite.renames if old != new),
        alternatives=tuple((old, new) for old, new in rewrite.alternatives),
        kind=kind.name,
    )


class RewriteSpace(EditSpace):
    """Hold every input that is made by rewrites and other moves that do not overlap."""

    def __init__(
        self, model: Model, original: Input, rules: EditRules, protected: Protected | None = None
    ) -> None:
        super().__init__(model, original, rules, protected)
        self.row = RowToRewrite(self.original, self.fields, rules.language, model)
        self._vocabulary = ModelVocabulary.of(model)
        self._kept: dict[str, list[Span]] = {}
        self._lists: dict[str, tuple[RewriteKind, list[Rewrite]]] = {}
        self._allowed: dict[Edit, bool] = {}
        for kind in rules.kinds:
            if not isinstance(kind, RewriteKind) or kind.objection(model, rules.language):
                continue
            for listed in checked_rewrites(kind, self.row):
                if legal := list(filter(self._leaves_alone, listed)):
                    name = f"{kind.name} {len(self._lists):04}"
                    self._lists[name] = kind, legal
                    numbers = [str(number) for number in range(len(legal))]
                    self.slots.append(Slot(0, 1, numbers, kind.name, field=name))

    def rewrite_of(self, move: Edit) -> Rewrite | None:
        """Return the rewrite that a move stands for, or None if it is an edit of a text."""
        found = self._lists.get(move.field)
        return found[1][int(move.replacement)] if found else None

    def promise(self, move: Edit, output: str) -> float:
        """Return the guess of a move's kind at how far it takes the model from `output`."""
        rewrite = self.rewrite_of(move)
        return self._lists[move.field][0].promise(self.row, rewrite, output) if rewrite else 0.0

    def extent(self, move: Edit) -> int:
        """Count the characters that a move changes in what the model reads, up to a limit."""
        rewrite = self.rewrite_of(move)
        if rewrite is None:
            return EXTENT_OF_A_TYPO
        edited = rewritten(self.original, rewrite.edits, [rewrite])
        before, after = ((*each.segments(), each.sent()) for each in (self.original, edited))
        distance = partial(Levenshtein.distance, score_cutoff=LARGEST_EXTENT)
        return max(map(distance, before, after))

    def _leaves_alone(self, rewrite: Rewrite) -> bool:
        """Tell whether a rewrite spares what is protected. The answer may follow it, though."""
        for edit in rewrite.edits:
            is_followed = rewrite.renames or rewrite.alternatives
            of_the_task = () if is_followed else self.protected.get(edit.field, ())
            if touches(edit, [*self._kept_in(edit.field), *of_the_task]):
                return False
        return True

    def _kept_in(self, name: str) -> list[Span]:
        if name not in self._kept:
            opened, language = self.original.opened(name), self.rules.language
            text = opened.field(name)
            local = (each for each in self.rules.constraints if isinstance(each, FieldConstraint))
            self._kept[name] = [
                *self._vocabulary.protected(text),
                *opened.placeholders(name),
                *(span for each in local for span in each.protected(text, language)),
            ]
        return self._kept[name]

    def _is_allowed(self, move: Edit, rewrite: Rewrite) -> bool:
        if move not in self._allowed:
            self._allowed[move] = self._lists[move.field][0].allows(self.row, rewrite)
        return self._allowed[move]

    def build(self, moves: Iterable[Edit]) -> Candidate | None:
        ordered = in_order(moves)
        chosen = {move: found for move in ordered if (found := self.rewrite_of(move))}
        if not chosen:
            return super().build(ordered)
        others, rewrites = [move for move in ordered if move not in chosen], [*chosen.values()]
        plain = super().build(others) if others else self.clean
        if plain is None or overlap(ordered) or clash(rewrites):
            return None
        edits = in_order([*(edit for each in rewrites for edit in each.edits), *plain.edits])
        if overlap(edits) or not all(map(self._is_allowed, chosen, rewrites)):
            return None
        strings = rewritten(self.original, edits, rewrites)
        # The constraints compare the fields that the row was given with.
        same_fields = self.original.edited(edits)
        if self._count_reserved(strings) > self._reserved or strings == strings.source:
            return None
        is_legal = self._if_allowed(Candidate(ordered, edits, same_fields))
        return Candidate(ordered, edits, strings) if is_legal else None

    def extender(self, base: Candidate) -> Callable[[Edit], Candidate | None]:
        return lambda move: self.build((*base.moves, move))
