"""The lexicon holds the words that a typo may be corrected to, and the frequency of each.

Rules on word forms say which unlisted words were probably meant, and which corrections would change
a word's meaning.
"""

# ruff: noqa: RUF001

import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache

from seqfool.core.language import Language
from seqfool.core.words import composed, is_non_word, letter_runs, without_accents

UNLISTED = 3e-8
"""A word without a count is assumed to have this frequency."""
_NAME = 1e-6
_CONTRACTION = 1e-3
"""Word counts are mostly made by cutting at apostrophes, and so miss these."""
_WITH_AN_APOSTROPHE = 0.005
"""This share of a word's uses has an ending such as 's, or an elision such as l'."""
_FEWEST_OWN_WORDS = 20_000
"""The user's text counts as at least this long, so that a short list makes no word common."""
_CONTRACTED = re.compile(r"n't$|^(?:i|\w\w+)'(?:re|ve|ll|d|m)$")


def folded(word: str) -> str:
    return composed(word).replace("\u2019", "'").lower()


def count_words(texts: Iterable[str]) -> Counter[str]:
    """Count each word as it is written."""
    return Counter(composed(text[start:end]) for text in texts for start, end in letter_runs(text))


class Lexicon:
    """Hold a language's words and the user's own. All methods but `is_real` take folded words."""

    def __init__(self, language: Language, own: Mapping[str, int]) -> None:
        self.language, self._frequencies = language, language.frequencies()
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
        return self.lists(word) or ("'" in word[1:-1] and self._stem(word) is not None)

    def _stem(self, word: str) -> str | None:
        """Return the word without its 's or its elision."""
        elided, _, rest = word.partition("'")
        if rest == "s" and self.lists(elided) and not self.language.count_negations(elided):
            return elided
        return rest if f"{elided}'" in self._real and self.lists(rest) else None

    def is_a_name(self, word: str) -> bool:
        return folded(word) in self._names

    def spelling(self, word: str) -> str:
        """Return the word with the capitals that it has as a name."""
        return self._names.get(word, word)

    def log_freq(self, word: str) -> float:
        if not self.lists(word) and (stem := self._stem(word)):
            return self.log_freq(stem) + math.log(_WITH_AN_APOSTROPHE)
        freq = self._frequencies.get(word, _NAME if word in self._names else UNLISTED)
        if "'" in word and word in self._real and _CONTRACTED.search(word):
            freq = max(freq, _CONTRACTION)
        return math.log(freq + self._own[word] / self._own_total)

    def neighbours(self, word: str) -> list[str]:
        """Return the words that are one insertion, deletion, substitution or swap away."""
        near = {edited for at in range(len(word) + 1) for edited in self._edited_at(word, at)}
        listed = (near & self._real) | (self._names.keys() & near)
        return sorted({*listed, *filter(self.has, [w for w in near if "'" in w])} - {word})

    def _edited_at(self, word: str, at: int) -> list[str]:
        head, tail = word[:at], word[at:]
        swapped = head + tail[1:2] + tail[:1] + tail[2:]
        letters = self.language.letters + "'"
        put_in = [head + new + rest for rest in (tail, tail[1:]) for new in letters]
        return [*put_in, head + tail[1:], swapped]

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


def _has_prefix(in_order: Sequence[str], prefix: str) -> bool:
    at = bisect_left(in_order, prefix)
    return at < len(in_order) and in_order[at].startswith(prefix)


_SHORTEST_PART, _SHORTEST_STEM = 3, 4
_LONGEST_FIRST_PART = 7
"""A longer word starts a compound only in German. Elsewhere a space was probably dropped."""
_LONGEST_ACRONYM = 5
_COMMONER_PARTS = math.log(10)
"""A compound stands if even its rarer part is this much commoner than any word one edit away."""
_SHORTEST_CONTRACTION = 5

_NEGATIVE_PREFIXES = {
    "en": r"un|non|dis|mis|anti|i[nmlr]|a(?=\w+(?:ic|al|ous)$)",
    "de": "un|nicht|miss|anti",
    "fr": "non|anti|i[nmlr]|dés?|més?",
    "es": "anti|i[nmr]|des",
    "ru": "не|бе[зс]|анти",
}
_PREFIXES = {
    "en": "re de co pre post sub multi semi auto micro inter up in on off out over under down",
    "de": "ab an auf aus bei durch ein mit nach über um unter vor weg zu ver ent zer be ge",
    "fr": "re ré co pré sur sous entre contre auto micro multi",
    "es": "re co pre sub sobre contra entre auto micro multi",
    "ru": "пере пред недо под над при про за на по от до из вы со",
}
_ENDINGS = {"en": "less able free like proof wise up in on off out over down"}
_NUMBERS = {
    "en": "(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|fifth|eighth|ninth"
    "|(?:twen|thir|four|for|fif|six|seven|eigh|nine)(?:teen|ty)|[bm]illion)(?:th)?",
    "de": "eins|zwei|drei|vier|fünf|sechs|sieben|acht|neun|zehn|elf|zwölf",
    "fr": "deux|trois|six|sept|dix|onze|douze|treize|seize|trente|cent",
    "es": "dos|tres|seis|siete|once|doce|trece|se[st]enta|(?:dos|tres|seis|sete)cientos|[bm]illón",
    "ru": "(?:пят|шест|сем|восем|де[вс]ят|д(?:ва|вена)дцат|три(?:на)?дцат)[ьи]",
}
_ROMAN_NUMERAL = re.compile("x{0,3}(?:i[xv]|v?i{0,3})")


def is_probably_meant(typed: str, near: Sequence[str], lexicon: Lexicon) -> bool:
    """Tell whether an unlisted word is an abbreviation, a prefix, or made of listed words.

    `near` are the words one edit away.
    """
    word, language = folded(typed), lexicon.language
    bare = typed.removesuffix("s")
    if (bare.isupper() and len(bare) <= _LONGEST_ACRONYM) or lexicon.spelling(word).isupper():
        return True
    if word in _affixes(_PREFIXES, language) or _ROMAN_NUMERAL.fullmatch(word):
        return True
    # A doubled last letter, as in "usefull", is a common human typo.
    if word[-1:] == word[-2:-1] and word[:-1] in near:
        return False
    commonest = max(map(lexicon.log_freq, near), default=-math.inf)
    return _log_freq_of_its_parts(word, lexicon) > commonest + _COMMONER_PARTS


def _log_freq_of_its_parts(word: str, lexicon: Lexicon) -> float:
    """Return the log frequency of the rarer part, where the word is best cut in two."""
    language, found = lexicon.language, [-math.inf]
    for at in range(1, len(word)):
        first, second = word[:at], word[at:]
        if not lexicon.lists(second):
            continue
        if first in _affixes(_PREFIXES, language) or first == _negative_prefix(word, lexicon):
            if len(second) >= _SHORTEST_STEM and second not in language.stop_words():
                found.append(lexicon.log_freq(second))
        elif lexicon.lists(first) and _may_be_a_compound(first, second, language):
            found.append(min(lexicon.log_freq(first), lexicon.log_freq(second)))
    return max(found)


def _may_be_a_compound(first: str, second: str, language: Language) -> bool:
    if len(first) < _SHORTEST_PART or first in language.stop_words():
        return False
    if second in _affixes(_ENDINGS, language):
        return True
    is_short = len(first) <= _LONGEST_FIRST_PART or language.code == "de"
    return is_short and len(second) >= _SHORTEST_PART and second not in language.stop_words()


def may_be_run_together(first: str, second: str, language: Language) -> bool:
    """Tell two words without their space from a compound, or a name that splits by chance."""
    is_affixed = first in _affixes(_PREFIXES, language) or second in _affixes(_ENDINGS, language)
    others = [each for each in (first, second) if each not in language.stop_words()]
    if others and (is_affixed or min(map(len, others)) < _SHORTEST_STEM):
        return False
    return not _may_be_a_compound(first, second, language)


def _affixes(table: dict[str, str], language: Language) -> list[str]:
    return table.get(language.code, "").split()


def _negative_prefix(word: str, lexicon: Lexicon) -> str:
    """Return the word's negative prefix, or "" unless a listed word follows it."""
    found = re.match(_NEGATIVE_PREFIXES.get(lexicon.language.code, ""), word)
    stem = word[found.end() :] if found else ""
    return word.removesuffix(stem) if len(stem) >= _SHORTEST_PART and lexicon.lists(stem) else ""


def is_part_of_a_negation(word: str, lexicon: Lexicon) -> bool:
    """Tell whether it is the start of "isn't" or "n'est", cut off by a mistyped apostrophe."""
    wholes = (f"{word}'t", f"{word}'")
    return any(lexicon.lists(w) and lexicon.language.count_negations(w) for w in wholes)


def with_its_apostrophe(word: str, lexicon: Lexicon) -> str:
    """Return the contraction that `word` spells, as "isnt" does, or else `word` itself."""
    language = lexicon.language
    for each in (f"{word[:at]}'{word[at:]}" for at in range(1, len(word))):
        is_usual = each in language.stop_words() or language.count_negations(each)
        if is_usual and lexicon.has(each):
            return each
    return word


def contractions_near(word: str, lexicon: Lexicon) -> list[str]:
    """Return the negations that are a lost apostrophe and another typo away, as from "dosent"."""
    if len(word) < _SHORTEST_CONTRACTION or not word.endswith("nt"):
        return []
    near = [each for each in lexicon.neighbours(f"{word[:-1]}'t") if each.endswith("n't")]
    return [each for each in near if set(word) <= set(each)] or near


def drops_a_negation(word: str, near: Sequence[str], lexicon: Lexicon) -> Callable[[str], bool]:
    """Return a test of whether a correction lacks a negation that `word` or one `near` it has."""
    count, prefix = lexicon.language.count_negations, _negative_prefix(word, lexicon)
    # Half of a word of two letters says nothing of it: most typos of "to" are as near to "no".
    denies = any(count(each) for each in (word, *near) if len(each) > 2 or each[0] in word)
    suffix = "less" if word.endswith("less") and lexicon.lists(word[:-4]) else ""
    opposites = {each[len(own) :] for each in near if (own := _negative_prefix(each, lexicon))}
    opposites.add(f"{prefix} {word[len(prefix) :]}")

    def drops_it(corrected: str) -> bool:
        has_its_affixes = corrected.startswith(prefix) and corrected.endswith(suffix)
        return not count(corrected) and (denies or not has_its_affixes or corrected in opposites)

    return drops_it


def is_between_numbers(near: Sequence[str], language: Language) -> bool:
    """Tell whether two number words are near a typo, as "ninety" and "ninth" are to "ninty"."""
    pattern = _NUMBERS.get(language.code, "(?!)")
    return sum(re.fullmatch(pattern, each) is not None for each in near) > 1


def changes_the_meaning(text: str, at: int, character: str, language: Language) -> bool:
    """Tell whether a Chinese character put in at `at` changes a number or drops a negation."""
    before, after = text[max(at - 2, 0) : at], text[at + 1 : at + 3]
    beside = before[-1:] + after[:1]
    if text[at].isnumeric() or (character.isnumeric() and any(map(str.isnumeric, beside))):
        return True
    count = language.count_negations
    return count(before + character + after) < count(before + text[at] + after)
