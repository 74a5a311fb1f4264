"""These priors come from the gradients of the objective.

A confident model is flat around the text, so its gradient there says little. So words are first
faded, that is, moved towards the average embedding. The gradient there tells which tokens would
push furthest in their place.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from seqfool.core.edits import Candidate
from seqfool.edits.space import EditSpace
from seqfool.search.gradients import EmbeddingDeltas, GradientResult, span_seen
from seqfool.search.methods.guided.efforts import Effort
from seqfool.search.methods.guided.priors import (
    Floats,
    MovePrior,
    Region,
    WordPriors,
    regions_of,
    swap_penalty,
)
from seqfool.search.protocol import Requests, Search

FADED_WORDS = 4
FADE_OF_SENSITIVE, FADE_OF_OTHERS, FADE_OF_ALL = 0.7, 0.3, 0.5

# Fitted by maximum likelihood on DistilBERT and the first 200 rows of SST-2's development set.
BASE_GAIN = -0.1
WORD_WEIGHTS = np.array([0.17, 0.06, 0.39])
MOVE_WEIGHTS = np.array([0.03, 0.11, 0.11, 0.04, 0.04, 0.01])
BASE_SYNONYM_GAIN = 0.41
SYNONYM_WEIGHTS = np.array([0.07, 0.23, 0.16, 0.07, 0.09])
WORD_FEATURE_SIZE = 3
"""Standardised move features reach about this size, so one variance suits both."""


def typo_priors(search: Search, base: Candidate, effort: Effort) -> Requests[list[WordPriors]]:
    """Find the sensitive words by one pass, and fade them for a second. Or fade all for one."""
    request, fade = search.objective_gradient(base), FADE_OF_ALL if effort.gradients == 1 else 0.0
    known = {} if base.moves else search.clean_gradients
    if fade not in known:
        known[fade] = yield request._replace(fade=fade)
    result = known[fade]
    if not (words := sensitive_words(search.space, base, result, effort.words)):
        return []
    gradient = faded = _at_the_text(result)
    centre, to_centre = result.model.average_vector, result.model.towards_average(result.tokens)
    if effort.gradients > 1:
        fades = torch.full((len(gradient), 1), FADE_OF_OTHERS)
        for _, span, _ in words[:FADED_WORDS]:
            fades[span] = FADE_OF_SENSITIVE
        faded = _at_the_text((yield request._replace(offset=fades * to_centre)))

    of_words = np.array(
        [
            [gradient[span].norm(), faded[span].norm(), (faded[span] * to_centre[span]).sum()]
            for _, span, _ in words
        ],
        dtype=float,
    )
    of_words *= WORD_FEATURE_SIZE / (np.abs(of_words).max(axis=0) + 1e-30)
    found: list[WordPriors] = []
    for (region, _, deltas), of_word in zip(words, of_words, strict=True):
        columns = [
            deltas.along(gradient),
            deltas.along(faded),
            deltas.new_tokens_along(gradient.sum(dim=0), centre),
            deltas.new_tokens_along(faded.sum(dim=0), centre),
            deltas.covered(faded.norm(dim=1)),
            deltas.squared_lengths.sqrt(),
        ]
        # These rank a word's moves well but scale badly, so they are standardised within it.
        of_moves = _standardised(torch.stack(columns, dim=1))
        priors = BASE_GAIN + of_word @ WORD_WEIGHTS + of_moves @ MOVE_WEIGHTS
        priors -= swap_penalty(search, base) * np.array([s.kind == "swap" for s in deltas.slots])
        features = np.hstack([np.tile(of_word, (len(of_moves), 1)), of_moves])
        found.append((region, _best_first(deltas, features, priors)))
    return found


def synonym_priors(search: Search, base: Candidate, effort: Effort) -> Requests[list[WordPriors]]:
    """Make one pass with every word half faded, and weigh the moves of all words together.

    The gradient summed over the whole text says most about a substitute: it is the direction in
    which a word, wherever it stands, speaks against the answer.
    """
    result = yield search.objective_gradient(base)._replace(fade=FADE_OF_ALL)
    if not (words := sensitive_words(search.space, base, result, effort.words)):
        return []
    gradient, tables = _at_the_text(result), []
    for _, span, deltas in words:
        norm, old_tokens = float(gradient[span].norm()), deltas.covered(torch.ones(len(gradient)))
        against_the_answer = deltas.along(gradient.sum(dim=0).expand_as(gradient)) / old_tokens
        columns = [
            torch.full_like(old_tokens, norm),
            deltas.along(gradient),
            against_the_answer,
            norm * against_the_answer,
            norm * deltas.squared_lengths / old_tokens,
        ]
        tables.append(torch.stack(columns, dim=1))
    by_word = np.split(_standardised(torch.cat(tables)), np.cumsum(list(map(len, tables)))[:-1])
    return [
        (region, list(_best_first(deltas, own, BASE_SYNONYM_GAIN + own @ SYNONYM_WEIGHTS)))
        for (region, _, deltas), own in zip(words, by_word, strict=True)
    ]


def sensitive_words(
    space: EditSpace, base: Candidate, result: GradientResult, count: int
) -> list[tuple[Region, slice, EmbeddingDeltas]]:
    """Return the words of largest gradient that have a legal move, with their tokens and moves."""

    def tokens_of(region: Region) -> slice:
        start, end = span_seen(base, region.slots[0])[0], span_seen(base, region.slots[-1])[0]
        if space.rules.unit == "word":
            end = max(span_seen(base, slot)[1] for slot in region.slots)
        first, last = result.tokens.covering(region.field, start, max(end, start + 1))
        return slice(min(first, len(result.tokens.ids) - 1), max(last, first + 1))

    gradient = _at_the_text(result)
    spans = [(region, tokens_of(region)) for region in regions_of(space, base)]
    spans.sort(key=lambda pair: -float(gradient[pair[1]].norm()))
    words = ((region, span, result.deltas(region.slots, base)) for region, span in spans)
    return list(islice((word for word in words if word[2].has_legal(space, base)), count))


def _at_the_text(result: GradientResult) -> Tensor:
    """Return the gradient [token, width], made zero at the tokens added around the text."""
    is_text = torch.tensor([place is not None for place in result.tokens.places])
    return result.gradients[0] * is_text[:, None]


def _standardised(table: Tensor) -> Floats:
    features = table.double().numpy()
    # The floor keeps rounding errors in a constant feature from passing for differences.
    spread = features.std(axis=0) + 1e-4 * np.abs(features).max(axis=0) + 1e-30
    return np.asarray((features - features.mean(axis=0)) / spread)


def _best_first(deltas: EmbeddingDeltas, features: Floats, priors: Floats) -> Iterator[MovePrior]:
    for row in np.argsort(-priors, kind="stable").tolist():
        old, new = deltas.change(row)
        whole = (*old, None, *new)
        yield MovePrior(deltas.edit(row), new[0], new[-1], whole, features[row], priors[row])
