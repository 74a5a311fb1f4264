"""What a reader sees as one character: a letter with its accents, an emoji, a flag, or CRLF."""

import unicodedata
from collections.abc import Container, Sequence

import regex

GRAPHEME = regex.compile(r"\X")


def grapheme_bounds(text: str) -> Sequence[int]:
    """The offsets at which a grapheme starts, and then the length of `text`."""
    if text.isascii() and "\r\n" not in text:
        return range(len(text) + 1)
    return [0, *(found.end() for found in GRAPHEME.finditer(text))]


def grapheme_positions(text: str) -> dict[int, int]:
    """From each of `grapheme_bounds` to the number of graphemes before it."""
    return {offset: number for number, offset in enumerate(grapheme_bounds(text))}


def places_to_cut(text: str) -> Container[int]:
    """`grapheme_bounds`, for looking offsets up."""
    bounds = grapheme_bounds(text)
    return bounds if isinstance(bounds, range) else frozenset(bounds)


def composed(text: str) -> str:
    """With each accent joined to its letter (NFC), as in word lists and on keyboards."""
    return unicodedata.normalize("NFC", text)


def without_accents(word: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFD", word) if not unicodedata.combining(c))
