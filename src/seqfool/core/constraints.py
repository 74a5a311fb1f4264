"""What an edit must leave alone, in one field of one example."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence

from seqfool.core.edits import Edit, apply_edits
from seqfool.core.patterns import find_spans
from seqfool.core.settings import Settings
from seqfool.core.slots import Slot
from seqfool.core.words import (
    LETTER_RUN,
    count_negations,
    find_words,
    is_non_word,
    occurrences,
    stop_words,
)


class _Spans:
    """Sorted spans that do not overlap."""

    def __init__(self, spans: Sequence[tuple[int, int]]) -> None:
        self.starts = [start for start, _ in spans]
        self.ends = [end for _, end in spans]

    def touching(self, start: int, end: int) -> range:
        return range(bisect_left(self.ends, start), bisect_right(self.starts, end))

    def around(self, start: int, end: int, margin: int = 0) -> int | None:
        """The span that holds start to end, with `margin` characters to spare on each side."""
        at = bisect_right(self.starts, start - margin) - 1
        return at if at >= 0 and end + margin <= self.ends[at] else None


class Constraints:
    def __init__(
        self,
        text: str,
        settings: Settings,
        known_words: Collection[str],
        protected: Sequence[tuple[int, int]],
    ) -> None:
        self.text, self.settings, self.known_words = text, settings, known_words
        self.letter_runs = _Spans([found.span() for found in LETTER_RUN.finditer(text)])
        words = find_words(text)
        self.words = _Spans([(word.run_start, word.run_end) for word in words])
        spans = [*protected, *(s for word in settings.protect for s in occurrences(word, text))]
        for pattern in settings.protect_pattern:
            spans += find_spans(pattern, text)
        if settings.keep_stop_words:
            plain = text.replace("\u2019", "'")
            spans += [(a, b) for _, a, b, _ in words if plain[a:b].lower() in stop_words()]
        self._negations = count_negations(text)
        self.protected = bytearray(len(text))
        for start, end in spans:
            self.protected[start:end] = b"\1" * (end - start)

    def allows_slot(self, slot: Slot) -> bool:
        if self.settings.unit == "word":
            if slot.kind == "insert":
                return self.protected[max(slot.start - 1, 0) : slot.start + 1] != b"\1\1"
            return not any(self.protected[slot.start : slot.end])
        # A character put next to a word, or a space taken from beside it, changes that word.
        if any(self.protected[max(slot.start - 1, 0) : slot.end + 1]):
            return False
        if self.settings.within_words or self.settings.keep_ends or self.settings.non_word:
            margin = int(self.settings.keep_ends)
            return self.letter_runs.around(slot.start, slot.end, margin) is not None
        return True

    def allows(self, edits: Sequence[Edit]) -> bool:
        """The rules that depend on all of a field's edits together."""
        if self.settings.one_per_word:
            touched = [word for e in edits for word in self.words.touching(e.start, e.end)]
            if len(touched) != len(set(touched)):
                return False
        if self.settings.keep_negations and not self._keeps_negations(edits):
            return False
        return not self.settings.non_word or self._makes_non_words(edits)

    def _keeps_negations(self, edits: Sequence[Edit]) -> bool:
        """Each edit is checked alone too, so that a negation cannot move elsewhere."""
        groups = [edits, *([edit] for edit in edits if len(edits) > 1)]
        counts = (count_negations(apply_edits(self.text, g, g[0].field)) for g in groups if g)
        return all(count == self._negations for count in counts)

    def _makes_non_words(self, edits: Sequence[Edit]) -> bool:
        by_word: dict[int, list[Edit]] = {}
        for edit in edits:
            by_word.setdefault(self.letter_runs.touching(edit.start, edit.end)[0], []).append(edit)
        for word, inside in by_word.items():
            start, end = self.letter_runs.starts[word], self.letter_runs.ends[word]
            local = [Edit("text", e.start - start, e.end - start, e.replacement) for e in inside]
            if not is_non_word(apply_edits(self.text[start:end], local), self.known_words):
                return False
        return True
