"""Simplified Chinese. It is typed in pinyin without tones, so a slip is a character of the same
sound, picked by mistake from the keyboard's list.

Finding the characters that were probably picked by mistake for others of the same sound.

Such a slip breaks a word into pieces. It is taken for one if the mended word is far commoner
than those pieces would be side by side.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache, lru_cache, partial
from itertools import islice
from math import log, prod
from string import ascii_lowercase
from typing import NamedTuple

from seqfool.core.language import NEIGHBOURING_KEYS, Language
from seqfool.core.words import is_unspaced, letter_runs
from seqfool.edits.languages import packaged
from seqfool.edits.languages.english import ENGLISH

RAREST_WORD = 1e-7
RAREST_LONE_CHARACTER = 2e-5
"""Nearly every character can stand alone. If all were words, a word of one could have no typo."""
WORDS_READ_ALOUD = 20_000
"""Their characters, about 3,000, are those that a slip may put in."""
RAREST_READING = 0.1
"""As a share of the character's uses."""


@cache
def _frequencies() -> dict[str, float]:
    return {
        word: share
        for word, share in packaged.counted_words("zh").items()
        if share >= (RAREST_WORD if len(word) > 1 else RAREST_LONE_CHARACTER) and is_unspaced(word)
    }


@cache
def _real_words() -> frozenset[str]:
    return ENGLISH.real_words() | _with_possessives(_frequencies())


@cache
def _stop_words() -> frozenset[str]:
    return _with_possessives(packaged.stop_words("zh"))


def _with_possessives(words: Collection[str]) -> frozenset[str]:
    """ICU takes 她的 (her) for one word, and the lists take it for two."""
    return frozenset([*words, *(f"{word}的" for word in words if len(word) == 1)])


@cache
def _readings() -> dict[str, list[str]]:
    """The usual sounds of each common character, commonest character first."""
    from pypinyin import lazy_pinyin

    uses: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for word, share in islice(_frequencies().items(), WORDS_READ_ALOUD):
        sounds = lazy_pinyin(word, errors="ignore")
        if len(sounds) == len(word):
            for character, sound in zip(word, sounds, strict=True):
                uses[character][sound] += share
    totals = {character: sum(shares.values()) for character, shares in uses.items()}
    return {
        character: [s for s, n in uses[character].items() if n >= RAREST_READING * total]
        for character, total in sorted(totals.items(), key=lambda pair: -pair[1])
    }


@lru_cache(maxsize=1 << 14)
def sound_alikes(character: str) -> str:
    from pypinyin import lazy_pinyin

    readings = _readings()
    sounds = set(readings.get(character) or lazy_pinyin(character, errors="ignore"))
    alike = (other for other, its in readings.items() if not sounds.isdisjoint(its))
    return "".join(other for other in alike if other != character)


CHINESE = Language(
    code="zh",
    name="Chinese",
    letters=ascii_lowercase,
    neighbouring_keys=NEIGHBOURING_KEYS,
    # The exceptions are common words that hold such a character and deny nothing.
    negation=(
        "不(?!过|仅|但|管|久|少)|没|沒|[无無](?!论)|未(?!来)|(?<!南)非(?!常|洲)|勿|否(?!则)(?<!是否)"
        "|(?<![特分区性个告级类识差辨])别(?!人|的|墅)"
    ),
    real_words=_real_words,
    frequencies=_frequencies,
    common_words=partial(packaged.commonest, _frequencies),
    stop_words=_stop_words,
    sound_alikes=sound_alikes,
    given_as="zh",
)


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
