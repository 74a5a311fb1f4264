"""The edit space of a row holds every candidate that an attack may try."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, groupby, pairwise
from random import Random

from seqfool.core.capabilities import ModelVocabulary, Window
from seqfool.core.edits import Candidate, Constraint, EditKind, FieldConstraint, RewriteKind, Slot
from seqfool.core.errors import InputError, JobError
from seqfool.core.inputs import MAIN_FIELD, Edit, Input, in_order, reading_order
from seqfool.core.language import Language
from seqfool.core.model import Model
from seqfool.core.replies import Span
from seqfool.core.words import grapheme_bounds, is_unspaced, places_to_cut
from seqfool.edits.languages import ENGLISH
from seqfool.edits.words import WordSource

DRAWS_A_SAMPLE = 200


@dataclass(frozen=True)
class EditRules:
    """The rules say which edits are allowed, for any row."""

    unit: str
    """The unit is char or word, and says what `position` counts."""
    kinds: Sequence[EditKind]
    constraints: Sequence[Constraint | FieldConstraint]
    word_source: WordSource | None
    position: int | None
    field: str | None
    language: Language

    @property
    def noun(self) -> str:
        return "word" if self.unit == "word" else "character"

    def describe(self) -> str:
        """Return a phrase such as "character edits that do not overlap (swap), where ..."."""
        runs = groupby(self.kinds, lambda kind: kind.manner)
        kinds = "; ".join(", ".join(k.describe() for k in run) + manner for manner, run in runs)
        are_whole = all(isinstance(kind, RewriteKind) for kind in self.kinds)
        phrase = f"{'' if are_whole else self.noun + ' '}edits that do not overlap ({kinds})"
        if self.language is not ENGLISH:
            phrase += f" in {self.language.name} text"
        if sources := dict.fromkeys(filter(None, (kind.puts_in() for kind in self.kinds))):
            phrase += f", putting in {' or '.join(sources)}"
        conditions = [part.describe() for part in (self.word_source, *self.constraints) if part]
        if self.field:
            conditions.append(f"only one field is edited (--field {self.field})")
        if self.position is not None:
            conditions.append(f"only one {self.noun} is edited (--position {self.position})")
        return f"{phrase}, where {' and '.join(conditions)}" if conditions else phrase


class _Field:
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
        """Return the allowed slots in reading order, which `at_distance` relies on."""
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
        """Tell whether all of the field's edits may be made together."""
        return all(test(edits) for test in self._edits_tests)

    def close_gaps(self, edits: Sequence[Edit]) -> list[Edit]:
        """Widen each deletion of a word over one space beside it that no other edit needs."""
        closed: list[Edit] = []
        for edit in edits:
            start, end, taken = edit.start, edit.end, closed[-1].end if closed else 0
            if not edit.replacement:
                # A space that carries a combining mark is no bare space.
                is_space_next = self.text[end : end + 1] == " " and end + 1 in self._cuts
                if start > taken and self.text[start - 1] == " ":
                    start -= 1
                elif is_space_next and all(other.start != end for other in edits):
                    end += 1
            closed.append(Edit(edit.field, start, end, edit.replacement))
        return closed

    def _slots_of(self, kind: EditKind) -> Iterator[Slot]:
        """Yield a kind's slots. Check and complete those that give only a span and strings."""
        starts: list[int] = []
        for slot in kind.slots(self.text, self._rules.language):
            start, end = slot.start, slot.end
            if slot.kind:
                yield slot if slot.field == self.name else replace(slot, field=self.name)
            elif 0 <= start <= end <= len(self.text) and not isinstance(slot.replacements, str):
                starts = starts or [first for first, _ in unit_spans(self.text, self._rules)]
                position = max(bisect_right(starts, start) - 1, 0)
                yield Slot(start, end, list(slot.replacements), kind.name, position, self.name)
            else:
                raise JobError(
                    f"The kind of edit {kind.name} gave a slot from {start} to {end}, in a text of "
                    f"{len(self.text)} characters. It must lie inside the text, and its "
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
    """Return `rules.position`, counted from the start."""
    if rules.position is None:
        return None
    count = len(unit_spans(text, rules))
    if not -count <= rules.position < count:
        raise InputError(
            f"Position {rules.position} is out of range: the text has {count} {rules.noun}s. "
            f"Give a position from {-count} to {count - 1}."
        )
    return rules.position % count


class EditSpace:
    """Hold every string that is made by moves that do not overlap, and that keep the rules."""

    def __init__(
        self,
        model: Model,
        original: Input,
        rules: EditRules,
        protected: Mapping[str, Sequence[Span]] | None = None,
    ) -> None:
        """`protected` holds the spans of each field that the task needs left alone."""
        self.original = original = original.opened(rules.field)
        self.rules, self.protected, vocabulary = rules, protected or {}, ModelVocabulary.of(model)
        self._reserved_tokens = vocabulary.reserved
        self.clean = Candidate((), (), original)
        self.fields = list(original.fields)
        if rules.field or rules.position is not None:
            self.fields = original.fields_for(rules.field or MAIN_FIELD)
        visible = Window.of(model).visible(original)
        self._fields = {}
        for name in self.fields:
            text = original.field(name)
            spans = [*vocabulary.protected(text), *original.placeholders(name)]
            spans += self.protected.get(name, ())
            self._fields[name] = _Field(name, text, rules, spans, visible[name])
        of_candidates = [each for each in rules.constraints if isinstance(each, Constraint)]
        self._cheap = [each for each in of_candidates if not each.is_costly]
        self._costly = [each for each in of_candidates if each.is_costly]
        self._reserved = self._count_reserved(original)
        self.slots = [slot for field in self._fields.values() for slot in field.slots()]

    def within_limits(self, candidates: Sequence[Candidate]) -> list[int]:
        """Return the indices of the candidates that the costly constraints allow."""
        kept = list(range(len(candidates)))
        for constraint in self._costly:
            if kept:
                verdicts = constraint.allows(self.original, [candidates[n] for n in kept])
                kept = [n for n, is_allowed in zip(kept, verdicts, strict=True) if is_allowed]
        return kept

    def build(self, moves: Iterable[Edit]) -> Candidate | None:
        """Return the candidate that `moves` make together, or None if they may not be combined."""
        ordered = in_order(moves)
        if any(a.field == b.field and a.end > b.start for a, b in pairwise(ordered)):
            return None
        edits: list[Edit] = []
        for name, field in self._fields.items():
            own = [move for move in ordered if move.field == name]
            changes_nothing = any(field.text[m.start : m.end] == m.replacement for m in own)
            if changes_nothing or not field.allows(own):
                return None
            edits += field.close_gaps(own) if self.rules.unit == "word" else own
        return self._if_allowed(Candidate(ordered, tuple(edits), self.original.edited(edits)))

    def _if_allowed(self, candidate: Candidate) -> Candidate | None:
        """Refuse a candidate that blanks a field, spells a special token or fails a cheap test."""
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
        """Return a quicker `build`, for the moves of `base` and one more."""
        if self.rules.unit == "word":
            # Which space goes with a deleted word depends on the other moves.
            return lambda move: self.build((*base.moves, move))
        places = list(map(reading_order, base.moves))
        growth = [0, *accumulate(move.growth for move in base.moves)]
        ranges = {
            name: (
                bisect_left(places, reading_order(Edit(name, 0, 0, ""))),
                bisect_left(places, reading_order(Edit(name, len(field.text) + 1, 0, ""))),
            )
            for name, field in self._fields.items()
        }

        def extend(move: Edit) -> Candidate | None:
            (first, last), field = ranges[move.field], self._fields[move.field]
            at = bisect_right(places, reading_order(move))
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
            there = (slot for slot in self.slots if (slot.field, slot.start, slot.end) == move[:3])
            return any(move.replacement in slot.replacements for slot in there)

        return all(map(is_offered, candidate.moves)) and self.build(candidate.moves) == candidate

    def extensions(self, base: Candidate, moves: Iterable[Edit]) -> Iterator[Candidate]:
        """Yield `base` with each of `moves` in turn, where that is legal."""
        return filter(None, map(self.extender(base), moves))

    def open_slots(self, base: Candidate) -> list[Slot]:
        """Return the slots that the moves of `base` leave free."""
        free = list(self.slots)
        for name, start, end in {move[:3] for move in base.moves}:
            free = [s for s in free if s.end <= start or end <= s.start or s.field != name]
        return free

    def at_distance(self, distance: int) -> Iterator[Candidate]:
        """Yield every legal candidate of exactly `distance` moves."""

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
        """Return an upper bound on the number of candidates of 1 to `distance` moves."""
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
    def _likelihoods(self) -> dict[Edit, float]:
        return {
            Edit(name, *change): likelihood
            for name, field in self._fields.items()
            for kind in self.rules.kinds
            for change, likelihood in kind.likelihoods(field.text, self.rules.language).items()
            if likelihood > 0
        }

    def likelihood(self, moves: Sequence[Edit]) -> float | None:
        """Return how likely a person is to make these moves, or None if one's kind cannot say."""
        known = self._likelihoods
        return math.prod(map(known.__getitem__, moves)) if known.keys() >= set(moves) else None

    def _moves(self) -> list[Edit]:
        return [move for slot in self.slots for move in slot.edits()]

    @cached_property
    def _by_likelihood(self) -> tuple[list[Edit], list[float]] | None:
        """Return all moves and their cumulative likelihoods, or None if one has none."""
        moves = self._moves() if self._likelihoods else []
        if not moves or self.likelihood(moves) is None:
            return None
        return moves, list(accumulate(self._likelihoods[move] for move in moves))

    def draw(self, distance: int, random: Random) -> Candidate | None:
        """Draw moves, by likelihood if all have one. Return None if they are illegal together."""
        if self._by_likelihood:
            moves, weights = self._by_likelihood
            return self.build(random.choices(moves, cum_weights=weights, k=distance))
        slots = random.choices(self.slots, cum_weights=self._cumulative_sizes, k=distance)
        return self.build(slot.edit(random.randrange(len(slot.replacements))) for slot in slots)

    def shuffled_moves(self, random: Random) -> list[Edit]:
        """Return every move, in the order of draws without replacement."""
        moves = self._moves()
        if self._by_likelihood:
            return sorted(moves, key=lambda move: random.expovariate(self._likelihoods[move]))
        return random.sample(moves, len(moves))

    def sample(self, distance: int, random: Random) -> Candidate | None:
        """Return a legal draw, or None if there seems to be none."""
        draws = (self.draw(distance, random) for _ in range(DRAWS_A_SAMPLE if self.slots else 0))
        return next(filter(None, draws), None)
