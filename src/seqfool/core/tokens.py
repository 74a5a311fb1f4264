"""An input as tokens, each with the place that it came from."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from seqfool.core.inputs import Input
from seqfool.core.replies import Span


class Place(NamedTuple):
    """Offsets into one of `Input.segments()`."""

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
    """None for a token that the tokeniser added."""
    extras: dict[str, list[int]] = field(default_factory=dict)

    @cached_property
    def _by_field(self) -> dict[str, _SegmentTokens]:
        """The tokens of the segment that holds each field."""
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
        """The token that holds an offset of a field, or else the last one before it."""
        numbers, starts, _ = self._by_field[name]
        place = self.input.offset(name, offset)
        return numbers[max(bisect_right(starts, place) - 1, 0)] if numbers else None

    def covering(self, name: str, start: int, end: int) -> Span:
        """The range of tokens that overlap a span of `input.seen(name)`.

        If none do, it is empty, but in place.
        """
        numbers, starts, ends = self._by_field[name]
        first, last = bisect_right(ends, start), bisect_left(starts, end)
        if first < last:
            return numbers[first], numbers[last - 1] + 1
        place = numbers[first - 1] + 1 if first else next(iter(numbers), len(self.ids))
        return place, place
