"""The places where one unit of a string can be edited, before any constraint."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from seqfool.core.alphabets import Alphabet
from seqfool.core.edits import Edit
from seqfool.core.words import find_words


@dataclass(frozen=True, slots=True, eq=False)
class Slot:
    """One kind of edit at one position, with everything that may be put there."""

    kind: str
    position: int
    field: str
    start: int
    end: int
    replacements: Sequence[str]

    def edit(self, choice: int) -> Edit:
        return Edit(self.field, self.start, self.end, self.replacements[choice])

    def edits(self) -> list[Edit]:
        return [Edit(self.field, self.start, self.end, new) for new in self.replacements]


@lru_cache(maxsize=4096)
def _others(characters: str, old: str) -> tuple[str, ...]:
    return tuple(new for new in dict.fromkeys(characters) if new != old)


def character_slots(text: str, field: str, alphabet: Alphabet) -> Iterator[Slot]:
    for at in range(len(text) + 1):
        insertions = _others(alphabet.insertions(text[max(at - 1, 0) : at + 1]), "")
        yield Slot("insert", at, field, at, at, insertions)
        if at < len(text):
            substitutes = _others(alphabet.substitutes(text[at]), text[at])
            yield Slot("substitute", at, field, at, at + 1, substitutes)
            yield Slot("delete", at, field, at, at + 1, ("",))
        if at + 1 < len(text) and text[at] != text[at + 1]:
            yield Slot("swap", at, field, at, at + 2, (text[at + 1] + text[at],))


@lru_cache(maxsize=2)
def _spaced(vocabulary: tuple[str, ...]) -> tuple[list[str], list[str]]:
    return [f"{word} " for word in vocabulary], [f" {word}" for word in vocabulary]


def word_slots(text: str, field: str, vocabulary: Sequence[str]) -> Iterator[Slot]:
    """Every slot shares one list of words; `EditSpace.build` refuses a word for itself."""
    words = find_words(text)
    before_a_word, after_the_last = _spaced(tuple(vocabulary))
    for at, word in enumerate(words):
        old = text[word.start : word.end]
        yield Slot("insert", at, field, word.run_start, word.run_start, before_a_word)
        yield Slot("substitute", at, field, word.start, word.end, vocabulary)
        yield Slot("delete", at, field, word.start, word.end, ("",))
        if at + 1 < len(words):
            after = words[at + 1]
            swapped = text[after.start : after.end] + text[word.end : after.start] + old
            if swapped != text[word.start : after.end]:
                yield Slot("swap", at, field, word.start, after.end, (swapped,))
    if words:
        end = words[-1].run_end
        yield Slot("insert", len(words), field, end, end, after_the_last)


def with_words(slot: Slot, words: Sequence[str]) -> Slot:
    """A word slot that offers `words`, spaced as an insertion there needs."""
    if slot.kind == "insert":
        is_last = slot.replacements[0].startswith(" ")
        words = [f" {word}" if is_last else f"{word} " for word in words]
    return replace(slot, replacements=words)


def close_gaps(text: str, edits: Sequence[Edit]) -> list[Edit]:
    """Widen each deletion of a word over one space beside it that no other edit needs."""
    closed: list[Edit] = []
    for edit in edits:
        taken = closed[-1].end if closed else 0
        start, end = edit.start, edit.end
        if not edit.replacement:
            if start > taken and text[start - 1] == " ":
                start -= 1
            elif text[end : end + 1] == " " and all(other.start != end for other in edits):
                end += 1
        closed.append(Edit(edit.field, start, end, edit.replacement))
    return closed
