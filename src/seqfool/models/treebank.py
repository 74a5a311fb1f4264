"""Mapping typed text to the conventions of the Penn Treebank as Mikolov prepared it."""

import re
from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

END = "<eos>"
UNKNOWN = "<unk>"
NUMBER = "N"
SPECIAL = frozenset({END, UNKNOWN, NUMBER})

_TOKEN = re.compile(
    r"""(?P<special> <unk> | <eos> | (?<![\w'-])(?-i:N)(?![\w'-]) )
      | (?P<number> \d+(?:[.,:/]\d+)*(?![\w-]|[.,]\d) | % )
      | can(?=not\b) | [^\W\d]+(?=n't\b) | n't\b | '(?:s|re|ve|ll|d|m)\b
      | \w+(?:(?:[-.&]|'(?!(?:s|re|ve|ll|d|m)\b))\w+)*\.?
      | [$#&]""",
    re.IGNORECASE | re.VERBOSE,
)


class Token(NamedTuple):
    word: str
    start: int
    end: int


def split_run(run: str, known: Container[str]) -> tuple[Token, ...]:
    """The Treebank words in a run without spaces. A word in `known` passes unchanged."""
    if run in known:
        return (Token(run, 0, len(run)),)
    tokens = []
    for found in _TOKEN.finditer(run.replace("\u2019", "'")):
        word = found[0].lower()
        if found["number"] or found["special"] == NUMBER:
            word = NUMBER
        elif word not in known:
            # A full stop stays only in an abbreviation that the vocabulary has.
            word = word.removesuffix(".")
        tokens.append(Token(word, *found.span()))
    return tuple(tokens)


def split_text(text: str, split: Callable[[str], tuple[Token, ...]]) -> Iterator[Token]:
    """The Treebank words of `text`. A line break between words ends a sentence."""
    last_end = None
    for run in re.finditer(r"\S+", text):
        if last_end is not None and "\n" in text[last_end : run.start()]:
            yield Token(END, last_end, run.start())
        for word, start, end in split(run[0]):
            yield Token(word, run.start() + start, run.start() + end)
        last_end = run.end()
