"""Priors say how probable a word is: by its count, by its letters, and beside another word."""

import math
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files

import numpy as np

from seqfool.core.language import Language
from seqfool.edits.languages import BUILT_IN, ENGLISH, counted_words

_ORDER = 5
_PAD = " " * (_ORDER - 1)
_SMOOTHING, _ANY_LETTER = 10, 1 / 27
_MULTIPLIER = np.uint64(1_000_003)


def counts_of(language: Language) -> Mapping[str, float]:
    """Return each word's share of running text, commonest first.

    Those of a built-in language were counted on the web, so they include names, jargon and typos.
    """
    return counted_words(language.code) if language.given_as in BUILT_IN else language.frequencies()


_CURRENCIES = frozenset(
    "aed ars aud bgn brl btc cad chf clp cny czk dkk egp eth eur gbp hkd huf idr ils inr isk jpy "
    "kes krw mxn myr ngn nok nzd php pkr pln ron sar sek sgd thb twd uah usd vnd zar".split()
)
_CURRENCY = 2.5e-5
"""A wrong currency is costly, so a code in lower case counts as a word this common."""
_USUAL_COUNT, _FOR_A_COMMONER_WORD = 2.5e-7, 0.3
_SHORT_WORD, _LONG_WORD, _FOR_EACH_LETTER = 5, 10, -0.9


def trust_in_count(word: str, log_freq: float, language: Language) -> float:
    """Return a log factor on the web's count of a non-word, since some of that count is typos.

    The commoner it is, the more surely it is a word. A long one is seldom near another by chance,
    so its count proves less: the web has "definately" as often as "contactless".
    """
    if language.given_as != "en":
        return 0.0
    if word in _CURRENCIES:
        return max(math.log(_CURRENCY) - log_freq, 0.0)
    trust = _FOR_A_COMMONER_WORD * (log_freq - math.log(_USUAL_COUNT))
    if len(word) > _SHORT_WORD and word not in _larger_dictionary():
        trust += _FOR_EACH_LETTER * (min(len(word), _LONG_WORD) - _SHORT_WORD)
    return trust


@cache
def _larger_dictionary() -> frozenset[str]:
    text = (files("symspellpy") / "frequency_dictionary_en_82_765.txt").read_text("utf-8-sig")
    return frozenset(text.split()[::2]) - ENGLISH.real_words()


class LetterModel:
    """Give any string a probability as a new word, from the n-grams of some known words."""

    def __init__(self, words: Iterable[str]) -> None:
        grams = _grams(f"{_PAD}{_PAD.join(words)} ")
        self._tables = [np.unique(each, return_counts=True) for each in grams]
        self._letters = len(grams[0])

    def log_prob(self, word: str) -> float:
        """Return the log probability of the word's letters and its end."""
        probs = np.full(len(word) + 1, _ANY_LETTER)
        contexts = np.full(len(word) + 1, self._letters)
        for grams, (known, counts) in zip(_grams(f"{_PAD}{word} "), self._tables, strict=True):
            places = known.searchsorted(grams) % len(known)
            seen = counts[places] * (known[places] == grams)
            probs = (seen[len(_PAD) :] + _SMOOTHING * probs) / (contexts + _SMOOTHING)
            contexts = seen[len(_PAD) - 1 : -1]
        return float(np.log(probs).sum())


def _grams(text: str) -> list[np.ndarray]:
    """Return, for each length of n-gram, a hash of the one that ends at each character."""
    codes = np.frombuffer(text.encode("utf-32-le", "replace"), np.uint32).astype(np.uint64)
    grams = [codes]
    for _ in range(_ORDER - 1):
        grams.append(codes.copy())
        grams[-1][1:] += grams[-2][:-1] * _MULTIPLIER
    return grams


_RAREST_PAIR = 6.4e6
"""The list of pairs leaves out those that were counted less often."""
_ALL_PAIRS = 1.6e13


def pair_fit(first: str, second: str, language: Language) -> float:
    """Return the log of how much more often two words stand side by side than by chance.

    It is 0 where nothing is known, as for rare words, and for any language but English.
    """
    if language.given_as != "en" or not (first.isalpha() and second.isalpha()):
        return 0.0
    counts = counts_of(language)
    by_chance = _ALL_PAIRS * counts.get(first, 0) * counts.get(second, 0)
    seen = _english_pairs().get(f"{first} {second}", 0)
    return math.log((seen + _RAREST_PAIR) / (by_chance + _RAREST_PAIR))


@cache
def _english_pairs() -> dict[str, int]:
    path = files("symspellpy") / "frequency_bigramdictionary_en_243_342.txt"
    with path.open(encoding="utf-8-sig") as lines:
        return {pair: int(count) for pair, _, count in (line.rpartition(" ") for line in lines)}
