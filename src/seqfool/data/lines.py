"""Read files with one row on each line: plain text, fastText, and lines that start with a label."""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, Literal, TextIO

from seqfool.core.errors import InputError
from seqfool.data.options import Contents, Request, Unreadable

_LINES_SEARCHED = 100
_MOST_CLASSES = 1000
_USUAL_LABELS = frozenset(
    "0 1 -1 +1 positive negative neutral pos neg spam ham entailment contradiction".split()
)
FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)[ \t]*")
_BEFORE_A_SPACE = re.compile(r"[-+]?\d{1,3}|[A-Z]+:[a-z]+")
"""A small number, or TREC's DESC:manner, may be a label even with no tab after it."""
_LAST_FIELD = re.compile(r"[;,]\w{1,30}$")


def filled_lines(file: TextIO) -> Iterator[str]:
    file.seek(0)
    return (line.removesuffix("\n") for line in file if line.strip())


def most_lines(file: TextIO, test: Callable[[str], object]) -> bool:
    passed = [bool(test(line)) for line in islice(filled_lines(file), _LINES_SEARCHED)]
    return 2 * sum(passed) > len(passed)


def read_plain(file: TextIO, request: Request) -> Contents:
    if request.columns.named:
        raise InputError(f"{request.name} is plain text, with no columns. Add --format csv or tsv.")
    return Contents("plain text", filled_lines(file), ["a row on each line"])


def read_fasttext(file: TextIO, _request: Request) -> Contents:
    """Read `__label__` lines. If any line has several labels, every label is a list."""
    has_several = any(len(FASTTEXT_LABEL.findall(line)) > 1 for line in filled_lines(file))

    def row(line: str) -> dict[str, Any]:
        labels, text = FASTTEXT_LABEL.findall(line), FASTTEXT_LABEL.sub("", line).strip()
        return {"label": labels if has_several else next(iter(labels), None), "text": text}

    return Contents("fastText lines", map(row, filled_lines(file)))


def _uses_tabs(file: TextIO) -> bool:
    """Tell whether tabs follow the labels. A tab in only a few lines is part of their text."""
    return most_lines(file, lambda line: "\t" in line.strip())


def _split(line: str, uses_tabs: bool) -> list[str]:
    return line.rstrip("\t").split("\t") if uses_tabs else line.split(maxsplit=1)


def starts_with_labels(file: TextIO) -> Literal["yes", "perhaps", "no"]:
    """Answer "perhaps" if a few lines have none, or if the labels seldom repeat, as ids do."""
    labels: set[str] = set()
    labelled, others, uses_tabs = 0, 0, _uses_tabs(file)
    for line in filled_lines(file):
        label, *texts = _split(line, uses_tabs)
        may_be_label = uses_tabs or label in _USUAL_LABELS or _BEFORE_A_SPACE.fullmatch(label)
        if may_be_label and len(label.split()) == 1 and 1 <= len(texts) <= 2:
            labels.add(label.strip().lower())
            labelled += 1
        else:
            others += 1
        if others > 2 + labelled / 10 or len(labels) > _MOST_CLASSES:
            return "no"
    if labelled < 2 + others:
        return "no"
    are_classes = labels <= _USUAL_LABELS or 2 <= len(labels) <= labelled / 2
    return "yes" if are_classes and not others else "perhaps"


def ends_with_labels(file: TextIO) -> bool:
    """Tell whether each line ends in a semicolon or comma and one of a few words, as `text;joy`."""
    endings = [_LAST_FIELD.search(line) for line in islice(filled_lines(file), _LINES_SEARCHED)]
    labels = {ending[0] for ending in endings if ending}
    return all(endings) and 2 <= len(labels) <= len(endings) / 2


def has_tabbed_columns(file: TextIO) -> bool:
    """Tell whether there are several lines, and tabs split each into the same number of fields."""
    tabs = (line.strip().count("\t") for line in filled_lines(file))
    first = next(tabs, 0)
    return 0 < first == next(tabs, 0) and all(count == first for count in tabs)


def read_label_first(file: TextIO, _request: Request) -> Contents:
    """Read lines of a label and a text. If tabs separate the two, a third field is the pair."""

    def rows() -> Iterator[dict[str, str] | Unreadable]:
        uses_tabs = _uses_tabs(file)
        file.seek(0)
        for number, line in enumerate(file, 1):
            cells = _split(line.removesuffix("\n"), uses_tabs) if line.strip() else []
            if len(cells) in (2, 3):
                yield dict(zip(("label", "text", "pair"), cells, strict=False))
            elif cells:
                yield Unreadable(
                    f"Line {number} is not a label and a text, or a label, a text and a pair with "
                    "tabs between them. For other columns, use --format tsv --no-header.",
                    line.strip(),
                )

    return Contents("lines that start with a label", rows())
