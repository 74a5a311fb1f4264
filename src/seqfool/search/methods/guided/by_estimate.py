"""Better guesses, from the model's own estimates of the most promising moves."""

import numpy as np

from seqfool.core.edit_kind import Candidate
from seqfool.search.methods.guided.belief import OF_TYPOS, Belief, squashed
from seqfool.search.methods.guided.efforts import Effort
from seqfool.search.methods.guided.options import Option
from seqfool.search.protocol import Estimate, Requests, Search

SCALES_IN_THE_BEST_GAIN = 8
CLEAR_SUCCESS = 1.0
"""An estimate above this is nearly always borne out, so no more are needed."""


def from_estimates(
    search: Search,
    base: Candidate,
    objective: float,
    options: list[Option],
    effort: Effort,
    scale: float,
) -> Requests[list[Option]]:
    """The options that were estimated, each with its gain over `objective` as its prior.

    They are chosen as real queries are, in rounds, so that the later ones go to the best words.
    """
    belief, own_scale = Belief(OF_TYPOS), 0.0
    moves = belief.moves_of(base, options)
    gains: dict[int, float] = {}
    for _ in range(effort.estimate_rounds):
        if not (untried := [row for row in range(len(options)) if row not in gains]):
            break
        picks = belief.choose(moves, untried, effort.estimates_a_round, effort.optimism)
        rows = [row for row, _, _ in picks]
        candidates = filter(None, (search.space.build(options[row].moves) for row in rows))
        objectives = yield Estimate(base.input, [each.input for each in candidates])
        if objectives is None:
            return options
        found = [each - objective for each in objectives]
        gains.update(zip(rows, found, strict=True))
        if max(objectives) > CLEAR_SUCCESS:
            break
        # Where a model is sure, every gain is tiny, and the differences still tell.
        own_scale = own_scale or min(max(*found, 0.01 * scale) / SCALES_IN_THE_BEST_GAIN, scale)
        belief.observe(moves[rows], np.array([squashed(gain, own_scale) for gain in found]))
    return [
        options[row]._replace(prior=squashed(gain, scale), features=0 * options[row].features)
        for row, gain in gains.items()
    ]
