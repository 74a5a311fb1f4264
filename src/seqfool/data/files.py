"""Open a user's file as bytes or as text. Either stream can be read more than once."""

import bz2
import codecs
import gzip
import io
import logging
import lzma
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TextIO

import chardet

from seqfool.core.errors import InputError

log = logging.getLogger("seqfool.data")

STANDARD_INPUT = Path("-")
LONGEST_LINE = 10_000_000
"""A line that is one row may have this many bytes."""
LONGEST_DOCUMENT = 500_000_000
"""A file that is held whole, or that may be one line of JSON, may have this many bytes."""
BLOCK = 1 << 16
_COMPRESSIONS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
# With more code pages than these, Windows-1252 files that have few accents are misdetected.
_ENCODINGS = (
    "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be "
    "cp1252 cp1251 koi8-r gb18030 big5 cp932 euc-jp cp949"
).split()
_SURE_UTF8 = 100
"""No other encoding forms this many valid continuation bytes by chance."""


def name_of(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def first_bytes(raw: IO[bytes], count: int = 16) -> bytes:
    raw.seek(0)
    start = raw.read(count)
    raw.seek(0)
    return start


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open a seekable stream. A compressed file is unpacked as it is read."""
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
        start = first_bytes(raw)
        unpack = next((each for mark, each in _COMPRESSIONS.items() if re.match(mark, start)), None)
        if unpack is None:
            yield raw
            return
        try:
            yield stack.enter_context(unpack(raw))
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            raise InputError(
                f"Cannot unpack {name_of(path)}: {error}. It is damaged or cut short, so copy or "
                "download it again."
            ) from error


@contextmanager
def open_text(raw: IO[bytes], name: str, encoding: str | None) -> Iterator[TextIO]:
    """Decode a stream, with every kind of line ending read as a line feed."""
    try:
        codec = codecs.lookup(encoding or _detect_encoding(raw, name)).name
        file = io.TextIOWrapper(raw, "utf-8-sig" if codec == "utf-8" else codec)
    except LookupError as error:
        raise InputError(f"Unknown encoding {encoding!r}. Try utf-8 or cp1252.") from error
    with file:
        try:
            file.seek(0)
            yield file
        except UnicodeError as error:
            raw.seek(0)
            lines = io.TextIOWrapper(raw, codec, "replace")
            number = 1
            with suppress(UnicodeError):  # UTF-16 without its byte-order mark fails even so.
                number = next((n for n, line in enumerate(lines, 1) if "\ufffd" in line), 1)
            raise InputError(
                f"{name} is not valid {codec} at line {number}. If it is cut short or damaged "
                "there, correct that line. Otherwise name its encoding with --encoding."
            ) from error


def _detect_encoding(raw: IO[bytes], name: str) -> str:
    start = first_bytes(raw, LONGEST_LINE)
    # chardet would obey a <meta charset> in ASCII, and reject long UTF-8 for one damaged byte.
    valid = start.decode(errors="replace").partition("\ufffd")[0]
    if b"\0" not in start and (start.isascii() or len(valid.encode()) > len(valid) + _SURE_UTF8):
        return "utf-8"
    encoding = chardet.detect(
        start,
        max_bytes=LONGEST_LINE,
        include_encodings=_ENCODINGS,
        compat_names=False,
        no_match_encoding=None,
    )["encoding"]
    # chardet also calls text binary for its colour codes, or for starting as an image does.
    if encoding is None and b"\0" in start:
        raise InputError(
            f"{name} is not a text file in a usual encoding. Save it as UTF-8 text, CSV, TSV or "
            "JSON Lines, or name its encoding with --encoding."
        )
    if encoding is None or encoding == "ascii":
        return "utf-8"
    if not encoding.startswith("utf"):
        log.warning(
            "%s is not UTF-8, and its encoding seems to be %s. If the text looks wrong, name the "
            "right one with --encoding.",
            name,
            encoding,
        )
    return encoding


def read_text(path: Path, encoding: str | None = None, longest: int = LONGEST_DOCUMENT) -> str:
    """Return the whole text of a file that unpacks to at most `longest` bytes."""
    with open_bytes(path) as raw:
        raw.seek(longest)
        if raw.read(1):
            raise InputError(
                f"{name_of(path)} holds more than {longest // 1_000_000} MB of text. Split it."
            )
        with open_text(raw, name_of(path), encoding) as file:
            return file.read()
