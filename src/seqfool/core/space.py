"""The edit space of one example: which strings an attack may try."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, compress, pairwise
from random import Random
from typing import NamedTuple

from seqfool.core.aids import NO_AIDS, Admits, Aids
from seqfool.core.alphabets import ALPHABETS
from seqfool.core.constraints import Constraints
from seqfool.core.edits import FIELDS, Edit, Input, in_order
from seqfool.core.errors import InputError
from seqfool.core.model import Differentiable, Model
from seqfool.core.settings import Settings
from seqfool.core.slots import Slot, character_slots, close_gaps, with_words, word_slots
from seqfool.core.words import common_words, english_words, find_words

DRAWS = 200


class Candidate(NamedTuple):
    moves: tuple[Edit, ...]
    """Unit edits of the original, as the slots offer them."""
    edits: tuple[Edit, ...]
    """The same, with the space beside each deleted word removed too."""
    input: Input


class EditSpace:
    """Every string made by unit edits of the original that do not overlap and keep the rules."""

    def __init__(
        self, model: Model, original: Input, settings: Settings, aids: Aids = NO_AIDS
    ) -> None:
        self.original, self.settings, self._model, self._aids = original, settings, model, aids
        self.clean = Candidate((), (), original)
        self.fields = [name for name in FIELDS if name == "text" or original.pair is not None]
        if settings.field and settings.field not in self.fields:
            raise InputError("There is no pair to edit. Give one, or leave out --field.")
        if settings.field or settings.position is not None:
            self.fields = [settings.field or "text"]
        self.visible = model.visible(original)
        known = english_words() if settings.word_list is None else frozenset(settings.word_list)
        self._rules = {
            name: Constraints(text, settings, known, model.protected(text))
            for name in self.fields
            for text in [original.field(name)]
        }
        self._reserved = self._count_reserved(original)
        self.slots = [slot for name in self.fields for slot in self._slots_of(name)]

    def _slots_of(self, name: str) -> list[Slot]:
        text, settings = self.original.field(name), self.settings
        position = resolve_position(text, settings)
        if settings.unit == "word":
            slots = word_slots(text, name, self._vocabulary)
        else:
            slots = character_slots(text, name, ALPHABETS[settings.alphabet])
        first, last = self.visible[name]
        allowed = [
            slot
            for slot in slots
            if slot.kind in (settings.edits or ())
            and position in (None, slot.position)
            and first <= slot.start <= slot.end <= last
            and self._rules[name].allows_slot(slot)
        ]
        return [slot for slot in self._narrowed(text, allowed) if slot.replacements]

    @cached_property
    def _vocabulary(self) -> Sequence[str]:
        return self.settings.vocabulary or self._model.words or common_words()

    def _narrowed(self, text: str, slots: list[Slot]) -> list[Slot]:
        """Offer only the words that fit each place, or that are near the one there."""
        count, words = self.settings.neighbours, {}
        if self._aids.filler:
            open_ones = [slot for slot in slots if slot.kind in ("substitute", "insert")]
            fitting = self._aids.filler(text, [(slot.start, slot.end) for slot in open_ones])
            words = dict(zip(open_ones, fitting, strict=True))
        elif count and isinstance(self._model, Differentiable):
            words = {
                slot: self._model.nearest_words(
                    text[slot.start : slot.end], self._vocabulary, count
                )
                for slot in slots
                if slot.kind == "substitute"
            }
        return [with_words(slot, words[slot]) if slot in words else slot for slot in slots]

    @cached_property
    def _limits(self) -> list[Admits]:
        return [limit(self.original) for limit in self._aids.limits]

    def within_limits(self, candidates: Sequence[Candidate]) -> list[int]:
        """The numbers of the candidates that keep the limits which other models judge."""
        kept = list(range(len(candidates)))
        for admits in self._limits:
            verdicts = admits([candidates[number].input for number in kept]) if kept else []
            kept = list(compress(kept, verdicts))
        return kept

    def _count_reserved(self, strings: Input) -> int:
        pattern = self._model.reserved
        return len(pattern.findall(f"{strings.seen()}\n{strings.pair or ''}")) if pattern else 0

    def build(self, moves: Iterable[Edit]) -> Candidate | None:
        """The candidate that `moves` make together, or None if they may not be combined."""
        ordered = in_order(moves)
        if any(a.field == b.field and a.end > b.start for a, b in pairwise(ordered)):
            return None
        edits: list[Edit] = []
        for name, rules in self._rules.items():
            own = [move for move in ordered if move.field == name]
            if any(rules.text[m.start : m.end] == m.replacement for m in own) or not rules.allows(
                own
            ):
                return None
            edits += close_gaps(rules.text, own) if self.settings.unit == "word" else own
        strings = self.original.edited(edits)
        if not self._is_readable(strings, {edit.field for edit in edits}):
            return None
        return Candidate(ordered, tuple(edits), strings)

    def _is_readable(self, strings: Input, edited_fields: Iterable[str]) -> bool:
        """Whether the edits left no field blank, and spelt no special token."""
        if any(not strings.field(name).strip() for name in edited_fields):
            return False
        return self._count_reserved(strings) <= self._reserved

    def extender(self, base: Candidate) -> Callable[[Edit], Candidate | None]:
        """`build` for the moves of `base` and one more, without going through them all again."""
        if self.settings.unit == "word":
            # Which space goes with a deleted word depends on the other moves.
            return lambda move: self.build((*base.moves, move))
        places = [(move.field != "text", move.start, move.end) for move in base.moves]
        growth = [0, *accumulate(move.growth for move in base.moves)]
        in_text = bisect_left(places, (True, 0, 0))

        def extend(move: Edit) -> Candidate | None:
            first, last = (0, in_text) if move.field == "text" else (in_text, len(places))
            at = bisect_right(places, (move.field != "text", move.start, move.end))
            if at > first and base.moves[at - 1].end > move.start:
                return None
            if at < last and move.end > base.moves[at].start:
                return None
            moves, rules = (*base.moves[:at], move, *base.moves[at:]), self._rules[move.field]
            if rules.text[move.start : move.end] == move.replacement:
                return None
            if not rules.allows(moves[first : last + 1]):
                return None
            old, shift = base.input.field(move.field), growth[at] - growth[first]
            new = old[: move.start + shift] + move.replacement + old[move.end + shift :]
            strings = base.input._replace(**{move.field: new})
            if not self._is_readable(strings, [move.field]):
                return None
            return Candidate(moves, moves, strings)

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
            counts = range(1, distance + 1) if slot.kind == "insert" else range(distance, 0, -1)
            for count in counts:
                ways[count] += ways[count - 1] * len(slot.replacements)
        return sum(ways[1:])

    @cached_property
    def _cumulative_sizes(self) -> list[int]:
        return list(accumulate(len(slot.replacements) for slot in self.slots))

    def draw(self, distance: int, random: Random) -> Candidate | None:
        """Moves picked uniformly at random, or None if they happen to be illegal together."""
        slots = random.choices(self.slots, cum_weights=self._cumulative_sizes, k=distance)
        return self.build(slot.edit(random.randrange(len(slot.replacements))) for slot in slots)

    def sample(self, distance: int, random: Random) -> Candidate | None:
        """A legal draw, or None if there seems to be none."""
        draws = (self.draw(distance, random) for _ in range(DRAWS if self.slots else 0))
        return next(filter(None, draws), None)


def unit_spans(text: str, unit: str | None) -> list[tuple[int, int]]:
    if unit == "word":
        return [(word.start, word.end) for word in find_words(text)]
    return [(at, at + 1) for at in range(len(text))]


def resolve_position(text: str, settings: Settings) -> int | None:
    if settings.position is None:
        return None
    count = len(unit_spans(text, settings.unit))
    if not -count <= settings.position < count:
        units = "words" if settings.unit == "word" else "characters"
        raise InputError(
            f"Position {settings.position} is out of range: the text has {count} {units}. "
            f"Give a position from {-count} to {count - 1}."
        )
    return settings.position % count
