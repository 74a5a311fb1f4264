"""First guesses at each synonym's gain, from one backward pass with every word half faded.

The gradient at a word says how much the word matters, and a little about what should replace it.
The gradient summed over the whole text says more: it is the direction in which a word, wherever it
stands, speaks against the answer.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from seqfool.core.edit_kind import Candidate
from seqfool.search.embedding_deltas import EmbeddingDeltas
from seqfool.search.methods.guided.belief import Floats
from seqfool.search.methods.guided.by_gradient import (
    FADE_OF_ALL,
    guess_of,
    of_the_text,
    sensitive_words,
    standardised,
)
from seqfool.search.methods.guided.options import Guess, Region
from seqfool.search.protocol import GradientResult, Requests, Search

# Fitted by maximum likelihood on DistilBERT, the first 200 rows of SST-2's development set, and
# all their WordNet synonyms.
BASE_GAIN = 0.41
WEIGHTS = np.array([0.07, 0.23, 0.16, 0.07, 0.09])


class WordGuesses(NamedTuple):
    region: Region
    guesses: list[Guess]
    """The best first."""


def guess_substitutes(search: Search, base: Candidate, words: int) -> Requests[list[WordGuesses]]:
    """For the `words` most sensitive words that `base` leaves open."""
    result: GradientResult = yield search.objective_gradient(base)._replace(fade=FADE_OF_ALL)
    gradient, chosen = of_the_text(result), sensitive_words(search.space, base, result, words)
    if not chosen:
        return []
    features = [
        _features(deltas, gradient, float(gradient[span].norm())) for _, span, deltas in chosen
    ]
    ends = np.cumsum([len(each) for each in features])
    by_word = np.split(standardised(np.vstack(features)), ends[:-1])
    return [
        WordGuesses(region, _guesses(deltas, own))
        for (region, _, deltas), own in zip(chosen, by_word, strict=True)
    ]


def _features(deltas: EmbeddingDeltas, gradient: Tensor, sensitivity: float) -> Floats:
    """[move, feature]"""
    old_tokens = deltas.covered(torch.ones(len(gradient)))
    against_the_answer = deltas.along(gradient.sum(dim=0).expand_as(gradient)) / old_tokens
    estimates = [
        torch.full_like(old_tokens, sensitivity),
        deltas.along(gradient),
        against_the_answer,
        sensitivity * against_the_answer,
        sensitivity * deltas.squared_lengths / old_tokens,
    ]
    return torch.stack(estimates, dim=1).double().numpy()


def _guesses(deltas: EmbeddingDeltas, features: Floats) -> list[Guess]:
    priors = BASE_GAIN + features @ WEIGHTS
    order = np.argsort(-priors, kind="stable").tolist()
    return [guess_of(deltas, move, features[move], priors[move]) for move in order]
