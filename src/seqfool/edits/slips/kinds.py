"""The four edits of one character, kept to the slips that people make."""

from collections.abc import Iterator

from seqfool.core.edit_kind import EditKind, Likelihoods, Slot
from seqfool.core.graphemes import grapheme_positions
from seqfool.core.language import Language
from seqfool.edits.slips.allowed import allowed_slips, word_spans
from seqfool.edits.slips.slip import KINDS


class HumanSlips(EditKind):
    def __init__(self, name: str) -> None:
        self.name = name

    def slots(self, text: str, language: Language) -> Iterator[Slot]:
        offered: dict[tuple[int, int], list[str]] = {}
        for start, end, new in self.likelihoods(text, language):
            offered.setdefault((start, end), []).append(new)
        positions = grapheme_positions(text)
        for (start, end), replacements in offered.items():
            yield Slot(start, end, replacements, self.name, positions[start])

    def likelihoods(self, text: str, language: Language) -> Likelihoods:
        return {
            (start + slip.start, start + slip.end, slip.new): likelihood
            for start, end in word_spans(text, language)
            for slip, likelihood in allowed_slips(text[start:end], language, [self.name]).items()
        }

    def describe(self) -> str:
        return f"{self.name} as people do"


HUMAN_KINDS = tuple(HumanSlips(name) for name in KINDS)
