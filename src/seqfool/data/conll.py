"""CoNLL, CoNLL-U and IOB files: a token on each line, and an empty line after a sentence."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, TextIO

from seqfool.core.errors import InputError
from seqfool.core.example import MAX_CHARACTERS, PREFIXED_TAG, place_tokens, spans_of
from seqfool.data.columns import NO_COLUMN, Columns
from seqfool.data.options import Contents, Fields, Unreadable

LINES_SEARCHED = 2000
CONLLU_WIDTH, CONLLU_PART_OF_SPEECH = 10, 3
OTHER_COLUMN = re.compile(r"column (\d+)")
"""The name of a column that holds neither the tokens nor the tags."""
_COMMENT = re.compile(r"#\s*(?P<name>\w[\w.: -]{0,60}?)\s=\s?(?P<value>.*)|# new(doc|par)\b.*")
_NOT_A_WORD = re.compile(r"\d+[-.]\d+")
"""CoNLL-U's numbers for a contraction whose parts follow, and for a word that is left out."""


@dataclass(frozen=True)
class _Layout:
    is_numbered: bool
    token: int
    tag: int | None
    width: int
    uses_tabs: bool
    has_iob_tags: bool


def _cells(line: str) -> list[str]:
    line = line.strip(" \t\n")
    return line.split("\t") if "\t" in line else re.split(" +", line)


def _first_lines(file: TextIO) -> list[str]:
    file.seek(0)
    lines = (line[:1000] for line in islice(file, LINES_SEARCHED))
    return [line for line in lines if line.strip() and not line.startswith("-DOCSTART-")]


def _first_tokens(file: TextIO) -> list[list[str]]:
    rows = list(map(_cells, _first_lines(file)))
    tokens = [cells for cells in rows if not cells[0].startswith("#")]  # Others may be comments.
    return tokens or rows


def _is_numbered(rows: list[list[str]]) -> bool:
    return all(
        len(cells) > 2 and (cells[0].isdecimal() or _NOT_A_WORD.fullmatch(cells[0]))
        for cells in rows
    )


def _iob_columns(rows: list[list[str]]) -> list[int]:
    """The columns that hold nothing but tags such as O and B-PER."""
    return [
        at
        for at in range(1, min(map(len, rows), default=0))
        if all(_is_iob(row[at]) for row in rows)
    ]


def _is_iob(tag: str) -> bool:
    return tag in ("O", "B", "I") or PREFIXED_TAG.fullmatch(tag) is not None


def _is_a_remark(line: str, layout: _Layout) -> bool:
    """Whether a line above a sentence is a comment, and not a token such as # or a hashtag."""
    cells = _cells(line)
    if not line.startswith("#"):
        return False
    if " " in cells[0] or (layout.uses_tabs and "\t" not in line and len(cells) > 1):
        return len(cells) != layout.width or "\t" in line or not _is_iob(cells[-1])
    if len(cells) != layout.width:
        return cells[0] == "#" or len(cells) > layout.width or layout.has_iob_tags
    return layout.has_iob_tags and not _is_iob(cells[layout.tag or 0])


def looks_like_conll(file: TextIO) -> bool:
    rows = _first_tokens(file)
    if len(rows) < 2 or len(set(map(len, rows))) > 1:
        return False
    if _is_numbered(rows) and len(rows[0]) == CONLLU_WIDTH:
        return rows[0][0].startswith("1") and any(cells[0] == "2" for cells in rows[1:4])
    has_outside = any(cells[at] == "O" for at in _iob_columns(rows) for cells in rows)
    return has_outside and not any(" " in cells[0] for cells in rows)


def read_conll(file: TextIO, columns: Columns) -> Contents:
    layout = _find_layout(file, columns)
    details = [f"tokens in column {layout.token + 1}"]
    if layout.tag is not None:
        details.append(f"tags in column {layout.tag + 1}")
    named = {role: name for role, name in columns.named.items() if role not in ("text", "label")}
    file.seek(0)
    rows = (_sentence(first, lines, layout) for first, lines in _blocks(file))
    return Contents("CoNLL", filter(None, rows), replace(columns, named=named), details)


def _find_layout(file: TextIO, columns: Columns) -> _Layout:
    rows = _first_tokens(file)
    width, is_numbered, iob = max(map(len, rows), default=1), _is_numbered(rows), _iob_columns(rows)
    token = _place("text", columns, width, 1 if is_numbered else 0)
    uses_tabs = any("\t" in line for line in _first_lines(file) if not line.startswith("#"))
    if columns.named.get("label") == NO_COLUMN or width == 1:
        return _Layout(is_numbered, token, None, width, uses_tabs, False)
    if iob:
        # CoNLL-2003 puts entities after chunks. Numbered files put nested entities last.
        usual = iob[0] if is_numbered else iob[-1]
    else:
        usual = CONLLU_PART_OF_SPEECH if is_numbered and width == CONLLU_WIDTH else width - 1
    tag = _place("label", columns, width, usual)
    return _Layout(is_numbered, token, tag, width, uses_tabs, tag in iob)


def _place(role: str, columns: Columns, width: int, usual: int) -> int:
    name = columns.named.get(role)
    if name is None:
        return usual
    if not (name.isdecimal() and 1 <= int(name) <= width):
        raise InputError(
            f"CoNLL columns have no names. Give --{role}-column a number from 1 to {width}."
        )
    return int(name) - 1


def _blocks(file: TextIO) -> Iterator[tuple[int, list[str]]]:
    """The lines between empty lines, with the number of the first."""
    lines: list[str] = []
    first = size = 0
    for number, line in enumerate(file, 1):
        if line.strip() and not line.startswith("-DOCSTART-"):
            if not lines:
                first, size = number, 0
            lines.append(line.rstrip("\n"))
            size += len(line)
            if size > 20 * MAX_CHARACTERS:
                raise InputError(
                    f"The sentence at line {first} is too long. Put an empty line after each one."
                )
        elif lines:
            yield first, lines
            lines = []
    if lines:
        yield first, lines


def _sentence(first: int, lines: list[str], layout: _Layout) -> Fields | Unreadable | None:
    about: dict[str, str] = {}
    rows: list[list[str]] = []
    for number, line in enumerate(lines, first):
        cells = _cells(line)
        if not rows and (comment := _COMMENT.fullmatch(line)):
            if comment["name"]:
                about[comment["name"]] = comment["value"]
        elif (not rows and _is_a_remark(line, layout)) or (
            layout.is_numbered and (line.startswith("#") or _NOT_A_WORD.fullmatch(cells[0]))
        ):
            continue
        elif len(cells) <= max(layout.token, layout.tag or 0) or (
            rows and len(cells) != len(rows[0])
        ):
            problem = f"Line {number} has {len(cells)} columns. Give every token the same columns."
            return Unreadable(problem, line)
        else:
            rows.append(cells)
    if not rows:
        return None
    tokens = [cells[layout.token] for cells in rows]
    text, starts = place_tokens(tokens, about.pop("text", None))
    row: dict[str, Any] = {"text": text, "tokens": tokens}
    if layout.tag is not None:
        tags = [cells[layout.tag] for cells in rows]
        row |= {"label": spans_of(text, tokens, starts, tags), "tags": tags}
    for at in range(len(rows[0])):
        if at not in (layout.token, layout.tag):
            row[f"column {at + 1}"] = [cells[at] for cells in rows]
    row |= {name: value for name, value in about.items() if name not in row}
    return Fields(list(row), list(row.values()), {"text": ["tokens"], "label": ["tags"]})
