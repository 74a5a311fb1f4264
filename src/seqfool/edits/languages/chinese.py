"""Simplified Chinese. It is typed in pinyin without tones, so a slip is a character of the same
sound, picked by mistake from the keyboard's list."""

from collections import defaultdict
from collections.abc import Collection
from functools import cache, lru_cache, partial
from itertools import islice
from string import ascii_lowercase

from seqfool.core.language import Language
from seqfool.core.words import is_unspaced
from seqfool.edits.keyboard import NEIGHBOURING_KEYS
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
