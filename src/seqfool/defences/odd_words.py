"""The words of a text that look like slips, whatever a language model makes of them."""

import re
from collections.abc import Sequence
from functools import lru_cache

from seqfool.core.graphemes import composed
from seqfool.core.language import Language
from seqfool.core.words import LETTER_RUN, Word, is_non_word, is_unspaced
from seqfool.defences.cleaners import normalised
from seqfool.edits.characters import character_kinds
from seqfool.edits.languages.alphabets import alphabet_in
from seqfool.edits.languages.english import ENGLISH
from seqfool.edits.languages.sound_slips import sound_slips

LONGEST_SLIP = 30
# Stored calibrations rest on English words being cut at every other letter.
_ENGLISH_RUN = re.compile(r"[A-Za-z]+(?:'[A-Za-z]+)*")


def odd_words(text: str, words: Sequence[Word], language: Language) -> list[bool]:
    slips = sound_slips(text, language) if language.sound_alikes else []
    in_a_slip = {at for slip in slips for at in range(slip.start, slip.end)}
    return [
        word.start in in_a_slip or _is_odd(composed(text[word.start : word.end]), language)
        for word in words
    ]


def _is_odd(word: str, language: Language) -> bool:
    parts = _ENGLISH_RUN.findall(word) if language is ENGLISH else LETTER_RUN.findall(word)
    return normalised(word, language) != word or any(
        looks_like_a_slip(part, language) for part in parts if not is_unspaced(part)
    )


@lru_cache(maxsize=4096)
def looks_like_a_slip(word: str, language: Language = ENGLISH) -> bool:
    """Whether `word` is a non-word one edit from a real word, or two words run together."""
    known, lower = language.real_words(), word.lower()
    if len(word) > LONGEST_SLIP or not is_non_word(word, known):
        return False
    elided, _, rest = lower.replace("\u2019", "'").partition("'")
    if rest and f"{elided}'" in known:
        lower = rest
    return _is_two_words(lower, language) or any(
        lower[: slot.start] + new + lower[slot.end :] in known
        for kind in character_kinds(alphabet_in(language, "letters"))
        for slot in kind.slots(lower, language)
        for new in slot.replacements
    )


def _is_two_words(word: str, language: Language) -> bool:
    common = _common_words(language)
    cuts = ((word[:at], word[at:]) for at in range(len(word)))
    if language.code == "de":
        # German makes new words of any two nouns, but not of its stop words.
        cuts = (cut for cut in cuts if not language.stop_words().isdisjoint(cut))
    return any(first in common and second in common for first, second in cuts)


@lru_cache(maxsize=8)
def _common_words(language: Language) -> frozenset[str]:
    return frozenset(language.common_words())
