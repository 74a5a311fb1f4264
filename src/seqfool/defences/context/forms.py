"""Rules on word forms say which non-words were meant, and which corrections change a meaning."""

# ruff: noqa: RUF001

import math
import re
from collections.abc import Callable, Sequence

from seqfool.core.language import Language
from seqfool.defences.context.lexicon import Lexicon, folded

_SHORTEST_PART, _SHORTEST_STEM = 3, 4
_LONGEST_FIRST_PART = 7
"""A longer word starts a compound only in German. Elsewhere a space was probably dropped."""
_LONGEST_ACRONYM = 5
_AFFIXED, _COMPOUND = math.log(3e-5), math.log(1e-6)
"""A new word is this much rarer than its rarer part. German compounds count as affixed."""

_NEGATIVE_PREFIXES = {
    "en": r"un|non|dis|mis|anti|in|im(?=[bmp])|il(?=l)|ir(?=r)|a(?=\w+(?:ic|al)$)",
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


def is_never_a_typo(typed: str, lexicon: Lexicon) -> bool:
    """Tell whether a non-word is an abbreviation in capitals, or a Roman numeral."""
    bare = typed.removesuffix("s")
    is_an_acronym = bare.isupper() and len(bare) <= _LONGEST_ACRONYM
    return is_an_acronym or _ROMAN_NUMERAL.fullmatch(folded(typed)) is not None


def log_freq_by_its_parts(word: str, lexicon: Lexicon) -> float:
    """Return the log frequency of a word as a new compound, or as a listed word with an affix."""
    language, found = lexicon.language, [-math.inf]
    prefixes = [*_affixes(_PREFIXES, language), _negative_prefix(word, lexicon)]
    for at in range(1, len(word)):
        first, second = word[:at], word[at:]
        if not lexicon.lists(second):
            continue
        if first in prefixes:
            if len(second) >= _SHORTEST_STEM and second not in language.stop_words():
                found.append(lexicon.log_freq(second) + _AFFIXED)
        elif lexicon.lists(first) and _may_be_a_compound(first, second, language):
            is_usual = language.code == "de" or second in _affixes(_ENDINGS, language)
            rarer = min(lexicon.log_freq(first), lexicon.log_freq(second))
            found.append(rarer + (_AFFIXED if is_usual else _COMPOUND))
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


def is_part_of_a_negation(word: str, rest: str, lexicon: Lexicon) -> bool:
    """Tell whether `rest` makes it a negation, as it does the start of "isn't" or "n'est"."""
    return lexicon.lists(word + rest) and lexicon.language.count_negations(word + rest) > 0


def with_its_apostrophe(word: str, lexicon: Lexicon) -> str:
    """Return the contraction that `word` spells, as "isnt" does, or else `word` itself."""
    language = lexicon.language
    for each in (f"{word[:at]}'{word[at:]}" for at in range(1, len(word))):
        is_usual = each in language.stop_words() or language.count_negations(each)
        if is_usual and lexicon.has(each):
            return each
    return word


def negations_among(words: Sequence[str], lexicon: Lexicon) -> set[str]:
    count = lexicon.language.count_negations
    return {each for each in words if count(each) or _negative_prefix(each, lexicon)}


def has_a_negative_affix(word: str, lexicon: Lexicon) -> bool:
    return bool(_negative_prefix(word, lexicon) or _negative_suffix(word, lexicon))


def _negative_suffix(word: str, lexicon: Lexicon) -> str:
    return "less" if word.endswith("less") and lexicon.lists(word[:-4]) else ""


def drops_a_negation(word: str, near: Sequence[str], lexicon: Lexicon) -> Callable[[str], bool]:
    """Return a test of whether a correction lacks a negation that `word` or one `near` it has."""
    count, prefix = lexicon.language.count_negations, _negative_prefix(word, lexicon)
    # Half of a word of two letters says nothing of it: most typos of "to" are as near to "no".
    denies = any(count(each) for each in (word, *near) if len(each) > 2 or each[0] in word)
    suffix = _negative_suffix(word, lexicon)
    opposites = {each[len(own) :] for each in near if (own := _negative_prefix(each, lexicon))}
    opposites.add(f"{prefix} {word[len(prefix) :]}")

    def drops_it(corrected: str) -> bool:
        has_its_affixes = corrected.startswith(prefix) and corrected.endswith(suffix)
        return not count(corrected) and (denies or not has_its_affixes or corrected in opposites)

    return drops_it


def is_a_number(word: str, language: Language) -> bool:
    """Tell whether it is a number word that a typo may confuse with another: "ninety", "ninth"."""
    return re.fullmatch(_NUMBERS.get(language.code, "(?!)"), word) is not None


def changes_the_meaning(text: str, at: int, character: str, language: Language) -> bool:
    """Tell whether a Chinese character put in at `at` changes a number or drops a negation."""
    before, after = text[max(at - 2, 0) : at], text[at + 1 : at + 3]
    beside = before[-1:] + after[:1]
    if text[at].isnumeric() or (character.isnumeric() and any(map(str.isnumeric, beside))):
        return True
    count = language.count_negations
    return count(before + character + after) < count(before + text[at] + after)
