"""The slips of a language that no model is fitted for: the habits that any typist has."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

from seqfool.core.language import Language
from seqfool.edits.slips.fitted import table
from seqfool.edits.slips.slip import Slip, every_slip, letter_at

ACCENT, WRONG_KEY = "wrong accent", "wrong key"


def habit_of(word: Sequence[str], slip: Slip, language: Language) -> str | None:
    if slip.kind == "delete":
        return "dropped"
    if slip.kind == "swap":
        return "swapped"
    keys = language.neighbouring_keys
    if slip.kind == "substitute":
        old = word[slip.start]
        if _bare(old) == _bare(slip.new):
            return ACCENT
        return WRONG_KEY if slip.new in keys.get(old, "") else None
    left, right = letter_at(word, slip.start - 1), letter_at(word, slip.start)
    if slip.new == left:
        return "doubled"
    return "extra key" if slip.new in keys.get(left, "") + keys.get(right, "") else None


def _bare(letter: str) -> str:
    return unicodedata.normalize("NFD", letter)[0]


def habitual_slips(word: Sequence[str], language: Language) -> dict[Slip, float]:
    """Each habit has its share of English misspellings, spread evenly over the word."""
    habits = {
        slip: habit
        for slip in every_slip(word, language.letters)
        if (habit := habit_of(word, slip, language))
    }
    counts = Counter(habits.values())
    # English has no accents to count, so they are taken to be as common as wrong keys.
    shares = table()["shares"] | {ACCENT: table()["shares"][WRONG_KEY]}
    total = sum(shares[habit] for habit in counts)
    return {slip: shares[habit] / total / counts[habit] for slip, habit in habits.items()}
