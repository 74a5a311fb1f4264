"""Word lists from the packages of the `languages` extra.

simplemma's dictionaries hold inflected forms and hardly a typo, so they say what is a word.
wordfreq counted the web, typos and all, so it mostly says how common a word is.
"""

from collections.abc import Callable, Mapping
from functools import cache
from importlib.util import find_spec

from stop_words import get_stop_words

from seqfool.core.errors import InputError, the_extra
from seqfool.core.language import COMMON_WORDS, Language
from seqfool.core.words import without_accents
from seqfool.edits.languages.english import ENGLISH

PACKAGES = ("pypinyin", "simplemma", "wordfreq")
SURELY_A_WORD = 1e-5
"""What is this common is taken for a word, though the dictionary lacks it: names, mostly."""
ACCENTS_LEFT_OFF = 3
"""A common word is still a typo if the same with accents is this many times commoner."""

_OTHER_SPELLINGS = {"de": ("ß", "ss"), "fr": ("œ", "oe"), "ru": ("ё", "е")}
_ONE_LETTER_WORDS = {"de": "", "fr": "aày", "es": "aeouy", "ru": "абвжикосуя"}
_ELISIONS = {"fr": "c' d' j' l' m' n' s' t' qu' jusqu' lorsqu' puisqu' quoiqu'"}
# The package's lists have these too. A model that rests on one would look robust.
_JUDGEMENTS = {
    "fr": "bien bon force grande haut nouveau nouveaux plein valeur",
    "es": "bien buen buena buenas bueno buenos fuerza gran grandes mayor mejor valor",
    "ru": "важная важное важные важный лучше низко прекрасно спасибо хорошо",
    "zh": "好 小",
}


def require_packages(language: Language) -> None:
    if not all(map(find_spec, PACKAGES)):
        raise InputError(f"{language.name} needs {the_extra('languages')}.")


def counted_words(code: str) -> Mapping[str, float]:
    """All that wordfreq saw, case-folded and commonest first."""
    from wordfreq import get_frequency_dict

    counted: Mapping[str, float] = get_frequency_dict(code, "large")
    return counted


@cache
def _own_words(code: str) -> frozenset[str]:
    from simplemma.strategies.dictionaries import DefaultDictionaryFactory

    words = {form.lower() for form in DefaultDictionaryFactory().get_dictionary(code)}
    words |= _surely_words(counted_words(code))
    if code in _OTHER_SPELLINGS:
        letter, other = _OTHER_SPELLINGS[code]
        words |= {word.replace(letter, other) for word in words if letter in word}
    words -= {word for word in words if len(word) == 1}
    return frozenset(words.union(_ONE_LETTER_WORDS[code], _ELISIONS.get(code, "").split()))


def _surely_words(counted: Mapping[str, float]) -> set[str]:
    common = {word: share for word, share in counted.items() if share >= SURELY_A_WORD}
    typos = {
        bare
        for word, share in common.items()
        if share > ACCENTS_LEFT_OFF * common.get(bare := without_accents(word), 0)
    }
    return {word for word in common if word.isalpha()} - typos


@cache
def real_words(code: str) -> frozenset[str]:
    # A word in Latin letters among Russian ones is most likely English.
    return _own_words(code) | ENGLISH.real_words() if code == "ru" else _own_words(code)


@cache
def frequencies(code: str) -> dict[str, float]:
    known = _own_words(code)
    # Case folding wrote every ß as ss.
    spelling = {word.casefold(): word for word in sorted(w for w in known if "ß" in w)}
    found = {}
    for word, share in counted_words(code).items():
        if word in known:
            found[word] = share
            found[spelling.get(word, word)] = share
    return found


@cache
def commonest(shares: Callable[[], Mapping[str, float]]) -> tuple[str, ...]:
    return tuple(filter(str.isalpha, shares()))[:COMMON_WORDS]


@cache
def stop_words(code: str) -> frozenset[str]:
    listed = {*get_stop_words(code), *_ELISIONS.get(code, "").split()}
    return frozenset(listed.difference(_JUDGEMENTS.get(code, "").split()))
