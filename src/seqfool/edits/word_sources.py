"""Choosing, for each place, a few words out of the whole vocabulary."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from seqfool.core.capabilities import Gradients
from seqfool.core.edit_kind import Slot
from seqfool.core.parts import Part
from seqfool.core.replies import Span


class WordSource(Part, ABC):
    @abstractmethod
    def words_for(self, text: str, slots: Sequence[Slot]) -> dict[Slot, Sequence[str]]:
        """The words for those of `slots` that it narrows."""

    def narrowed(self, text: str, slots: Sequence[Slot]) -> list[Slot]:
        words = self.words_for(text, slots)
        return [_offering(slot, words[slot]) if slot in words else slot for slot in slots]


def _offering(slot: Slot, words: Sequence[str]) -> Slot:
    """`slot` with `words`, spaced as its own are."""
    if slot.kind == "insert" and slot.replacements[0].startswith(" "):
        words = [f" {word}" for word in words]
    elif slot.kind == "insert" and slot.replacements[0].endswith(" "):
        words = [f"{word} " for word in words]
    return replace(slot, replacements=words)


@dataclass(frozen=True)
class NearestWords(WordSource):
    embeddings: Gradients
    vocabulary: Sequence[str]
    count: int

    def words_for(self, text: str, slots: Sequence[Slot]) -> dict[Slot, Sequence[str]]:
        nearest = self.embeddings.nearest_words
        return {
            slot: nearest(text[slot.start : slot.end], self.vocabulary, self.count)
            for slot in slots
            if slot.kind == "substitute"
        }

    def describe(self) -> str:
        return f"a substitute is one of the nearest words (--neighbours {self.count})"


@dataclass(frozen=True)
class FittingWords(WordSource):
    fill: Callable[[str, Sequence[Span], int], list[Sequence[str]]]
    """A masked model's likeliest words for each span. An empty span is a gap between words."""
    count: int

    def words_for(self, text: str, slots: Sequence[Slot]) -> dict[Slot, Sequence[str]]:
        open_ones = [slot for slot in slots if slot.kind in ("substitute", "insert")]
        fitting = self.fill(text, [(slot.start, slot.end) for slot in open_ones], self.count)
        return dict(zip(open_ones, fitting, strict=True))

    def describe(self) -> str:
        return f"a new word is among the {self.count} that fit its place best (--masked-lm)"
