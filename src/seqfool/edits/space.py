"""The edit space of one example: which strings an attack may try.

The slots of one field, and the tests that its edits must pass.

How likely a person is to make each move of an edit space, where its kinds can say.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, pairwise
from random import Random

from seqfool.core.edits import Candidate, Constraint, EditKind, FieldConstraint, Slot
from seqfool.core.errors import InputError, JobError
from seqfool.core.inputs import MAIN_FIELD, Edit, Input, in_order, place_of
from seqfool.core.model import Model
from seqfool.core.replies import Span
from seqfool.core.words import grapheme_bounds, is_unspaced, places_to_cut
from seqfool.edits.rules import EditRules
from seqfool.edits.words import close_gaps


class EditableField:
    def __init__(
        self, name: str, text: str, rules: EditRules, protected: Sequence[Span], visible: Span
    ) -> None:
        """`protected` holds special tokens and the like, and `visible` is the model's window."""
        self.name, self.text, self._rules, self._visible = name, text, rules, visible
        local = [each for each in rules.constraints if isinstance(each, FieldConstraint)]
        language = rules.language
        self._cuts = places_to_cut(text)
        self._protected = bytearray(len(text))
        for start, end in [*protected, *(s for c in local for s in c.protected(text, language))]:
            self._protected[start:end] = b"\1" * (end - start)
        self._slot_tests = list(filter(None, (c.slot_test(text, language) for c in local)))
        self._edits_tests = list(filter(None, (c.edits_test(text, language) for c in local)))

    def slots(self) -> list[Slot]:
        """In reading order, which a sweep relies on."""
        position = resolve_position(self.text, self._rules)
        slots = [
            slot
            for kind in self._rules.kinds
            for slot in self._slots_of(kind)
            if position in (None, slot.position) and self._allows_slot(slot)
        ]
        slots.sort(key=lambda slot: (slot.start, slot.end))
        if self._rules.word_source:
            slots = self._rules.word_source.narrowed(self.text, slots)
        return [slot for slot in slots if slot.replacements]

    def allows(self, edits: Sequence[Edit]) -> bool:
        """Whether all of the field's edits may be made together."""
        return all(test(edits) for test in self._edits_tests)

    def _slots_of(self, kind: EditKind) -> Iterator[Slot]:
        starts: list[int] = []
        for slot in kind.slots(self.text, self._rules.language):
            if slot.kind:
                yield slot if slot.field == self.name else replace(slot, field=self.name)
                continue
            self._check(slot, kind)
            starts = starts or [start for start, _ in unit_spans(self.text, self._rules)]
            position = max(bisect_right(starts, slot.start) - 1, 0)
            yield Slot(
                slot.start, slot.end, list(slot.replacements), kind.name, position, self.name
            )

    def _check(self, slot: Slot, kind: EditKind) -> None:
        if not 0 <= slot.start <= slot.end <= len(self.text) or isinstance(slot.replacements, str):
            raise JobError(
                f"The kind of edit {kind.name} gave a slot from {slot.start} to {slot.end}, in a "
                f"text of {len(self.text)} characters. It must lie inside the text, and its "
                "replacements must be a list of strings."
            )

    def _allows_slot(self, slot: Slot) -> bool:
        if slot.start not in self._cuts or slot.end not in self._cuts:
            return False
        first, last = self._visible
        if not first <= slot.start <= slot.end <= last or self._touches_protected(slot):
            return False
        return all(test(slot) for test in self._slot_tests)

    def _touches_protected(self, slot: Slot) -> bool:
        around = self._protected[max(slot.start - 1, 0) : slot.end + 1]
        if self._rules.unit != "word" and not is_unspaced(self.text[slot.start : slot.end]):
            # A character put next to a word, or a space taken from beside it, changes that word.
            # In a script without spaces, the character beside a word is part of another.
            return any(around)
        if slot.start == slot.end:
            return around == b"\1\1"
        return any(self._protected[slot.start : slot.end])


def unit_spans(text: str, rules: EditRules) -> list[Span]:
    if rules.unit == "word":
        return [(word.start, word.end) for word in rules.language.words(text)]
    return list(pairwise(grapheme_bounds(text)))


def resolve_position(text: str, rules: EditRules) -> int | None:
    """`rules.position`, counted from the start."""
    if rules.position is None:
        return None
    count = len(unit_spans(text, rules))
    if not -count <= rules.position < count:
        units = "words" if rules.unit == "word" else "characters"
        raise InputError(
            f"Position {rules.position} is out of range: the text has {count} {units}. "
            f"Give a position from {-count} to {count - 1}."
        )
    return rules.position % count


class MoveLikelihoods:
    def __init__(
        self, original: Input, fields: Sequence[str], rules: EditRules, slots: Sequence[Slot]
    ) -> None:
        self._of_move = {
            Edit(field, *change): likelihood
            for field in fields
            for kind in rules.kinds
            for change, likelihood in kind.likelihoods(
                original.field(field), rules.language
            ).items()
            if likelihood > 0
        }
        self._slots = slots
        self.cover_every_move = bool(slots) and all(
            slot.edit(choice) in self._of_move
            for slot in slots
            for choice in range(len(slot.replacements))
        )

    def of(self, moves: Sequence[Edit]) -> float | None:
        """Their product, or None if one of the moves has no likelihood."""
        if not all(move in self._of_move for move in moves):
            return None
        return math.prod(self._of_move[move] for move in moves)

    @cached_property
    def _moves(self) -> list[Edit]:
        return [move for slot in self._slots for move in slot.edits()]

    @cached_property
    def _cumulative(self) -> list[float]:
        return list(accumulate(self._of_move[move] for move in self._moves))

    def draw(self, count: int, random: Random) -> list[Edit]:
        return random.choices(self._moves, cum_weights=self._cumulative, k=count)

    def shuffled(self, random: Random) -> list[Edit]:
        """Every move, in the order of draws without replacement."""
        return sorted(self._moves, key=lambda move: random.expovariate(self._of_move[move]))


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
