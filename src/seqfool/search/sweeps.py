"""What a proof must try: every candidate or, behind a corrector, one of each kind."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from decimal import Decimal
from functools import cached_property
from itertools import combinations, product
from typing import NamedTuple

from seqfool.core.capabilities import Correcting, Likeness
from seqfool.core.edits import Candidate, Constraint
from seqfool.core.errors import InputError
from seqfool.core.inputs import TEMPLATE_FIELD, Edit
from seqfool.edits.constraints import OnePerWord
from seqfool.edits.space import EditSpace

MAX_SWEEP = 10_000_000

Groups = list[list[Edit]]
"""The typos of one word, with those that the model cannot tell apart together."""


class _Word(NamedTuple):
    field: str
    number: int
    alone: Groups
    before_a_typo: Groups
    after_a_typo: Groups


class Sweeps:
    def __init__(self, space: EditSpace, correcting: Correcting | None) -> None:
        """Give `mending` only if the goal does not read the text itself."""
        self._space, self._correcting = space, correcting

    def require(self, distance: int, budget: float) -> None:
        """Refuse a search of up to `distance` edits that would never end."""
        size = min(self._space.size(distance), budget)
        if size > MAX_SWEEP and distance == 2 and self._words is not None:
            size = self._space.size(1) + sum(len(a) * len(b) for a, b in self._pairs_of_words())
        if size > MAX_SWEEP:
            raise InputError(
                f"An exhaustive search of {distance} edit(s) would try up to {Decimal(size):.2g} "
                f"strings, and the limit is {MAX_SWEEP:,}. {self._remedy(distance)}"
            )

    def _remedy(self, distance: int) -> str:
        if self._correcting and distance == 2 and self._words is None:
            return (
                "Lower --max-edits or --radius. Two typos take far fewer strings with --non-word "
                "and --one-per-word, if no edit puts in a space, the text has no backtick and no "
                "script without spaces, and you give no constraint of your own."
            )
        return "Lower --max-edits, or give --position, --neighbours or --max-queries."

    def at_distance(self, distance: int) -> Iterator[Candidate]:
        if distance != 2 or self._words is None:
            yield from self._space.at_distance(distance)
            return
        for firsts, seconds in self._pairs_of_words():
            for first, second in product(firsts, seconds):
                legal = filter(None, map(self._space.build, product(first, second)))
                if candidate := next(legal, None):
                    yield candidate

    def _pairs_of_words(self) -> Iterator[tuple[Groups, Groups]]:
        for first, second in combinations(self._words or (), 2):
            if (first.field, first.number + 1) == (second.field, second.number):
                yield first.before_a_typo, second.after_a_typo
            else:
                yield first.alone, second.alone

    @cached_property
    def _words(self) -> list[_Word] | None:
        """In reading order. None if some pair of edits may not be two typos of different words."""
        space, constraints = self._space, self._space.rules.constraints
        if (
            self._correcting is None
            or TEMPLATE_FIELD in space.fields
            or not any(isinstance(each, OnePerWord) for each in constraints)
            # One of these may allow a pair of edits, and refuse each alone.
            or any(isinstance(each, Constraint) for each in constraints)
        ):
            return None
        starts = {
            name: [word.run_start for word in space.rules.language.words(text)]
            for name, text in space.original.fields.items()
        }
        by_word: dict[tuple[str, int], dict[Edit, Likeness]] = defaultdict(dict)
        for candidate in space.at_distance(1):
            (move,) = candidate.moves
            likeness = self._correcting.likeness(space.original.field(move.field), move)
            if likeness is None:
                return None
            by_word[move.field, bisect_right(starts[move.field], move.start)][move] = likeness
        return [
            _Word(*place, *(_grouped(typos, keys) for keys in zip(*typos.values(), strict=True)))
            for place, typos in by_word.items()
        ]


def _grouped(moves: Iterable[Edit], keys: Iterable[Hashable]) -> Groups:
    groups: dict[Hashable, list[Edit]] = defaultdict(list)
    for move, key in zip(moves, keys, strict=True):
        groups[key].append(move)
    return list(groups.values())
