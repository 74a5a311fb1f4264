"""What a model reads, and edits to it."""

from collections.abc import Iterable
from typing import NamedTuple

FIELDS = ("text", "pair")


class Input(NamedTuple):
    """The strings given to a model. No edit touches `prefix`."""

    text: str
    pair: str | None = None
    prefix: str = ""

    @property
    def fields(self) -> dict[str, str]:
        return {"text": self.text} if self.pair is None else {"text": self.text, "pair": self.pair}

    def field(self, name: str) -> str:
        return self.text if name == "text" else self.pair or ""

    def seen(self, name: str = "text") -> str:
        """A field as the model sees it, after the prefix."""
        return self.prefix + self.text if name == "text" else self.field(name)

    def offset(self, name: str) -> int:
        """Where `field(name)` starts within `seen(name)`."""
        return len(self.prefix) if name == "text" else 0

    def joined(self) -> str:
        """Both fields as one text, without the prefix, as a reader would judge them."""
        return self.text if self.pair is None else f"{self.text} {self.pair}"

    def edited(self, edits: Iterable["Edit"]) -> "Input":
        pair = None if self.pair is None else apply_edits(self.pair, edits, "pair")
        return Input(apply_edits(self.text, edits), pair, self.prefix)


class Edit(NamedTuple):
    """Replace the code points from `start` up to `end` of a field with `replacement`."""

    field: str
    start: int
    end: int
    replacement: str

    @property
    def growth(self) -> int:
        return len(self.replacement) - (self.end - self.start)


def in_order(edits: Iterable[Edit]) -> tuple[Edit, ...]:
    """Reading order. Insertions at one point keep the order in which they were given."""
    return tuple(sorted(edits, key=lambda edit: (edit.field != "text", edit.start, edit.end)))


def apply_edits(text: str, edits: Iterable[Edit], field: str = "text") -> str:
    """Apply those of `edits` that are in `field`. They must be in order and must not overlap."""
    pieces, done = [], 0
    for edit in edits:
        if edit.field == field:
            pieces += [text[done : edit.start], edit.replacement]
            done = edit.end
    return "".join(pieces) + text[done:]


def offset_after(edits: Iterable[Edit], field: str, offset: int) -> int:
    """Where an offset into the original lies once `edits` are applied."""
    return offset + sum(e.growth for e in edits if e.field == field and e.end <= offset)
