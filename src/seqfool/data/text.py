"""Turning a user's file into text."""

import codecs
import io
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TextIO

import charset_normalizer

from seqfool.core.errors import InputError

STANDARD_INPUT = Path("-")
# UTF-32's marks begin with UTF-16's, so they come first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_TEXT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1\x15", b"%PDF-", b"\x89PNG")
_BLOCK = 1 << 16
LONGEST_LINE = 10_000_000
"""In bytes, where a line is a row."""
LONGEST_DOCUMENT = 500_000_000
"""In bytes, where a whole file may be on one line, as JSON and prose may."""


@contextmanager
def open_text(path: Path, encoding: str | None, longest_line: int) -> Iterator[TextIO]:
    """A seekable text stream, with every kind of line ending read as a line feed."""
    with ExitStack() as stack:
        try:
            raw = (
                sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(path.open("rb"))
            )
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
        if path == STANDARD_INPUT or not raw.seekable():
            stream, raw = raw, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, raw)
        _require_short_lines(raw, longest_line, path)
        chosen = _checked(raw, encoding, path) if encoding else _detect(raw, path)
        raw.seek(0)
        yield io.TextIOWrapper(
            raw, "utf-8-sig" if codecs.lookup(chosen).name == "utf-8" else chosen
        )


def read_text(path: Path, encoding: str | None = None) -> str:
    with open_text(path, encoding, LONGEST_DOCUMENT) as file:
        return file.read()


def _require_short_lines(raw: IO[bytes], longest: int, path: Path) -> None:
    raw.seek(0)
    length = 0
    while block := raw.read(_BLOCK):
        last_break = max(block.rfind(b"\n"), block.rfind(b"\r"))
        length = length + len(block) if last_break < 0 else len(block) - last_break - 1
        if length > longest:
            raise InputError(
                f"{path} has a line of more than {longest // 1_000_000} MB. Put each row on a "
                "line of its own."
            )


def _decodes(raw: IO[bytes], encoding: str) -> bool:
    raw.seek(0)
    try:
        for _ in codecs.iterdecode(iter(lambda: raw.read(_BLOCK), b""), encoding):
            pass
    except UnicodeError:
        return False
    return True


def _checked(raw: IO[bytes], encoding: str, path: Path) -> str:
    try:
        "".encode(encoding)
    except LookupError as error:
        raise InputError(f"Unknown encoding {encoding!r}. Try utf-8 or cp1252.") from error
    if not _decodes(raw, encoding):
        raise InputError(f"{path} is not valid {encoding}. Name its encoding with --encoding.")
    return encoding


def _detect(raw: IO[bytes], path: Path) -> str:
    """Detectors misread short files, so guessing comes last."""
    raw.seek(0)
    start = raw.read(_BLOCK)
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return _checked(raw, encoding, path)
    if not start.startswith(_NOT_TEXT):
        # UTF-16 without a mark is valid UTF-8, but is full of zero bytes.
        for encoding in ("utf-8", "cp1252") if start.count(0) * 8 <= len(start) else ():
            if _decodes(raw, encoding):
                return encoding
        guess = charset_normalizer.from_bytes(start).best()
        if guess and _decodes(raw, guess.encoding):
            return guess.encoding
    raise InputError(
        f"{path} is not a text file. Save it as UTF-8 text, CSV, TSV or JSON Lines, or name "
        "its encoding with --encoding."
    )
