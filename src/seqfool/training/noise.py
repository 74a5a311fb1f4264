"""Misspell many texts quickly, to train on them."""

from functools import lru_cache
from itertools import accumulate
from random import Random

from seqfool.core.language import Language
from seqfool.edits.human_typos import HUMAN_KINDS, word_spans
from seqfool.edits.languages import ENGLISH
from seqfool.edits.random_typos import TRAINING_MIX, WORD, misspell

CACHED_WORDS = 20_000
FEWEST_LETTERS = 4
"""An arbitrary typo in a shorter word mostly makes another word."""


class Misspeller:
    """Give words the typos that people make, each as often as they do.

    Those never touch a word's first letter, nor come two to a word, though real misspellings do
    both. So in English, a share `others` of the typos are of any kind, and some of them are double.
    """

    def __init__(self, language: Language, others: float = 0.0) -> None:
        self._language, self._others = language, others if language is ENGLISH else 0.0
        self._likely = lru_cache(CACHED_WORDS)(self._likely_spellings)

    def _likely_spellings(self, word: str) -> tuple[list[str], list[float]]:
        found = {
            word[:start] + new + word[end:]: likelihood
            for kind in HUMAN_KINDS
            for (start, end, new), likelihood in kind.likelihoods(word, self._language).items()
        }
        return list(found), list(accumulate(found.values()))

    def _misspelt(self, word: str, random: Random) -> str:
        if random.random() < self._others and len(word) >= FEWEST_LETTERS and WORD.fullmatch(word):
            typed = misspell(word, random, TRAINING_MIX)
            is_double = len(word) > 5 and random.random() < 0.25
            return misspell(typed, random, TRAINING_MIX) if is_double else typed
        spellings, totals = self._likely(word)
        return random.choices(spellings, cum_weights=totals)[0] if spellings else word

    def __call__(self, text: str, rate: float, random: Random) -> str:
        """Misspell a share `rate` of the words, and at least one if any can be."""
        spans = word_spans(text, self._language)
        wanted = max(1, int(rate * len(spans) + random.random()))
        typed: list[tuple[int, int, str]] = []
        for start, end in random.sample(spans, len(spans)):
            if len(typed) == wanted:
                break
            if (new := self._misspelt(text[start:end], random)) != text[start:end]:
                typed.append((start, end, new))
        for start, end, new in sorted(typed, reverse=True):
            text = text[:start] + new + text[end:]
        return text
