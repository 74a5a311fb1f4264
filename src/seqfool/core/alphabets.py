"""The characters that an edit may put in."""

import string
from collections.abc import Callable
from dataclasses import dataclass

from seqfool.core.keyboard import NEIGHBOURING_KEYS

KINDS = ("substitute", "insert", "delete", "swap")

_PRINTABLE = "".join(map(chr, range(32, 127)))
_INVISIBLE = "\u200b\u200c\u200d\u2060\u00ad"
# Cyrillic, Greek, Armenian and phonetic letters that most fonts draw like the Latin one.
_LOOK_ALIKES = {
    "a": "\u0430\u0251", "c": "\u0441\u03f2", "d": "\u0501", "e": "\u0435", "g": "\u0261",
    "h": "\u04bb", "i": "\u0456", "j": "\u0458", "l": "\u04cf", "n": "\u0578",
    "o": "\u043e\u03bf", "p": "\u0440", "q": "\u051b", "s": "\u0455", "u": "\u057d",
    "v": "\u03bd", "w": "\u051d", "x": "\u0445", "y": "\u0443",
    "A": "\u0410\u0391", "B": "\u0412\u0392", "C": "\u0421", "E": "\u0415\u0395",
    "H": "\u041d\u0397", "I": "\u0406\u0399", "J": "\u0408", "K": "\u041a\u039a",
    "M": "\u041c\u039c", "N": "\u039d", "O": "\u041e\u039f", "P": "\u0420\u03a1",
    "S": "\u0405", "T": "\u0422\u03a4", "X": "\u0425\u03a7", "Y": "\u03a5", "Z": "\u0396",
}  # fmt: skip
LATIN_OF = {twin: letter for letter, twins in _LOOK_ALIKES.items() for twin in twins}


@dataclass(frozen=True)
class Alphabet:
    substitutes: Callable[[str], str]
    """From a character to those that may replace it."""
    insertions: Callable[[str], str]
    """From the characters on either side of a gap to those that may fill it."""
    default_kinds: tuple[str, ...] = KINDS


def _keys_beside(characters: str) -> str:
    keys = ""
    for character in characters:
        beside = NEIGHBOURING_KEYS.get(character.lower(), "")
        keys += beside.upper() if character.isupper() else beside
    return keys


ALPHABETS = {
    "letters": Alphabet(lambda _: string.ascii_lowercase, lambda _: string.ascii_lowercase),
    "keyboard": Alphabet(
        _keys_beside, lambda sides: "".join(s + _keys_beside(s) for s in sides if _keys_beside(s))
    ),
    "ascii": Alphabet(lambda _: _PRINTABLE, lambda _: _PRINTABLE),
    # These two exist to leave the text looking the same, so other kinds must be asked for.
    "homoglyph": Alphabet(lambda old: _LOOK_ALIKES.get(old, ""), lambda _: "", ("substitute",)),
    "invisible": Alphabet(lambda _: _INVISIBLE, lambda _: _INVISIBLE, ("insert",)),
}
