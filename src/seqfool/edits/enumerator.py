"""List the candidates of an edit space that a proof must try."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from decimal import Decimal
from functools import cached_property
from itertools import chain, combinations, combinations_with_replacement, product, starmap
from typing import NamedTuple

from seqfool.core.capabilities import Correcting, Coverage, Likeness
from seqfool.core.edits import Candidate, Constraint
from seqfool.core.errors import InputError
from seqfool.core.inputs import TEMPLATE_FIELD, Edit
from seqfool.edits.constraints import OnePerWord
from seqfool.edits.rewrite_space import has_rewrites
from seqfool.edits.space import EditSpace

MAX_EXHAUSTIVE = 10_000_000

_Groups = list[list[Edit]]
"""The typos of one word share a group if the model cannot tell them apart."""


class _Word(NamedTuple):
    field: str
    number: int
    alone: _Groups
    before_a_typo: _Groups
    after_a_typo: _Groups


class Enumerator:
    """A proof must try every candidate that no guard covers or, behind a corrector, one a group."""

    def __init__(
        self, space: EditSpace, correcting: Correcting | None, coverage: Coverage | None = None
    ) -> None:
        """Give `correcting` only if the goal does not read the text itself."""
        if has_rewrites(space.rules):  # A guard and a corrector vouch only for typos.
            correcting = coverage = None
        self._space, self._correcting, self._coverage = space, correcting, coverage
        self.has_skipped = False
        """If true, `at_distance` has left out a candidate that the guard's guarantee covers."""
        self._are_covered: dict[Edit, bool] = {}

    def is_covered(self, candidate: Candidate) -> bool:
        """Tell whether a guard guarantees that the candidate is flagged, or does not succeed."""
        if self._coverage is None:
            return False
        if len(candidate.edits) == 1 == self._coverage.typos:
            return self._is_one_typo(candidate.edits[0])
        return self._coverage.covers(candidate.input, self._coverage.typos)

    def _is_one_typo(self, edit: Edit) -> bool:
        if edit not in self._are_covered:
            assert self._coverage
            self._are_covered[edit] = self._coverage.covers(self._space.original.edited([edit]), 1)
        return self._are_covered[edit]

    def size(self, distance: int) -> int:
        """Return an upper bound on the strings that a proof of up to `distance` edits tries."""
        space = self._space
        if distance == 2 and self._words is not None:
            return space.size(1) + sum(len(a) * len(b) for a, b in self._pairs_of_words())
        if self._coverage is None or distance > self._coverage.typos:
            return space.size(distance)
        singles = sum(not self.is_covered(each) for each in space.at_distance(1))
        pairs = self._open_pairs() if distance == 2 else ()
        return singles + sum(len(a) * len(b) for a, b in pairs)

    def require_feasible(self, distance: int, budget: float) -> None:
        """Refuse a search of up to `distance` edits that would never end."""
        size = min(self._space.size(distance), budget)
        if size > MAX_EXHAUSTIVE:
            size = self.size(distance)
        if size > MAX_EXHAUSTIVE:
            raise InputError(
                f"An exhaustive search of {distance} edit(s) would try up to {Decimal(size):.2g} "
                f"strings, and the limit is {MAX_EXHAUSTIVE:,}. {self._remedy(distance)}"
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
        """Yield the candidates of exactly `distance` moves that a proof must try."""
        candidates = self._space.at_distance(distance)
        if distance == 2 and self._coverage and self._coverage.typos == 2:
            pairs = chain.from_iterable(starmap(product, self._open_pairs()))
            candidates = filter(None, map(self._space.build, pairs))
        elif distance == 2 and self._words is not None:
            candidates = self._one_of_each_group()
        for candidate in candidates:
            if self.is_covered(candidate):
                self.has_skipped = True
            else:
                yield candidate

    def _open_pairs(self) -> Iterator[tuple[list[Edit], list[Edit]]]:
        """Yield the moves of every two slots, but for covered typos that white space parts."""
        slots = [
            (slot, moves, typos, [move for move in moves if move not in typos])
            for slot in self._space.slots
            for moves in [slot.edits()]
            for typos in [list(filter(self._is_one_typo, moves))]
        ]
        for one, other in combinations_with_replacement(slots, 2):
            (first, firsts, typos, rest), (second, seconds, _, other_rest) = one, other
            between = self._space.original.field(first.field)[first.end : second.start]
            if first.field != second.field or any(map(str.isspace, between)):
                yield rest, seconds
                yield typos, other_rest
            elif first.end <= second.start:
                yield firsts, seconds

    def _one_of_each_group(self) -> Iterator[Candidate]:
        for firsts, seconds in self._pairs_of_words():
            for first, second in product(firsts, seconds):
                legal = filter(None, map(self._space.build, product(first, second)))
                if candidate := next(legal, None):
                    yield candidate

    def _pairs_of_words(self) -> Iterator[tuple[_Groups, _Groups]]:
        for first, second in combinations(self._words or (), 2):
            if (first.field, first.number + 1) == (second.field, second.number):
                yield first.before_a_typo, second.after_a_typo
            else:
                yield first.alone, second.alone

    @cached_property
    def _words(self) -> list[_Word] | None:
        """Return the words in order, or None unless any two edits are typos of different words."""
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


def _grouped(moves: Iterable[Edit], keys: Iterable[Hashable]) -> _Groups:
    groups: dict[Hashable, list[Edit]] = defaultdict(list)
    for move, key in zip(moves, keys, strict=True):
        groups[key].append(move)
    return list(groups.values())
