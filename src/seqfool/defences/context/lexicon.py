"""The words that a typo may be mended into, and how common each is."""

import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache

from seqfool.core.graphemes import composed, without_accents
from seqfool.core.language import Language
from seqfool.core.words import is_non_word, letter_runs

UNLISTED = 3e-8
"""The share of running text that is assumed for a word without a count."""
NAME = 1e-6
CONTRACTION = 1e-3
"""Word counts are mostly made by cutting at apostrophes, and so miss these."""
WITH_AN_APOSTROPHE = 0.005
"""The share of a word's uses that have an ending such as 's, or an elision such as l'."""
FEWEST_OWN_WORDS = 20_000
"""The user's text counts as at least this long, so that a short list makes no word common."""
_CONTRACTED = re.compile(r"n't$|^(?:i|\w\w+)'(?:re|ve|ll|d|m)$")


def folded(word: str) -> str:
    return composed(word).replace("\u2019", "'").lower()


def count_words(texts: Iterable[str]) -> Counter[str]:
    """Each word as it is written."""
    return Counter(composed(text[start:end]) for text in texts for start, end in letter_runs(text))


class Lexicon:
    """A language's words with the user's own. Its methods take folded words, but for `is_real`."""

    def __init__(self, language: Language, own: Mapping[str, int]) -> None:
        self.language, self._shares = language, language.frequencies()
        self._own: Counter[str] = Counter()
        for word, count in own.items():
            self._own[folded(word)] += count
        self._own_total = max(self._own.total(), FEWEST_OWN_WORDS)
        listed = language.real_words()
        self._real = listed.union(self._own) if own else listed
        # Of several spellings, the last wins.
        written = sorted(word for word in listed if not word.islower())
        written += sorted(own, key=lambda word: (own[word], word))
        if language.letters.isascii():
            written += sorted(without_accents(w) for w in listed if not w.isascii() and w.islower())
        self._names = {folded(word): word for word in written if folded(word) not in listed}
        self._letters = language.letters

    def is_real(self, typed: str) -> bool:
        """As `--non-word` judges it, so that a name counts only if it is capitalised."""
        return not is_non_word(typed, self._real)

    def is_in_its_script(self, word: str) -> bool:
        return any(letter in self._letters for letter in word)

    def is_in_the_users_text(self, characters: str) -> bool:
        """For a script without spaces, where an unknown name is cut into several words."""
        return all(characters[start:end] in self._own for start, end in letter_runs(characters))

    def lists(self, word: str) -> bool:
        return word in self._real or word in self._names

    def has(self, word: str) -> bool:
        return self.lists(word) or ("'" in word[1:-1] and self._stem(word) is not None)

    def _stem(self, word: str) -> str | None:
        """Without its 's or its elision."""
        elided, _, rest = word.partition("'")
        if rest == "s" and self.lists(elided) and not self.language.count_negations(elided):
            return elided
        return rest if f"{elided}'" in self._real and self.lists(rest) else None

    def is_a_name(self, word: str) -> bool:
        return folded(word) in self._names

    def spelling(self, word: str) -> str:
        """With the capitals of a name."""
        return self._names.get(word, word)

    def log_share(self, word: str) -> float:
        """Of running text."""
        if not self.lists(word) and (stem := self._stem(word)):
            return self.log_share(stem) + math.log(WITH_AN_APOSTROPHE)
        share = self._shares.get(word, NAME if word in self._names else UNLISTED)
        if "'" in word and word in self._real and _CONTRACTED.search(word):
            share = max(share, CONTRACTION)
        return math.log(share + self._own[word] / self._own_total)

    def neighbours(self, word: str) -> list[str]:
        """The words that are one insertion, deletion, substitution or swap away."""
        near = {edited for at in range(len(word) + 1) for edited in self._edited_at(word, at)}
        listed = (near & self._real) | (self._names.keys() & near)
        return sorted({*listed, *filter(self.has, [w for w in near if "'" in w])} - {word})

    def _edited_at(self, word: str, at: int) -> list[str]:
        head, tail = word[:at], word[at:]
        swapped = head + tail[1:2] + tail[:1] + tail[2:]
        put_in = [head + new + rest for rest in (tail, tail[1:]) for new in self._letters + "'"]
        return [*put_in, head + tail[1:], swapped]

    def joined(self, first: str, second: str) -> list[str]:
        """The words that a space put in, or put in a letter's place, would cut into these two."""
        return [w for c in ("", *self._letters) if self.lists(w := first + c + second)]

    def starts_a_word(self, letters: str) -> bool:
        return _has_prefix(self._in_order, letters)

    def ends_a_word(self, letters: str) -> bool:
        return _has_prefix(self._reversed_in_order, letters[::-1])

    @cached_property
    def _in_order(self) -> list[str]:
        return sorted([*self._real, *self._names])

    @cached_property
    def _reversed_in_order(self) -> list[str]:
        return sorted(word[::-1] for word in self._in_order)


@lru_cache(maxsize=2)
def plain_lexicon(language: Language) -> Lexicon:
    return Lexicon(language, {})


def _has_prefix(in_order: Sequence[str], prefix: str) -> bool:
    at = bisect_left(in_order, prefix)
    return at < len(in_order) and in_order[at].startswith(prefix)
