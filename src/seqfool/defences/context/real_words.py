"""Doubting the real words that do not fit their sentence."""

import math
from functools import lru_cache
from typing import TYPE_CHECKING

from seqfool.core.replies import Span
from seqfool.defences.context.doubts import Doubts
from seqfool.defences.context.guesses import Guess, guesses_for_a_real_word
from seqfool.defences.context.lexicon import Lexicon
from seqfool.defences.protected import plain_words

if TYPE_CHECKING:
    from seqfool.models.huggingface.gaps import GapModel

LEAST_SURPRISAL = 0.03
"""A masked model that sees a fitting word is all but sure of it."""
OF_A_RARE_WORD = 0.5
"""The tokens of a rare word vouch for each other, so it is taken to be this surprising."""
RARE = math.log(5e-6)
WORDS_A_DOUBT = 6
"""Each doubted word is hidden, and enough must be left to read."""

NewGap = tuple[int, Span, tuple[Guess, ...]]
"""The number of a part, a word's span in it, and the guesses for that word."""


def with_misfits(doubts: Doubts, lexicon: Lexicon, masked: "GapModel") -> Doubts:
    """With a gap for each of the most surprising real words that another could be mistyped as."""
    return _with_gaps(doubts, _misfits(doubts.parts, lexicon, masked))


@lru_cache(maxsize=4096)
def _misfits(parts: tuple[str, ...], lexicon: Lexicon, masked: "GapModel") -> list[NewGap]:
    surprisals, found = masked.surprisals(parts), []
    words = [(n, span) for n, part in enumerate(parts) for span in plain_words(part)]
    for number, (start, end) in words:
        guesses = guesses_for_a_real_word(parts[number][start:end], lexicon)
        surprisal = sum(nats for (a, b), nats in surprisals[number] if a < end and start < b)
        if guesses and guesses[0].log_share < RARE:
            surprisal += OF_A_RARE_WORD
        if guesses and surprisal > LEAST_SURPRISAL:
            found.append((-surprisal, number, (start, end), guesses))
    chosen = sorted(found)[: math.ceil(len(words) / WORDS_A_DOUBT)]
    return sorted(each[1:] for each in chosen)


def _with_gaps(doubts: Doubts, gaps: list[NewGap]) -> Doubts:
    parts: list[str] = []
    guesses: list[tuple[Guess, ...]] = []
    for number, part in enumerate(doubts.parts):
        done = 0
        for _, (start, end), own in (gap for gap in gaps if gap[0] == number):
            parts.append(part[done:start])
            guesses.append(own)
            done = end
        parts.append(part[done:])
        guesses += doubts.guesses[number : number + 1]
    return Doubts(tuple(parts), tuple(guesses))
