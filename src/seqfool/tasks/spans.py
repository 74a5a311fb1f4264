"""Tagging and question answering both give spans, which are followed into an edited text."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

from rapidfuzz.distance import Levenshtein

from seqfool.core.goal import Screen
from seqfool.core.replies import Answer, Reply, Span
from seqfool.core.words import is_unspaced

if TYPE_CHECKING:
    from torch import Tensor


HOLDS = (1,)
"""Edits change the number of tokens, so spans are one step of two choices: they fail or hold."""


@dataclass(frozen=True)
class SpanReply(Reply):
    margin_of: "Callable[[Answer], Tensor] | None" = field(default=None, compare=False)
    """Any answer's margin can be read from the pass that made the reply. Below zero, it fails."""
    confidence: float = 1.0
    """A function may give this score with its answer."""


class SpanScreen(Screen):
    """Rule nothing out, since one pass gives both a candidate's spans and its rank."""

    goal_reads_the_text = True

    @property
    def grades_answers(self) -> bool:  # type: ignore[override]
        reply = self.clean.reply
        return isinstance(reply, SpanReply) and (bool(reply.margin_of) or reply.confidence != 1)

    def progress(self, reply: Reply) -> float:
        if not isinstance(reply, SpanReply):
            return 0.0
        return -(float(reply.margin_of(self.answer)) if reply.margin_of else reply.confidence)


def _is_letter(character: str) -> bool:
    """Return whether it is a letter, a digit or a combining mark."""
    return unicodedata.category(character)[0] in "LNM"


def trimmed(text: str, span: Span) -> Span:
    """Return the span without white space at its ends."""
    start, end = span
    start = end - len(text[start:end].lstrip())
    return start, start + len(text[start:end].rstrip())


def lettered(text: str, span: Span) -> Span:
    """Return the span from its first letter to its last, if it has any."""
    letters = [at for at in range(*span) if _is_letter(text[at])]
    return (letters[0], letters[-1] + 1) if letters else trimmed(text, span)


def overlap(one: Span, other: Span) -> bool:
    return one[0] < other[1] and other[0] < one[1]


class Alignment:
    """Map each character of `before` to its place in `after`, even if it was mistyped."""

    def __init__(self, before: str, after: str) -> None:
        self.before, self.after = before, after
        self._places: list[int | None] = [None] * len(before)
        for (start, end), (new_start, new_end) in _stretches(before, after):
            for block in Levenshtein.opcodes(before[start:end], after[new_start:new_end]):
                if block.tag in ("equal", "replace"):
                    self._places[start + block.src_start : start + block.src_end] = range(
                        new_start + block.dest_start, new_start + block.dest_end
                    )
        strays = self._follow_swaps()
        self._old_letters = {
            place
            for old, place in zip(before, self._places, strict=True)
            if place is not None and _is_letter(old) and _is_letter(after[place])
        } - strays

    def _follow_swaps(self) -> set[int]:
        """Let swapped characters change places, and return those that crossed a word's edge."""
        places, strays = self._places, set[int]()
        taken = set(places)
        for at in range(len(places) - 1):
            first, second = places[at], places[at + 1]
            if first is not None and second in (None, first + 1):
                # Either both were replaced, or the second was dropped and put in before the first.
                start = first - 1 if second is None else first
                new = start if second is None else None
            elif first is None and second is not None:
                start, new = second, second + 1
            else:
                continue
            old = self.before[at : at + 2]
            is_swap = old[0] != old[1] and self.after[max(start, 0) : start + 2] == old[::-1]
            if is_swap and (new is None or new not in taken):
                places[at : at + 2] = start + 1, start
                taken.update((start, start + 1))
                if not all(map(_is_letter, old)):
                    strays.update((start, start + 1))
        return strays

    def _remains(self, span: Span) -> list[int]:
        start, end = trimmed(self.before, span)
        places = (place for place in self._places[start:end] if place is not None)
        return sorted(place for place in places if not self.after[place].isspace())

    def core(self, span: Span) -> Span:
        """Return the least span that holds the old one's letters. It is empty if none is left."""
        remains = self._remains(span)
        if letters := [place for place in remains if place in self._old_letters] or remains:
            return letters[0], letters[-1] + 1
        earlier = (place for place in reversed(self._places[: span[0]]) if place is not None)
        at = next(earlier, -1) + 1
        return at, at

    def moved(self, span: Span) -> Span:
        """Return what is left of the span, with any letters that were typed onto its ends."""
        return self._widened(span, to_the_left=False, to_the_right=False)

    def reach(self, span: Span) -> Span:
        """Return `moved`, with any word that is now joined to it because a space was lost."""
        start, end = trimmed(self.before, span)
        return self._widened(
            span,
            to_the_left=start == 0 or not _is_letter(self.before[start - 1]),
            to_the_right=end == len(self.before) or not _is_letter(self.before[end]),
        )

    def _widened(self, span: Span, to_the_left: bool, to_the_right: bool) -> Span:
        remains = self._remains(span)
        if not remains:
            return self.core(span)
        start, end = remains[0], remains[-1] + 1
        while start > 0 and self._joins(start - 1, to_the_left):
            start -= 1
        while end < len(self.after) and self._joins(end, to_the_right):
            end += 1
        return start, end

    def _joins(self, at: int, takes_old_letters: bool) -> bool:
        if at not in self._old_letters:
            return _is_letter(self.after[at])
        return takes_old_letters and not is_unspaced(self.after[at])


aligned = lru_cache(maxsize=8)(Alignment)


def _stretches(before: str, after: str) -> list[tuple[Span, Span]]:
    """Cut the two texts at unchanged words, unless aligning the pieces takes more edits.

    Otherwise, where "Peter Paul" loses its first word, the P that is left would be Peter's.
    """
    whole = [((0, len(before)), (0, len(after)))]
    if before == after:
        return whole
    pieces = list(_cut_at_kept_words(before, after))
    edits = sum(Levenshtein.distance(before[a:b], after[c:d]) for (a, b), (c, d) in pieces)
    return pieces if edits == Levenshtein.distance(before, after, score_hint=edits) else whole


def _cut_at_kept_words(before: str, after: str) -> Iterator[tuple[Span, Span]]:
    old, new = (list(re.finditer(r"\S+", text)) for text in (before, after))
    done = new_done = 0
    for block in Levenshtein.opcodes([word[0] for word in old], [word[0] for word in new]):
        if block.tag == "equal":
            start, end = old[block.src_start].start(), old[block.src_end - 1].end()
            new_start, new_end = new[block.dest_start].start(), new[block.dest_end - 1].end()
            yield (done, start), (new_done, new_start)
            yield (start, end), (new_start, new_end)
            done, new_done = end, new_end
    yield (done, len(before)), (new_done, len(after))
