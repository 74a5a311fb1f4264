"""What all everyday variations share."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from seqfool.core.edit_kind import EditKind, Slot
from seqfool.core.graphemes import grapheme_positions
from seqfool.core.language import Language

Change = tuple[int, int, Iterable[str]]
"""A start, an end, and other ways to write what lies between."""
Style = Callable[[str, Sequence[str]], str]
"""A habit that runs through a whole text: from what stands and its other ways, to the one used."""


class Variation(EditKind):
    def __init__(
        self,
        name: str,
        description: str,
        changes: Callable[[str, Language], Iterable[Change]],
        *styles: Style,
    ) -> None:
        self.styles = styles
        self.name, self.description, self._changes = name, description, changes

    def slots(self, text: str, language: Language) -> Iterator[Slot]:
        """Those of its changes that alter the text and split no grapheme."""
        positions = grapheme_positions(text)
        for start, end, written in self._changes(text, language):
            others = [each for each in dict.fromkeys(written) if each != text[start:end]]
            if others and start in positions and end in positions:
                yield Slot(start, end, others, self.name, positions[start])

    def describe(self) -> str:
        return self.description
