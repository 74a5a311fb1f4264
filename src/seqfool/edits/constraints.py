"""The built-in constraints that need no other model.

Matching a user's regular expression as `re` would, but with a limit on time.

Only the `regex` package can stop a match. It reads some patterns differently from `re`, so they
are first rewritten to mean what they mean to `re`.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import regex

from seqfool.core.edits import EditsTest, FieldConstraint, SlotTest
from seqfool.core.errors import JobError
from seqfool.core.inputs import MAIN_FIELD, Edit, apply_edits
from seqfool.core.language import Language
from seqfool.core.replies import Span
from seqfool.core.words import composed, is_non_word, letter_runs, occurrences

SECONDS_A_TEXT = 2

# To `regex`, combining marks are word characters, and the four ASCII separators are not spaces.
_WORD = r"[\p{L}\p{N}_]"
_CLASSES = {
    r"\w": _WORD,
    r"\W": r"[^\p{L}\p{N}_]",
    r"\s": r"[\s\x1c-\x1f]",
    r"\S": r"[^\s\x1c-\x1f]",
}
_BOUNDARIES = {
    r"\b": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
    r"\B": f"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))",
}
# To `regex`, `x{e}` is a fuzzy match, and the others are nested sets and operations on sets.
_LITERALS = {"{": r"\{"}
_LITERALS_IN_A_SET = {"[": r"\[", "|": r"\|", "&": r"\&", "~": r"\~", "--": r"-\-"}

_PART = r"""
    \[ (?P<negation> \^?+ ) (?P<members> \]?+ (?: \\. | [^\]\\] )* ) \]
  | \\N\{ [^}]* \} | \\.          # an escape
  | \{ (?: \d+ | \d*,\d* ) \}     # a count
  | \(\?\# [^)]* \)               # a comment
  | \{
"""


class RunawayPatternError(JobError):
    """A pattern takes too long. It would on later rows too, so it stops the whole job."""


def find_spans(pattern: str, text: str) -> list[tuple[int, int]]:
    """The span of each match of a `--protect-pattern`."""
    try:
        return [found.span() for found in compiled(pattern).finditer(text, timeout=SECONDS_A_TEXT)]
    except TimeoutError as error:
        raise RunawayPatternError(
            f"--protect-pattern {pattern!r} took more than {SECONDS_A_TEXT} seconds on one text. "
            "Simplify it: a repeat inside a repeat, as in (a+)+, is the usual cause."
        ) from error


@lru_cache
def compiled(pattern: str) -> "regex.Pattern[str]":
    flags = re.compile(pattern).flags
    outside, inside = _LITERALS, _LITERALS_IN_A_SET
    if not flags & re.ASCII:
        outside, inside = outside | _CLASSES | _BOUNDARIES, inside | _CLASSES

    def rewrite(part: re.Match[str]) -> str:
        if part["members"] is None:
            return outside.get(part[0], part[0])
        members = re.sub(r"\\.|--|.", lambda each: inside.get(each[0], each[0]), part["members"])
        return f"[{part['negation']}{members}]"

    comments = r"| \# [^\n]*" if flags & re.VERBOSE else ""
    rewritten = re.sub(_PART + comments, rewrite, pattern, flags=re.VERBOSE | re.DOTALL)
    # Version 1 has nested sets. Without its `f` flag, one letter never matches two.
    return regex.compile(f"(?V1-f){rewritten}")


class _Spans:
    """Sorted spans that do not overlap."""

    def __init__(self, spans: Sequence[Span]) -> None:
        self.starts = [start for start, _ in spans]
        self.ends = [end for _, end in spans]

    def touching(self, start: int, end: int) -> range:
        """Where two spans meet, as Chinese words do, an insertion belongs to the first."""
        first, last = bisect_left(self.ends, start), bisect_right(self.starts, end) - 1
        if first < last and self.ends[last - 1] == self.starts[last] == end:
            last -= 1
        if first < last and self.ends[first] == self.starts[first + 1] == start:
            first += 1
        return range(first, last + 1)

    def hold(self, start: int, end: int, margin: int) -> bool:
        """Whether one span holds start to end, with `margin` characters to spare on each side."""
        at = bisect_right(self.starts, start - margin) - 1
        return at >= 0 and end + margin <= self.ends[at]


def _inside_a_word(text: str, margin: int = 0) -> SlotTest:
    runs = _Spans(letter_runs(text))
    return lambda slot: runs.hold(slot.start, slot.end, margin)


@dataclass(frozen=True)
class Protect(FieldConstraint):
    words: Sequence[str]

    def protected(self, text: str, language: Language) -> Iterable[Span]:
        return [span for word in self.words for span in occurrences(word, text)]

    def describe(self) -> str:
        return f"some words are left alone (--protect {', '.join(self.words)})"


@dataclass(frozen=True)
class ProtectPattern(FieldConstraint):
    patterns: Sequence[str]

    def protected(self, text: str, language: Language) -> Iterable[Span]:
        return [span for pattern in self.patterns for span in find_spans(pattern, text)]

    def describe(self) -> str:
        return f"matches are left alone (--protect-pattern {', '.join(self.patterns)})"


class KeepStopWords(FieldConstraint):
    def protected(self, text: str, language: Language) -> Iterable[Span]:
        plain, stop_words = text.replace("\u2019", "'"), language.stop_words()
        for word in language.words(text):
            start, end = word.start, word.end
            elided, apostrophe, _ = plain[start:end].partition("'")
            if apostrophe and composed(elided).lower() + apostrophe in stop_words:  # As in l'eau.
                yield start, start + len(elided)
                start += len(elided) + 1
            if composed(plain[start:end]).lower() in stop_words:
                yield start, end

    def describe(self) -> str:
        return "stop words are left alone (--keep-stop-words)"


class WithinWords(FieldConstraint):
    def slot_test(self, text: str, language: Language) -> SlotTest:
        return _inside_a_word(text)

    def describe(self) -> str:
        return "spaces, digits and punctuation are left alone (--within-words)"


class KeepEnds(FieldConstraint):
    def slot_test(self, text: str, language: Language) -> SlotTest:
        return _inside_a_word(text, margin=1)

    def describe(self) -> str:
        return "only the inner letters of words change (--keep-ends)"


class OnePerWord(FieldConstraint):
    def edits_test(self, text: str, language: Language) -> EditsTest:
        words = _Spans([(word.run_start, word.run_end) for word in language.words(text)])

        def touches_no_word_twice(edits: Sequence[Edit]) -> bool:
            touched = [word for edit in edits for word in words.touching(edit.start, edit.end)]
            return len(touched) == len(set(touched))

        return touches_no_word_twice

    def describe(self) -> str:
        return "a word has at most one edit (--one-per-word)"


class KeepNegations(FieldConstraint):
    def edits_test(self, text: str, language: Language) -> EditsTest:
        count = language.count_negations(text)

        def keeps_them(edits: Sequence[Edit]) -> bool:
            return (
                not edits
                or language.count_negations(apply_edits(text, edits, edits[0].field)) == count
            )

        def keeps_them_in_place(edits: Sequence[Edit]) -> bool:
            # Each edit is checked alone too, so that a negation cannot move elsewhere.
            return keeps_them(edits) and (len(edits) < 2 or all(keeps_them([e]) for e in edits))

        return keeps_them_in_place

    def describe(self) -> str:
        return "no negation is added or dropped (--keep-negations)"


@dataclass(frozen=True)
class NonWord(FieldConstraint):
    real_words: frozenset[str] | None = None
    """By default, the language's."""

    def slot_test(self, text: str, language: Language) -> SlotTest:
        return _inside_a_word(text)

    def edits_test(self, text: str, language: Language) -> EditsTest:
        runs = _Spans(letter_runs(text))
        known = language.real_words() if self.real_words is None else self.real_words

        def makes_non_words(edits: Sequence[Edit]) -> bool:
            by_word: dict[int, list[Edit]] = {}
            for edit in edits:
                word = runs.touching(edit.start, edit.end)[0]
                shift = runs.starts[word]
                local = Edit(MAIN_FIELD, edit.start - shift, edit.end - shift, edit.replacement)
                by_word.setdefault(word, []).append(local)
            return all(
                is_non_word(apply_edits(text[runs.starts[word] : runs.ends[word]], inside), known)
                for word, inside in by_word.items()
            )

        return makes_non_words

    def describe(self) -> str:
        return "edits stay within words, and leave non-words (--non-word)"
