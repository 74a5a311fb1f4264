"""Better guesses, from the model's own estimates of the most promising moves."""

import numpy as np

from seqfool.core.edit_kind import Candidate
from seqfool.search.methods.guided.belief import OF_TYPOS, Belief, squashed
from seqfool.search.methods.guided.efforts import Effort
from seqfool.search.methods.guided.options import Option
from seqfool.search.protocol import Estimate, Requests, Search

SCALES_IN_THE_BEST_GAIN = 8
LIKELY_SUCCESS = -0.3
"""Success is above zero, and an estimate mostly falls short of the truth."""


class Estimator:
    """Estimates of the moves on top of `base`, whose objective is `objective`.

    They are chosen as real queries are, in rounds, so that the later ones go to the best words.
    """

    def __init__(
        self, search: Search, base: Candidate, objective: float, options: list[Option], scale: float
    ) -> None:
        self._search, self._base, self._objective = search, base, objective
        self._options, self._scale, self._own_scale = options, scale, 0.0
        self._belief = Belief(OF_TYPOS)
        self._moves = self._belief.moves_of(base, options)
        self.untried = list(range(len(options)))
        self.gains: list[float] = []
        """Of each option that `next_round` has given, in the same order."""

    def next_round(self, effort: Effort) -> Requests[list[Option]]:
        """More options, each with its estimated gain as its prior. If the model fails, the rest."""
        count, options = effort.estimates_a_round, self._options
        picks = self._belief.choose(self._moves, self.untried, count, effort.optimism)
        rows = [row for row, _, _ in picks]
        candidates = filter(None, (self._search.space.build(options[row].moves) for row in rows))
        objectives = yield Estimate(self._base.input, [each.input for each in candidates])
        if objectives is None:
            rest, self.untried = [options[row] for row in self.untried], []
            return rest
        self.untried = [row for row in self.untried if row not in rows]
        gains = [each - self._objective for each in objectives]
        self.gains += gains
        # Where a model is sure, every gain is tiny, and the differences still tell.
        largest = max(*gains, 0.01 * self._scale)
        self._own_scale = self._own_scale or min(largest / SCALES_IN_THE_BEST_GAIN, self._scale)
        seen = np.array([squashed(gain, self._own_scale) for gain in gains])
        self._belief.observe(self._moves[rows], seen)
        return [
            option._replace(prior=squashed(gain, self._scale), features=0 * option.features)
            for option, gain in zip(map(options.__getitem__, rows), gains, strict=True)
        ]

    def worth_trying(self, effort: Effort) -> list[int]:
        """Before the next round. Indices into `gains`."""
        ranked = sorted(range(len(self.gains)), key=lambda row: -self.gains[row])
        needed = LIKELY_SUCCESS - self._objective
        likely = [row for row in ranked[: effort.round_size] if self.gains[row] > needed]
        return ranked[: effort.best_tried] or likely
