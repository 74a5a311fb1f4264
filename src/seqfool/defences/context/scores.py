"""How likely each guess is in its sentence.

The constants were chosen on the first 200 rows of SST-2's development set.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from seqfool.defences.context.guesses import Guess
from seqfool.defences.context.lexicon import Lexicon

if TYPE_CHECKING:
    from torch import Tensor

    from seqfool.models.huggingface.gaps import GapModel

SLIP = math.log(1e-3)
"""The chance that a word is typed with one particular slip."""
FOR_EACH_LETTER = 0.5
"""A long word is the likelier home of a slip, and short ones are near almost anything."""
USUAL_LENGTH = 5
OF_SEVERAL_TOKENS = 1.0
"""General word counts underrate the rare words of any one field."""
SHORTEST_STEM = 3
SOFTENING = 1.6
"""Scores are divided by this, since a typo may have been chosen to mislead."""
RULES_OUT_A_NEGATION = math.log(1000) / SOFTENING
"""By how much a sentence must prefer another word, before a typo is no longer held to deny."""


class Gap:
    """A masked model's view of one place in a text."""

    def __init__(self, masked: "GapModel", log_probs: "Tensor", before: str) -> None:
        self._masked, self._log_probs = masked, log_probs.numpy()
        self._space = " " if before.endswith(" ") else ""

    def log_prob(self, guess: Guess, lexicon: Lexicon) -> float:
        """One mask stands for one token. A longer word goes by its frequency and its stem."""
        word = guess.stands_for or guess.text
        word = "not" if word == "n't" else word
        spellings = dict.fromkeys([word, word.lower(), word.capitalize()])
        forms = [self._masked.tokens(self._space + each) for each in spellings]
        if whole := [float(self._log_probs[ids[0]]) for ids in forms if len(ids) == 1]:
            return max(whole)
        score = guess.log_share + OF_SEVERAL_TOKENS
        stem = self._masked.token_text(forms[0][0]).lower() if forms[0] else ""
        is_a_stem = len(stem) >= SHORTEST_STEM or word.lower().startswith(f"{stem}'")
        if is_a_stem and stem in lexicon.language.frequencies() and not lexicon.is_a_name(word):
            score += float(self._log_probs[forms[0][0]]) - lexicon.log_share(stem)
        return score


def scores_of(guesses: Sequence[Guess], gap: Gap | None, lexicon: Lexicon) -> list[float]:
    """The logs of their weights. Without a gap, they go by frequency."""
    scores = []
    for guess in guesses:
        score = guess.log_share
        if gap and guess.is_one_word:
            score = gap.log_prob(guess, lexicon)
            score += FOR_EACH_LETTER * (len(guess.stands_for or guess.text) - USUAL_LENGTH)
        score += (0.0 if guess.is_as_typed else SLIP) - guess.penalty
        scores.append(score / SOFTENING)
    return scores


def with_negations_ruled_out(
    scored: list[tuple[float, Guess]], lexicon: Lexicon
) -> list[tuple[float, Guess]]:
    """In "nore fun than ever" no negation fits, so the typo may become "more" after all."""
    count = lexicon.language.count_negations
    negations = (score for score, guess in scored if count(guess.text))
    enough = max(negations, default=math.inf) + RULES_OUT_A_NEGATION
    return [
        (score, guess._replace(text=guess.stands_for or guess.text) if score > enough else guess)
        for score, guess in scored
    ]
