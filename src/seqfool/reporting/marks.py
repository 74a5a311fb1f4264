"""Show users' text and edits so that nothing in them hides, or is taken as a command."""

import unicodedata
from collections.abc import Sequence
from typing import Literal, NamedTuple

from seqfool.core.inputs import Edit
from seqfool.core.result import Suspect

CONTEXT = 160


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
    # The last two are no characters at all, and XML refuses them.
    return _code_point(character) if hidden or character in "\ufffe\uffff" else character


def _code_point(character: str) -> str:
    return f"<U+{ord(character):04X}>"


def conspicuous(text: str) -> str:
    """Spell out edited text as `visible` does, and a lone space or a look-alike letter too."""
    # A Chinese character cannot be mistaken for a Latin letter.
    is_narrow = len(text) == 1 and unicodedata.east_asian_width(text) != "W"
    if is_narrow and not text.isascii() and text.isprintable():
        return text + _code_point(text)
    return "\u2423" * len(text) if not text.strip(" ") else visible(text)


def shortened(text: str, keep_start: bool = True, keep_end: bool = True) -> str:
    """Cut a long text down to its start, its end or both, with an ellipsis for the rest."""
    if len(text) <= 2 * CONTEXT:
        return visible(text)
    start, end = text[:CONTEXT] if keep_start else "", text[-CONTEXT:] if keep_end else ""
    return visible(f"{start} \u2026 {end}")


def clipped(text: str, most: int = 40) -> str:
    """Cut a name down to fit a table or a sentence."""
    return visible(text if len(text) <= most else f"{text[: most - 1]}\u2026")


def flag_text(suspect: Suspect) -> str:
    """Say which word made a guard flag an answer, and what it may have been meant to be."""
    word, correction = clipped(suspect["word"]), suspect["correction"]
    asked = f' Did you mean "{clipped(correction)}"?' if correction else ""
    return f'The answer may rest on a typo, "{word}".{asked}'


def looks_like_a_formula(text: str) -> bool:
    """Tell whether a spreadsheet would run a cell with this text."""
    return text.lstrip().startswith(("=", "+", "-", "@")) or text[:1] in ("\t", "\r")


def pieces(text: str, edits: Sequence[Edit], field: str) -> list[Piece]:
    """Split `text` into unchanged, removed and added pieces, and shorten long unchanged ones."""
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
