"""Finding a file's format, and handing the file to that format's reader."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import IO, TextIO

from seqfool.core.errors import InputError
from seqfool.data import lines
from seqfool.data.columnar import is_saved_data_set, read_columnar, read_saved_data_set
from seqfool.data.columns import Columns
from seqfool.data.conll import looks_like_conll, read_conll
from seqfool.data.files import (
    COMPRESSED_SUFFIXES,
    LONGEST_DOCUMENT,
    LONGEST_LINE,
    as_text,
    first_bytes,
    name_of,
    open_bytes,
    without_code_fence,
)
from seqfool.data.json_rows import read_json, starts_like_json
from seqfool.data.lines import read_class_folders
from seqfool.data.options import Contents, ReadSettings
from seqfool.data.tables import has_a_column_of_numbers, read_table, starts_like_a_table
from seqfool.data.workbooks import read_workbook

log = logging.getLogger("seqfool.data")

SUFFIXES = {
    "txt": (".txt", ".text"),
    "csv": (".csv",),
    "tsv": (".tsv", ".tab"),
    "jsonl": (".jsonl", ".ndjson"),
    "json": (".json",),
    "parquet": (".parquet",),
    "arrow": (".arrow", ".feather"),
    "excel": (".xlsx", ".xlsm", ".xlsb", ".ods"),  # Programs also save plain tables as .xls.
    "conll": (".conll", ".conllu", ".iob", ".iob2", ".bio"),
}
FIRST_BYTES = {
    "parquet": (b"PAR1\x15",),
    "arrow": (b"ARROW1\0\0", b"\xff\xff\xff\xff"),
    "excel": (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"),
}
MARKUP = {
    "YAML": ((".yml", ".yaml"), r"%YAML|(---\n|#.*\n|[\w-]+: .*\n)*[\w-]+:\n\s*- [\w-]+: "),
    "XML": ((".xml", ".tmx", ".xliff", ".xlf"), r"<\?xml "),
    "HTML": ((".html", ".htm"), r"(?i)<!doctype html|<html\b"),
    "TOML": ((".toml",), r"\[\[[\w.]+\]\]\n\w+ = "),
    "ARFF": ((".arff",), r"(?i)(%.*\n)*@relation "),
}
"""Formats whose lines are no rows, with their suffixes and how they start."""
NOT_DATA = {
    b"%PDF-": "a PDF",
    b"\x89PNG": "an image",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"version https://": "a Git LFS pointer, which `git lfs pull` replaces with the data",
}


@contextmanager
def open_contents(path: Path, columns: Columns, options: ReadSettings) -> Iterator[Contents]:
    name, part = name_of(path), options["part"]
    if path.is_dir():
        if is_saved_data_set(path):
            yield read_saved_data_set(path, columns, part)
        else:
            others = [end for format, ends in SUFFIXES.items() if format != "txt" for end in ends]
            yield read_class_folders(path, columns, part, options["encoding"], others)
        return
    with open_bytes(path) as raw:
        format = options["format"] or _format_by_bytes(raw, name) or _format_by_suffix(path)
        if format == "excel":
            yield read_workbook(raw, name, columns, options["header"], part)
        elif format in ("parquet", "arrow"):
            _require_no_part(name, part)
            yield read_columnar(raw, name, format, columns)
        else:
            longest_line = LONGEST_DOCUMENT if format == "json" else LONGEST_LINE
            with (
                as_text(raw, name, options["encoding"], longest_line) as whole,
                nullcontext(whole) if format == "txt" else without_code_fence(whole) as file,
            ):
                if format is None:
                    _refuse_markup(file, path)
                    format = _format_by_text(file, name, columns, options["header"])
                elif format == "txt" and not options["format"]:
                    format = _format_of_a_txt_file(file, name, columns)
                contents = _read_text_format(file, name, format, columns, options)
                if file is not whole:
                    contents.details.insert(0, "inside a code fence")
                if whole.encoding != "utf-8-sig":
                    contents.details.insert(0, f"encoding {whole.encoding}")
                yield contents


def _read_text_format(
    file: TextIO, name: str, format: str, columns: Columns, options: ReadSettings
) -> Contents:
    file.seek(0)
    if format in ("json", "jsonl"):
        return read_json(file, name, columns, options["part"], format == "jsonl")
    _require_no_part(name, options["part"])
    if format in ("csv", "tsv"):
        delimiter = "," if format == "csv" else "\t"
        return read_table(file, delimiter, columns, options["header"])
    if format == "conll":
        return read_conll(file, columns)
    if format == "fasttext":
        return lines.read_fasttext(file, columns)
    if format == "label-first":
        return lines.read_label_first(file, columns)
    if columns.named:
        raise InputError(f"{name} is plain text, with no columns. Add --format csv or tsv.")
    return lines.read_plain(file, columns)


def _require_no_part(name: str, part: str | None) -> None:
    if part is not None:
        raise InputError(f"{name} has no sheets, splits or keys to choose from. Leave out --part.")


def _format_by_bytes(raw: IO[bytes], name: str) -> str | None:
    start = first_bytes(raw)
    for mark, what in NOT_DATA.items():
        if start.startswith(mark):
            raise InputError(f"{name} is not a text file of rows: it is {what}. Give the rows.")
    return next((format for format, marks in FIRST_BYTES.items() if start.startswith(marks)), None)


def _suffix(path: Path) -> str:
    is_compressed = path.suffix.lower() in COMPRESSED_SUFFIXES
    return (path.with_suffix("") if is_compressed else path).suffix.lower()


def _format_by_suffix(path: Path) -> str | None:
    return next((format for format, ends in SUFFIXES.items() if _suffix(path) in ends), None)


def _refuse_markup(file: TextIO, path: Path) -> None:
    start = "\n".join(line[:200] for line in islice(lines.filled_lines(file), 20))
    for kind, (suffixes, pattern) in MARKUP.items():
        if _suffix(path) in suffixes or re.match(pattern, start):
            raise InputError(
                f"{name_of(path)} is {kind}, which seqfool does not read. Save the rows as CSV or "
                "JSON Lines, or add --format txt to take each line as a text."
            )


def _evident_format(file: TextIO) -> str | None:
    """The format, if the content leaves no doubt about it."""
    if starts_like_json(next(lines.filled_lines(file), "").strip()):
        return "json"
    if starts_like_a_table(file):
        return "csv"
    if lines.looks_like_fasttext(file):
        return "fasttext"
    if looks_like_conll(file):
        return "conll"
    return "label-first" if lines.starts_with_labels(file) == "yes" else None


def _format_by_text(file: TextIO, name: str, columns: Columns, header: bool) -> str:
    evident = _evident_format(file)
    if columns.named and evident not in ("json", "fasttext", "conll"):
        return "csv"
    if evident:
        return evident
    if lines.has_tabbed_columns(file):
        if not header:
            return "tsv"
        raise InputError(
            f"Every line of {name} has columns with tabs between them. Add --format label-first "
            "if the first is the label, --format tsv for a table, or --format txt for whole lines."
        )
    _warn_if_not_plain(file, name)
    return "txt"


def _format_of_a_txt_file(file: TextIO, name: str, columns: Columns) -> str:
    """Excel saves tables under that name, and many data sets their CoNLL or fastText lines."""
    evident = _evident_format(file)
    if evident == "label-first":
        raise InputError(
            f"Every line of {name} seems to start with a label. Add --format label-first if it "
            "does, or --format txt to keep the lines whole."
        )
    if evident is None and not columns.named:
        _warn_if_not_plain(file, name)
    return evident or "txt"


def _warn_if_not_plain(file: TextIO, name: str) -> None:
    """Warn if a file that is read as plain lines may be a table, or labelled lines."""
    format = None if lines.starts_with_labels(file) == "no" else "label-first"
    if format is None and lines.has_tabbed_columns(file):
        format = "tsv"
    if format is None and (has_a_column_of_numbers(file) or lines.ends_with_labels(file)):
        format = "csv"
    if format is None:
        return
    is_table = format != "label-first"
    sign = f"it looks like {format.upper()}" if is_table else "its lines may start with a label"
    log.warning(
        "Each whole line of %s is read as a text, but %s. Add --format %s to read it so, or "
        "--format txt to keep the lines whole.",
        name,
        sign,
        format,
    )
