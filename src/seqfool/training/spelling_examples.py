"""Pairs of misspelt and clean text for the corrector, drawn from plain prose."""

import re
import string
import unicodedata
from collections import Counter
from itertools import accumulate
from random import Random

from seqfool.edits.typos import TRAINING_MIX, WORD, misspell

_PLAIN_PUNCTUATION = str.maketrans(
    {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u2014": "--", "_": ""}
)
_CLITIC_OR_PUNCTUATION = re.compile(r"n't\b|(?<=\w)'(?:s|re|ve|ll|d|m)\b|[,.;:?!\"()]")
_FAMILIAR_COUNT = 3


def plain_ascii(text: str) -> str:
    """One line of printable ASCII: accents, italics marks and line wrapping are dropped."""
    decomposed = unicodedata.normalize("NFKD", text.translate(_PLAIN_PUNCTUATION))
    return " ".join(re.sub(r"[^\s -~]", "", decomposed).split())


class SpellingExamples:
    """Running text teaches context. Lists of words, with the rare ones favoured, teach spelling."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.counts = Counter(WORD.findall(text))
        self.words = list(self.counts)
        self.cumulative = list(accumulate(count**0.7 for count in self.counts.values()))

    def passage(self, length: int, random: Random) -> str:
        """Whole words from the text, of at most `length` characters."""
        start = self.text.rfind(" ", 0, random.randrange(len(self.text))) + 1
        return _whole_words(self.text[start : start + length + 1], length)

    def draw(self, length: int, progress: float, random: Random) -> tuple[str, str]:
        """A (misspelt, clean) pair.

        Typos are dense at first, to learn quickly. They thin out as `progress` nears 1, since
        a model that expects many typos changes words that were right.
        """
        density = min(1.0, (1 - progress) / 0.35)
        listed = random.random() < 0.15 + 0.3 * density
        if listed:
            words = random.choices(self.words, cum_weights=self.cumulative, k=length // 3 + 1)
            clean, rate = _whole_words(" ".join(words), length), 0.3 + 0.25 * density
        else:
            clean, rate = self.passage(length, random), 0.13 + 0.17 * density

        def maybe_misspell(found: re.Match[str]) -> str:
            word = found[0]
            rare = listed and self.counts[word] < _FAMILIAR_COUNT
            if rare or random.random() >= rate * (0.7 if len(word) < 4 else 1.15):
                return word
            typed = misspell(word, random, TRAINING_MIX)
            twice = len(word) > 5 and random.random() < 0.12
            return misspell(typed, random, TRAINING_MIX) if twice else typed

        clean = _restyle(clean, random)
        return WORD.sub(maybe_misspell, clean), clean


def _whole_words(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length + 1].rsplit(" ", 1)[0][:length]


def _restyle(text: str, random: Random) -> str:
    """At random, add what books lack and users type: spaced punctuation, one case, symbols."""
    if random.random() < 0.15:
        text = " ".join(_CLITIC_OR_PUNCTUATION.sub(r" \g<0> ", text).split())
    # Any word may open a sentence. Without this, a capital letter is taken to mean a name.
    text = " ".join(
        word.capitalize() if word.islower() and random.random() < (0.03 if place else 0.5) else word
        for place, word in enumerate(text.split(" "))
    )
    case = random.random()
    if case < 0.1:
        text = text.upper() if case < 0.015 else text.lower()
    if random.random() < 0.08:
        symbols = random.choice([string.digits, string.digits + string.punctuation + " "])
        words = text.split(" ")
        words[random.randrange(len(words))] = "".join(
            random.choices(symbols, k=random.randint(1, 6))
        )
        text = " ".join(words)
    return text
