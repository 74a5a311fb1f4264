"""Find and undo typos in a script without spaces, such as Chinese.

A typo there breaks a word into characters that may each stand alone. So a character is suspect if
it is in no listed word of two or more. What a typo replaced must be a homophone of what was typed
or, in a language without homophones, one of its letters.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import product

from seqfool.core.language import Language
from seqfool.core.replies import Span
from seqfool.core.words import UNSPACED, is_unspaced
from seqfool.defences.guard.spaced import Change
from seqfool.edits.languages import LONGEST_WORD

_RUN = re.compile(f"[{UNSPACED}]+")


class UnspacedWords:
    """It has the methods of `SpacedWords`, but undoes no two typos in one word."""

    def __init__(self, language: Language, words: Collection[str]) -> None:
        self._words, self._homophones = words, language.sound_alikes
        self._letters = "" if self._homophones else "".join(filter(is_unspaced, language.letters))
        self._longest = LONGEST_WORD
        if self._letters:
            self._longest = max(map(len, filter(is_unspaced, words)), default=1)

    @staticmethod
    def are_in(language: Language) -> bool:
        return language.sound_alikes is not None or is_unspaced(language.letters)

    def suspects(self, text: str, start: int, end: int) -> Iterator[Span]:
        for run in _RUN.finditer(text, start, end):
            first, last = run.span()
            taken = first
            for at in range(first, last):
                ends = range(min(at + self._longest, last), at + 1, -1)
                taken = max(taken, next((n for n in ends if text[at:n] in self._words), 0))
                if taken <= at:
                    yield at, at + 1

    def corrections(self, text: str, suspect: Span, meant: str | None = None) -> Iterator[Change]:
        """Yield each listed word that is one typo from some characters around the suspect."""
        first, last = suspect
        starts = range(max(first - self._longest, 0), first + 1)
        for start, end in product(starts, range(last, last + self._longest + 1)):
            typed = text[start:end]
            if len(typed) != end - start or len(typed) > self._longest + 1:
                continue
            if typed not in self._words and _RUN.fullmatch(typed):
                near = self._near(typed) if meant is None else self._near_of(typed, meant, start)
                yield from (Change(start, end, word) for word in near if word in self._words)

    def corrections_of_two(
        self, text: str, suspects: Sequence[Span], meant: str | None = None
    ) -> Iterator[Change]:
        return iter(())

    def _near_of(self, typed: str, meant: str, start: int) -> Iterator[str]:
        """Yield those of `_near` that stand in `meant`, and spare the work if no word does."""
        there = {meant[start : start + len(typed) + growth] for growth in (-1, 0, 1)}
        if any(word in self._words for word in there):
            yield from filter(there.__contains__, self._near(typed))

    def _near(self, typed: str) -> Iterator[str]:
        for at in range(len(typed) + 1):
            head, tail = typed[:at], typed[at:]
            yield from (head + new + tail for new in self._letters)
            if tail:
                others = self._homophones(tail[0]) if self._homophones else self._letters
                yield from (head + new + tail[1:] for new in others)
            if len(tail) > 1:
                yield head + tail[1] + tail[0] + tail[2:]
            # Without its first or last character, any word beside a lone one would be a candidate.
            if head and len(tail) > 1:
                yield head + tail[1:]
