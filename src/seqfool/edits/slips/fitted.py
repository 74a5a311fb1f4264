"""How likely each slip is in English: a log-linear model, which scripts/fit_slips.py fits."""

import json
import math
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from string import ascii_lowercase
from typing import TypedDict

from seqfool.edits.keyboard import NEIGHBOURING_KEYS
from seqfool.edits.slips.slip import Slip, every_slip, letter_at

VOWELS = frozenset("aeiouy")
FEW_LETTERS = 5
"""An odd slip can hide a word this short, so it gets only slips as likely as its average."""


class Table(TypedDict):
    credit: str
    least_odds: float
    """A slip is likely if it has this many times the likelihood of its word's average slip."""
    shares: dict[str, float]
    """Of the misspellings, for each habit that carries over to other languages."""
    weights: dict[str, float]


@cache
def table() -> Table:
    found: Table = json.loads((files("seqfool") / "assets" / "slips.json").read_bytes())
    return found


def features(word: Sequence[str], slip: Slip) -> list[str]:
    """The kind of slip, with its letters, the letters around it, and its place in the word."""
    kind, start, end, new = slip
    old = "".join(word[start:end])
    left, right = letter_at(word, start - 1), letter_at(word, end)
    far_left, far_right = letter_at(word, start - 2), letter_at(word, end + 1)
    change = f"{old}>{new}"
    found = [
        f"{kind} after {min(start, 3)} letters",
        f"{kind} before {min(len(word) - end, 3)} letters",
        f"[{change}]",
        f"{left}[{change}]",
        f"[{change}]{right}",
        f"{left}[{change}]{right}",
        f"{kind} {left}[{new}]",
        f"{kind} [{new}]{right}",
        f"{kind} {_sound(left)}[{_sound(old[:1])}>{_sound(new[:1])}]{_sound(right)}",
    ]
    if (new or old) in (left, right):
        found.append(f"{kind} beside the same letter")
    if (new or old) in (far_left, far_right):
        found.append(f"{kind} near the same letter")
    if any(new in NEIGHBOURING_KEYS.get(key, "") for key in old or left + right) and len(new) == 1:
        found.append(f"{kind} a neighbouring key")
    return found


def _sound(letter: str) -> str:
    if not letter.isalpha():
        return ""
    return "V" if letter in VOWELS else "C"


def likelihoods(word: Sequence[str], weights: Mapping[str, float]) -> dict[Slip, float]:
    """The chance of each slip, given that the word, in lower case, has one."""
    odds = {
        slip: math.exp(sum([weights.get(name, 0.0) for name in features(word, slip)]))
        for slip in every_slip(word, ascii_lowercase)
    }
    total = sum(odds.values())
    return {slip: each / total for slip, each in odds.items()}


@lru_cache(maxsize=4096)
def likely_slips(word: tuple[str, ...]) -> dict[Slip, float]:
    every = likelihoods(word, table()["weights"])
    least = 1 if len(word) <= FEW_LETTERS else table()["least_odds"]
    return {slip: each for slip, each in every.items() if each * len(every) >= least}
