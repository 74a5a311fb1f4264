"""Keyboard layouts, and which of their letters touch."""

import unicodedata
from collections.abc import Sequence

from seqfool.core.errors import InputError

# With four rows, the first is the row of digits. A space stands for a key without a letter.
LAYOUTS: dict[str, Sequence[str]] = {
    "qwerty": ("qwertyuiop", "asdfghjkl", "zxcvbnm"),
    "qwertz": ("          ß", "qwertzuiopü", "asdfghjklöä", "yxcvbnm"),
    "azerty": (" é    è çà", "azertyuiop", "qsdfghjklmù", "wxcvbn"),
    "spanish": ("qwertyuiop", "asdfghjklñ", "zxcvbnm"),
    "jcuken": ("йцукенгшщзхъ", "фывапролджэ", "ячсмитьбю"),
}
_INDENTS = (-0.5, 0.0, 0.25, 0.75)
"""Of each row, in keys."""


def rows_of(layout: str | Sequence[str]) -> Sequence[str]:
    """From a layout's name, or from its rows."""
    if isinstance(layout, str):
        if layout.lower() in LAYOUTS:
            return LAYOUTS[layout.lower()]
    elif len(layout) in (3, 4):
        return [unicodedata.normalize("NFC", row.lower()) for row in layout]
    raise InputError(
        f"{layout!r} is no keyboard. Give one of {', '.join(LAYOUTS)}, or three or four rows of "
        'keys such as ["qwertyuiop", "asdfghjkl", "zxcvbnm"].'
    )


def neighbouring_keys(layout: str | Sequence[str], letters: str = "") -> dict[str, str]:
    """Those of `letters` that are typed with an accent key get their bare letter and its keys."""
    rows = rows_of(layout)
    places = {
        key: (row, column + indent)
        for row, (keys, indent) in enumerate(zip(rows, _INDENTS[-len(rows) :], strict=True))
        for column, key in enumerate(keys)
        if key.isalpha()
    }
    beside = {
        key: "".join(
            other
            for other, (other_row, other_x) in places.items()
            if other != key and abs(other_row - row) <= 1 and abs(other_x - x) <= 1
        )
        for key, (row, x) in places.items()
    }
    for letter in letters:
        bare = unicodedata.normalize("NFD", letter)[0]
        if letter not in beside and bare in beside:
            beside[letter] = bare + beside[bare]
    return beside
