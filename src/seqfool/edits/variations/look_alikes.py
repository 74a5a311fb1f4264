"""Characters that a scanner, or a reader, takes for others."""

import unicodedata
from collections.abc import Iterator
from functools import lru_cache

import regex

from seqfool.core.graphemes import GRAPHEME
from seqfool.core.language import Language
from seqfool.edits.variations.variation import Change

# Each is misread as any other in its group.
_OCR_GROUPS = (
    "m rn, d cl, w vv, u ii, h b, h li, n ri, n u, c e, f t, v y, i l, l 1 I, o 0, O 0, O Q, "
    "S 5, B 8, Z 2, G 6, G C, E F, g q, g 9, "
    # Cyrillic.
    "\u0438 \u043d, \u043d \u043f, \u043f \u043b, \u0438 \u0439, \u0448 \u0449, \u044c \u044a, "
    "\u044b \u044c\u0456, \u0441 \u0435"
)


def _misreadings() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for group in map(str.split, _OCR_GROUPS.split(", ")):
        for each in group:
            found.setdefault(each, []).extend(other for other in group if other != each)
    return found


_MISREADINGS = _misreadings()
_STANDS_ALONE = regex.compile(r"[\p{L}\p{N}\p{P}\p{S}]+")
_RIGHT_TO_LEFT = ("R", "AL", "AN")


def misread(text: str, _language: Language) -> Iterator[Change]:
    for start in range(len(text)):
        for end in range(start + 1, min(start + 2, len(text)) + 1):
            yield start, end, _MISREADINGS.get(text[start:end], ())


def confusables(text: str, _language: Language) -> Iterator[Change]:
    for found in GRAPHEME.finditer(text):
        yield *found.span(), _confusable_with(found[0])


@lru_cache(maxsize=4096)
def _confusable_with(character: str) -> tuple[str, ...]:
    """From the table of Unicode's UTS #39, which links each character to one prototype."""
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
    """Not if it would join its neighbours, or turn the direction of the text around it."""
    stays_apart = len(GRAPHEME.findall(f"{old}{new}{old}")) == len(new) + 2
    same_direction = _is_right_to_left(old) == _is_right_to_left(new)
    return bool(_STANDS_ALONE.fullmatch(new)) and stays_apart and same_direction


def _is_right_to_left(text: str) -> bool:
    return any(unicodedata.bidirectional(each) in _RIGHT_TO_LEFT for each in text)
