"""Find the parts of a text that cleaners leave alone: addresses, file names, code and numbers."""

import re
from collections.abc import Iterator
from functools import lru_cache

import regex
from rapidfuzz.distance import OSA

from seqfool.core.language import Language
from seqfool.core.replies import Span
from seqfool.core.words import is_unspaced
from seqfool.edits.languages import HomophoneTypo, homophone_typos

CLITICS = ("'s", "'re", "'ve", "'ll", "'d", "'m", "'em")
DETACHED_NEGATIONS = ("n'", "'nt")
"""These typos of the n't of tokenised text have their apostrophe outside the word."""
LONGEST_UNIT = 3
_CHUNKS_KEPT, _LONGEST_CHUNK_KEPT = 4096, 40

# Chinese has no spaces, so its punctuation ends a chunk too.
_BREAKS = r"\s\u3001\u3002\uff01\uff0c\uff1a\uff1b\uff1f"
_CHUNK = re.compile(
    rf"```.*?```|`[^`\s](?:[^`\n]{{0,200}}[^`\s])?`|(?P<plain>[^{_BREAKS}`]+)", re.DOTALL
)
_BETWEEN_BREAKS = re.compile(f"[^{_BREAKS}]+")
_ADDRESS = regex.compile(
    r"""
    :// | \w@\w
    | (?<!\.)\.(?:\p{Ll}|\p{Lu}{2}|\d\p{L})          # a domain or an extension
    | (?<!\w)(?<!<)/\w | \w/[^/<>]*/ | \w:?\\\w      # a path
    """,
    regex.VERBOSE,
)
_CODE = regex.compile(
    r"""
    [@\\=<>{}|$] | ::
    | \w[.:/]\w | \w\(\w*[)"',] | \w\[
    | ^\W*(?:\#|--?)\w
    """,
    regex.VERBOSE,
)
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}_]+(?:['\u2019][\p{L}\p{M}\p{N}_]+)*")
_NO_PLAIN_WORD = regex.compile(r"[\p{N}_]|^\p{M}|\p{Ll}{2}\p{Lu}")
_WITH_ONE_DIGIT = regex.compile(r"(?=.{6})\p{L}+\d\p{L}+")
_PART_OF_A_NAME = regex.compile(r"(?<!-)\p{L}{1,3}-\w|\p{L}+-\d|(?<=\w-)\p{L}{1,2}\b")
"""The short parts of pre-owned, covid-19 and sci-fi match this pattern."""
_UNIT_OR_ENDING = regex.compile(r"(?i)(?<=\p{N}\s)|(?<=n\W|n ' )t\b")
"""A word after a number matches, as does the end of a negation with a typo: "isn t"."""
_LOST_IF_NORMALISED = regex.compile(
    r"""
    (?:\p{No}|(?<=[\d\p{No}])[\p{dt=super}\p{dt=sub}])[\p{No}\p{dt=super}\p{dt=sub}]*
    | [\u207a\u207b\u207d\u208a\u208b\u208d]{1,2}\p{No}[\p{No}\p{dt=super}\p{dt=sub}]*  # signed
    | \u00b4                                         # an accent typed for an apostrophe
    | (?<=\d)[\u2062-\u2064]                         # an invisible times, comma or plus
    | [\u3358-\u3370\u32c0-\u32cb\u33e0-\u33fe\u339f-\u33a6\u33a8\u33af]  # units with digits
    """,
    regex.VERBOSE,
)


def addresses_and_numbers(text: str) -> Iterator[Span]:
    """Yield the spans whose meaning would change if they were normalised, from left to right."""
    for chunk in _BETWEEN_BREAKS.finditer(text):
        if _ADDRESS.search(chunk[0]):
            yield chunk.span()
        else:
            yield from (each.span() for each in _LOST_IF_NORMALISED.finditer(text, *chunk.span()))


def plain_words(text: str) -> list[Span]:
    """Return the words that a corrector may touch."""
    return [
        (chunk.start() + start, chunk.start() + end)
        for chunk in _CHUNK.finditer(text)
        if (plain := chunk["plain"])
        for start, end in (_in_chunk if len(plain) > _LONGEST_CHUNK_KEPT else _cached)(plain)
        if end - start > LONGEST_UNIT or not _UNIT_OR_ENDING.match(text, chunk.start() + start)
    ]


def _in_chunk(chunk: str) -> tuple[Span, ...]:
    if _is_address_or_code(chunk):
        return ()
    if chunk in DETACHED_NEGATIONS:
        return ((0, len(chunk)),)
    spans = []
    for word in _WORD.finditer(chunk):
        start, end = word.span()
        is_plain = not _NO_PLAIN_WORD.search(word[0]) or _WITH_ONE_DIGIT.fullmatch(word[0])
        is_a_part = "-" in chunk and _PART_OF_A_NAME.match(chunk, start)
        if is_plain and not is_a_part and not is_unspaced(word[0]):
            follows_an_apostrophe = chunk[start - 1 : start] in ("'", "\u2019")
            is_a_clitic = follows_an_apostrophe and clitics_near(f"'{word[0]}")
            spans.append((start - 1 if is_a_clitic else start, end))
    return tuple(spans)


_cached = lru_cache(_CHUNKS_KEPT)(_in_chunk)
"""The edits of a text share all but one of its chunks."""


def _is_address_or_code(chunk: str) -> bool:
    return bool(_ADDRESS.search(chunk) or _CODE.search(chunk))


def clitics_near(word: str) -> list[str]:
    """Return the endings within one edit that tokenised text sets apart, such as 's."""
    return [each for each in CLITICS if OSA.distance(each, word.lower()) <= 1]


def plain_homophone_typos(text: str, language: Language) -> list[HomophoneTypo]:
    """Return the Chinese typos that may be corrected, which are outside addresses and code."""
    is_plain = bytearray(len(text))
    for chunk in _CHUNK.finditer(text):
        if chunk["plain"] and not _is_address_or_code(chunk[0]):
            is_plain[chunk.start() : chunk.end()] = b"\1" * len(chunk[0])
    return [typo for typo in homophone_typos(text, language) if is_plain[typo.start]]
