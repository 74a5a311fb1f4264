"""Everyday variations write a text in another way, and leave its words as they are."""

import unicodedata
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from unicodedata import normalize

import regex

from seqfool.core.edits import Change, Changes, EditKind, Slot
from seqfool.core.language import Language
from seqfool.core.words import GRAPHEME, grapheme_positions

Style = Callable[[str], str] | None
"""A style rewrites every span of a text. None takes each span's first, commonest replacement."""


class Variation(EditKind):
    needs_unit = "char"
    makes_typos = False

    def __init__(self, name: str, description: str, changes: Changes, *styles: Style) -> None:
        self.name, self.description, self.changes, self.styles = name, description, changes, styles

    def slots(self, text: str, language: Language) -> Iterator[Slot]:
        """Yield the changes that alter the text and split no grapheme."""
        positions = grapheme_positions(text)
        for start, end, written in self.changes(text, language):
            others = [each for each in dict.fromkeys(written) if each != text[start:end]]
            if others and start in positions and end in positions:
                yield Slot(start, end, others, self.name, positions[start])

    def describe(self) -> str:
        return self.description


_CASED_WORD = regex.compile(r"\p{Cased}[\p{Cased}\p{M}]*(?:['\u2019][\p{Cased}\p{M}]+)*")
# Signs such as % and & stand for words, and a mark in 3.5 or -2 is part of the number.
_MARK = regex.compile(r"(?![#%&*/@\\_\u00a7\u2030\uff05]|(?<=\d)\p{P}\d|[\p{Pd}.]\d)\p{P}")
_ACCENTED = regex.compile(r"(?:[\p{Latin}\p{Greek}]|[\u0415\u0435](?=\u0308))[\u0300-\u036f]+")
_SPELT_OUT = {"ä": "ae", "ö": "oe", "ü": "ue", "Ä": "Ae", "Ö": "Oe", "Ü": "Ue"}
_WITHOUT_A_BARE_FORM = {
    "ß": "ss", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d",
    "Æ": "Ae", "Œ": "Oe", "Ø": "O", "Ł": "L", "Đ": "D",
}  # fmt: skip
_LIGATURES = {"ff": "\ufb00", "fi": "\ufb01", "fl": "\ufb02"}
_FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
_NO_BREAK_SPACE = "\u00a0"

_QUOTE_OR_DASH = regex.compile(r"``|''|--+|\.\.\.|[-'\"\u00ab\u00bb\u2010-\u201f\u2026]")
_STARTS_A_QUOTATION = regex.compile(r"(?<![^\s\p{Ps}\p{Pi}\p{Pd}])(?!'(?:s|re|ve|ll|d|m)\b)")
_OPENING_AND_CLOSING = {"'": ("\u2018", "\u2019"), '"': ("\u201c", "\u201d")}
_TYPESET = {
    "-": ("\u2010", "\u2013"),
    "--": ("\u2013", "\u2014"),
    "---": ("\u2014",),
    "...": ("\u2026",),
    "``": ("\u201c", '"'),
    "''": ("\u201d", '"'),
    "\u2013": ("-", "\u2014"),
    "\u2014": ("-", "--", "\u2013"),
    "\u2026": ("...",),
    **dict.fromkeys("\u2010\u2011\u2012\u2015", ("-",)),
    **dict.fromkeys("\u2018\u2019\u201a\u201b", ("'",)),
    **dict.fromkeys("\u201c\u201d\u201e\u201f\u00ab\u00bb", ('"',)),
}


def _letter_case(text: str, _language: Language) -> Iterator[Change]:
    for found in _CASED_WORD.finditer(text):
        word = found[0]
        yield *found.span(), (word.lower(), word.capitalize(), word.upper())


def _punctuation(text: str, _language: Language) -> Iterator[Change]:
    for found in _MARK.finditer(text):
        yield *found.span(), ("", found[0] * 2)


def _quotes_and_dashes(text: str, _language: Language) -> Iterator[Change]:
    """Set them as a word processor would, or back to what a keyboard has."""
    for found in _QUOTE_OR_DASH.finditer(text):
        if found[0] in _OPENING_AND_CLOSING:
            opening, closing = _OPENING_AND_CLOSING[found[0]]
            opens = _STARTS_A_QUOTATION.match(text, found.start())
            yield *found.span(), [opening if opens else closing]
        else:
            yield *found.span(), _TYPESET.get(found[0], ())


def _stripped_accents(text: str, language: Language) -> Iterator[Change]:
    """Strip a mark only where it is an accent. In Hindi or Japanese it makes another letter."""
    for found in GRAPHEME.finditer(text):
        whole, parts = normalize("NFC", found[0]), normalize("NFD", found[0])
        if whole in _WITHOUT_A_BARE_FORM:
            yield *found.span(), [_WITHOUT_A_BARE_FORM[whole]]
        elif whole in _SPELT_OUT and language.code == "de":
            yield *found.span(), [parts[0], _SPELT_OUT[whole]]
        elif _ACCENTED.fullmatch(parts):
            yield *found.span(), [parts[0]]


def _unicode_forms(text: str, _language: Language) -> Iterator[Change]:
    """Yield the forms that NFKC takes for the same: composed or not, full-width, and ligatures."""
    for found in GRAPHEME.finditer(text):
        old = found[0]
        forms = [normalize("NFC", old), normalize("NFD", old)]
        # Flattening a raised 2 or a fraction would change a number.
        if old.isdecimal() or not old.isnumeric():
            forms.append(normalize("NFKC", old))
        if len(old) == 1:
            forms.append(old.translate(_FULL_WIDTH))
        yield *found.span(), forms
    for found in regex.finditer("|".join(_LIGATURES), text, overlapped=True):
        yield *found.span(), [_LIGATURES[found[0]]]


def _spaces(text: str, language: Language) -> Iterator[Change]:
    """Double a space, make it unbreakable or drop it, or add one beside a word."""
    for found in regex.finditer(" ", text):
        at = found.start()
        joins_numbers = text[at - 1 : at].isdigit() and text[at + 1 : at + 2].isdigit()
        yield at, at + 1, ["  ", _NO_BREAK_SPACE] if joins_numbers else ["  ", _NO_BREAK_SPACE, ""]
    edges = {0, len(text)}.union(*((word.start, word.end) for word in language.words(text)))
    for at in sorted(edges):
        if not any(map(str.isspace, text[max(at - 1, 0) : at + 1])):
            yield at, at, [" "]


_NEGATED = "do does did is are was were has have had could should would must need".split()
_PERSONS = "you we they".split()
_THIRD_PERSONS = "he she it that there here what who".split()
# 'd is left out, since it may be "had" or "would".
_SHORT_FORMS = {
    **{f"{verb} not": f"{verb}n't" for verb in _NEGATED},
    **{f"{who} are": f"{who}'re" for who in _PERSONS},
    **{f"{who} have": f"{who}'ve" for who in ("i", *_PERSONS, "could", "should", "would")},
    **{f"{who} will": f"{who}'ll" for who in ("i", *_PERSONS, "he", "she", "it")},
    **{f"{who} is": f"{who}'s" for who in _THIRD_PERSONS},
    "i am": "i'm",
    "will not": "won't",
    "can not": "can't",
    "cannot": "can't",
}
_LONG_FORMS = {short: long for long, short in _SHORT_FORMS.items()}

_LONG = regex.compile(
    rf"(?<![\w'\u2019-])(?:{'|'.join(_SHORT_FORMS)})(?![\w'\u2019-])", regex.IGNORECASE
)
# Tokenised corpora write "do n't" and "it 's".
_SHORT = regex.compile(
    r"\b[a-z]+?(?: ?n['\u2019]t| ?['\u2019](?:s|re|ve|ll|m))\b", regex.IGNORECASE
)
_NEXT_WORD = regex.compile(r" \w")
_PARTICIPLE = regex.compile(
    r" (?:(?:not|never|just|already|always|\w+ly) )?"
    r"(?:been|got|had|done|gone|made|seen|come|become|said|taken|given|\w+ed)\b",
    regex.IGNORECASE,
)


def _contractions(text: str, language: Language) -> Iterator[Change]:
    if language.code != "en":
        return
    for found in _LONG.finditer(text, overlapped=True):
        short = _SHORT_FORMS.get(found[0].lower())
        # No clause ends in "it's", as it may in "isn't".
        if short and (short.endswith("n't") or _NEXT_WORD.match(text, found.end())):
            yield *found.span(), [_in_the_case_of(found[0], short)]
    for found in _SHORT.finditer(text):
        short = found[0].lower().replace(" ", "").replace("\u2019", "'")
        may_be_has = short.endswith("'s") and _PARTICIPLE.match(text, found.end())
        if short in _LONG_FORMS and not may_be_has:
            yield *found.span(), [_in_the_case_of(found[0], _LONG_FORMS[short])]


def _in_the_case_of(old: str, new: str) -> str:
    return new.upper() if old.isupper() else old[0] + new[1:]


# Each is misread as any other in its group.
_OCR_GROUPS = (
    "m rn, d cl, w vv, u ii, h b, h li, n ri, n u, c e, f t, v y, i l, l 1 I, o 0, O 0, O Q, "
    "S 5, B 8, Z 2, G 6, G C, E F, g q, g 9, "
    # Cyrillic.
    "\u0438 \u043d, \u043d \u043f, \u043f \u043b, \u0438 \u0439, \u0448 \u0449, \u044c \u044a, "
    "\u044b \u044c\u0456, \u0441 \u0435"
)


_MISREAD_AS: dict[str, list[str]] = {}
for _group in map(str.split, _OCR_GROUPS.split(", ")):
    for _each in _group:
        _MISREAD_AS.setdefault(_each, []).extend(_group)
_STANDS_ALONE = regex.compile(r"[\p{L}\p{N}\p{P}\p{S}]+")
_RIGHT_TO_LEFT = ("R", "AL", "AN")


def _ocr_confusions(text: str, _language: Language) -> Iterator[Change]:
    for start in range(len(text)):
        for end in range(start + 1, min(start + 2, len(text)) + 1):
            yield start, end, _MISREAD_AS.get(text[start:end], ())


def _confusables(text: str, _language: Language) -> Iterator[Change]:
    for found in GRAPHEME.finditer(text):
        yield *found.span(), _confusable_with(found[0])


@lru_cache(maxsize=4096)
def _confusable_with(character: str) -> tuple[str, ...]:
    """Look a character up in Unicode's UTS #39, which links each character to one prototype."""
    if not _STANDS_ALONE.fullmatch(character):
        return ()
    linked = _linked_to(character)
    # A prototype links to all of its look-alikes, and each of those only back to it.
    if len(linked) == 1:
        linked += _linked_to(linked[0])
    return tuple(each for each in linked if _can_stand_for(character, each))


def _linked_to(character: str) -> list[str]:
    from confusable_homoglyphs.confusables import confusables_data

    return [entry["c"] for entry in confusables_data.get(character, ())]


def _can_stand_for(old: str, new: str) -> bool:
    """Refuse a look-alike that would join its neighbours, or turn the direction of the text."""
    stays_apart = len(GRAPHEME.findall(f"{old}{new}{old}")) == len(new) + 2
    same_direction = _is_right_to_left(old) == _is_right_to_left(new)
    return bool(_STANDS_ALONE.fullmatch(new)) and stays_apart and same_direction


def _is_right_to_left(text: str) -> bool:
    return any(unicodedata.bidirectional(each) in _RIGHT_TO_LEFT for each in text)


VARIATIONS = {
    each.name: each
    for each in (
        Variation("case", "letter case", _letter_case, str.lower, str.upper),
        Variation("punctuation", "dropped or doubled punctuation", _punctuation, None),
        Variation("quotes", "curly quotes and dashes", _quotes_and_dashes, None),
        Variation("accents", "stripped accents", _stripped_accents, None),
        Variation("forms", "other Unicode forms", _unicode_forms, partial(normalize, "NFD")),
        Variation("spaces", "extra or missing spaces", _spaces),
        Variation("contractions", "contractions", _contractions, None),
        Variation("ocr", "OCR confusions", _ocr_confusions),
        Variation("confusables", "Unicode's look-alikes", _confusables),
    )
}
