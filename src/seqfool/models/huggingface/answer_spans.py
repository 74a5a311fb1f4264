"""From logits to answers, as the question-answering pipeline of transformers does."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from seqfool.core.ratings import CERTAIN
from seqfool.core.replies import Span
from seqfool.core.tokens import Tokens
from seqfool.models.huggingface.windows import Window
from seqfool.tasks.following import overlap

PASSAGE = 1
"""The segment that holds it."""


class ScoredSpan(NamedTuple):
    span: Span
    log_prob: Tensor


class PassageWindow:
    """The scores that one window gives to the spans of its part of the passage."""

    def __init__(
        self, tokens: Tokens, window: Window, null_token: int | None, by_words: bool
    ) -> None:
        """A model points at `null_token` to say that there is no answer."""
        places = {at: tokens.places[number] for at, number in enumerate(window.numbers)}
        own = {at: place for at, place in places.items() if place and place.segment == PASSAGE}
        self.positions = list(own)
        self._spans = [(place.start, place.end) for place in own.values()]
        words = [tokens.extras["words"][window.numbers[at]] for at in own]
        self._edges = _whole_words(self._spans, words) if by_words else self._spans
        nulls = [at for at, n in enumerate(window.numbers) if tokens.ids[n] == null_token]
        self.null_position = nulls[0] if nulls else 0
        is_barred = torch.ones(len(places), dtype=torch.bool)
        is_barred[self.positions + nulls] = False
        log_probs = window.logits.masked_fill(is_barred, -CERTAIN).log_softmax(dim=1)
        self.null = log_probs[:, self.null_position].sum()
        self._starts, self._ends = log_probs[0, self.positions], log_probs[1, self.positions]

    def best(self, count: int, longest: int) -> Iterator[ScoredSpan]:
        """The likeliest spans of at most `longest` tokens."""
        size = len(self.positions)
        is_allowed = torch.ones(size, size, dtype=torch.bool).triu().tril(longest - 1)
        firsts, lasts = is_allowed.nonzero(as_tuple=True)
        scores, top = (self._starts[firsts] + self._ends[lasts]).topk(min(count, len(firsts)))
        for first, last, score in zip(
            firsts[top].tolist(), lasts[top].tolist(), scores, strict=True
        ):
            yield ScoredSpan((self._edges[first][0], self._edges[last][1]), score)

    def tokens_of(self, span: Span) -> tuple[int, int] | None:
        """The first and last of `positions` in a span, if the window holds all of it."""
        own = [at for at, each in enumerate(self._spans) if overlap(each, span)]
        if not own or span[0] < self._spans[0][0] or span[1] > self._spans[-1][1]:
            return None
        return own[0], own[-1]

    def log_prob(self, first: int, last: int) -> Tensor:
        return self._starts[first] + self._ends[last]


def _whole_words(spans: list[Span], words: list[int]) -> list[Span]:
    """For each token, the span of its word."""
    edges: dict[int, Span] = {}
    for word, (start, end) in zip(words, spans, strict=True):
        edges[word] = (edges[word][0] if word in edges else start, end)
    return [edges[word] for word in words]


def ranked_answers(passage: str, spans: Iterable[ScoredSpan]) -> list[tuple[Span, float]]:
    """The likeliest first. Spans with the same words, in any case, add up at the first's place."""
    found: dict[str, tuple[Span, float]] = {}
    for span, log_prob in spans:
        words = passage[span[0] : span[1]].lower()
        first, total = found.get(words, (span, 0.0))
        found[words] = first, total + math.exp(log_prob)
    return sorted(found.values(), key=lambda each: -each[1])
