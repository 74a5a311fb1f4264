"""Split text into graphemes and words, and tell real words from typos.

A grapheme is what a reader sees as one character: a letter with its accents, an emoji, or CRLF.
"""

import re
import unicodedata
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import regex
from icu4py.breakers import WordBreaker
from rapidfuzz.distance import Levenshtein

GRAPHEME = regex.compile(r"\X")


def grapheme_bounds(text: str) -> Sequence[int]:
    """Return the offsets at which a grapheme starts, and then the length of `text`."""
    if text.isascii() and "\r\n" not in text:
        return range(len(text) + 1)
    return [0, *(found.end() for found in GRAPHEME.finditer(text))]


def grapheme_positions(text: str) -> dict[int, int]:
    """Map each of `grapheme_bounds` to the number of graphemes before it."""
    return {offset: number for number, offset in enumerate(grapheme_bounds(text))}


def places_to_cut(text: str) -> Container[int]:
    """Return `grapheme_bounds` in a form that is quick for looking offsets up."""
    bounds = grapheme_bounds(text)
    return bounds if isinstance(bounds, range) else frozenset(bounds)


def composed(text: str) -> str:
    """Join each accent to its letter (NFC), as word lists and keyboards do."""
    return unicodedata.normalize("NFC", text)


def plain_word(word: str) -> str:
    """Return the form in which a word is looked up: composed, and with straight apostrophes."""
    return composed(word).replace("\u2019", "'")


def without_accents(word: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFD", word) if not unicodedata.combining(c))


LETTER_RUN = regex.compile(r"\p{L}[\p{L}\p{M}]*(?:['\u2019]\p{L}[\p{L}\p{M}]*)*")
_CLITIC = re.compile(r"['\u2019](?:s|re|ve|ll|d|m|em)\b", re.IGNORECASE)
_ASCII_SEPARATORS = re.compile(r"[\x00-\x26\x28-\x40\x5b-\x60\x7b-\x7f]+")
_SEPARATORS = regex.compile(r"(?:(?!')[\p{P}\p{S}\p{Z}\p{N}\p{Cc}])+")
UNSPACED = (
    "\u0e00-\u0eff"  # Thai and Lao
    "\u1000-\u109f\u1780-\u17ff"  # Burmese and Khmer
    "\u3005-\u3007\u3041-\u30ff\u31f0-\u31ff\uff66-\uff9f"  # Kana and marks of repetition
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Chinese characters
)
_UNSPACED_LETTER = re.compile(f"[{UNSPACED}]")
_SPACED_LETTER = rf"[^\W{UNSPACED}]"
_SURROGATE = re.compile("[\ud800-\udfff]")


class Word(NamedTuple):
    """A word spans `start` to `end`. Its run also takes in the punctuation around it.

    Runs end at white space. In a script without spaces, such as Chinese, they also end where
    ICU's dictionary ends a word, so one run may touch the next.
    """

    run_start: int
    start: int
    end: int
    run_end: int


def find_words(text: str) -> list[Word]:
    words, cuts = [], places_to_cut(text)
    for run_start, run_end in _runs(text):
        start, end = run_start, run_end
        while start < end and _is_punctuation(text[start]) and not _CLITIC.match(text, start):
            start += 1
        while start < end and _is_punctuation(text[end - 1]):
            end -= 1
        while start not in cuts and start > run_start:  # The sign of a keycap emoji, say.
            start -= 1
        if start == end:
            start, end = run_start, run_end
        words.append(Word(run_start, start, end, run_end))
    return words


def letter_runs(text: str) -> list[tuple[int, int]]:
    """Return the spans of words that are only letters, with their accents and inner apostrophes."""
    spans = []
    for run in LETTER_RUN.finditer(text):
        if is_unspaced(run[0]):
            spans += [(run.start() + start, run.start() + end) for start, end in _runs(run[0])]
        else:
            spans.append(run.span())
    return spans


def unspaced_breaks(text: str) -> list[int]:
    """Return the offsets at which one word follows another without a space."""
    return [end for (_, end), (start, _) in pairwise(_runs(text)) if start == end]


def is_unspaced(text: str) -> bool:
    """Tell whether `text` has a letter of a script that puts no spaces between its words."""
    return _UNSPACED_LETTER.search(text) is not None


def _runs(text: str) -> Iterator[tuple[int, int]]:
    for run in re.finditer(r"\S+", text):
        start = at = run.start()
        if is_unspaced(run[0]):
            has_word = False
            for piece in WordBreaker(_SURROGATE.sub("\ufffd", run[0]), "und"):
                if not all(map(_is_punctuation, piece)):
                    if has_word:
                        yield start, at
                        start = at
                    has_word = True
                at += len(piece)
        yield start, run.end()


def _is_punctuation(character: str) -> bool:
    return unicodedata.category(character).startswith("P")


def occurrences(word: str, text: str) -> list[tuple[int, int]]:
    """Return the spans where `word` stands whole in `text`, in any letter case.

    A script without spaces may end a word anywhere, since dictionaries differ on where.
    """
    forms = dict.fromkeys([word, composed(word), unicodedata.normalize("NFD", word)])
    return [found.span() for found in re.finditer(whole_word_pattern(forms), text, re.IGNORECASE)]


def whole_word_pattern(words: Iterable[str]) -> str:
    """Return a pattern that matches any of `words` whole. One such as "n'" may run on."""
    patterns = []
    for word in words:
        before = "" if is_unspaced(word[:1]) else f"(?<!{_SPACED_LETTER})"
        after = "" if is_unspaced(word[-1:]) else f"(?!{_SPACED_LETTER})"
        if word.endswith("'"):
            patterns.append(before + re.escape(word[:-1]) + "['\u2019]")
        else:
            patterns.append(before + re.escape(word) + after)
    return "|".join(patterns) or "(?!)"


def is_non_word(typed: str, known: Collection[str]) -> bool:
    """Tell whether some part of `typed` is not in `known`. A name counts only if capitalised."""
    if typed.isascii():
        parts = _ASCII_SEPARATORS.split(typed)
    else:
        parts = _SEPARATORS.split(plain_word(typed))
    stems = (bare.removesuffix("'s") for part in parts if (bare := part.strip("'")))
    return not all(_is_known(stem, known) for stem in stems)


def _is_known(word: str, known: Collection[str]) -> bool:
    if word in known or word.lower() in known:
        return True
    elided, _, rest = word.partition("'")  # As in l'homme.
    return bool(rest) and f"{elided.lower()}'" in known and _is_known(rest, known)


def is_plain_typo(original: str, typed: str, known: Collection[str]) -> bool:
    """Tell whether every change leaves only non-words, which a reader would see as typos."""
    words = typed.split()
    blocks = Levenshtein.opcodes(original.split(), words)
    changes = (
        [word for block in run for word in words[block.dest_start : block.dest_end]]
        for is_same, run in groupby(blocks, key=lambda block: block.tag == "equal")
        if not is_same
    )
    return all(left and all(is_non_word(w, known) for w in left) for left in changes)
