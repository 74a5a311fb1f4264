"""What the guided search knows of the next edit after some others."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field

from seqfool.core.edit_kind import Candidate
from seqfool.core.edits import Edit
from seqfool.search.methods.guided.belief import Moves
from seqfool.search.methods.guided.by_estimate import Estimator
from seqfool.search.methods.guided.efforts import Effort
from seqfool.search.methods.guided.options import Option

WAY_LEFT = 0.7
"""An edit is promising if it leaves less than this share of the way to success."""

Scored = tuple[float, tuple[Edit, ...]]
"""The objective that some moves reached together."""


@dataclass
class Node:
    """A candidate, and the search for one more edit on top of it."""

    base: Candidate
    objective: float
    effort: Effort
    options: list[Option]
    moves: Moves
    """The options as the Gaussian process sees them, in the same order."""
    untried: list[int]
    """Indices into `options`."""
    scored: list[Scored] = field(default_factory=list)
    estimator: Estimator | None = None
    """While it is set, the options are yet to come from it."""

    def add(self, options: list[Option], moves: Moves) -> None:
        self.untried += range(len(self.options), len(self.options) + len(options))
        self.moves = self.moves + moves if self.options else moves
        self.options += options

    def best_of_each_word(self) -> list[tuple[Edit, ...]]:
        """Of what was scored, the best first."""
        word_of = {option.moves: option.traits[0] for option in self.options}
        best: dict[Hashable, tuple[Edit, ...]] = {}
        for _, moves in sorted(self.scored, key=lambda pair: -pair[0]):
            best.setdefault(word_of[moves], moves)
        return list(best.values())

    def added(self, moves: tuple[Edit, ...]) -> list[Edit]:
        return list(Counter(moves) - Counter(self.base.moves))

    def is_promising(self) -> bool:
        return any(found > WAY_LEFT * self.objective for found, _ in self.scored)
