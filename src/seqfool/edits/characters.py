"""Character edits substitute, insert, delete or swap a grapheme. An alphabet says what goes in."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from itertools import pairwise
from string import ascii_lowercase

from seqfool.core.edits import BASIC_KINDS, BasicKind, Change, EditKind
from seqfool.core.language import Language
from seqfool.core.words import composed, grapheme_bounds, is_unspaced
from seqfool.edits.human_typos import HUMAN_KINDS
from seqfool.edits.languages import ENGLISH

_LATIN = frozenset(ascii_lowercase)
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
    description: str
    substitutes: Callable[[str, Language], str]
    """This function maps a character to those that may replace it."""
    insertions: Callable[[str, Language], str]
    """This function maps the characters on either side of a gap to those that may fill it."""
    default_kinds: tuple[str, ...] = BASIC_KINDS
    own_kinds: Sequence[EditKind] = ()
    """These kinds replace the basic kinds, where what is allowed depends on the whole word."""
    one_per_word: bool = False


def _has_latin(text: str) -> bool:
    return not _LATIN.isdisjoint(text.lower())


def _letters(around: str, language: Language) -> str:
    """Return the language's letters, but Latin ones for a Latin word in Russian text, say."""
    is_foreign = not _has_latin(language.letters) and _has_latin(around)
    return ascii_lowercase if is_foreign else language.letters


def _keys_beside(character: str, language: Language) -> str:
    beside = language.neighbouring_keys.get(character.lower(), "")
    return beside.upper() if character.isupper() else beside


def _keys_in_a_gap(sides: str, language: Language) -> str:
    """Return either key again, and the keys beside it."""
    return "".join(side + keys for side in sides if (keys := _keys_beside(side, language)))


def _always(characters: str, _around: str, _language: Language) -> str:
    return characters


@cache
def own_twins(letters: str) -> dict[str, str]:
    """Map each look-alike of a letter that is in `letters`, and is not Latin, to that letter."""
    own = {LATIN_OF[c]: c for c in letters + letters.upper() if c in LATIN_OF}
    return own | {twin: own[latin] for twin, latin in LATIN_OF.items() if latin in own}


def _look_alikes(character: str, language: Language) -> str:
    twins = (twin for twin, own in own_twins(language.letters).items() if own == character)
    return _LOOK_ALIKES.get(character, "") + "".join(twins)


_printable = partial(_always, "".join(map(chr, range(32, 127))))
_invisible = partial(_always, "\u200b\u200c\u200d\u2060\u00ad")
_nothing = partial(_always, "")
ALPHABETS = {
    "letters": Alphabet("the letters a to z", _letters, _letters),
    "keyboard": Alphabet("neighbouring keys", _keys_beside, _keys_in_a_gap),
    "ascii": Alphabet("printable ASCII", _printable, _printable),
    # These two exist to leave the text looking the same, so other kinds must be asked for.
    "homoglyph": Alphabet("look-alike letters", _look_alikes, _nothing, ("substitute",)),
    "invisible": Alphabet("invisible characters", _invisible, _invisible, ("insert",)),
    "human": Alphabet(
        "typos that people make", _nothing, _nothing, own_kinds=HUMAN_KINDS, one_per_word=True
    ),
}


def alphabet_in(language: Language, name: str) -> Alphabet:
    alphabet = ALPHABETS[name]
    if language.sound_alikes and name in ("letters", "keyboard"):
        return _by_sound(language.sound_alikes, alphabet)
    if name == "letters" and language is not ENGLISH:
        return replace(alphabet, description=f"the {language.name} letters")
    return alphabet


def _by_sound(homophones: Callable[[str], str], for_latin: Alphabet) -> Alphabet:
    def substitutes(old: str, language: Language) -> str:
        return for_latin.substitutes(old, language) if _has_latin(old) else homophones(old)

    def insertions(sides: str, language: Language) -> str:
        latin = for_latin.insertions(sides, language) if _has_latin(sides) else ""
        return sides[0] + latin if is_unspaced(sides[:1]) else latin

    description = "characters of the same sound, a character again, or Latin letters in Latin words"
    return Alphabet(description, substitutes, insertions)


@lru_cache(maxsize=4096)
def _distinct(characters: str, but: str = "") -> tuple[str, ...]:
    return tuple(new for new in dict.fromkeys(characters) if new != but)


def _substitute(alphabet: Alphabet, text: str, language: Language) -> Iterator[Change]:
    for start, end in pairwise(grapheme_bounds(text)):
        old = composed(text[start:end])
        yield start, end, _distinct(alphabet.substitutes(old, language), old)


def _insert(alphabet: Alphabet, text: str, language: Language) -> Iterator[Change]:
    bounds = grapheme_bounds(text)
    for at, gap in enumerate(bounds):
        sides = composed(text[bounds[max(at - 1, 0)] : bounds[min(at + 1, len(bounds) - 1)]])
        yield gap, gap, _distinct(alphabet.insertions(sides, language))


def _delete(text: str, _language: Language) -> Iterator[Change]:
    return ((start, end, ("",)) for start, end in pairwise(grapheme_bounds(text)))


def _swap(text: str, _language: Language) -> Iterator[Change]:
    for (start, middle), (_, end) in pairwise(pairwise(grapheme_bounds(text))):
        first, second = text[start:middle], text[middle:end]
        yield start, end, () if first == second else (second + first,)


def character_kinds(alphabet: Alphabet) -> Sequence[EditKind]:
    return alphabet.own_kinds or [
        BasicKind("substitute", partial(_substitute, alphabet), alphabet.description),
        BasicKind("insert", partial(_insert, alphabet), alphabet.description),
        BasicKind("delete", _delete),
        BasicKind("swap", _swap),
    ]
