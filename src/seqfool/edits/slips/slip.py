"""One slip in one word, and every slip that a word could have."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

KINDS = ("substitute", "insert", "delete", "swap")
APOSTROPHE = "'"


class Slip(NamedTuple):
    """The letters from `start` up to `end` of a word are typed as `new`."""

    kind: str
    start: int
    end: int
    new: str

    def typed(self, word: Sequence[str]) -> str:
        return "".join(word[: self.start]) + self.new + "".join(word[self.end :])


def every_slip(word: Sequence[str], letters: str) -> Iterator[Slip]:
    """One slip for each distinct string. `word` holds graphemes, and only `letters` change.

    An apostrophe may be dropped or moved.
    Where two slips give one string, as dropping either `o` of `good` does, the later is kept.
    """
    alphabet = frozenset(letters)
    movable = alphabet | {APOSTROPHE}
    for at in range(len(word) + 1):
        before, here, after = letter_at(word, at - 1), letter_at(word, at), letter_at(word, at + 1)
        if before in alphabet or here in alphabet:
            yield from (Slip("insert", at, at, new) for new in letters if new != here)
        if here in alphabet:
            yield from (Slip("substitute", at, at + 1, new) for new in letters if new != here)
        if here in movable and after != here:
            yield Slip("delete", at, at + 1, "")
            if after in movable:
                yield Slip("swap", at, at + 2, after + here)


def letter_at(word: Sequence[str], at: int) -> str:
    """A space beyond either end."""
    return word[at] if 0 <= at < len(word) else " "
