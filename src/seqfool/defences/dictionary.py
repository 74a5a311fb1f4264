"""The dictionary defence: each non-word becomes the commonest of the nearest real words."""

from functools import lru_cache
from importlib.resources import files
from itertools import islice
from typing import Any

import regex

from seqfool.core.edits import MAIN_FIELD, Edit, apply_edits
from seqfool.core.graphemes import composed
from seqfool.core.language import Language
from seqfool.core.words import is_non_word
from seqfool.edits.languages.english import ENGLISH
from seqfool.edits.languages.sound_slips import sound_slips

MOST_EDITS = 2
LONGEST_CORRECTED = 30
SHORT_WORD = 4
"""Up to this length a word is corrected by one edit only: two could make anything of it."""
WORDS_OFFERED = 80_000
"""About as many as the English list has. Each takes time to index."""

_IN_A_WORD = r"\p{L}\p{M}\p{N}_"
# Not a tag such as <unk>, nor part of a contraction or a number.
_PLAIN_WORD = regex.compile(
    rf"(?<![{_IN_A_WORD}'\u2019<])(?P<elided>\p{{L}}+['\u2019])?(?P<word>\p{{L}}[\p{{L}}\p{{M}}]*)"
    rf"(?![{_IN_A_WORD}>]|['\u2019][{_IN_A_WORD}])"
)


@lru_cache(maxsize=2)
def _symspell(language: Language) -> Any:
    from symspellpy import SymSpell

    speller = SymSpell(max_dictionary_edit_distance=MOST_EDITS)
    if language is ENGLISH:
        path = files("symspellpy") / "frequency_dictionary_en_82_765.txt"
        speller.load_dictionary(str(path), term_index=0, count_index=1, encoding="utf-8-sig")
        return speller
    words = list(islice(language.frequencies(), WORDS_OFFERED))
    for rank, word in enumerate(words):
        speller.create_dictionary_entry(word, len(words) - rank)  # It only compares the counts.
    return speller


@lru_cache(maxsize=1 << 17)
def nearest_real_word(word: str, language: Language = ENGLISH) -> str:
    """The commonest of the nearest words, or `word` itself if it is real or far from any."""
    from symspellpy import Verbosity

    typed = composed(word).lower()
    if not 1 < len(typed) <= LONGEST_CORRECTED or not is_non_word(word, language.real_words()):
        return word
    limit = 1 if len(typed) <= SHORT_WORD else MOST_EDITS
    found = _symspell(language).lookup(typed, Verbosity.TOP, limit)
    if not found or found[0].term == typed:
        return word
    mended: str = found[0].term
    return (
        mended.upper() if word.isupper() else mended.capitalize() if word[0].isupper() else mended
    )


def correct_by_dictionary(text: str, language: Language = ENGLISH) -> str:
    if language.sound_alikes:
        slips = sound_slips(text, language)
        return apply_edits(text, (Edit(MAIN_FIELD, s.start, s.end, s.word) for s in slips))

    def mend(found: regex.Match[str]) -> str:
        elided = found["elided"] or ""
        if elided and f"{elided[:-1].lower()}'" not in language.real_words():
            return found[0]
        return elided + nearest_real_word(found["word"], language)

    return _PLAIN_WORD.sub(mend, text)
