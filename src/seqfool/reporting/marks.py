"""Showing users' text and edits so that nothing in them hides, or is taken as a command."""

import unicodedata
from collections.abc import Sequence
from typing import Literal, NamedTuple

from seqfool.core.edits import Edit

CONTEXT = 160
OUTCOMES = {
    "survived": "the typo survived",
    "miscorrected": "the typo was mended into a wrong word",
    "damaged": "an untouched word was damaged",
    "special": "the new answer is a special token",
}


class Piece(NamedTuple):
    kind: Literal["same", "removed", "added"]
    text: str


def visible(text: str) -> str:
    """Spell out control, invisible and direction-changing characters."""
    return text if text.isprintable() else "".join(map(_visible_character, text))


def _visible_character(character: str) -> str:
    if character in "\n\t":
        return repr(character)[1:-1]
    hidden = unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zl", "Zp")
    return _code_point(character) if hidden else character


def _code_point(character: str) -> str:
    return f"<U+{ord(character):04X}>"


def conspicuous(text: str) -> str:
    """For what an edit touches: a lone space or a look-alike letter must show as well."""
    if len(text) == 1 and not text.isascii() and text.isprintable():
        return text + _code_point(text)
    return "\u2423" * len(text) if not text.strip(" ") else visible(text)


def shortened(text: str, keep_start: bool = True, keep_end: bool = True) -> str:
    if len(text) <= 2 * CONTEXT:
        return visible(text)
    return visible(f"{text[:CONTEXT] * keep_start} \u2026 {text[-CONTEXT:] * keep_end}")


def pieces(text: str, edits: Sequence[Edit], field: str) -> list[Piece]:
    """`text` cut at its edits, with long untouched stretches shortened."""
    cut, done = [], 0
    own = [edit for edit in edits if edit.field == field]
    for edit in own:
        cut += [
            Piece("same", shortened(text[done : edit.start], keep_start=done > 0)),
            Piece("removed", conspicuous(text[edit.start : edit.end])),
            Piece("added", conspicuous(edit.replacement)),
        ]
        done = edit.end
    cut.append(Piece("same", shortened(text[done:], keep_end=not own)))
    return [piece for piece in cut if piece.text]


def counted(count: float, noun: str) -> str:
    plural = (
        noun[:-1] + "ies"
        if noun.endswith("y")
        else noun + "es"
        if noun.endswith("s")
        else noun + "s"
    )
    return f"{count:,} {noun if count == 1 else plural}"
