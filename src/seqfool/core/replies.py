"""A model gives back replies, ratings of an answer that it is forced to give, and tokens.

An answer is written in *steps*: a label, a token, a word's tag or a document. A step's *margin* is
the logit of its choice less the best other logit.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from seqfool.core.arrays import Array, is_tensor, logsumexp, softplus, to_numpy
from seqfool.core.inputs import Input
from seqfool.core.result import Likely, Suspect

if TYPE_CHECKING:
    from torch import Tensor


CERTAIN = 1e4
"""A step that cannot go otherwise, such as padding, has this margin."""


class Ratings(NamedTuple):
    """Ratings are NumPy arrays of shape [row, step]. Only `differentiable` gives tensors."""

    log_probs: Array
    margins: Array
    """A margin is above zero where the forced choice is the likeliest."""

    @classmethod
    def of(cls, logits: Array, choices: Array) -> "Ratings":
        """Rate the forced choices [...] by the logits [..., choice]."""
        if is_tensor(logits):
            # Logits over a whole vocabulary are too many to copy from their device.
            return cls(*map(to_numpy, cls.differentiable(logits, choices)))
        index = np.broadcast_to(choices, logits.shape[:-1])[..., None]
        forced, others = np.take_along_axis(logits, index, -1)[..., 0], logits.copy()
        np.put_along_axis(others, index, -np.inf, -1)
        with np.errstate(all="ignore"):
            margins = (forced - others.max(axis=-1)).clip(-CERTAIN, CERTAIN)
            return cls(-softplus(logsumexp(others) - forced), margins)

    @classmethod
    def differentiable(cls, logits: "Tensor", choices: Array) -> "Ratings":
        """Rate the forced choices as `of` does, but keep gradients, in tensors on the CPU."""
        import torch

        index = torch.as_tensor(choices, device=logits.device).expand(logits.shape[:-1])[..., None]
        forced = logits.gather(-1, index)[..., 0]
        others = logits.scatter(-1, index, -torch.inf)
        # Through the odds, so that a probability within rounding of 1 keeps its gradient.
        log_probs = -torch.nn.functional.softplus(others.logsumexp(-1) - forced)
        return cls(log_probs.cpu(), (forced - others.amax(-1)).clamp(-CERTAIN, CERTAIN).cpu())

    @classmethod
    def of_margins(cls, margins: Array) -> "Ratings":
        """Rate steps that have two choices each."""
        return cls(-softplus(-margins), margins)

    @classmethod
    def join(cls, rows: Sequence["Ratings"]) -> "Ratings":
        """Stack one-dimensional rows of any lengths."""
        log_probs, margins = zip(*rows, strict=True)
        if len(set(map(len, margins))) == 1:
            return cls(np.array(log_probs), np.array(margins))
        return cls(padded(log_probs, 0), padded(margins, CERTAIN))

    def split(self, lengths: Sequence[int]) -> list["Ratings"]:
        """Cut one-dimensional ratings into rows."""
        spans = pairwise(accumulate(lengths, initial=0))
        return [Ratings(self.log_probs[start:end], self.margins[start:end]) for start, end in spans]

    def soft_margin(self) -> Array:
        """Return a smooth minimum of each row's margins."""
        return self.margins.sum(-1) if self.margins.shape[-1] == 1 else -logsumexp(-self.margins)


def padded(rows: Sequence[Array], value: float) -> Array:
    """Stack one-dimensional rows, padded on the right to the longest of them."""
    table = np.full((len(rows), max(map(len, rows))), value, rows[0].dtype)
    for number, row in enumerate(rows):
        table[number, : len(row)] = row
    return table


Span = tuple[int, int]
TOP = 10
"""A reply lists this many of the likeliest answers."""


@dataclass(frozen=True)
class Answer:
    """An answer is an output with the token of each step that writes it. A label is one step."""

    text: str
    tokens: tuple[int, ...]
    spans: tuple[Span, ...] = ()
    """In a sequence, each step writes one of these parts of `text`."""


@dataclass(frozen=True)
class Reply:
    """A reply is a model's ordinary prediction."""

    answer: Answer
    top: list[Likely] | None = None
    ratings: Ratings | None = None
    """The answer's own ratings are kept, if the pass that made it gave them at no cost."""
    value: Any = None
    """The answer is kept as the model gave it, if that is no string."""
    suspect: Suspect | None = field(default=None, kw_only=True)
    """A guard has flagged the answer because of this word."""

    @property
    def flagged(self) -> bool:
        return self.suspect is not None

    @property
    def output(self) -> str:
        return self.answer.text


class Place(NamedTuple):
    """These offsets point into one of `Input.segments()`."""

    segment: int
    start: int
    end: int


class _SegmentTokens(NamedTuple):
    numbers: list[int]
    starts: list[int]
    ends: list[int]


@dataclass(frozen=True)
class Tokens:
    input: Input
    ids: list[int]
    places: list[Place | None]
    """A token that the tokeniser added has no place."""
    extras: dict[str, list[int]] = field(default_factory=dict)

    @cached_property
    def _by_field(self) -> dict[str, _SegmentTokens]:
        """Return the tokens of the segment that holds each field."""
        found = {}
        for name in self.input.fields:
            segment = self.input.segment_of(name)
            own = {n: p for n, p in enumerate(self.places) if p and p.segment == segment}
            found[name] = _SegmentTokens(
                list(own),
                [place.start for place in own.values()],
                [place.end for place in own.values()],
            )
        return found

    def at(self, name: str, offset: int) -> int | None:
        """Return the token that holds an offset of a field, or else the last one before it."""
        numbers, starts, _ = self._by_field[name]
        place = self.input.offset(name, offset)
        return numbers[max(bisect_right(starts, place) - 1, 0)] if numbers else None

    def covering(self, name: str, start: int, end: int) -> Span:
        """Return the range of tokens that overlap a span of `input.seen(name)`.

        If none do, the range is empty, and lies where the span does.
        """
        numbers, starts, ends = self._by_field[name]
        first, last = bisect_right(ends, start), bisect_left(starts, end)
        if first < last:
            return numbers[first], numbers[last - 1] + 1
        place = numbers[first - 1] + 1 if first else next(iter(numbers), len(self.ids))
        return place, place
