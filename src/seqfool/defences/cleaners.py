"""The built-in cleaners."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache, partial

from seqfool.core.errors import InputError
from seqfool.core.inputs import Input
from seqfool.core.language import Language
from seqfool.core.model import Model
from seqfool.defences.cleaned import Cleaner
from seqfool.defences.dictionary import correct_by_dictionary
from seqfool.edits.alphabets import LATIN_OF
from seqfool.edits.languages.alphabets import own_twins
from seqfool.edits.languages.english import ENGLISH
from seqfool.models.loading import load

_LETTERS = re.compile(r"[^\W\d_]+")
_BLANK_MARKS = re.compile("[\u034f\u115f\u1160\u180b-\u180d\ufe00-\ufe0f\U000e0100-\U000e01ef]")
_TO_LATIN = str.maketrans(LATIN_OF)


def clean_unicode(text: str, language: Language = ENGLISH) -> str:
    """Drop invisible characters, undo look-alike letters, and normalise (NFKC)."""
    if text.isascii() and text.isprintable():
        return text
    shown = "".join(c for c in text if c.isspace() or unicodedata.category(c) not in ("Cc", "Cf"))
    shown = _BLANK_MARKS.sub("", shown)
    if own_twins(language.letters):
        shown = unicodedata.normalize("NFKC", shown)
        return _LETTERS.sub(lambda found: _in_one_script(found[0], language), shown)
    # Real Greek or Russian has letters without a Latin twin, and must be left as it is.
    is_foreign = any(
        len(word) > 1 and not any(c.isascii() for c in word) and not _latin(word).isascii()
        for word in _LETTERS.findall(shown)
    )

    def mend(found: re.Match[str]) -> str:
        return found[0] if is_foreign and not re.search("[A-Za-z]", found[0]) else _latin(found[0])

    return unicodedata.normalize("NFKC", _LETTERS.sub(mend, shown))


def _in_one_script(word: str, language: Language) -> str:
    """For a language such as Russian: in its own letters if it can be, or else in Latin ones."""
    if word.isascii():
        return word
    own = word.translate(str.maketrans(own_twins(language.letters)))
    if all(letter in language.letters for letter in own.lower()):
        return own
    return _latin(word) if _latin(word).isascii() else word


def _latin(word: str) -> str:
    return unicodedata.normalize("NFKC", word.translate(_TO_LATIN)).translate(_TO_LATIN)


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
_IN_ANY_LANGUAGE = {"unicode": clean_unicode, "dictionary": correct_by_dictionary}


def cleaner_in(language: Language, cleaner: Cleaner) -> Cleaner:
    """One of `CLEANERS`, for text in `language`."""
    if language is ENGLISH:
        return cleaner
    if cleaner.name not in _IN_ANY_LANGUAGE:
        raise InputError(
            f"The defence {cleaner.name} knows only English. For {language.name}, use "
            "--defence dictionary."
        )
    by_word = partial(_IN_ANY_LANGUAGE[cleaner.name], language=language)
    in_the_language = Cleaner.of_words(cleaner.name, by_word)
    in_the_language.variant = language.fingerprint
    return in_the_language
