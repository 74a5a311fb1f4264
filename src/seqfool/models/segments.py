"""Cutting text into the stretches that the corrector reads. The rest passes through."""

import math
import re

from seqfool.core.replies import Span

MAX_WORDS = 12
MAX_CHARACTERS = 88
MAX_WORD_LENGTH = 40

# A word runs over anything but spaces, control characters and non-ASCII dashes and quotes.
_WORD = re.compile(
    r"(?:[^\s\x00-\x1f\x7f\u00ab\u00bb\u2010-\u2026]|(?<=\w)\u2019(?=\w))+",
)


def find_segments(text: str) -> list[Span]:
    """Runs of ASCII words with single spaces between them, no longer than training had.

    Runs are cut by counting words, so that a typo seldom moves a cut.
    """
    runs: list[list[Span]] = []
    for word in _WORD.finditer(text):
        if word[0].isascii() and len(word[0]) <= MAX_WORD_LENGTH:
            if not runs or text[runs[-1][-1][1] : word.start()] != " ":
                runs.append([])
            runs[-1].append(word.span())
    return [span for run in runs for span in _cut(run, math.ceil(len(run) / MAX_WORDS))]


def _cut(words: list[Span], parts: int) -> list[Span]:
    spans = []
    for part in range(parts):
        own = words[len(words) * part // parts : len(words) * (part + 1) // parts]
        start, end = own[0][0], own[-1][1]
        spans += [(start, end)] if end - start <= MAX_CHARACTERS else _cut(own, 2)
    return spans


def split_text(text: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The segments, and the other text before, between and after them (one stretch more)."""
    spans = find_segments(text)
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    between = tuple(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    return tuple(text[start:end] for start, end in spans), between
