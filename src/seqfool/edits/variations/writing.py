"""Variations of case, punctuation, accents, Unicode forms and spaces."""

from collections.abc import Iterator
from unicodedata import normalize

import regex

from seqfool.core.graphemes import GRAPHEME
from seqfool.core.language import Language
from seqfool.edits.variations.variation import Change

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


def letter_case(text: str, _language: Language) -> Iterator[Change]:
    for found in _CASED_WORD.finditer(text):
        word = found[0]
        yield *found.span(), (word.lower(), word.capitalize(), word.upper())


def punctuation(text: str, _language: Language) -> Iterator[Change]:
    for found in _MARK.finditer(text):
        yield *found.span(), ("", found[0] * 2)


def quotes_and_dashes(text: str, _language: Language) -> Iterator[Change]:
    """As a word processor would set them, or back to what a keyboard has."""
    for found in _QUOTE_OR_DASH.finditer(text):
        if found[0] in _OPENING_AND_CLOSING:
            opening, closing = _OPENING_AND_CLOSING[found[0]]
            opens = _STARTS_A_QUOTATION.match(text, found.start())
            yield *found.span(), [opening if opens else closing]
        else:
            yield *found.span(), _TYPESET.get(found[0], ())


def stripped_accents(text: str, language: Language) -> Iterator[Change]:
    """Only where a mark is an accent. In Hindi or Japanese it makes another letter."""
    for found in GRAPHEME.finditer(text):
        whole, parts = normalize("NFC", found[0]), normalize("NFD", found[0])
        if whole in _WITHOUT_A_BARE_FORM:
            yield *found.span(), [_WITHOUT_A_BARE_FORM[whole]]
        elif whole in _SPELT_OUT and language.code == "de":
            yield *found.span(), [parts[0], _SPELT_OUT[whole]]
        elif _ACCENTED.fullmatch(parts):
            yield *found.span(), [parts[0]]


def unicode_forms(text: str, _language: Language) -> Iterator[Change]:
    """Forms that NFKC takes for the same: composed or not, full-width, and ligatures."""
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


def spaces(text: str, language: Language) -> Iterator[Change]:
    """A space is doubled, made unbreakable or dropped, or one is added beside a word."""
    for found in regex.finditer(" ", text):
        at = found.start()
        joins_numbers = text[at - 1 : at].isdigit() and text[at + 1 : at + 2].isdigit()
        yield at, at + 1, ["  ", _NO_BREAK_SPACE] if joins_numbers else ["  ", _NO_BREAK_SPACE, ""]
    edges = {0, len(text)}.union(*((word.start, word.end) for word in language.words(text)))
    for at in sorted(edges):
        if not any(map(str.isspace, text[max(at - 1, 0) : at + 1])):
            yield at, at, [" "]
