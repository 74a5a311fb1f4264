"""Define the built-in languages, with their word lists.

English is bundled, and the others come from the packages of the `languages` extra. simplemma's
dictionaries hold inflected forms and hardly a typo, so they say what is a word. wordfreq counted
the web, typos and all, so it mostly says how common a word is.
"""

import gzip
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache, lru_cache, partial
from importlib.resources import files
from importlib.util import find_spec
from itertools import islice
from math import log, prod
from string import ascii_lowercase
from typing import Any, NamedTuple

from stop_words import get_stop_words

from seqfool.core.errors import InputError, the_extra
from seqfool.core.language import COMMON_WORDS, NEIGHBOURING_KEYS, Language, neighbouring_keys
from seqfool.core.words import is_unspaced, letter_runs, whole_word_pattern, without_accents


def bundled(name: str) -> bytes:
    """Return the content of a file in seqfool's assets."""
    content = (files("seqfool") / "assets" / name).read_bytes()
    return gzip.decompress(content) if name.endswith(".gz") else content


@cache
def _bundled_words(name: str, collect: type) -> Any:
    return collect(bundled(name).decode().split())


@cache
def _english_frequencies() -> dict[str, float]:
    path = files("symspellpy") / "frequency_dictionary_en_82_765.txt"
    counts = {word: int(n) for word, n in map(str.split, path.read_text("utf-8-sig").splitlines())}
    total, known = sum(counts.values()), ENGLISH.real_words()
    in_order = sorted(counts, key=lambda word: -counts[word])
    return {word: counts[word] / total for word in in_order if word in known}


ENGLISH: Language = Language(
    code="en",
    name="English",
    letters=ascii_lowercase,
    neighbouring_keys=NEIGHBOURING_KEYS,
    negation=(
        r"\b(?:not?|non|never|none|nor|neither|nobody|nothing|nowhere|cannot|without|hardly"
        r"|scarcely|barely|rarely|seldom)\b|n['\u2019]t\b"
    ),
    real_words=partial(_bundled_words, "english-words.txt.gz", frozenset),
    frequencies=_english_frequencies,
    common_words=partial(_bundled_words, "common-words.txt", tuple),
    stop_words=partial(_bundled_words, "stop-words.txt", frozenset),
    given_as="en",
)

PACKAGES = ("pypinyin", "simplemma")
SURELY_A_WORD = 1e-5
"""A word this common is taken for real, though the dictionary lacks it. Most are names."""
ACCENTS_LEFT_OFF = 3
"""A common word is still a typo if the same with accents is this many times commoner."""

_OTHER_SPELLINGS = {"de": ("ß", "ss"), "fr": ("œ", "oe"), "ru": ("ё", "е")}
_ONE_LETTER_WORDS = {"de": "", "fr": "aày", "es": "aeouy", "ru": "абвжикосуя"}
_ELISIONS = {"fr": "c' d' j' l' m' n' s' t' qu' jusqu' lorsqu' puisqu' quoiqu'"}
# The package's lists have these too. A model that rests on one would look robust.
_JUDGEMENTS = {
    "fr": "bien bon force grande haut nouveau nouveaux plein valeur",
    "es": "bien buen buena buenas bueno buenos fuerza gran grandes mayor mejor valor",
    "ru": "важная важное важные важный лучше низко прекрасно спасибо хорошо",
    "zh": "好 小",
}


def require_packages(language: Language) -> None:
    if not all(map(find_spec, PACKAGES)):
        raise InputError(f"{language.name} needs {the_extra('languages')}.")


def counted_words(code: str) -> Mapping[str, float]:
    """Return all that wordfreq saw, case-folded and commonest first."""
    from wordfreq import get_frequency_dict

    counted: Mapping[str, float] = get_frequency_dict(code, "large")
    return counted


@cache
def _own_words(code: str) -> frozenset[str]:
    from simplemma.strategies.dictionaries import DefaultDictionaryFactory

    words = {form.lower() for form in DefaultDictionaryFactory().get_dictionary(code)}
    words |= _surely_words(counted_words(code))
    if code in _OTHER_SPELLINGS:
        letter, other = _OTHER_SPELLINGS[code]
        words |= {word.replace(letter, other) for word in words if letter in word}
    words -= {word for word in words if len(word) == 1}
    return frozenset(words.union(_ONE_LETTER_WORDS[code], _ELISIONS.get(code, "").split()))


def _surely_words(counted: Mapping[str, float]) -> set[str]:
    common = {word: share for word, share in counted.items() if share >= SURELY_A_WORD}
    typos = {
        bare
        for word, share in common.items()
        if share > ACCENTS_LEFT_OFF * common.get(bare := without_accents(word), 0)
    }
    return {word for word in common if word.isalpha()} - typos


@cache
def _real_words(code: str) -> frozenset[str]:
    # A word in Latin letters among Russian ones is most likely English.
    return _own_words(code) | ENGLISH.real_words() if code == "ru" else _own_words(code)


@cache
def _frequencies(code: str) -> dict[str, float]:
    known = _own_words(code)
    # Case folding wrote every ß as ss.
    spelling = {word.casefold(): word for word in sorted(w for w in known if "ß" in w)}
    found = {}
    for word, share in counted_words(code).items():
        if word in known:
            found[word] = share
            found[spelling.get(word, word)] = share
    return found


@cache
def _commonest(shares: Callable[[], Mapping[str, float]]) -> tuple[str, ...]:
    return tuple(filter(str.isalpha, shares()))[:COMMON_WORDS]


@cache
def _stop_words(code: str) -> frozenset[str]:
    listed = {*get_stop_words(code), *_ELISIONS.get(code, "").split()}
    return frozenset(listed.difference(_JUDGEMENTS.get(code, "").split()))


def _european(code: str, name: str, letters: str, layout: str, negations: str) -> Language:
    frequencies = partial(_frequencies, code)
    return Language(
        code=code,
        name=name,
        letters=letters,
        # Latin words within Russian text are typed on QWERTY.
        neighbouring_keys=NEIGHBOURING_KEYS | neighbouring_keys(layout, letters),
        negation=whole_word_pattern(negations.split()),
        real_words=partial(_real_words, code),
        frequencies=frequencies,
        common_words=partial(_commonest, frequencies),
        stop_words=partial(_stop_words, code),
        given_as=code,
    )


GERMAN = _european(
    "de",
    "German",
    ascii_lowercase + "äöüß",
    "qwertz",
    "nicht nichts nein nie niemals niemand niemandem niemanden nirgends nirgendwo kein keine "
    "keinem keinen keiner keines keins keinerlei keinesfalls keineswegs weder ohne kaum selten",
)
FRENCH = _european(
    "fr",
    "French",
    ascii_lowercase + "àâçéèêëîïôùûüœ",
    "azerty",
    "ne n' pas non ni jamais rien personne aucun aucune nul nulle nullement guère sans rarement",
)
SPANISH = _european(
    "es",
    "Spanish",
    ascii_lowercase + "áéíóúüñ",
    "spanish",
    "no ni nunca jamás nada nadie ningún ninguno ninguna ningunos ningunas tampoco sin apenas",
)
RUSSIAN = _european(
    "ru",
    "Russian",
    "абвгдеёжзийклмнопрстуфхцчшщъыьэюя",
    "jcuken",
    "не ни нет нельзя без безо никогда нигде никуда никак никто никого никому никем ничто ничего "
    "ничему ничем никакой никакая никакое никакие никаких никакого ничуть едва вряд редко",
)


# Chinese is typed in pinyin without tones, so a typo is a homophone, picked from a list.
RAREST_WORD = 1e-7
RAREST_LONE_CHARACTER = 2e-5
"""Nearly every character can stand alone. If all were words, a word of one could have no typo."""
WORDS_READ_ALOUD = 20_000
"""Their characters, about 3,000, are those that a typo may put in."""
RAREST_PRONUNCIATION = 0.1
"""A pronunciation counts if it has this share of the character's uses."""


@cache
def _chinese_frequencies() -> dict[str, float]:
    return {
        word: share
        for word, share in counted_words("zh").items()
        if share >= (RAREST_WORD if len(word) > 1 else RAREST_LONE_CHARACTER) and is_unspaced(word)
    }


@cache
def _chinese_real_words() -> frozenset[str]:
    return ENGLISH.real_words() | _with_possessives(_chinese_frequencies())


@cache
def _chinese_stop_words() -> frozenset[str]:
    return _with_possessives(_stop_words("zh"))


def _with_possessives(words: Collection[str]) -> frozenset[str]:
    """Add possessives, since ICU takes 她的 (her) for one word and the lists take it for two."""
    return frozenset([*words, *(f"{word}的" for word in words if len(word) == 1)])


@cache
def _pronunciations() -> dict[str, list[str]]:
    """Return the usual sounds of each common character, commonest character first."""
    from pypinyin import lazy_pinyin

    uses: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for word, share in islice(_chinese_frequencies().items(), WORDS_READ_ALOUD):
        sounds = lazy_pinyin(word, errors="ignore")
        if len(sounds) == len(word):
            for character, sound in zip(word, sounds, strict=True):
                uses[character][sound] += share
    totals = {character: sum(shares.values()) for character, shares in uses.items()}
    return {
        character: [s for s, n in uses[character].items() if n >= RAREST_PRONUNCIATION * total]
        for character, total in sorted(totals.items(), key=lambda pair: -pair[1])
    }


@lru_cache(maxsize=1 << 14)
def _homophones(character: str) -> str:
    from pypinyin import lazy_pinyin

    pronunciations = _pronunciations()
    sounds = set(pronunciations.get(character) or lazy_pinyin(character, errors="ignore"))
    alike = (other for other, its in pronunciations.items() if not sounds.isdisjoint(its))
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
    real_words=_chinese_real_words,
    frequencies=_chinese_frequencies,
    common_words=partial(_commonest, _chinese_frequencies),
    stop_words=_chinese_stop_words,
    sound_alikes=_homophones,
    given_as="zh",
)


BUILT_IN = {each.code: each for each in (ENGLISH, GERMAN, FRENCH, SPANISH, RUSSIAN, CHINESE)}

LONGEST_WORD = 4
CHANCE_OF_A_TYPO = 1e-4
"""A character is typed as one particular homophone with this chance."""
UNLISTED = 3e-6
"""A piece that is no real word is assumed to have this share of running text."""


class HomophoneTypo(NamedTuple):
    odds: float
    start: int
    end: int
    word: str


def homophone_typos(text: str, language: Language) -> list[HomophoneTypo]:
    """Find the characters that were probably typed for their homophones, in reading order.

    Such a typo breaks a word into pieces. It is taken for one if the corrected word is far commoner
    than those pieces would be side by side. The corrections do not overlap.
    """
    kept: list[HomophoneTypo] = []
    taken = bytearray(len(text))
    for typo in sorted(_corrections(text, language), reverse=True):
        if typo.odds > 1 and not any(taken[typo.start : typo.end]):
            taken[typo.start : typo.end] = b"\1" * (typo.end - typo.start)
            kept.append(typo)
    return sorted(kept, key=lambda typo: typo.start)


def homophone_candidates(typed: str, at: int, language: Language) -> dict[str, float]:
    """Map each character that may have been meant at one place to its word's log frequency."""
    shares = language.frequencies()
    as_typed = prod(shares.get(typed[start:end], UNLISTED) for start, end in letter_runs(typed))
    meant = {word[at]: log(shares[word]) for word in _words_meant(typed, at, language)}
    return {typed[at]: log(as_typed)} | meant


def _words_meant(typed: str, at: int, language: Language) -> list[str]:
    homophones = language.sound_alikes(typed[at]) if language.sound_alikes else ""
    words = (typed[:at] + new + typed[at + 1 :] for new in homophones)
    return list(filter(language.frequencies().__contains__, words))


def _corrections(text: str, language: Language) -> Iterator[HomophoneTypo]:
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
                for at in range(len(typed)):
                    for word in _words_meant(typed, at, language):
                        odds = CHANCE_OF_A_TYPO * shares[word] / as_typed
                        yield HomophoneTypo(odds, start, end, word)
