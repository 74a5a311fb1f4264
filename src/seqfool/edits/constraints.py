"""The built-in constraints that need no other model."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from seqfool.core.constraint import EditsTest, FieldConstraint, SlotTest
from seqfool.core.edits import MAIN_FIELD, Edit, apply_edits
from seqfool.core.graphemes import composed
from seqfool.core.language import Language
from seqfool.core.replies import Span
from seqfool.core.words import is_non_word, letter_runs, occurrences
from seqfool.edits.patterns import find_spans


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
