"""Finding the words that may be typos, and what each may stand for. No sentence is read yet."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from seqfool.core.replies import Span
from seqfool.defences.context.guesses import Guess, Rules, guesses_for, respaced
from seqfool.defences.context.lexicon import folded
from seqfool.defences.context.word_forms import changes_the_sense
from seqfool.defences.protected import plain_slips, plain_words
from seqfool.edits.languages.sound_slips import ways_to_read

LEAST_SHARE_OF_A_SURE_WORD = 1e-5


class Doubts(NamedTuple):
    """A text with a gap for each doubted word. Texts with equal doubts are mended alike."""

    parts: tuple[str, ...]
    """The text around the gaps."""
    guesses: tuple[tuple[Guess, ...], ...]
    """For each gap."""


def doubts_in(text: str, rules: Rules) -> Doubts:
    gaps = list(_in_spelling(text, rules))
    if rules.lexicon.language.sound_alikes:
        gaps = sorted([*gaps, *_in_sound(text, rules)])
    bounds = [(0, 0), *(span for span, _ in gaps), (len(text), len(text))]
    parts = tuple([text[end:start] for (_, end), (start, _) in pairwise(bounds)])
    return Doubts(parts, tuple([guesses for _, guesses in gaps]))


def _in_spelling(text: str, rules: Rules) -> Iterator[tuple[Span, tuple[Guess, ...]]]:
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


def _in_sound(text: str, rules: Rules) -> Iterator[tuple[Span, tuple[Guess, ...]]]:
    """In Chinese, the gap is one character, and the guesses are those that sound like it."""
    language = rules.lexicon.language
    for slip in plain_slips(text, language):
        typed = text[slip.start : slip.end]
        if not rules.lexicon.is_in_the_users_text(typed):
            at = next(n for n, character in enumerate(typed) if character != slip.word[n])
            guesses = (
                Guess(character, log_share, is_as_typed=character == typed[at])
                for character, log_share in ways_to_read(typed, at, language).items()
                if character == typed[at]
                or not changes_the_sense(text, slip.start + at, character, language)
            )
            yield (slip.start + at, slip.start + at + 1), tuple(guesses)
