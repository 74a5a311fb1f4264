"""The built-in cleaners."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.words import is_non_word
from seqfool.defences.cleaned import Cleaner
from seqfool.edits.alphabets import LATIN_OF
from seqfool.edits.languages.english import ENGLISH
from seqfool.models.loading import load

MOST_EDITS = 2
LONGEST_CORRECTED = 30
SHORT_WORD = 4
"""Up to this length a word is corrected by one edit only: two could make anything of it."""

_LETTERS = re.compile(r"[^\W\d_]+")
# Not a tag such as <unk>, nor part of a contraction or a number.
_PLAIN_WORD = re.compile(r"(?<![\w'\u2019<])[^\W\d_]+(?![\w>]|['\u2019]\w)")
_BLANK_MARKS = re.compile("[\u034f\u115f\u1160\u180b-\u180d\ufe00-\ufe0f\U000e0100-\U000e01ef]")
_TO_LATIN = str.maketrans(LATIN_OF)


def clean_unicode(text: str) -> str:
    """Drop invisible characters, turn look-alikes into Latin letters, and normalise (NFKC)."""
    if text.isascii() and text.isprintable():
        return text
    shown = "".join(c for c in text if c.isspace() or unicodedata.category(c) not in ("Cc", "Cf"))
    shown = _BLANK_MARKS.sub("", shown)
    # Real Greek or Russian has letters without a Latin twin, and must be left as it is.
    is_foreign = any(
        len(word) > 1 and not any(c.isascii() for c in word) and not _latin(word).isascii()
        for word in _LETTERS.findall(shown)
    )

    def mend(found: re.Match[str]) -> str:
        return found[0] if is_foreign and not re.search("[A-Za-z]", found[0]) else _latin(found[0])

    return unicodedata.normalize("NFKC", _LETTERS.sub(mend, shown))


def _latin(word: str) -> str:
    return unicodedata.normalize("NFKC", word.translate(_TO_LATIN)).translate(_TO_LATIN)


@cache
def _symspell() -> Any:
    from symspellpy import SymSpell

    speller = SymSpell(max_dictionary_edit_distance=MOST_EDITS)
    path = files("symspellpy") / "frequency_dictionary_en_82_765.txt"
    speller.load_dictionary(str(path), term_index=0, count_index=1, encoding="utf-8-sig")
    return speller


@lru_cache(maxsize=1 << 17)
def nearest_real_word(word: str) -> str:
    """The commonest of the nearest words, or `word` itself if it is real or far from any."""
    from symspellpy import Verbosity

    if not 1 < len(word) <= LONGEST_CORRECTED or not is_non_word(word, ENGLISH.real_words()):
        return word
    limit = 1 if len(word) <= SHORT_WORD else MOST_EDITS
    found = _symspell().lookup(word.lower(), Verbosity.TOP, limit)
    if not found or found[0].term == word.lower():
        return word
    mended: str = found[0].term
    return (
        mended.upper() if word.isupper() else mended.capitalize() if word[0].isupper() else mended
    )


def correct_by_dictionary(text: str) -> str:
    return _PLAIN_WORD.sub(lambda found: nearest_real_word(found[0]), text)


@cache
def _corrector() -> Model:
    return load("spell-lstm")


def correct_by_lstm(texts: Sequence[str]) -> list[str]:
    return [reply.output for reply in _corrector().replies([Input.of(text) for text in texts])]


CLEANERS = (
    Cleaner.of_words("unicode", clean_unicode),
    Cleaner.of_words("dictionary", correct_by_dictionary),
    Cleaner("spell-lstm", correct_by_lstm),
)
