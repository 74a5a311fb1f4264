"""Finding the words that may be typos, and what each may stand for. No sentence is read yet.

Doubting the real words that do not fit their sentence.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from seqfool.core.replies import Span
from seqfool.defences.context.candidates import (
    Rules,
    WordCandidate,
    guesses_for,
    guesses_for_a_real_word,
    respaced,
)
from seqfool.defences.context.lexicon import Lexicon, changes_the_sense, folded
from seqfool.defences.protected import plain_slips, plain_words
from seqfool.edits.languages.chinese import ways_to_read

if TYPE_CHECKING:
    from seqfool.models.backends.huggingface.masked import GapModel


LEAST_SHARE_OF_A_SURE_WORD = 1e-5


class SuspectFinder(NamedTuple):
    """A text with a gap for each doubted word. Texts with equal doubts are mended alike."""

    parts: tuple[str, ...]
    """The text around the gaps."""
    guesses: tuple[tuple[WordCandidate, ...], ...]
    """For each gap."""


def doubts_in(text: str, rules: Rules) -> SuspectFinder:
    gaps = list(_in_spelling(text, rules))
    if rules.lexicon.language.sound_alikes:
        gaps = sorted([*gaps, *_in_sound(text, rules)])
    bounds = [(0, 0), *(span for span, _ in gaps), (len(text), len(text))]
    parts = tuple([text[end:start] for (_, end), (start, _) in pairwise(bounds)])
    return SuspectFinder(parts, tuple([guesses for _, guesses in gaps]))


def _in_spelling(text: str, rules: Rules) -> Iterator[tuple[Span, tuple[WordCandidate, ...]]]:
    words = plain_words(text)
    for at, (start, end) in enumerate(words):
        guesses = guesses_for(text[start:end], rules)
        if guesses is None:
            continue
        typed, before, after = text[start:end], *_words_beside(text, words, at)
        # Two doubted words are mended together by the first of them.
        if before and guesses_for(before, rules) is None:
            given = _log_share_of_a_sure_word(before, rules)
            guesses += tuple(
                each._replace(log_share=each.log_share - given, before=len(before) + 1)
                for each in respaced(before, typed, rules.lexicon)
            )
        if after:
            is_sure = guesses_for(after, rules) is None
            given = _log_share_of_a_sure_word(after, rules) if is_sure else 0.0
            guesses += tuple(
                each._replace(log_share=each.log_share - given, after=len(after) + 1)
                for each in respaced(typed, after, rules.lexicon)
            )
        yield (start, end), guesses


def _log_share_of_a_sure_word(word: str, rules: Rules) -> float:
    """The other guesses take it as given. Having been typed, it is not as rare as its count."""
    return max(rules.lexicon.log_share(folded(word)), math.log(LEAST_SHARE_OF_A_SURE_WORD))


def _words_beside(text: str, words: Sequence[Span], at: int) -> tuple[str, str]:
    """Each is empty unless a single space parts it from the word."""
    start, end = words[at]
    before = after = ""
    if at and text[words[at - 1][1] : start] == " ":
        before = text[words[at - 1][0] : start - 1]
    if at + 1 < len(words) and text[end : words[at + 1][0]] == " ":
        after = text[end + 1 : words[at + 1][1]]
    return before, after


def _in_sound(text: str, rules: Rules) -> Iterator[tuple[Span, tuple[WordCandidate, ...]]]:
    """In Chinese, the gap is one character, and the guesses are those that sound like it."""
    language = rules.lexicon.language
    for slip in plain_slips(text, language):
        typed = text[slip.start : slip.end]
        if not rules.lexicon.is_in_the_users_text(typed):
            at = next(n for n, character in enumerate(typed) if character != slip.word[n])
            guesses = (
                WordCandidate(character, log_share, is_as_typed=character == typed[at])
                for character, log_share in ways_to_read(typed, at, language).items()
                if character == typed[at]
                or not changes_the_sense(text, slip.start + at, character, language)
            )
            yield (slip.start + at, slip.start + at + 1), tuple(guesses)


LEAST_SURPRISAL = 0.03
"""A masked model that sees a fitting word is all but sure of it."""
OF_A_RARE_WORD = 0.5
"""The tokens of a rare word vouch for each other, so it is taken to be this surprising."""
RARE = math.log(5e-6)
WORDS_A_DOUBT = 6
"""Each doubted word is hidden, and enough must be left to read."""

NewGap = tuple[int, Span, tuple[WordCandidate, ...]]
"""The number of a part, a word's span in it, and the guesses for that word."""


def with_misfits(doubts: SuspectFinder, lexicon: Lexicon, masked: "GapModel") -> SuspectFinder:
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


def _with_gaps(doubts: SuspectFinder, gaps: list[NewGap]) -> SuspectFinder:
    parts: list[str] = []
    guesses: list[tuple[WordCandidate, ...]] = []
    for number, part in enumerate(doubts.parts):
        done = 0
        for _, (start, end), own in (gap for gap in gaps if gap[0] == number):
            parts.append(part[done:start])
            guesses.append(own)
            done = end
        parts.append(part[done:])
        guesses += doubts.guesses[number : number + 1]
    return SuspectFinder(tuple(parts), tuple(guesses))
