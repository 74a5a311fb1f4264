"""First guesses at each move's gain, from two backward passes.

One is at the text, and one with its most sensitive words faded out. A confident model is flat
around the text. With those words faded it is not, and its gradient there tells which tokens
would push furthest in their place. The lowest effort makes do with one, with every word
half faded.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from seqfool.attacks.methods.guided.belief import Floats
from seqfool.attacks.methods.guided.efforts import Effort
from seqfool.attacks.methods.guided.options import (
    Guess,
    Option,
    Region,
    best_options,
    regions_of,
    swap_penalty,
)
from seqfool.attacks.protocol import Search, Slope, Steps
from seqfool.attacks.shifts import Shifts, span_now
from seqfool.core.space import Candidate

FADED_WORDS = 4
FADE_OF_SENSITIVE, FADE_OF_OTHERS, FADE_OF_ALL = 0.7, 0.3, 0.5

# Fitted by maximum likelihood on DistilBERT and the first 200 rows of SST-2's development set.
BASE_GAIN = -0.1
WORD_WEIGHTS = np.array([0.17, 0.06, 0.39])
MOVE_WEIGHTS = np.array([0.03, 0.11, 0.11, 0.04, 0.04, 0.01])
WORD_FEATURE_SIZE = 3
"""About the size that standardised move features reach, so one variance suits both."""


def from_gradients(search: Search, base: Candidate, effort: Effort) -> Steps[list[Option]]:
    space, request = search.space, search.objective_gradient(base)
    slope: Slope = yield request._replace(fade=FADE_OF_ALL if effort.gradients == 1 else 0.0)
    is_text = torch.tensor([place is not None for place in slope.tokens.places])[:, None]
    gradient = slope.gradients[0] * is_text
    spans = [(region, _token_span(region, base, slope)) for region in regions_of(space, base)]
    spans.sort(key=lambda pair: -float(gradient[pair[1]].norm()))
    shifted = ((region, span, Shifts(region.slots, base, slope)) for region, span in spans)
    chosen = list(
        islice((word for word in shifted if word[2].has_legal(space, base)), effort.words)
    )
    if not chosen:
        return []

    centre = slope.lexicon.average_vector
    towards_centre, faded = slope.lexicon.towards_average(slope.tokens), gradient
    if effort.gradients > 1:
        fade = torch.full((len(gradient), 1), FADE_OF_OTHERS)
        for _, span, _ in chosen[:FADED_WORDS]:
            fade[span] = FADE_OF_SENSITIVE
        faded = (yield request._replace(offset=fade * towards_centre)).gradients[0] * is_text

    of_words = np.array(
        [
            [gradient[span].norm(), faded[span].norm(), (faded[span] * towards_centre[span]).sum()]
            for _, span, _ in chosen
        ],
        dtype=float,
    )
    of_words *= WORD_FEATURE_SIZE / (np.abs(of_words).max(axis=0) + 1e-30)
    options = []
    for (region, _, shifts), of_word in zip(chosen, of_words, strict=True):
        of_moves = _move_features(shifts, gradient, faded, centre)
        guesses = _guesses(shifts, of_word, of_moves, swap_penalty(search, base))
        options += best_options(space, base, region, guesses, effort.moves_a_word)
    return options


def _token_span(region: Region, base: Candidate, slope: Slope) -> slice:
    start, end = span_now(base, region.slots[0])[0], span_now(base, region.slots[-1])[0]
    first, last = slope.tokens.covering(region.field, start, max(end, start + 1))
    return slice(min(first, len(slope.tokens.ids) - 1), max(last, first + 1))


def _move_features(shifts: Shifts, gradient: Tensor, faded: Tensor, centre: Tensor) -> Floats:
    """Standardised within the word, since the estimates rank far better than they measure."""
    estimates = [
        shifts.along(gradient),
        shifts.along(faded),
        shifts.new_tokens_along(gradient.sum(dim=0), centre),
        shifts.new_tokens_along(faded.sum(dim=0), centre),
        shifts.covered(faded.norm(dim=1)),
        shifts.squared_lengths.sqrt(),
    ]
    features = torch.stack(estimates, dim=1).double().numpy()
    # The floor keeps rounding errors in a constant estimate from passing for differences.
    spread = features.std(axis=0) + 1e-4 * np.abs(features).max(axis=0) + 1e-30
    standardised: Floats = (features - features.mean(axis=0)) / spread
    return standardised


def _guesses(
    shifts: Shifts, of_word: Floats, of_moves: Floats, for_a_swap: float
) -> Iterator[Guess]:
    """Best first."""
    priors = BASE_GAIN + of_word @ WORD_WEIGHTS + of_moves @ MOVE_WEIGHTS
    priors -= for_a_swap * np.array([slot.kind == "swap" for slot in shifts.slots])
    features = np.hstack([np.tile(of_word, (len(of_moves), 1)), of_moves])
    for move in np.argsort(-priors, kind="stable").tolist():
        old, new = shifts.change(move)
        whole = (*old, None, *new)
        yield Guess(shifts.edit(move), new[0], new[-1], whole, features[move], priors[move])
