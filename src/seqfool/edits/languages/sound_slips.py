"""Finding the characters that were probably picked by mistake for others of the same sound.

Such a slip breaks a word into pieces. It is taken for one if the mended word is far commoner
than those pieces would be side by side.
"""

from collections.abc import Iterator
from math import log, prod
from typing import NamedTuple

from seqfool.core.language import Language
from seqfool.core.words import is_unspaced, letter_runs

LONGEST_WORD = 4
CHANCE_OF_A_SLIP = 1e-4
"""Of one character for one particular other."""
UNLISTED = 3e-6
"""The share of running text that is assumed for a piece that is no real word."""


class Mended(NamedTuple):
    odds: float
    start: int
    end: int
    word: str


def sound_slips(text: str, language: Language) -> list[Mended]:
    """In reading order. They do not overlap."""
    taken, kept = bytearray(len(text)), []
    for slip in sorted(_candidates(text, language), reverse=True):
        if slip.odds > 1 and not any(taken[slip.start : slip.end]):
            taken[slip.start : slip.end] = b"\1" * (slip.end - slip.start)
            kept.append(slip)
    return sorted(kept, key=lambda slip: slip.start)


def ways_to_read(typed: str, at: int, language: Language) -> dict[str, float]:
    """The characters that may stand at one place of a slip, each with its word's log share."""
    shares, alike = language.frequencies(), language.sound_alikes
    words = {c: typed[:at] + c + typed[at + 1 :] for c in (alike(typed[at]) if alike else "")}
    as_typed = prod(shares.get(typed[start:end], UNLISTED) for start, end in letter_runs(typed))
    return {typed[at]: log(as_typed)} | {c: log(shares[w]) for c, w in words.items() if w in shares}


def _candidates(text: str, language: Language) -> Iterator[Mended]:
    shares = language.frequencies()
    spans = [(start, end) for start, end in letter_runs(text) if is_unspaced(text[start:end])]
    for first, (start, _) in enumerate(spans):
        pieces: list[str] = []
        for piece_start, end in spans[first : first + LONGEST_WORD]:
            pieces.append(text[piece_start:end])
            typed = "".join(pieces)
            if typed != text[start:end] or len(typed) > LONGEST_WORD:
                break
            if len(typed) > 1 and typed not in shares:
                as_typed = prod(shares.get(piece, UNLISTED) for piece in pieces)
                for word in _of_the_same_sound(typed, language):
                    if word in shares:
                        yield Mended(CHANCE_OF_A_SLIP * shares[word] / as_typed, start, end, word)


def _of_the_same_sound(typed: str, language: Language) -> Iterator[str]:
    for at, character in enumerate(typed):
        for other in language.sound_alikes(character) if language.sound_alikes else "":
            yield typed[:at] + other + typed[at + 1 :]
