"""The words of a text that a corrector may touch: not numbers, addresses or code."""

import re
from functools import lru_cache

import regex
from rapidfuzz.distance import OSA

from seqfool.core.replies import Span
from seqfool.core.words import is_unspaced

_CHUNK = re.compile(r"```.*?```|`[^`\s](?:[^`\n]{0,200}[^`\s])?`|(?P<plain>[^\s`]+)", re.DOTALL)
_ADDRESS_OR_CODE = regex.compile(
    r"""
    [@\\=<>{}|$] | :// | ::
    | \w\.\w | \w\(\w*[)"',] | \w\[
    | ^\W*(?:\#|--?|~?/)\w
    | /.*/
    """,
    regex.VERBOSE,
)
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}_]+(?:['\u2019][\p{L}\p{M}\p{N}_]+)*")
_NO_PLAIN_WORD = regex.compile(r"[\p{N}_]|^\p{M}|\p{Ll}{2}\p{Lu}")
_WITH_ONE_DIGIT = regex.compile(r"(?=.{6})\p{L}+\d\p{L}+")
CLITICS = ("'s", "'re", "'ve", "'ll", "'d", "'m", "'em")


def plain_words(text: str) -> list[Span]:
    return [
        (chunk.start() + start, chunk.start() + end)
        for chunk in _CHUNK.finditer(text)
        if chunk["plain"]
        for start, end in _in_chunk(chunk["plain"])
    ]


@lru_cache(maxsize=1 << 14)
def _in_chunk(chunk: str) -> tuple[Span, ...]:
    """`chunk` has no white space."""
    if not is_unspaced(chunk) and _ADDRESS_OR_CODE.search(chunk):
        return ()
    spans = []
    for word in _WORD.finditer(chunk):
        is_plain = not _NO_PLAIN_WORD.search(word[0]) or _WITH_ONE_DIGIT.fullmatch(word[0])
        if is_plain and not is_unspaced(word[0]):
            start, end = word.span()
            is_a_clitic = chunk[start - 1 : start] in ("'", "\u2019") and clitics_near(
                f"'{word[0]}"
            )
            lost_its_t = chunk == "n'"
            spans.append((start - 1 if is_a_clitic else start, end + 1 if lost_its_t else end))
    return tuple(spans)


def clitics_near(word: str) -> list[str]:
    """Tokenised text sets endings such as 's apart. Their apostrophe is no quotation mark."""
    return [each for each in CLITICS if OSA.distance(each, word.lower()) <= 1]
