"""Which unlisted words were probably meant, and which corrections would change what a word says."""

# ruff: noqa: RUF001

import math
import re
from collections.abc import Callable, Sequence

from seqfool.core.language import Language
from seqfool.defences.context.lexicon import Lexicon, folded

SHORTEST_PART, SHORTEST_STEM = 3, 4
LONGEST_FIRST_PART = 7
"""Of a compound, except in German. After a longer word, a space was probably dropped."""
LONGEST_ACRONYM = 5
COMMONER_PARTS = math.log(10)
"""A compound stands if even its rarer part is this much commoner than any word one edit away."""
SHORTEST_CONTRACTION = 5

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
    """Whether an unlisted word is an abbreviation, a prefix, or made of listed words.

    `near` are the words one edit away.
    """
    word, language = folded(typed), lexicon.language
    bare = typed.removesuffix("s")
    if (bare.isupper() and len(bare) <= LONGEST_ACRONYM) or lexicon.spelling(word).isupper():
        return True
    if word in _listed(_PREFIXES, language) or _ROMAN_NUMERAL.fullmatch(word):
        return True
    # A doubled last letter, as in "usefull", is a slip that people often make.
    if word[-1:] == word[-2:-1] and word[:-1] in near:
        return False
    rival = max(map(lexicon.log_share, near), default=-math.inf)
    return _log_share_of_its_parts(word, lexicon) > rival + COMMONER_PARTS


def _log_share_of_its_parts(word: str, lexicon: Lexicon) -> float:
    """That of the rarer part, where the word is best cut in two."""
    language, shares = lexicon.language, [-math.inf]
    for at in range(1, len(word)):
        first, second = word[:at], word[at:]
        if not lexicon.lists(second):
            continue
        if first in _listed(_PREFIXES, language) or first == _negative_prefix(word, lexicon):
            if len(second) >= SHORTEST_STEM and second not in language.stop_words():
                shares.append(lexicon.log_share(second))
        elif lexicon.lists(first) and _may_be_a_compound(first, second, language):
            shares.append(min(lexicon.log_share(first), lexicon.log_share(second)))
    return max(shares)


def _may_be_a_compound(first: str, second: str, language: Language) -> bool:
    if len(first) < SHORTEST_PART or first in language.stop_words():
        return False
    if second in _listed(_ENDINGS, language):
        return True
    is_short = len(first) <= LONGEST_FIRST_PART or language.code == "de"
    return is_short and len(second) >= SHORTEST_PART and second not in language.stop_words()


def may_be_run_together(first: str, second: str, language: Language) -> bool:
    """Many names can be cut into short words by chance, and a compound must stay whole."""
    is_affixed = first in _listed(_PREFIXES, language) or second in _listed(_ENDINGS, language)
    others = [each for each in (first, second) if each not in language.stop_words()]
    if others and (is_affixed or min(map(len, others)) < SHORTEST_STEM):
        return False
    return not _may_be_a_compound(first, second, language)


def _listed(table: dict[str, str], language: Language) -> list[str]:
    return table.get(language.code, "").split()


def _negative_prefix(word: str, lexicon: Lexicon) -> str:
    """Empty unless a listed word follows it."""
    found = re.match(_NEGATIVE_PREFIXES.get(lexicon.language.code, ""), word)
    stem = word[found.end() :] if found else ""
    return word.removesuffix(stem) if len(stem) >= SHORTEST_PART and lexicon.lists(stem) else ""


def is_part_of_a_negation(word: str, lexicon: Lexicon) -> bool:
    """As where a space or an accent has taken the apostrophe's place in "isn't" or "n'est"."""
    wholes = (f"{word}'t", f"{word}'")
    return any(lexicon.lists(w) and lexicon.language.count_negations(w) for w in wholes)


def with_its_apostrophe(word: str, lexicon: Lexicon) -> str:
    """The contraction that `word` spells, as "isnt" and "theyre" do, or else `word` itself."""
    language = lexicon.language
    for each in (f"{word[:at]}'{word[at:]}" for at in range(1, len(word))):
        is_usual = each in language.stop_words() or language.count_negations(each)
        if is_usual and lexicon.has(each):
            return each
    return word


def contractions_near(word: str, lexicon: Lexicon) -> list[str]:
    """The negations that have lost their apostrophe to another slip, as in "dosent"."""
    if len(word) < SHORTEST_CONTRACTION or not word.endswith("nt"):
        return []
    near = [each for each in lexicon.neighbours(f"{word[:-1]}'t") if each.endswith("n't")]
    return [each for each in near if set(word) <= set(each)] or near


def drops_a_negation(word: str, near: Sequence[str], lexicon: Lexicon) -> Callable[[str], bool]:
    """A test of corrections: whether one lacks a negation that `word` or one `near` it holds."""
    count, prefix = lexicon.language.count_negations, _negative_prefix(word, lexicon)
    # Half of a word of two letters says nothing of it: most typos of "to" are as near to "no".
    denies = any(count(each) for each in (word, *near) if len(each) > 2 or each[0] in word)
    suffix = "less" if word.endswith("less") and lexicon.lists(word[:-4]) else ""
    opposites = {each[len(own) :] for each in near if (own := _negative_prefix(each, lexicon))}
    opposites.add(f"{prefix} {word[len(prefix) :]}")

    def drops_it(mended: str) -> bool:
        has_its_affixes = mended.startswith(prefix) and mended.endswith(suffix)
        return not count(mended) and (denies or not has_its_affixes or mended in opposites)

    return drops_it


def is_between_numbers(near: Sequence[str], language: Language) -> bool:
    """Whether the words near a typo hold two numbers, as "ninty" has "ninety" and "ninth"."""
    pattern = _NUMBERS.get(language.code, "(?!)")
    return sum(re.fullmatch(pattern, each) is not None for each in near) > 1


def changes_the_sense(text: str, at: int, character: str, language: Language) -> bool:
    """Whether a Chinese character put in at one place changes a number or drops a negation."""
    before, after = text[max(at - 2, 0) : at], text[at + 1 : at + 3]
    beside = before[-1:] + after[:1]
    if text[at].isnumeric() or (character.isnumeric() and any(map(str.isnumeric, beside))):
        return True
    count = language.count_negations
    return count(before + character + after) < count(before + text[at] + after)
