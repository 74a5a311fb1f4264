"""Find the format of a file or folder, and hand it to that format's reader."""

import logging
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any, TextIO

from seqfool.core.errors import InputError
from seqfool.data import lines
from seqfool.data.columnar import read_columnar, read_saved_data_set
from seqfool.data.conll import looks_like_conll, read_conll
from seqfool.data.files import (
    BLOCK,
    LONGEST_DOCUMENT,
    LONGEST_LINE,
    first_bytes,
    name_of,
    open_bytes,
    open_text,
    read_text,
)
from seqfool.data.json_rows import read_json, starts_like_json
from seqfool.data.options import Contents, Request, Unreadable
from seqfool.data.tables import has_a_column_of_numbers, read_table, starts_like_a_table
from seqfool.data.workbooks import read_workbook

log = logging.getLogger("seqfool.data")

_READERS: dict[str, tuple[Callable[[Any, Request], Contents], str]] = {
    "txt": (lines.read_plain, ".txt .text"),
    "csv": (partial(read_table, ","), ".csv"),
    "tsv": (partial(read_table, "\t"), ".tsv .tab"),
    "jsonl": (partial(read_json, is_named_lines=True), ".jsonl .ndjson"),
    "json": (read_json, ".json"),
    "parquet": (partial(read_columnar, "Parquet"), ".parquet"),
    "arrow": (partial(read_columnar, "Arrow"), ".arrow .feather"),
    "excel": (read_workbook, ".xlsx .xlsm .xlsb .ods"),  # Programs also save plain tables as .xls.
    "conll": (read_conll, ".conll .conllu .iob .iob2 .bio"),
    "fasttext": (lines.read_fasttext, ""),
    "label-first": (lines.read_label_first, ""),
}
"""Each format has a reader and suffixes. The reader of a binary format gets bytes."""
_SUFFIXES = {end: format for format, (_, ends) in _READERS.items() for end in ends.split()}
_BINARY = {
    "parquet": (b"PAR1\x15",),
    "arrow": (b"ARROW1\0\0", b"\xff\xff\xff\xff"),
    "excel": (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"),
}
_NOT_DATA = {
    b"%PDF-": "a PDF",
    b"\x89PNG": "an image",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"version https://": "a Git LFS pointer, which `git lfs pull` replaces with the data",
}
_MARKUP = {
    "YAML": ((".yml", ".yaml"), r"%YAML|(---\n|#.*\n|[\w-]+: .*\n)*[\w-]+:\n\s*- [\w-]+: "),
    "XML": ((".xml", ".tmx", ".xliff", ".xlf"), r"<\?xml "),
    "HTML": ((".html", ".htm"), r"(?i)<!doctype html|<html\b"),
    "TOML": ((".toml",), r"\[\[[\w.]+\]\]\n\w+ = "),
    "ARFF": ((".arff",), r"(?i)(%.*\n)*@relation "),
}
"""The lines of these formats are no rows. Each has its suffixes, and a pattern for its start."""
# Only an introduction may come before a fence. Any other may be inside a quoted cell.
_OPENING_FENCE = re.compile(r'(?:(?:[^"\n]*:)?[^\S\n]*\n){0,4}```\w*[^\S\n]*\n')
_SPLITS = frozenset("train training test testing dev val valid validation eval".split())
_LEFT_BY_SYSTEMS = ("__macosx", "__pycache__", "thumbs.db", "desktop.ini")


@contextmanager
def open_contents(path: Path, request: Request) -> Iterator[Contents]:
    request.name = name_of(path)
    with ExitStack() as stack:
        if not path.is_dir():
            contents = _read_file(path, request, stack)
        elif (path / "dataset_dict.json").is_file() or (path / "state.json").is_file():
            contents = read_saved_data_set(path, request)
        else:
            contents = _read_class_folders(path, request)
        if request.part is not None:
            raise InputError(
                f"{request.name} has no sheets, splits or keys to choose from. Leave out --part."
            )
        yield contents


def _read_file(path: Path, request: Request, stack: ExitStack) -> Contents:
    raw = stack.enter_context(open_bytes(path))
    is_compressed = path.suffix.lower() in (".gz", ".gzip", ".bz2", ".xz")
    suffix = (path.with_suffix("") if is_compressed else path).suffix.lower()
    format = request.format or binary_format(raw, request.name) or _SUFFIXES.get(suffix, "")
    if format in _BINARY:
        return _READERS[format][0](raw, request)
    _require_short_lines(raw, LONGEST_DOCUMENT if format == "json" else LONGEST_LINE, request.name)
    file = stack.enter_context(open_text(raw, request.name, request.encoding))
    details = [] if file.encoding == "utf-8-sig" else [f"encoding {file.encoding}"]
    if format != "txt" and (fence := _OPENING_FENCE.match(file.read(BLOCK))):
        file = stack.enter_context(_inside_fence(file, fence[0].count("\n")))
        details.append("inside a code fence")
    if not format:
        _refuse_markup(file, suffix, request.name)
    if format in ("", "txt") and not request.format:
        format = _format_of_text(file, request, is_named_txt=format == "txt")
    file.seek(0)
    contents = _READERS[format][0](file, request)
    contents.details[:0] = details
    return contents


def binary_format(raw: IO[bytes], name: str) -> str | None:
    """Return the format that the first bytes show, or None for text."""
    start = first_bytes(raw)
    for mark, what in _NOT_DATA.items():
        if start.startswith(mark):
            raise InputError(f"{name} is not a text file of rows: it is {what}. Give the rows.")
    return next((format for format, marks in _BINARY.items() if start.startswith(marks)), None)


def _require_short_lines(raw: IO[bytes], longest: int, name: str) -> None:
    raw.seek(0)
    length = 0
    while block := raw.read(BLOCK):
        last_break = max(block.rfind(b"\n"), block.rfind(b"\r"))
        length = length + len(block) if last_break < 0 else len(block) - last_break - 1
        if length > longest:
            or_json = ", or add --format json for a JSON list" if longest == LONGEST_LINE else ""
            raise InputError(
                f"{name} has a line of more than {longest // 1_000_000} MB. Put each row on a "
                f"line of its own{or_json}."
            )


@contextmanager
def _inside_fence(file: TextIO, start: int) -> Iterator[TextIO]:
    """Copy the lines from `start` up to the closing fence. They keep their numbers."""
    file.seek(0)
    fences = (n for n, line in enumerate(file) if n >= start and line.strip() == "```")
    closing = max(fences, default=None)
    file.seek(0)
    with tempfile.TemporaryFile("w+", encoding="utf-8") as inside:
        inside.write("\n" * start)
        inside.writelines(islice(file, start, closing))
        yield inside


def _refuse_markup(file: TextIO, suffix: str, name: str) -> None:
    start = "\n".join(line[:200] for line in islice(lines.filled_lines(file), 20))
    for kind, (suffixes, pattern) in _MARKUP.items():
        if suffix in suffixes or re.match(pattern, start):
            raise InputError(
                f"{name} is {kind}, which seqfool does not read. Save the rows as CSV or JSON "
                "Lines, or add --format txt to take each line as a text."
            )


def _format_of_text(file: TextIO, request: Request, is_named_txt: bool) -> str:
    """Tell the format by the content. Excel's tables and many data sets are named .txt too."""
    if starts_like_json(next(lines.filled_lines(file), "").strip()):
        return "json"
    if starts_like_a_table(file):
        return "csv"
    if lines.most_lines(file, lines.FASTTEXT_LABEL.search):
        return "fasttext"
    if looks_like_conll(file):
        return "conll"
    labels = lines.starts_with_labels(file)
    if is_named_txt and labels == "yes":
        raise InputError(
            f"Every line of {request.name} seems to start with a label. Add --format label-first "
            "if it does, or --format txt to keep the lines whole."
        )
    if request.columns.named:
        return "txt" if is_named_txt else "csv"
    if labels == "yes":
        return "label-first"
    has_tabs = lines.has_tabbed_columns(file)
    if has_tabs and not is_named_txt:
        if not request.header:
            return "tsv"
        raise InputError(
            f"Every line of {request.name} has columns with tabs between them. Add --format "
            "label-first if the first is the label, --format tsv for a table, or --format txt for "
            "whole lines."
        )
    warning = (
        "Each whole line of %s is read as a text, but %s. Add --format %s to read it so, or "
        "--format txt to keep the lines whole."
    )
    if labels == "perhaps":
        log.warning(warning, request.name, "its lines may start with a label", "label-first")
    elif has_tabs:
        log.warning(warning, request.name, "it looks like TSV", "tsv")
    elif has_a_column_of_numbers(file) or lines.ends_with_labels(file):
        log.warning(warning, request.name, "it looks like CSV", "csv")
    return "txt"


def _read_class_folders(folder: Path, request: Request) -> Contents:
    """Read a folder that has a subfolder for each class, and in it a file for each text."""
    details = []
    if splits := [each.name for each in _subfolders(folder) if _has_classes(each)]:
        split = request.choose_part("split", splits, splits)
        folder, details = folder / split, [f"split {split!r}"]
    elif not _has_classes(folder):
        raise InputError(
            f"{folder} is a folder, but holds neither a saved Hugging Face data set, nor a "
            "subfolder of text files for each class. Give one of the files in it."
        )

    def row(file: Path) -> dict[str, str] | Unreadable:
        try:
            text = read_text(file, request.encoding, LONGEST_LINE).strip("\n")
        except InputError as error:
            return Unreadable(str(error))
        return {"text": text, "label": file.parent.name, "file": f"{file.parent.name}/{file.name}"}

    rows = (row(file) for subfolder in _subfolders(folder) for file in _entries(subfolder))
    return Contents("a folder for each class", rows, details)


def _entries(folder: Path) -> list[Path]:
    try:
        found = sorted(each for each in folder.iterdir() if not each.name.startswith("."))
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}. Check the path.") from error
    return [each for each in found if each.name.lower() not in _LEFT_BY_SYSTEMS]


def _subfolders(folder: Path) -> list[Path]:
    return [each for each in _entries(folder) if each.is_dir()]


def _has_classes(folder: Path) -> bool:
    classes = {each.name.lower(): _entries(each) for each in _subfolders(folder)}
    files = [file for own in classes.values() for file in own]
    formats = {_SUFFIXES.get(end.lower(), "txt") for file in files for end in file.suffixes}
    are_texts = bool(files) and formats <= {"txt"} and all(map(Path.is_file, files))
    return len(classes) > 1 and not classes.keys() <= _SPLITS and are_texts
