"""Files with one row on each line: plain text, fastText, and lines that start with a label.

A folder with a subfolder for each class, and a file for each text.
"""

import re
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, Literal, TextIO

from seqfool.core.errors import InputError
from seqfool.data.columns import Columns
from seqfool.data.files import LONGEST_LINE, read_text
from seqfool.data.options import Contents, Unreadable, choose_part

LINES_SEARCHED = 100
MOST_CLASSES = 1000
USUAL_LABELS = frozenset(
    "0 1 -1 +1 positive negative neutral pos neg spam ham entailment contradiction".split()
)
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)[ \t]*")
_BEFORE_A_SPACE = re.compile(r"[-+]?\d{1,3}|[A-Z]+:[a-z]+")
"""What may be a label with no tab after it: a small number, or TREC's DESC:manner."""
_LAST_FIELD = re.compile(r"[;,]\w{1,30}$")


def filled_lines(file: TextIO) -> Iterator[str]:
    file.seek(0)
    return (line.removesuffix("\n") for line in file if line.strip())


def read_plain(file: TextIO, columns: Columns) -> Contents:
    return Contents("plain text", filled_lines(file), columns, ["a row on each line"])


def looks_like_fasttext(file: TextIO) -> bool:
    first = islice(filled_lines(file), LINES_SEARCHED)
    labelled = [_FASTTEXT_LABEL.search(line) is not None for line in first]
    return 2 * sum(labelled) > len(labelled)


def read_fasttext(file: TextIO, columns: Columns) -> Contents:
    """If any line has several labels, every label is a list."""
    has_several = any(len(_FASTTEXT_LABEL.findall(line)) > 1 for line in filled_lines(file))

    def row(line: str) -> dict[str, Any]:
        labels, text = _FASTTEXT_LABEL.findall(line), _FASTTEXT_LABEL.sub("", line).strip()
        return {"label": labels if has_several else next(iter(labels), None), "text": text}

    return Contents("fastText lines", map(row, filled_lines(file)), columns)


def _uses_tabs(file: TextIO) -> bool:
    """Whether tabs follow the labels. A tab in only a few lines is part of their text."""
    tabbed = ["\t" in line.strip() for line in islice(filled_lines(file), LINES_SEARCHED)]
    return 2 * sum(tabbed) > len(tabbed)


def _split(line: str, uses_tabs: bool) -> list[str]:
    return line.rstrip("\t").split("\t") if uses_tabs else line.split(maxsplit=1)


def starts_with_labels(file: TextIO) -> Literal["yes", "perhaps", "no"]:
    """Whether each line starts with a label.

    The answer is "perhaps" if a few lines do not, or if the labels seldom repeat and so may be
    ids.
    """
    labels: set[str] = set()
    labelled, others, uses_tabs = 0, 0, _uses_tabs(file)
    for line in filled_lines(file):
        label, *texts = _split(line, uses_tabs)
        if 1 <= len(texts) <= 2 and _may_be_label(label.strip(), uses_tabs):
            labels.add(label.strip().lower())
            labelled += 1
        else:
            others += 1
        if others > 2 + labelled / 10 or len(labels) > MOST_CLASSES:
            return "no"
    if labelled < 2 + others:
        return "no"
    are_classes = labels <= USUAL_LABELS or 2 <= len(labels) <= labelled / 2
    return "yes" if are_classes and not others else "perhaps"


def _may_be_label(start: str, uses_tabs: bool) -> bool:
    if uses_tabs:
        return len(start.split()) == 1
    return start in USUAL_LABELS or _BEFORE_A_SPACE.fullmatch(start) is not None


def ends_with_labels(file: TextIO) -> bool:
    """Whether each line ends in a semicolon or a comma and one of a few words, as in `text;joy`."""
    endings = [_LAST_FIELD.search(line) for line in islice(filled_lines(file), LINES_SEARCHED)]
    labels = {ending[0] for ending in endings if ending}
    return all(endings) and 2 <= len(labels) <= len(endings) / 2


def has_tabbed_columns(file: TextIO) -> bool:
    """Whether there are several lines, and tabs split each into the same number of fields."""
    widths, lines = set(), 0
    for line in filled_lines(file):
        widths.add(line.strip().count("\t") + 1)
        lines += 1
        if 1 in widths or len(widths) > 1:
            return False
    return lines > 1


def read_label_first(file: TextIO, columns: Columns) -> Contents:
    """Lines of a label and a text. If tabs separate the two, a third field is the pair."""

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

    return Contents("lines that start with a label", rows(), columns)


SPLITS = frozenset("train training test testing dev val valid validation eval".split())
_LEFT_BY_SYSTEMS = ("__macosx", "__pycache__", "thumbs.db", "desktop.ini")


def read_class_folders(
    folder: Path, columns: Columns, part: str | None, encoding: str | None, others: Collection[str]
) -> Contents:
    """`others` are the suffixes of files that hold more than one plain text."""
    details = []
    splits = [each.name for each in _subfolders(folder) if _has_classes(each, others)]
    if splits:
        split = choose_part("split", splits, splits, part)
        folder, details = folder / split, [f"split {split!r}"]
    elif not _has_classes(folder, others):
        raise InputError(
            f"{folder} is a folder, but holds neither a saved Hugging Face data set, nor a "
            "subfolder of text files for each class. Give one of the files in it."
        )
    elif part is not None:
        raise InputError(f"{folder} holds only one split. Leave out --part.")
    return Contents("a folder for each class", _rows(folder, encoding), columns, details)


def _entries(folder: Path) -> list[Path]:
    try:
        found = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}. Check the path.") from error
    return [
        each for each in found if each.name[0] != "." and each.name.lower() not in _LEFT_BY_SYSTEMS
    ]


def _subfolders(folder: Path) -> list[Path]:
    return [each for each in _entries(folder) if each.is_dir()]


def _has_classes(folder: Path, others: Collection[str]) -> bool:
    classes = {each.name.lower(): _entries(each) for each in _subfolders(folder)}
    files = [file for own in classes.values() for file in own]
    are_texts = all(
        file.is_file() and set(others).isdisjoint(map(str.lower, file.suffixes)) for file in files
    )
    return len(classes) > 1 and not classes.keys() <= SPLITS and bool(files) and are_texts


def _rows(folder: Path, encoding: str | None) -> Iterator[dict[str, Any] | Unreadable]:
    for subfolder in _subfolders(folder):
        for file in _entries(subfolder):
            try:
                text = read_text(file, encoding, LONGEST_LINE).strip("\n")
            except InputError as error:
                yield Unreadable(str(error))
            else:
                yield {
                    "text": text,
                    "label": subfolder.name,
                    "file": f"{subfolder.name}/{file.name}",
                }
