"""Find the structure that a prompt writes out: its options, its examples and its keys."""

import json
import re
from collections.abc import Collection, Iterator
from itertools import zip_longest
from string import ascii_lowercase, ascii_uppercase
from typing import NamedTuple

from seqfool.core.inputs import Input, is_of_the_prompt
from seqfool.core.replies import Span

_MARKER = re.compile(
    r"(?<!\S)(?:\((?P<round>[A-Za-z]|\d\d?)\)|\[(?P<square>[A-Z]|\d\d?)\]|(?P<bare>[A-Za-z]|\d\d?)[.):])"
    r"[ \t]+(?=\S)"
)
_HEADING = r"(?:options|choices|answers)(?: are)?:\s*"
_AFTER_A_HEADING = re.compile(_HEADING + r"\Z", re.IGNORECASE)
_BULLETS = re.compile(_HEADING + r"((?:^[-*•] +\S.*\n?){2,})", re.IGNORECASE | re.MULTILINE)
_BULLET = re.compile(r"^[-*•] +(\S(?:.*\S)?)", re.MULTILINE)
_SEQUENCES = (ascii_uppercase, ascii_lowercase, [str(number) for number in range(1, 100)])
_REST = re.compile(r"(?:(?![ \t]+(?:Answer|The answer)\b)[^\r\n])*")
"""The last option ends with its line, or where the line goes on to ask for the answer."""
KEY = re.compile(
    r"^(?P<key>[A-Z][A-Za-z]*(?: [A-Za-z]+){0,2})(?P<colon>:[ \t]*)(?<!:(?=[^\s{]))", re.MULTILINE
)
"""A key opens a line and names what follows it, as "Question:" does."""
_ARROWS = re.compile(r"(?:^\S.* (?:->|=>|→) \S.*(?:\n|\Z)){2,}", re.MULTILINE)
_SPEAKERS = frozenset("user human customer client agent assistant ai bot caller operator".split())
_CODE = re.compile(r"[{}`]|</?\w+>|\w\(\w*[,)]|\\[a-z]{3}|\$(?=\S)[^$\n]+(?<=\S)\$(?!\d)")
_ABOUT_THE_WORDING = re.compile(
    r"(?i)\b(?:spell\w*|alphabet\w*|initials|vowels?|rhymes?|syllables?|digits?|numerals?|commas?"
    r"|punctuation|in words|(?:first|last|many) letters?|letters? (?:in|of))\b"
)


class Option(NamedTuple):
    marker: str
    """The marker is its letter or number, and is empty after a bullet."""
    marked: Span
    """This span holds the marker with its brackets or its stop."""
    content: Span


def texts_in(strings: Input) -> dict[str, str]:
    """Return every text of an input that an edit can reach, by its field."""
    return {**strings.fields, **strings.closed}


def is_json(text: str) -> bool:
    try:
        return text.lstrip()[:1] in ("{", "[") and bool(json.loads(text))
    except (ValueError, RecursionError):
        return False


def is_code(text: str) -> bool:
    """Tell whether a text has code, JSON or LaTeX, in which a mark or a number has one form."""
    return bool(_CODE.search(text)) or is_json(text)


def is_about_its_wording(strings: Input) -> bool:
    """Tell whether a row may ask how something is written, so that its answer could change."""
    texts = (text for name, text in texts_in(strings).items() if not is_of_the_prompt(name))
    return any(map(_ABOUT_THE_WORDING.search, texts))


def option_lists(text: str, answers: Collection[str] = ()) -> list[list[Option]]:
    """Find the lists of options, or of numbered passages.

    Small letters and numbers may mark steps, so they count only under a heading such as
    "Options:", or where they are among the model's `answers`.
    """
    lists = [
        [
            Option("", (each.start(),) * 2, each.span(1))
            for each in _BULLET.finditer(text, *found.span(1))
        ]
        for found in _BULLETS.finditer(text)
    ]
    markers = list(_MARKER.finditer(text))
    for number, first in enumerate(markers):
        run = _run_from(first, markers[number + 1 :], text)
        names = [each[each.lastindex or 0] for each in run]
        is_sure = names[0] == "A" or (first["square"] and _opens_a_line(text, first.start()))
        is_sure = is_sure and not _may_be_speakers(first, text)
        is_announced = _AFTER_A_HEADING.search(text, max(first.start() - 30, 0), first.start())
        is_a_list = run[1:] and (is_sure or is_announced or set(names) <= set(answers))
        if is_a_list and (options := _options(run, names, text)):
            lists.append(options)
    return lists


def _may_be_speakers(first: re.Match[str], text: str) -> bool:
    """Tell whether "A:" and "B:" may be the turns of a dialogue, since no question comes first."""
    before = text[: first.start()].rstrip()
    is_a_turn = re.match(r"[A-Z]: ", before.rpartition("\n")[2])
    return _style(first) == ":" and (bool(is_a_turn) or not before.endswith("?"))


def _opens_a_line(text: str, at: int) -> bool:
    return not text[:at].rpartition("\n")[2].strip()


def _style(marker: re.Match[str]) -> str:
    return re.sub(r"\w+", "", marker[0]).strip()


def _run_from(first: re.Match[str], later: list[re.Match[str]], text: str) -> list[re.Match[str]]:
    """Follow markers of one style that count up from the first letter or number."""
    run, name = [first], first[first.lastindex or 0]
    sequence = next((each for each in _SEQUENCES if each[0] == name), "")
    for marker in (each for each in later if _style(each) == _style(first)):
        own = marker[marker.lastindex or 0]
        if own == name or len(run) >= len(sequence):
            break
        # Each has a line of its own, or all of them share one.
        is_apart = "\n" in text[run[-1].end() : marker.start()]
        is_placed = (
            _opens_a_line(text, marker.start())
            if is_apart
            else "\n" not in text[first.start() : marker.start()]
        )
        if own == sequence[len(run)] and is_placed:
            run.append(marker)
    return run


def _options(run: list[re.Match[str]], names: list[str], text: str) -> list[Option] | None:
    ends = [len(text[: following.start()].rstrip()) for following in run[1:]]
    rest = _REST.match(text, run[-1].end())
    ends.append(len(text[: rest.end() if rest else None].rstrip()))
    contents = [(marker.end(), end) for marker, end in zip(run, ends, strict=True)]
    if any("\n" in text[start:end] or start >= end for start, end in contents):
        return None  # Nothing shows where the last of such options ends.
    is_inline = "\n" not in text[run[0].start() : run[-1].end()]
    if is_inline:
        # Initials, as in "A. Smith and B. Jones", and options within a sentence, are no list.
        if _style(run[0]) == "." and len(run) < 3:
            return None
        if any(re.search(r"\b(or|and)$|[.?!] \S", text[start:end]) for start, end in contents):
            return None
        contents = [(a, a + len(text[a:b].rstrip(",;.?")) or b) for a, b in contents]
    marked = [(each.start(), each.start() + len(each[0].rstrip())) for each in run]
    return list(map(Option, names, marked, contents))


def example_spans(text: str) -> list[Span]:
    """Find few-shot examples: blocks that repeat the same keys, or lines with an arrow."""
    if found := _ARROWS.search(text):
        return [line.span() for line in re.compile(r".*\S").finditer(text, *found.span())]
    markers = {option.marked[0] for options in option_lists(text) for option in options}
    keys = [each for each in KEY.finditer(text) if each.start() not in markers]
    names = [each["key"] for each in keys]
    opening = next((name for name in names if names.count(name) > 1), None)
    if opening is None or not _SPEAKERS.isdisjoint(map(str.lower, names)):
        return []  # The turns of a dialogue are no examples.
    starts = [number for number, name in enumerate(names) if name == opening]
    shape = names[starts[0] : starts[1]]
    return list(_whole_blocks(text, keys, starts, shape)) if len(shape) > 1 else []


def _whole_blocks(
    text: str, keys: list[re.Match[str]], starts: list[int], shape: list[str]
) -> Iterator[Span]:
    for start, following in zip_longest(starts, starts[1:]):
        block = keys[start : start + len(shape)]
        if [each["key"] for each in block] != shape:
            return
        limit = len(text) if following is None else keys[following].start()
        answer = re.compile(r"\S(?:.*\S)?").search(text, block[-1].end(), limit)
        # The last block may be the question. An answer of several lines has no plain end.
        if answer is None or (
            following is not None and text[answer.end() : limit].strip(" \r\n#-=")
        ):
            return
        if following is None and re.match(r"[ \t]*\n\S", text[answer.end() :]):
            return
        yield block[0].start(), answer.end()


def ends_with_a_question(text: str) -> bool:
    """Tell whether a text ends with a key that awaits its answer, as a whole prompt may."""
    return any(not text[each.end() :].strip() for each in KEY.finditer(text))
