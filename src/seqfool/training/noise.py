"""Find the likely misspellings of words, and misspell many texts quickly, to train on them."""

from functools import lru_cache
from itertools import accumulate
from random import Random

from seqfool.core.language import Language
from seqfool.edits.human_typos import HUMAN_KINDS, word_spans

CACHED_WORDS = 20_000


def misspellings(word: str, language: Language) -> dict[str, float]:
    """Return what people type for `word` in error, each with its likelihood. None is a word."""
    return {
        word[:start] + new + word[end:]: likelihood
        for kind in HUMAN_KINDS
        for (start, end, new), likelihood in kind.likelihoods(word, language).items()
    }


class Misspeller:
    """Give words the typos that people make, each as often as they do."""

    def __init__(self, language: Language) -> None:
        self._language = language
        self._offered = lru_cache(CACHED_WORDS)(self._with_totals)

    def _with_totals(self, word: str) -> tuple[list[str], list[float]]:
        found = misspellings(word, self._language)
        return list(found), list(accumulate(found.values()))

    def __call__(self, text: str, rate: float, random: Random) -> str:
        """Misspell a share `rate` of the words, and at least one if any can be."""
        spans = word_spans(text, self._language)
        wanted = max(1, int(rate * len(spans) + random.random()))
        typed: list[tuple[int, int, str]] = []
        for start, end in random.sample(spans, len(spans)):
            if len(typed) == wanted:
                break
            spellings, totals = self._offered(text[start:end])
            if spellings:
                typed.append((start, end, random.choices(spellings, cum_weights=totals)[0]))
        for start, end, new in sorted(typed, reverse=True):
            text = text[:start] + new + text[end:]
        return text
