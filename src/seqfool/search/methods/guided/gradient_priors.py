"""First guesses at each move's gain, from two backward passes.

A confident model is flat around the text, so its gradient there says little. The second pass is
made with the most sensitive words faded, that is, moved towards the average embedding. The
gradient there tells which tokens would push furthest in their place. The lowest effort makes one
pass, with every word half faded.

First guesses at each synonym's gain, from one backward pass with every word half faded.

The gradient at a word says how much the word matters, and a little about what should replace it.
The gradient summed over the whole text says more: it is the direction in which a word, wherever it
stands, speaks against the answer.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from seqfool.core.edits import Candidate
from seqfool.edits.space import EditSpace
from seqfool.search.embedding_deltas import EmbeddingDeltas
from seqfool.search.methods.guided.efforts import Effort
from seqfool.search.methods.guided.state import (
    Floats,
    Guess,
    Option,
    Region,
    best_options,
    regions_of,
    swap_penalty,
)
from seqfool.search.protocol import GradientResult, Requests, Search
from seqfool.search.sites import span_seen

FADED_WORDS = 4
FADE_OF_SENSITIVE, FADE_OF_OTHERS, FADE_OF_ALL = 0.7, 0.3, 0.5

# Fitted by maximum likelihood on DistilBERT and the first 200 rows of SST-2's development set.
BASE_GAIN = -0.1
WORD_WEIGHTS = np.array([0.17, 0.06, 0.39])
MOVE_WEIGHTS = np.array([0.03, 0.11, 0.11, 0.04, 0.04, 0.01])
WORD_FEATURE_SIZE = 3
"""About the size that standardised move features reach, so one variance suits both."""


def from_gradients(search: Search, base: Candidate, effort: Effort) -> Requests[list[Option]]:
    space, request = search.space, search.objective_gradient(base)
    gradient_result = yield from _first_gradient(search, base, effort)
    gradient = of_the_text(gradient_result)
    chosen = sensitive_words(space, base, gradient_result, effort.words)
    if not chosen:
        return []

    centre = gradient_result.model.average_vector
    towards_centre = gradient_result.model.towards_average(gradient_result.tokens)
    faded_gradient = gradient
    if effort.gradients > 1:
        fade = torch.full((len(gradient), 1), FADE_OF_OTHERS)
        for _, span, _ in chosen[:FADED_WORDS]:
            fade[span] = FADE_OF_SENSITIVE
        faded_gradient = of_the_text((yield request._replace(offset=fade * towards_centre)))

    features_by_word = np.array(
        [
            [
                gradient[span].norm(),
                faded_gradient[span].norm(),
                (faded_gradient[span] * towards_centre[span]).sum(),
            ]
            for _, span, _ in chosen
        ],
        dtype=float,
    )
    features_by_word *= WORD_FEATURE_SIZE / (np.abs(features_by_word).max(axis=0) + 1e-30)
    options = []
    for (region, _, deltas), word_features in zip(chosen, features_by_word, strict=True):
        move_features = _move_features(deltas, gradient, faded_gradient, centre)
        guesses = _priors(deltas, word_features, move_features, swap_penalty(search, base))
        options += best_options(space, base, region, guesses, effort.moves_a_word)
    return options


def _first_gradient(search: Search, base: Candidate, effort: Effort) -> Requests[GradientResult]:
    fade = FADE_OF_ALL if effort.gradients == 1 else 0.0
    known = {} if base.moves else search.clean_gradients
    if fade not in known:
        known[fade] = yield search.objective_gradient(base)._replace(fade=fade)
    return known[fade]


def of_the_text(gradient_result: GradientResult) -> Tensor:
    """The gradient [token, width], made zero at the tokens that were added around the text."""
    is_text = torch.tensor([place is not None for place in gradient_result.tokens.places])
    return gradient_result.gradients[0] * is_text[:, None]


def sensitive_words(
    space: EditSpace, base: Candidate, gradient_result: GradientResult, count: int
) -> list[tuple[Region, slice, EmbeddingDeltas]]:
    """The words of largest gradient that have a legal move, each with its tokens and its moves."""
    gradient = of_the_text(gradient_result)
    spans = [
        (region, _token_span(region, base, gradient_result, space.rules.unit))
        for region in regions_of(space, base)
    ]
    spans.sort(key=lambda pair: -float(gradient[pair[1]].norm()))
    with_deltas = (
        (region, span, EmbeddingDeltas(region.slots, base, gradient_result))
        for region, span in spans
    )
    return list(islice((word for word in with_deltas if word[2].has_legal(space, base)), count))


def _token_span(
    region: Region, base: Candidate, gradient_result: GradientResult, unit: str
) -> slice:
    start, end = span_seen(base, region.slots[0])[0], span_seen(base, region.slots[-1])[0]
    if unit == "word":
        end = max(span_seen(base, slot)[1] for slot in region.slots)
    first, last = gradient_result.tokens.covering(region.field, start, max(end, start + 1))
    return slice(min(first, len(gradient_result.tokens.ids) - 1), max(last, first + 1))


def _move_features(
    deltas: EmbeddingDeltas, gradient: Tensor, faded_gradient: Tensor, centre: Tensor
) -> Floats:
    """[move, feature], standardised within the word: the estimates rank well but scale badly."""
    approximate_scores = [
        deltas.along(gradient),
        deltas.along(faded_gradient),
        deltas.new_tokens_along(gradient.sum(dim=0), centre),
        deltas.new_tokens_along(faded_gradient.sum(dim=0), centre),
        deltas.covered(faded_gradient.norm(dim=1)),
        deltas.squared_lengths.sqrt(),
    ]
    return standardised(torch.stack(approximate_scores, dim=1).double().numpy())


def standardised(features: Floats) -> Floats:
    # The floor keeps rounding errors in a constant estimate from passing for differences.
    spread = features.std(axis=0) + 1e-4 * np.abs(features).max(axis=0) + 1e-30
    result: Floats = (features - features.mean(axis=0)) / spread
    return result


def _priors(
    deltas: EmbeddingDeltas, word_features: Floats, move_features: Floats, swap_cost: float
) -> Iterator[Guess]:
    """A guess for each move in one word, the best first."""
    priors = BASE_GAIN + word_features @ WORD_WEIGHTS + move_features @ MOVE_WEIGHTS
    priors -= swap_cost * np.array([slot.kind == "swap" for slot in deltas.slots])
    features = np.hstack([np.tile(word_features, (len(move_features), 1)), move_features])
    for move in np.argsort(-priors, kind="stable").tolist():
        yield prior_of(deltas, move, features[move], priors[move])


def prior_of(deltas: EmbeddingDeltas, move: int, features: Floats, prior: float) -> Guess:
    old, new = deltas.change(move)
    return Guess(deltas.edit(move), new[0], new[-1], (*old, None, *new), features, prior)


# Fitted by maximum likelihood on DistilBERT, the first 200 rows of SST-2's development set, and
# all their WordNet synonyms.
BASE_SYNONYM_GAIN = 0.41
WEIGHTS = np.array([0.07, 0.23, 0.16, 0.07, 0.09])


class WordPriors(NamedTuple):
    region: Region
    guesses: list[Guess]
    """The best first."""


def substitute_priors(search: Search, base: Candidate, words: int) -> Requests[list[WordPriors]]:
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
        WordPriors(region, _synonym_priors(deltas, own))
        for (region, _, deltas), own in zip(chosen, by_word, strict=True)
    ]


def _features(deltas: EmbeddingDeltas, gradient: Tensor, sensitivity: float) -> Floats:
    """[move, feature]"""
    old_tokens = deltas.covered(torch.ones(len(gradient)))
    against_the_answer = deltas.along(gradient.sum(dim=0).expand_as(gradient)) / old_tokens
    approximate_scores = [
        torch.full_like(old_tokens, sensitivity),
        deltas.along(gradient),
        against_the_answer,
        sensitivity * against_the_answer,
        sensitivity * deltas.squared_lengths / old_tokens,
    ]
    return torch.stack(approximate_scores, dim=1).double().numpy()


def _synonym_priors(deltas: EmbeddingDeltas, features: Floats) -> list[Guess]:
    priors = BASE_SYNONYM_GAIN + features @ WEIGHTS
    order = np.argsort(-priors, kind="stable").tolist()
    return [prior_of(deltas, move, features[move], priors[move]) for move in order]
