"""A folder with a subfolder for each class, and a file for each text."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from seqfool.core.errors import InputError
from seqfool.data.columns import Columns
from seqfool.data.contents import Contents, Unreadable, choose_part
from seqfool.data.text import LONGEST_LINE, read_text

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
