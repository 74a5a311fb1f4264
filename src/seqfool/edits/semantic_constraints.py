"""Constraints that ask another model whether an edited text is still natural."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from seqfool.core.edits import Candidate, Constraint
from seqfool.core.inputs import Input

if TYPE_CHECKING:
    from torch import Tensor


ORIGINALS_REMEMBERED = 256
"""More than the rows that are searched side by side."""


def _texts(candidates: Sequence[Candidate]) -> list[str]:
    return [candidate.input.joined() for candidate in candidates]


class MinSimilarity(Constraint):
    is_costly = True

    def __init__(self, embed: "Callable[[Sequence[str]], Tensor]", least: float) -> None:
        self.embed, self.least = embed, least
        self._vector_of = lru_cache(ORIGINALS_REMEMBERED)(lambda text: embed([text])[0])

    def allows(self, original: Input, candidates: Sequence[Candidate]) -> list[bool]:
        cosines = self.embed(_texts(candidates)) @ self._vector_of(original.joined())
        return [bool(is_near) for is_near in cosines >= self.least]

    def describe(self) -> str:
        return f"the text stays similar (--min-similarity {self.least:g})"


class MaxPerplexityRatio(Constraint):
    is_costly = True

    def __init__(self, perplexities: Callable[[Sequence[str]], list[float]], ratio: float) -> None:
        self.perplexities, self.ratio = perplexities, ratio
        self._perplexity_of = lru_cache(ORIGINALS_REMEMBERED)(lambda text: perplexities([text])[0])

    def allows(self, original: Input, candidates: Sequence[Candidate]) -> list[bool]:
        most = self.ratio * self._perplexity_of(original.joined())
        return [perplexity <= most for perplexity in self.perplexities(_texts(candidates))]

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
