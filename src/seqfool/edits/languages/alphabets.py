"""What the alphabets mean in a language other than English."""

from dataclasses import replace
from functools import cache
from string import ascii_lowercase

from seqfool.core.language import Language
from seqfool.core.words import is_unspaced
from seqfool.edits.characters import ALPHABETS, LATIN_OF, Alphabet
from seqfool.edits.languages.english import ENGLISH

SAME_SOUND = "characters of the same sound, a character again, or Latin letters in Latin words"


def alphabet_in(language: Language, name: str) -> Alphabet:
    alphabet = ALPHABETS[name]
    if language is ENGLISH:
        return alphabet
    if name == "letters":
        description = f"the {language.name} letters"
        alphabet = replace(
            alphabet, description=description, substitutes=_letters, insertions=_letters
        )
    if name == "homoglyph":
        return _with_latin_twins(alphabet)
    if language.sound_alikes and name in ("letters", "keyboard"):
        return _by_sound(alphabet)
    return alphabet


def _has_a_latin_letter(text: str) -> bool:
    return any(character in ascii_lowercase for character in text.lower())


def _letters(around: str, language: Language) -> str:
    """A Latin word within Russian text gets Latin letters."""
    if _has_a_latin_letter(around) and not _has_a_latin_letter(language.letters):
        return ascii_lowercase
    return language.letters


def _by_sound(for_latin: Alphabet) -> Alphabet:
    def substitutes(character: str, language: Language) -> str:
        if _has_a_latin_letter(character):
            return for_latin.substitutes(character, language)
        return language.sound_alikes(character) if language.sound_alikes else ""

    def insertions(sides: str, language: Language) -> str:
        latin = for_latin.insertions(sides, language) if _has_a_latin_letter(sides) else ""
        return sides[0] + latin if is_unspaced(sides[:1]) else latin

    return replace(
        for_latin, description=SAME_SOUND, substitutes=substitutes, insertions=insertions
    )


@cache
def own_twins(letters: str) -> dict[str, str]:
    """From each look-alike of one of `letters` that is not Latin, to that letter."""
    own = {LATIN_OF[c]: c for c in letters + letters.upper() if c in LATIN_OF}
    return own | {twin: own[latin] for twin, latin in LATIN_OF.items() if latin in own}


def _with_latin_twins(alphabet: Alphabet) -> Alphabet:
    def substitutes(character: str, language: Language) -> str:
        twins = (twin for twin, own in own_twins(language.letters).items() if own == character)
        return alphabet.substitutes(character, language) + "".join(twins)

    return replace(alphabet, substitutes=substitutes)
