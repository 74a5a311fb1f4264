"""Define the built-in constraints. The costly ones at the end ask another model."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import regex

from seqfool.core.edits import (
    BASIC_KINDS,
    Candidate,
    Constraint,
    EditsTest,
    FieldConstraint,
    Slot,
    SlotTest,
)
from seqfool.core.errors import JobError
from seqfool.core.inputs import MAIN_FIELD, Edit, Input, apply_edits
from seqfool.core.language import Language
from seqfool.core.replies import Span
from seqfool.core.words import composed, is_non_word, letter_runs, occurrences
from seqfool.edits.variations import VARIATIONS

SECONDS_A_TEXT = 2
_NUMBER = regex.compile(r"(?:(?<!\w)[-+\u2212])?\p{Sc}?\.?\d+(?:[.,:/-]\d+)*[%\p{Sc}]?")
_TYPOS = frozenset((*BASIC_KINDS, *VARIATIONS))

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
    try:
        return [found.span() for found in compiled(pattern).finditer(text, timeout=SECONDS_A_TEXT)]
    except TimeoutError as error:
        raise RunawayPatternError(
            f"--protect-pattern {pattern!r} took more than {SECONDS_A_TEXT} seconds on one text. "
            "Simplify it: a repeat inside a repeat, as in (a+)+, is the usual cause."
        ) from error


@lru_cache
def compiled(pattern: str) -> "regex.Pattern[str]":
    """Compile a user's pattern so that it matches as in `re`, and can be stopped after a time.

    Only the `regex` package can stop a match, and it reads some patterns differently from `re`.
    """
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
    """Look up spans that are sorted, and do not overlap."""

    def __init__(self, spans: Sequence[Span]) -> None:
        self.starts = [start for start, _ in spans]
        self.ends = [end for _, end in spans]

    def touching(self, start: int, end: int) -> range:
        """Find the spans that an edit touches. An insertion where two meet belongs to the first."""
        first, last = bisect_left(self.ends, start), bisect_right(self.starts, end) - 1
        if first < last and self.ends[last - 1] == self.starts[last] == end:
            last -= 1
        if first < last and self.ends[first] == self.starts[first + 1] == start:
            first += 1
        return range(first, last + 1)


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
    description = "stop words are left alone (--keep-stop-words)"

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


class KeepDigits(FieldConstraint):
    """Keep typos out of numbers. Other kinds of edit, such as `numbers`, may rewrite them."""

    description = "no typo goes in a number (--keep-digits)"

    def slot_test(self, text: str, language: Language) -> SlotTest | None:
        numbers = _Spans([found.span() for found in _NUMBER.finditer(text)])

        def leaves_numbers_alone(slot: Slot) -> bool:
            # What is put beside a number, or taken from there, may change it too: 5k, -5, 45.
            return slot.kind not in _TYPOS or not numbers.touching(slot.start, slot.end)

        return leaves_numbers_alone if numbers.starts else None


class WithinWords(FieldConstraint):
    description = "spaces, digits and punctuation are left alone (--within-words)"
    margin = 0
    """An edit leaves this many letters alone at each end of its word."""

    def slot_test(self, text: str, language: Language) -> SlotTest:
        runs, margin = _Spans(letter_runs(text)), self.margin

        def is_inside_a_word(slot: Slot) -> bool:
            at = bisect_right(runs.starts, slot.start - margin) - 1
            return at >= 0 and slot.end + margin <= runs.ends[at]

        return is_inside_a_word


class KeepEnds(WithinWords):
    description = "only the inner letters of words change (--keep-ends)"
    margin = 1


class OnePerWord(FieldConstraint):
    description = "a word has at most one edit (--one-per-word)"

    def edits_test(self, text: str, language: Language) -> EditsTest:
        words = _Spans([(word.run_start, word.run_end) for word in language.words(text)])

        def touches_no_word_twice(edits: Sequence[Edit]) -> bool:
            touched = [word for edit in edits for word in words.touching(edit.start, edit.end)]
            return len(touched) == len(set(touched))

        return touches_no_word_twice


class KeepNegations(FieldConstraint):
    description = "no negation is added or dropped (--keep-negations)"

    def edits_test(self, text: str, language: Language) -> EditsTest:
        count = language.count_negations(text)

        def keeps_them(edits: Sequence[Edit]) -> bool:
            # Each edit is checked alone too, so that a negation cannot move elsewhere.
            if len(edits) > 1 and not all(keeps_them([edit]) for edit in edits):
                return False
            edited = apply_edits(text, edits, edits[0].field) if edits else text
            return language.count_negations(edited) == count

        return keeps_them


@dataclass(frozen=True)
class NonWord(WithinWords):
    description = "edits stay within words, and leave non-words (--non-word)"
    real_words: frozenset[str] | None = None
    """By default the real words are the language's."""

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


CACHED_ORIGINALS = 256
"""The cache holds more texts than are searched side by side."""


class MinSimilarity(Constraint):
    is_costly = True

    def __init__(self, embed: Callable[[Sequence[str]], Any], least: float) -> None:
        self.embed, self.least = embed, least
        self._vector_of = lru_cache(CACHED_ORIGINALS)(lambda text: embed([text])[0])

    def allows(self, original: Input, candidates: Sequence[Candidate]) -> list[bool]:
        vectors = self.embed([candidate.input.joined() for candidate in candidates])
        cosines = vectors @ self._vector_of(original.joined())
        return [bool(is_near) for is_near in cosines >= self.least]

    def describe(self) -> str:
        return f"the text stays similar (--min-similarity {self.least:g})"


class MaxPerplexityRatio(Constraint):
    is_costly = True

    def __init__(self, perplexities: Callable[[Sequence[str]], list[float]], ratio: float) -> None:
        self.perplexities, self.ratio = perplexities, ratio
        self._perplexity_of = lru_cache(CACHED_ORIGINALS)(lambda text: perplexities([text])[0])

    def allows(self, original: Input, candidates: Sequence[Candidate]) -> list[bool]:
        most = self.ratio * self._perplexity_of(original.joined())
        texts = [candidate.input.joined() for candidate in candidates]
        return [perplexity <= most for perplexity in self.perplexities(texts)]

    def describe(self) -> str:
        return f"the text stays fluent (--max-perplexity-ratio {self.ratio:g})"


class Unflagged(Constraint):
    is_costly = True

    def __init__(self, scores: Callable[[Sequence[Input]], list[float]], threshold: float) -> None:
        self.scores, self.threshold = scores, threshold

    def allows(self, original: Input, candidates: Sequence[Candidate]) -> list[bool]:
        scores = self.scores([candidate.input for candidate in candidates])
        return [score <= self.threshold for score in scores]

    def describe(self) -> str:
        return "the detector does not flag the text (--evade)"
