"""Read CoNLL, CoNLL-U and IOB files: a token on each line, and an empty line after a sentence."""

import re
from collections.abc import Iterator, Mapping
from itertools import groupby, islice
from typing import Any, NamedTuple, TextIO

from seqfool.core.errors import InputError
from seqfool.core.example import MAX_CHARACTERS, PREFIXED_TAG, place_tokens, spans_of
from seqfool.data.columns import NO_COLUMN, Fields
from seqfool.data.options import Contents, Request, Unreadable

OTHER_COLUMN = re.compile(r"column (\d+)")
"""A column that holds neither the tokens nor the tags gets such a name."""
_LINES_SEARCHED = 2000
_CONLLU_WIDTH, _CONLLU_PART_OF_SPEECH = 10, 3
_METADATA = re.compile(r"#\s*(?P<name>\w[\w.: -]{0,60}?)\s=\s?(?P<value>.*)|# new(doc|par)\b.*")
_NOT_A_WORD = re.compile(r"\d+[-.]\d+")
"""CoNLL-U gives such numbers to a contraction whose parts follow, and to an omitted word."""


class _Layout(NamedTuple):
    is_numbered: bool
    token: int
    tag: int | None
    width: int
    uses_tabs: bool
    has_iob_tags: bool


def _cells(line: str) -> list[str]:
    line = line.strip(" \t\n")
    return line.split("\t") if "\t" in line else re.split(" +", line)


def _is_filled(line: str) -> bool:
    return bool(line.strip()) and not line.startswith("-DOCSTART-")


def _first_tokens(file: TextIO) -> list[str]:
    """Return the first lines, without those that may be comments unless all may be."""
    file.seek(0)
    lines = [line[:1000] for line in islice(file, _LINES_SEARCHED) if _is_filled(line)]
    return [line for line in lines if not line.lstrip(" \t").startswith("#")] or lines


def _is_numbered(rows: list[list[str]]) -> bool:
    return all(
        len(cells) > 2 and (cells[0].isdecimal() or _NOT_A_WORD.fullmatch(cells[0]))
        for cells in rows
    )


def _iob_columns(rows: list[list[str]]) -> list[int]:
    """Return the columns that hold nothing but tags such as O and B-PER."""
    width = min(map(len, rows), default=0)
    return [at for at in range(1, width) if all(_is_iob(row[at]) for row in rows)]


def _is_iob(tag: str) -> bool:
    return tag in ("O", "B", "I") or PREFIXED_TAG.fullmatch(tag) is not None


def looks_like_conll(file: TextIO) -> bool:
    rows = list(map(_cells, _first_tokens(file)))
    if len(rows) < 2 or len(set(map(len, rows))) > 1:
        return False
    if _is_numbered(rows) and len(rows[0]) == _CONLLU_WIDTH:
        return rows[0][0].startswith("1") and any(cells[0] == "2" for cells in rows[1:4])
    has_outside = any(cells[at] == "O" for at in _iob_columns(rows) for cells in rows)
    return has_outside and not any(" " in cells[0] for cells in rows)


def read_conll(file: TextIO, request: Request) -> Contents:
    named = request.columns.named
    layout = _find_layout(_first_tokens(file), named)
    details = [f"tokens in column {layout.token + 1}"]
    if layout.tag is not None:
        details.append(f"tags in column {layout.tag + 1}")
    request.columns.named = {role: named[role] for role in named if role not in ("text", "label")}
    file.seek(0)
    blocks = groupby(enumerate(file, 1), key=lambda numbered: _is_filled(numbered[1]))
    rows = (_sentence(lines, layout) for is_filled, lines in blocks if is_filled)
    return Contents("CoNLL", filter(None, rows), details)


def _find_layout(lines: list[str], named: Mapping[str, str]) -> _Layout:
    rows = list(map(_cells, lines))
    width, is_numbered, iob = max(map(len, rows), default=1), _is_numbered(rows), _iob_columns(rows)

    def place(role: str, usual: int) -> int:
        name = named.get(role, str(usual + 1))
        if role in named and not (name.isdecimal() and 1 <= int(name) <= width):
            raise InputError(
                f"CoNLL columns have no names. Give --{role}-column a number from 1 to {width}."
            )
        return int(name) - 1

    token = place("text", 1 if is_numbered else 0)
    if named.get("label") == NO_COLUMN or width == 1:
        tag = None
    elif iob:
        # CoNLL-2003 puts entities after chunks. Numbered files put nested entities last.
        tag = place("label", iob[0] if is_numbered else iob[-1])
    else:
        is_conllu = is_numbered and width == _CONLLU_WIDTH
        tag = place("label", _CONLLU_PART_OF_SPEECH if is_conllu else width - 1)
    return _Layout(is_numbered, token, tag, width, any("\t" in line for line in lines), tag in iob)


def _is_a_comment(line: str, cells: list[str], layout: _Layout) -> bool:
    """Tell whether a line above a sentence is a comment, and not a token such as # or a hashtag."""
    if not line.startswith("#"):
        return False
    if " " in cells[0] or (layout.uses_tabs and "\t" not in line and len(cells) > 1):
        return len(cells) != layout.width or "\t" in line or not _is_iob(cells[-1])
    if len(cells) != layout.width:
        return cells[0] == "#" or len(cells) > layout.width or layout.has_iob_tags
    return layout.has_iob_tags and not _is_iob(cells[layout.tag or 0])


def _sentence(lines: Iterator[tuple[int, str]], layout: _Layout) -> Fields | Unreadable | None:
    metadata: dict[str, str] = {}
    rows: list[list[str]] = []
    size = 0
    for number, written in lines:
        line, cells, size = written.rstrip("\n"), _cells(written), size + len(written)
        if size > 20 * MAX_CHARACTERS:
            raise InputError(
                f"The sentence at line {number} is too long. Put an empty line after each one."
            )
        if not rows and (found := _METADATA.fullmatch(line)):
            if found["name"]:
                metadata[found["name"]] = found["value"]
            continue
        if not rows and _is_a_comment(line, cells, layout):
            continue
        if layout.is_numbered and (line.startswith("#") or _NOT_A_WORD.fullmatch(cells[0])):
            continue
        rows.append(cells)
        if len(cells) <= max(layout.token, layout.tag or 0) or len(cells) != len(rows[0]):
            problem = f"Line {number} has {len(cells)} columns. Give every token the same columns."
            return Unreadable(problem, line)
    if not rows:
        return None
    columns = dict(enumerate(map(list, zip(*rows, strict=True))))
    tokens = columns[layout.token]
    text, starts = place_tokens(tokens, metadata.pop("text", None))
    row: dict[str, Any] = {"text": text, "tokens": tokens}
    if layout.tag is not None:
        tags = columns[layout.tag]
        row |= {"label": spans_of(text, tokens, starts, tags), "tags": tags}
    row |= {
        f"column {at + 1}": columns[at] for at in columns if at not in (layout.token, layout.tag)
    }
    row |= {name: value for name, value in metadata.items() if name not in row}
    return Fields(list(row), list(row.values()), {"text": ["tokens"], "label": ["tags"]})
