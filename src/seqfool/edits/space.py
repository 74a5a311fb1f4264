"""The edit space of one example: which strings an attack may try."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from random import Random

from seqfool.core.constraint import Constraint
from seqfool.core.edit_kind import Candidate, Slot
from seqfool.core.edits import MAIN_FIELD, Edit, in_order, place_of
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.replies import Span
from seqfool.edits.fields import EditableField
from seqfool.edits.likelihoods import MoveLikelihoods
from seqfool.edits.rules import EditRules
from seqfool.edits.whole_words import close_gaps

DRAWS = 200


class EditSpace:
    """Every string made by unit edits of the original that do not overlap and keep the rules."""

    def __init__(
        self,
        model: Model,
        original: Input,
        rules: EditRules,
        protected: Mapping[str, Sequence[Span]] | None = None,
    ) -> None:
        """`protected` holds the spans of each field that the task needs left alone."""
        self.original = original = original.opened(rules.field)
        self.rules, self.protected, self._reserved_tokens = rules, protected or {}, model.reserved
        self.clean = Candidate((), (), original)
        self.fields = _fields_to_edit(original, rules)
        visible = model.visible(original)
        self._fields = {}
        for name in self.fields:
            text = original.field(name)
            spans = [*model.protected(text), *original.placeholders(name)]
            spans += self.protected.get(name, ())
            self._fields[name] = EditableField(name, text, rules, spans, visible[name])
        of_candidates = [each for each in rules.constraints if isinstance(each, Constraint)]
        self._cheap = [each for each in of_candidates if not each.is_costly]
        self._costly = [each for each in of_candidates if each.is_costly]
        self._reserved = self._count_reserved(original)
        self.slots = [slot for field in self._fields.values() for slot in field.slots()]

    def within_limits(self, candidates: Sequence[Candidate]) -> list[int]:
        """The numbers of the candidates that the costly constraints allow."""
        kept = list(range(len(candidates)))
        for constraint in self._costly:
            if kept:
                verdicts = constraint.allows(self.original, [candidates[n] for n in kept])
                kept = [n for n, is_allowed in zip(kept, verdicts, strict=True) if is_allowed]
        return kept

    def build(self, moves: Iterable[Edit]) -> Candidate | None:
        """The candidate that `moves` make together, or None if they may not be combined."""
        ordered = in_order(moves)
        if any(a.field == b.field and a.end > b.start for a, b in pairwise(ordered)):
            return None
        edits: list[Edit] = []
        for name, field in self._fields.items():
            own = [move for move in ordered if move.field == name]
            if any(field.text[move.start : move.end] == move.replacement for move in own):
                return None
            if not field.allows(own):
                return None
            edits += close_gaps(field.text, own) if self.rules.unit == "word" else own
        return self._if_allowed(Candidate(ordered, tuple(edits), self.original.edited(edits)))

    def _if_allowed(self, candidate: Candidate) -> Candidate | None:
        """None if it blanks a field, spells a special token, or fails a cheap constraint."""
        for before, after in zip(self.original.values, candidate.input.values, strict=True):
            if not after.strip() and after != before:
                return None
        if self._count_reserved(candidate.input) > self._reserved:
            return None
        for constraint in self._cheap:
            if not constraint.allows(self.original, [candidate])[0]:
                return None
        return candidate

    def _count_reserved(self, strings: Input) -> int:
        pattern = self._reserved_tokens
        return len(pattern.findall("\n".join(strings.segments()))) if pattern else 0

    def extender(self, base: Candidate) -> Callable[[Edit], Candidate | None]:
        """`build` for the moves of `base` and one more, without going through them all again."""
        if self.rules.unit == "word":
            # Which space goes with a deleted word depends on the other moves.
            return lambda move: self.build((*base.moves, move))
        places = list(map(place_of, base.moves))
        growth = [0, *accumulate(move.growth for move in base.moves)]
        ranges = {
            name: (
                bisect_left(places, place_of(Edit(name, 0, 0, ""))),
                bisect_left(places, place_of(Edit(name, len(field.text) + 1, 0, ""))),
            )
            for name, field in self._fields.items()
        }

        def extend(move: Edit) -> Candidate | None:
            (first, last), field = ranges[move.field], self._fields[move.field]
            at = bisect_right(places, place_of(move))
            if at > first and base.moves[at - 1].end > move.start:
                return None
            if at < last and move.end > base.moves[at].start:
                return None
            if field.text[move.start : move.end] == move.replacement:
                return None
            moves = (*base.moves[:at], move, *base.moves[at:])
            if not field.allows(moves[first : last + 1]):
                return None
            old, shift = base.input.field(move.field), growth[at] - growth[first]
            new = old[: move.start + shift] + move.replacement + old[move.end + shift :]
            return self._if_allowed(Candidate(moves, moves, base.input.with_field(move.field, new)))

        return extend

    def contains(self, candidate: Candidate) -> bool:
        def is_offered(move: Edit) -> bool:
            return any(
                (slot.field, slot.start, slot.end) == move[:3]
                and move.replacement in slot.replacements
                for slot in self.slots
            )

        return all(map(is_offered, candidate.moves)) and self.build(candidate.moves) == candidate

    def extensions(self, base: Candidate, moves: Iterable[Edit]) -> Iterator[Candidate]:
        """`base` with each of `moves` in turn, where that is legal."""
        return filter(None, map(self.extender(base), moves))

    def open_slots(self, base: Candidate) -> list[Slot]:
        """The slots that the moves of `base` leave free."""
        open_ones = self.slots
        for name, start, end in {move[:3] for move in base.moves}:
            open_ones = [
                slot
                for slot in open_ones
                if slot.end <= start or end <= slot.start or slot.field != name
            ]
        return list(open_ones)

    def at_distance(self, distance: int) -> Iterator[Candidate]:
        """Every legal candidate of exactly `distance` moves."""

        def extend(moves: tuple[Edit, ...], first_slot: int) -> Iterator[tuple[Edit, ...]]:
            if len(moves) == distance:
                yield moves
                return
            for number in range(first_slot, len(self.slots)):
                slot = self.slots[number]
                if not moves or moves[-1].field != slot.field or moves[-1].end <= slot.start:
                    for move in slot.edits():
                        yield from extend((*moves, move), number)

        return filter(None, map(self.build, extend((), 0)))

    def size(self, distance: int) -> int:
        """An upper bound on the number of candidates of 1 to `distance` moves."""
        ways = [1] + [0] * distance
        for slot in self.slots:
            # Counting upwards lets a slot be used again, which only an insertion can be.
            counts = range(1, distance + 1) if slot.start == slot.end else range(distance, 0, -1)
            for count in counts:
                ways[count] += ways[count - 1] * len(slot.replacements)
        return sum(ways[1:])

    @cached_property
    def _cumulative_sizes(self) -> list[int]:
        return list(accumulate(len(slot.replacements) for slot in self.slots))

    @cached_property
    def likelihoods(self) -> MoveLikelihoods:
        return MoveLikelihoods(self.original, self.fields, self.rules, self.slots)

    def draw(self, distance: int, random: Random) -> Candidate | None:
        """Random moves, by likelihood if all have one. None if they are illegal together."""
        if self.likelihoods.cover_every_move:
            return self.build(self.likelihoods.draw(distance, random))
        slots = random.choices(self.slots, cum_weights=self._cumulative_sizes, k=distance)
        return self.build(slot.edit(random.randrange(len(slot.replacements))) for slot in slots)

    def sample(self, distance: int, random: Random) -> Candidate | None:
        """A legal draw, or None if there seems to be none."""
        draws = (self.draw(distance, random) for _ in range(DRAWS if self.slots else 0))
        return next(filter(None, draws), None)


def _fields_to_edit(original: Input, rules: EditRules) -> list[str]:
    if rules.field or rules.position is not None:
        return [original.field_for(rules.field or MAIN_FIELD)]
    return list(original.fields)
