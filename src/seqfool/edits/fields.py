"""The slots of one field, and the tests that its edits must pass."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from seqfool.core.constraint import FieldConstraint
from seqfool.core.edit_kind import EditKind, Slot
from seqfool.core.edits import Edit
from seqfool.core.errors import InputError, JobError
from seqfool.core.graphemes import grapheme_bounds, places_to_cut
from seqfool.core.replies import Span
from seqfool.core.words import is_unspaced
from seqfool.edits.rules import EditRules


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
