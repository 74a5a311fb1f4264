"""German, French, Spanish and Russian.

The languages that seqfool knows by their codes.
"""

from functools import partial
from string import ascii_lowercase

from seqfool.core.language import NEIGHBOURING_KEYS, Language, neighbouring_keys
from seqfool.core.words import whole_word_pattern
from seqfool.edits.languages import packaged
from seqfool.edits.languages.chinese import CHINESE
from seqfool.edits.languages.english import ENGLISH


def _language(code: str, name: str, letters: str, layout: str, negations: str) -> Language:
    frequencies = partial(packaged.frequencies, code)
    return Language(
        code=code,
        name=name,
        letters=letters,
        # Latin words within Russian text are typed on QWERTY.
        neighbouring_keys=NEIGHBOURING_KEYS | neighbouring_keys(layout, letters),
        negation=whole_word_pattern(negations.split()),
        real_words=partial(packaged.real_words, code),
        frequencies=frequencies,
        common_words=partial(packaged.commonest, frequencies),
        stop_words=partial(packaged.stop_words, code),
        given_as=code,
    )


GERMAN = _language(
    "de",
    "German",
    ascii_lowercase + "äöüß",
    "qwertz",
    "nicht nichts nein nie niemals niemand niemandem niemanden nirgends nirgendwo kein keine "
    "keinem keinen keiner keines keins keinerlei keinesfalls keineswegs weder ohne kaum selten",
)
FRENCH = _language(
    "fr",
    "French",
    ascii_lowercase + "àâçéèêëîïôùûüœ",
    "azerty",
    "ne n' pas non ni jamais rien personne aucun aucune nul nulle nullement guère sans rarement",
)
SPANISH = _language(
    "es",
    "Spanish",
    ascii_lowercase + "áéíóúüñ",
    "spanish",
    "no ni nunca jamás nada nadie ningún ninguno ninguna ningunos ningunas tampoco sin apenas",
)
RUSSIAN = _language(
    "ru",
    "Russian",
    "абвгдеёжзийклмнопрстуфхцчшщъыьэюя",
    "jcuken",
    "не ни нет нельзя без безо никогда нигде никуда никак никто никого никому никем ничто ничего "
    "ничему ничем никакой никакая никакое никакие никаких никакого ничуть едва вряд редко",
)


BUILT_IN = {each.code: each for each in (ENGLISH, GERMAN, FRENCH, SPANISH, RUSSIAN, CHINESE)}
