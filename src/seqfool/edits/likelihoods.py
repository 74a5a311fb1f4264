"""How likely a person is to make each move of an edit space, where its kinds can say."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from random import Random

from seqfool.core.edit_kind import Slot
from seqfool.core.edits import Edit
from seqfool.core.inputs import Input
from seqfool.edits.rules import EditRules


class MoveLikelihoods:
    def __init__(
        self, original: Input, fields: Sequence[str], rules: EditRules, slots: Sequence[Slot]
    ) -> None:
        self._of_move = {
            Edit(field, *change): likelihood
            for field in fields
            for kind in rules.kinds
            for change, likelihood in kind.likelihoods(
                original.field(field), rules.language
            ).items()
            if likelihood > 0
        }
        self._slots = slots
        self.cover_every_move = bool(slots) and all(
            slot.edit(choice) in self._of_move
            for slot in slots
            for choice in range(len(slot.replacements))
        )

    def of(self, moves: Sequence[Edit]) -> float | None:
        """Their product, or None if one of the moves has no likelihood."""
        if not all(move in self._of_move for move in moves):
            return None
        return math.prod(self._of_move[move] for move in moves)

    @cached_property
    def _moves(self) -> list[Edit]:
        return [move for slot in self._slots for move in slot.edits()]

    @cached_property
    def _cumulative(self) -> list[float]:
        return list(accumulate(self._of_move[move] for move in self._moves))

    def draw(self, count: int, random: Random) -> list[Edit]:
        return random.choices(self._moves, cum_weights=self._cumulative, k=count)

    def shuffled(self, random: Random) -> list[Edit]:
        """Every move, in the order of draws without replacement."""
        return sorted(self._moves, key=lambda move: random.expovariate(self._of_move[move]))
