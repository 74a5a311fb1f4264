"""Give a defended model the bare one's gradients, with offsets mapped back to the raw text."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from rapidfuzz.distance import Levenshtein

from seqfool.core.capabilities import Gradients
from seqfool.core.inputs import Input
from seqfool.core.replies import Answer, Place, Tokens

if TYPE_CHECKING:
    from torch import Tensor


def raw_offsets(raw: str, changed: str) -> Callable[[int], int]:
    """Return a map from an offset in what a defence made of a text to the same place in `raw`."""
    offsets = [len(raw)] * (len(changed) + 1)
    for block in Levenshtein.opcodes(raw, changed):
        for at in range(block.dest_start, block.dest_end):
            offsets[at] = min(block.src_start + at - block.dest_start, block.src_end)
    offsets[0] = 0
    return offsets.__getitem__


class SurrogateGradients(Gradients):
    """These gradients only rank edits. The defended model decides every success."""

    def __init__(self, bare: Gradients, hints: Sequence[Callable[[str], str]]) -> None:
        """`hints` are the cheap parts of the defences, in the order that text passes them."""
        self._bare, self._hints = bare, hints

    def _hinted(self, text: str) -> str:
        for hint in self._hints:
            text = hint(text)
        return text

    def _hinted_field(self, text: str) -> str:
        hinted = self._hinted(text)
        return hinted if hinted.strip() else text

    def tokenise(self, strings: Input) -> Tokens:
        read = strings.mapped(self._hinted_field)
        tokens = self._bare.tokenise(read)
        back = list(map(raw_offsets, strings.segments(), read.segments()))
        places = [
            at and Place(at.segment, back[at.segment](at.start), back[at.segment](at.end))
            for at in tokens.places
        ]
        return replace(tokens, input=strings, places=places)

    def pieces(self, fragments: Sequence[str]) -> list[Sequence[int]]:
        return self._bare.pieces([self._hinted(fragment) for fragment in fragments])

    def vectors(self, ids: Sequence[int]) -> "Tensor":
        return self._bare.vectors(ids)

    def forced_logits(self, tokens: Tokens, vectors: "Tensor", answer: Answer) -> "Tensor":
        return self._bare.forced_logits(tokens, vectors, answer)

    @property
    def average_vector(self) -> "Tensor":
        return self._bare.average_vector
