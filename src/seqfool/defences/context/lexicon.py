"""The lexicon holds the words that a typo may be corrected to, and the frequency of each.

A word is *listed* if the language's word list or the user's text has it. The web's counts hold
many more, among them names, jargon and typos.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import islice

from rapidfuzz import process
from rapidfuzz.distance import OSA

from seqfool.core.language import Language
from seqfool.core.words import composed, is_non_word, letter_runs, without_accents
from seqfool.defences.context.channel import MOST_TYPOS
from seqfool.defences.context.priors import LetterModel, counts_of, trust_in_count

UNCOUNTED = 2e-8
"""A listed word without a count is assumed to have this frequency."""
_DETACHED_NEGATION = 1e-3
"""Tokenised text sets n't apart, and the counts do not."""
_WITH_AN_APOSTROPHE = 0.005
"""This share of a word's uses has an ending such as 's, or an elision such as l'."""
_FEWEST_OWN_WORDS = 20_000
"""The user's text counts as at least this long, so that a short list makes no word common."""
_NEW_WORD, _TRUST_IN_LETTERS, _FOR_EACH_LETTER = -13.3, 0.37, -0.5
"""These give a new word's log frequency. Names and codes are stranger than the counted words."""
_WORDS_SPELT = 100_000
_SHORTEST_UNLISTED, _MOST_UNLISTED = 4, 4
"""Almost any short string is on the web, so only longer ones serve as corrections."""
_SHORTEST_WITH_TWO_TYPOS, _SHORTEST_WITH_THREE = 5, 8
_MOST_FARTHER, _NATS_A_TYPO = 6, 6
_SHORTEST_CONTRACTION = 4


def folded(word: str) -> str:
    return composed(word).replace("\u2019", "'").lower()


def count_words(texts: Iterable[str]) -> Counter[str]:
    """Count each word as it is written."""
    return Counter(composed(text[start:end]) for text in texts for start, end in letter_runs(text))


class Lexicon:
    """Hold a language's words and the user's own. All methods but `is_real` take folded words."""

    def __init__(self, language: Language, own: Mapping[str, int]) -> None:
        self.language, self._as_given = language, own
        self._own: Counter[str] = Counter()
        for word, count in own.items():
            self._own[folded(word)] += count
        self._own_total = max(self._own.total(), _FEWEST_OWN_WORDS)
        listed = language.real_words()
        self._real = listed.union(self._own) if own else listed
        # Of several spellings, the last wins.
        written = sorted(word for word in listed if not word.islower())
        written += sorted(own, key=lambda word: (own[word], word))
        if language.letters.isascii():
            written += sorted(without_accents(w) for w in listed if not w.isascii() and w.islower())
        self._names = {folded(word): word for word in written if folded(word) not in listed}

    def __reduce__(self) -> tuple[type["Lexicon"], tuple[Language, Mapping[str, int]]]:
        return Lexicon, (self.language, self._as_given)

    @cached_property
    def _counts(self) -> Mapping[str, float]:
        return counts_of(self.language)

    def counts_fingerprint(self) -> tuple[int, float]:
        """Return numbers that change with a new edition of the web's counts."""
        return len(self._counts), math.fsum(self._counts.values())

    def is_real(self, typed: str) -> bool:
        """Judge it as `--non-word` does, so that a name counts only if it is capitalised."""
        return not is_non_word(typed, self._real)

    def is_in_its_script(self, word: str) -> bool:
        return any(letter in self.language.letters for letter in word)

    def is_in_the_users_text(self, characters: str) -> bool:
        """Check each part, since a script without spaces cuts an unknown name into several."""
        return all(characters[start:end] in self._own for start, end in letter_runs(characters))

    def lists(self, word: str) -> bool:
        return word in self._real or word in self._names

    def has(self, word: str) -> bool:
        return self.lists(word) or ("'" in word[1:-1] and self.lists(self._stem(word)))

    def _stem(self, word: str) -> str:
        """Return the word without its 's or its elision."""
        elided, _, rest = word.partition("'")
        if rest == "s" and not self.language.count_negations(elided):
            return elided
        return rest if rest and f"{elided}'" in self._real else word

    def is_a_name(self, word: str) -> bool:
        return folded(word) in self._names

    def spelling(self, word: str) -> str:
        """Return the word with the capitals that it has as a name."""
        return self._names.get(word, word)

    def is_counted(self, word: str) -> bool:
        return self._share(word) > 0

    def _share(self, word: str) -> float:
        """Return the word's share of running text. The web's counts write every ß as ss."""
        share = self._counts.get(word) or self._counts.get(word.casefold(), 0.0)
        if "'" in word and (stem := self._stem(word)) != word:
            share = share or _WITH_AN_APOSTROPHE * self._share(stem)
        if word == "n't":
            share = _DETACHED_NEGATION
        return share + self._own.get(word, 0) / self._own_total

    def log_freq(self, word: str) -> float:
        """Return the log frequency of a word that is listed or counted."""
        if share := self._share(word):
            return math.log(share)
        return math.log(UNCOUNTED if self._stem(word) == word else UNCOUNTED * _WITH_AN_APOSTROPHE)

    def log_freq_as_typed(self, word: str, is_counted: bool = True) -> float:
        """Return the log frequency with which a non-word is meant: by its count, or its letters."""
        if self.has(word):
            return self.log_freq(word)
        stem = self._stem(word)
        new = _NEW_WORD + _TRUST_IN_LETTERS * self._letters.log_prob(stem)
        new += _FOR_EACH_LETTER * len(word)
        if not (is_counted and self.is_counted(word)):
            return new
        counted = self.log_freq(word)
        return max(new, counted + trust_in_count(stem, counted, self.language))

    @cached_property
    def _letters(self) -> LetterModel:
        return _letter_model(self.language)

    def neighbours(self, word: str) -> list[str]:
        """Return the listed words that are one insertion, deletion, substitution or swap away."""
        return self._listed_among(self._edited(word))

    def one_edit_away(self, word: str) -> tuple[list[str], list[str]]:
        """Return the listed neighbours, and the commonest of those that only the web has."""
        near = self._edited(word)
        listed = self._listed_among(near)
        if not self._looks_further(word):
            return listed, []
        counted = sorted((self._counts.keys() & near).difference(listed))
        unlisted = [each for each in counted if len(each) >= _SHORTEST_UNLISTED and each.isalpha()]
        return listed, sorted(unlisted, key=self._counts.__getitem__)[-_MOST_UNLISTED:]

    def _looks_further(self, word: str) -> bool:
        """Tell whether more than the listed neighbours may correct it.

        They may not in a code, or where words have so many endings that a list lacks some.
        """
        return self.language.code == "en" and not any(map(str.isdigit, word))

    def _listed_among(self, near: set[str]) -> list[str]:
        listed = (near & self._real) | (self._names.keys() & near)
        return sorted({*listed, *filter(self.has, [w for w in near if "'" in w])})

    def _edited(self, word: str) -> set[str]:
        near = {edited for at in range(len(word) + 1) for edited in self._edited_at(word, at)}
        return near - {word}

    def _edited_at(self, word: str, at: int) -> list[str]:
        head, tail = word[:at], word[at:]
        swapped = head + tail[1:2] + tail[:1] + tail[2:]
        letters = self.language.letters + "'"
        put_in = [head + new + rest for rest in (tail, tail[1:]) for new in letters]
        return [*put_in, head + tail[1:], swapped]

    def farther(self, word: str, least_log_freq: float) -> list[str]:
        """Return the commonest listed words with its first letter, two or three edits away."""
        if len(word) < _SHORTEST_WITH_TWO_TYPOS or not self._looks_further(word):
            return []
        most = MOST_TYPOS - (len(word) < _SHORTEST_WITH_THREE)
        shapes = ((word[0], length) for length in range(len(word) - 2, len(word) + 3))
        alike = [each for shape in shapes for each in self._by_shape.get(shape, ())]
        near = process.extract(word, alike, scorer=OSA.distance, score_cutoff=most, limit=None)
        # Each further typo makes a word about as unlikely as being this much rarer would.
        found = [(self.log_freq(w) - _NATS_A_TYPO * (n - 2), w) for w, n, _ in near if n > 1]
        return [
            each for log_freq, each in sorted(found)[-_MOST_FARTHER:] if log_freq > least_log_freq
        ]

    @cached_property
    def _by_shape(self) -> dict[tuple[str, int], list[str]]:
        """Group the listed words by their first letter and their length."""
        groups = defaultdict(list)
        for word in {*filter(str.islower, self._real), *self._names}:
            groups[word[0], len(word)].append(word)
        return dict(groups)

    def contractions_near(self, word: str) -> list[str]:
        """Return the negations that are a lost apostrophe and a typo away, as from "dosent"."""
        near = [each for bare, each in self._contractions if OSA.distance(bare, word) == 1]
        return near if len(word) >= _SHORTEST_CONTRACTION else [w for w in near if w[:-2] == word]

    @cached_property
    def _contractions(self) -> list[tuple[str, str]]:
        found = sorted(word for word in self._real if word[1:].endswith("n't"))
        return [(word.replace("'", ""), word) for word in found]

    def joined(self, first: str, second: str) -> list[str]:
        """Return the words that an inserted or substituted space would cut into these two."""
        return [w for c in ("", *self.language.letters) if self.lists(w := first + c + second)]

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


@lru_cache(maxsize=2)
def _letter_model(language: Language) -> LetterModel:
    return LetterModel(islice(filter(str.isalpha, counts_of(language)), _WORDS_SPELT))


def _has_prefix(in_order: Sequence[str], prefix: str) -> bool:
    at = bisect_left(in_order, prefix)
    return at < len(in_order) and in_order[at].startswith(prefix)
