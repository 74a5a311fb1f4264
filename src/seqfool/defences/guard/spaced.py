"""Find the unlisted words of a script with spaces, and every way to undo a typo in one.

A typo inserts, deletes or replaces one character, or swaps two. It is undone if every word that it
touches is then listed, or a number. The typo may have put in any character. What it took out must
have been a letter, an apostrophe within a word, or a single space.
"""

import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import regex
from rapidfuzz.distance import Prefix

from seqfool.core.replies import Span
from seqfool.core.words import LETTER_RUN, UNSPACED, grapheme_bounds, is_unspaced
from seqfool.defences.context.lexicon import Lexicon, folded

APOSTROPHES = "'\u2019"
_CLITICS = ("s", "re", "ve", "ll", "d", "m", "em")
"""Tokenised text sets these apart with their apostrophe, as in "it 's", and "n't" too."""
# Digits and invisible characters are part of a word, which they make an unlisted one.
_IN_A_WORD = rf"[[\p{{L}}\p{{M}}\p{{N}}\p{{Cf}}]--[{UNSPACED}]]"
_IN_A_RUN = rf"[{_IN_A_WORD}{APOSTROPHES}]"
_RUN = regex.compile(rf"(?V1){_IN_A_RUN}+")
_RUN_AFTER = regex.compile(rf"(?V1){_IN_A_RUN}*")
_RUN_BEFORE = regex.compile(rf"(?V1r){_IN_A_RUN}*")
_WORD = regex.compile(
    rf"(?V1)(?P<clitic>(?i:[{APOSTROPHES}](?:{'|'.join(_CLITICS)})|n[{APOSTROPHES}]t)"
    rf"(?![{APOSTROPHES}]?{_IN_A_WORD}))|{_IN_A_WORD}+(?:[{APOSTROPHES}]{_IN_A_WORD}+)*"
)
_LETTER = regex.compile(r"\p{L}")
_LONGEST_GRAPHEME = 4
_LONGEST_RUN = 200
"""No typo or two make a run of letters this long out of listed words."""


class Change(NamedTuple):
    """The characters from `start` up to `end` become `new`."""

    start: int
    end: int
    new: str

    def applied(self, text: str) -> str:
        return text[: self.start] + self.new + text[self.end :]

    @property
    def growth(self) -> int:
        return len(self.new) - (self.end - self.start)


class _Place(NamedTuple):
    start: int
    end: int
    middle: int | None = None
    """Two characters that meet here are swapped. Otherwise one is put in, replaced or deleted."""


class SpacedWords:
    """Every method that takes `meant` then yields just those changes that lead towards that text.

    So a proof can ask whether the guard would try one text, without listing all the others.
    """

    def __init__(self, lexicon: Lexicon, words: Iterable[str]) -> None:
        self._is_real = lexicon.is_real
        parts = {"n", "t", *_CLITICS}
        for word in words:
            is_plain = word.isalpha() and word.islower()
            parts.update((word,) if is_plain else folded(word).split("'"))
        self._parts = parts
        """These are the listed words in lower case, cut at their apostrophes."""
        self._in_order = sorted(parts)
        letters = (c for c in set("".join(parts)) if unicodedata.category(c)[0] in "LM")
        self._forms = {c: _forms_of(c) for c in sorted(letters) if not is_unspaced(c)}

    def suspects(self, text: str, start: int, end: int) -> Iterator[Span]:
        """Yield each unlisted word, with any apostrophes around it."""
        for run in _RUN.finditer(text, start, end):
            words = _WORD.finditer(run[0])
            if any(_LETTER.search(each[0]) and not self._is_listed(each) for each in words):
                yield run.span()

    def _is_listed(self, word: "regex.Match[str]") -> bool:
        return bool(word["clitic"] or (LETTER_RUN.fullmatch(word[0]) and self._is_real(word[0])))

    def corrections(self, text: str, suspect: Span, meant: str | None = None) -> Iterator[Change]:
        """Yield each way to undo one typo, as a change of the whole words that it touches."""
        for change in self._changes(text, _places(text, suspect), self._ends_a_word, meant):
            if whole := self._in_words(text, change):
                yield whole

    def corrections_of_two(
        self, text: str, suspects: Sequence[Span], meant: str | None = None
    ) -> Iterator[Change]:
        """Undo a typo at the first of `suspects`, and then another in the words that it touches."""
        places = [_places(text, suspect) for suspect in suspects]
        for first in self._changes(text, places[0], self._starts_a_word, meant):
            partly, done = first.applied(text), first.start + len(first.new)
            limit, growth = _run_end(partly, done), first.growth
            later = [
                _Place(start + growth, end + growth, middle and middle + growth)
                for own in places
                for start, end, middle in own
                if first.end <= start <= limit - growth
            ]
            for second in self._changes(partly, later, self._ends_a_word, meant):
                new = partly[first.start : second.start] + second.new
                both = Change(first.start, second.end - growth, new)
                if whole := self._in_words(text, both):
                    yield whole

    def _changes(
        self,
        text: str,
        places: Iterable[_Place],
        fits: Callable[[str, str], bool],
        meant: str | None,
    ) -> Iterator[Change]:
        """Yield the changes that may give listed words. `fits` rules most letters out quickly."""
        agreed = None if meant is None else Prefix.similarity(text, meant)
        for start, end, middle in places:
            if agreed is not None and not start <= agreed <= end + _LONGEST_GRAPHEME:
                continue
            head = folded(text[_run_start(text, start) : start]).rpartition("'")[2]
            if not (self._starts_a_word(head) or head.isdecimal()):
                continue
            if middle is not None:
                new = [text[middle:end] + text[start:middle]]
            else:
                tail = folded(text[end : _run_end(text, end)]).partition("'")[0]
                letters: Iterable[str] = self._forms
                if meant is not None:
                    letters = _letters_at(meant, start) & self._forms.keys()
                new = [form for c in letters if fits(head + c, tail) for form in self._forms[c]]
                new.append("")
                if (head in self._parts and fits("", tail)) or (not head and tail in _CLITICS):
                    new += APOSTROPHES
                may_end = head in self._parts or not head or head.isdecimal()
                if may_end and _is_between_signs(text, start, end):
                    new.append(" ")
            for each in new:
                if each != text[start:end] and (meant is None or meant.startswith(each, start)):
                    yield Change(start, end, each)

    def _ends_a_word(self, head: str, tail: str) -> bool:
        return head + tail in self._parts

    def _starts_a_word(self, head: str, _tail: str = "") -> bool:
        at = bisect_left(self._in_order, head)
        return at < len(self._in_order) and self._in_order[at].startswith(head)

    def _in_words(self, text: str, change: Change) -> Change | None:
        """Widen a change to the words that it touches, if all of them but numbers are listed."""
        start, end = _run_start(text, change.start), _run_end(text, change.end)
        new = text[start : change.start] + change.new + text[change.end : end]
        words = [word for word in _WORD.finditer(new) if not word[0].isdecimal()]
        return Change(start, end, new) if words and all(map(self._is_listed, words)) else None


def _forms_of(letter: str) -> list[str]:
    """Return a letter in both cases, each also with its accents as characters of their own."""
    cases = [each for each in (letter, letter.upper()) if len(each) == 1]
    return list(dict.fromkeys([*cases, *(unicodedata.normalize("NFD", each) for each in cases)]))


def _letters_at(text: str, at: int) -> set[str]:
    return {folded(text[at : at + length]) for length in range(1, _LONGEST_GRAPHEME)}


def _run_start(text: str, at: int) -> int:
    found = _RUN_BEFORE.match(text, max(at - _LONGEST_RUN, 0), at)
    return found.start() if found else at


def _run_end(text: str, at: int) -> int:
    found = _RUN_AFTER.match(text, at, at + _LONGEST_RUN)
    return found.end() if found else at


def _is_between_signs(text: str, start: int, end: int) -> bool:
    """Tell whether a space put here would be a single one, within the text."""
    return start > 0 and end < len(text) and not (text[start - 1].isspace() or text[end].isspace())


def _places(text: str, suspect: Span) -> list[_Place]:
    """Return the gaps, the characters and the pairs of them that lie in or beside a word."""
    low, high = suspect[0] - 1, suspect[1] + 1
    if high - low > _LONGEST_RUN:
        return []
    first = max(low - 2 * _LONGEST_GRAPHEME, 0)
    around = text[first : high + 2 * _LONGEST_GRAPHEME]
    bounds = [first + at for at in grapheme_bounds(around)]
    graphemes = list(pairwise(bounds))
    # A joiner that was typed after a letter is one grapheme with it, and must go by itself.
    spans = dict.fromkeys([*graphemes, *pairwise(range(first, bounds[-1] + 1))])
    places = [_Place(at, at) for at in bounds]
    places += [_Place(start, end) for start, end in spans]
    places += [_Place(start, end, middle) for (start, middle), (_, end) in pairwise(graphemes)]
    return [place for place in places if place.start < high and place.end > low]
