"""The channel says how probable it is that a word is typed as a given string.

A typo is either a slip of the finger, which may hit any letter, or one that people are prone to.
The constants were fitted together with those of the priors, on rows that no result reports:
the second 1,000 search queries, SST-2's first 150 development rows, the training rows of Banking77
and SST-2, codespell, and unlisted words from Tatoeba, WNUT-17, ARC, STS Benchmark and GSM8K.
"""

import math
import re
from collections.abc import Iterator

from rapidfuzz.distance import OSA

from seqfool.core.language import Language
from seqfool.core.words import without_accents
from seqfool.edits.human_typos import APOSTROPHE, HumanTypo, odds_of

_SLIP = {"delete": 1e-3, "swap": 2.4e-3, "insert": 6e-5, "substitute": 1.4e-4}
"""A word is typed with one particular slip of each kind with this probability."""
_HUMAN = 6e-4
_TRUST_IN_ODDS = 0.7
"""The odds of human typos come from a list of known misspellings, which overstates them."""
MARK_LEFT_OFF = 0.1
"""An accent, or the apostrophe of a contraction, is left off with this probability."""
_SEVERAL, _EACH_OF_SEVERAL = math.log(1.5e-3), math.log(3.7e-3)
"""Typos come together, so several in one word are likelier than their product."""
_SAME_SOUND = math.log(30)
MOST_TYPOS = 3

_SOUNDS = [
    (re.compile(spelling), sound)
    for spelling, sound in (
        ("ph", "f"),
        ("ck|q|c(?![eiyh])", "k"),
        ("[ts]i(?=[oa])|c(?!h)|z", "s"),
        ("(?<=.)[aeiouyhw']", ""),
        ("^[aeiou]", "a"),
        (r"(.)\1+", r"\1"),
    )
]


def log_prob_of_typing(typed: str, word: str, language: Language) -> float:
    """Return the log probability that `word` is typed as `typed`. Both are in lower case.

    It is minus infinity if they are more than three typos apart.
    """
    count = OSA.distance(word, typed, score_cutoff=MOST_TYPOS)
    if not 0 < count <= MOST_TYPOS:
        return -math.inf if count else 0.0
    if count == 1:
        typo = next(_first_typos(word, typed, 1))
        if _leaves_off_a_mark(word, typo):
            return math.log(MARK_LEFT_OFF)
        human = _HUMAN * odds_of(word, typo, language) ** _TRUST_IN_ODDS / len(word or typed)
        return math.log(_SLIP[typo.kind] + human)
    odds = _best_odds(word, typed, count, language)
    sound = _SAME_SOUND if language.code == "en" and _sound_of(word) == _sound_of(typed) else 0
    log_odds = math.log(odds) if odds else -math.inf
    return _SEVERAL + count * _EACH_OF_SEVERAL + _TRUST_IN_ODDS * log_odds + sound


def _first_typos(word: str, typed: str, count: int) -> Iterator[HumanTypo]:
    """Yield the typos, at the first letter that differs, that start a way of `count` to `typed`."""
    at = next((n for n, pair in enumerate(zip(word, typed, strict=False)) if len({*pair}) > 1), -1)
    at = min(len(word), len(typed)) if at < 0 else at
    for typo in (
        HumanTypo("delete", at, at + 1, ""),
        HumanTypo("insert", at, at, typed[at : at + 1]),
        HumanTypo("substitute", at, at + 1, typed[at : at + 1]),
        HumanTypo("swap", at, at + 2, word[at : at + 2][::-1]),
    ):
        if typo.end <= len(word) and OSA.distance(typo.typed(word), typed) < count:
            yield typo


def _best_odds(word: str, typed: str, count: int, language: Language) -> float:
    if word == typed:
        return 1.0
    ways = (
        odds_of(word, typo, language) * _best_odds(typo.typed(word), typed, count - 1, language)
        for typo in _first_typos(word, typed, count)
    )
    return max(ways, default=0.0)


def _leaves_off_a_mark(word: str, typo: HumanTypo) -> bool:
    old = word[typo.start : typo.end]
    if old == APOSTROPHE:
        # Without the apostrophe of 's, a word is as likely to be a plural.
        return not typo.new and word[typo.end :] != "s"
    return not old.isascii() and without_accents(old) == typo.new


def _sound_of(word: str) -> str:
    """Return a key that English spellings of the same sound mostly share."""
    for spelling, sound in _SOUNDS:
        word = spelling.sub(sound, word)
    return word
