"""Opening a user's file as bytes that can be read more than once.

Turning a user's file into text.
"""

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
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any, TextIO

import chardet

from seqfool.core.errors import InputError

STANDARD_INPUT = Path("-")
COMPRESSED_SUFFIXES = (".gz", ".gzip", ".bz2", ".xz")
_COMPRESSIONS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}


def name_of(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def first_bytes(raw: IO[bytes], count: int = 16) -> bytes:
    raw.seek(0)
    start = raw.read(count)
    raw.seek(0)
    return start


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """A seekable stream. A compressed file is unpacked as it is read."""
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


log = logging.getLogger("seqfool.data")

LONGEST_LINE = 10_000_000
"""In bytes, where a line is a row."""
LONGEST_DOCUMENT = 500_000_000
"""In bytes, where a whole file is held in memory or may be on one line, as JSON and prose may."""
# The list is short on purpose: with more code pages, Windows-1252 files that have few accents are
# misdetected.
USUAL_ENCODINGS = (
    "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be",
    "cp1252", "cp1251", "koi8-r", "gb18030", "big5", "cp932", "euc-jp", "cp949",
)  # fmt: skip
_BLOCK = 1 << 16
_SAMPLE_BYTES = 200_000
_PLAIN_BYTES = 48
_LINES_BEFORE_A_FENCE = 5
_INTRODUCTION = re.compile(r'([^"\n]*:)?\s*\n')
_OPENING_FENCE = re.compile(r"```\w*\s*\n")


def read_text(path: Path, encoding: str | None = None, longest: int = LONGEST_DOCUMENT) -> str:
    with open_bytes(path) as raw:
        size = 0
        while block := raw.read(_BLOCK):
            size += len(block)
            if size > longest:
                raise InputError(
                    f"{name_of(path)} holds more than {longest // 1_000_000} MB of text. Split it."
                )
        return as_text(raw, name_of(path), encoding, longest).read()


@contextmanager
def without_code_fence(file: TextIO) -> Iterator[TextIO]:
    """What is inside the fence of a text pasted from Markdown. Lines keep their numbers."""
    file.seek(0)
    first = [file.readline(_BLOCK) for _ in range(_LINES_BEFORE_A_FENCE)]
    # Only an introduction may come first. Any other fence may be inside a quoted cell.
    opening = next((n for n, line in enumerate(first) if not _INTRODUCTION.fullmatch(line)), 0)
    is_fenced = _OPENING_FENCE.fullmatch(first[opening]) is not None
    file.seek(0)
    fences = (n for n, line in enumerate(file) if n > opening and line.strip() == "```")
    closing = max(fences, default=None) if is_fenced else None
    file.seek(0)
    if not is_fenced:
        yield file
        return
    with tempfile.TemporaryFile("w+", encoding="utf-8") as inside:
        inside.write("\n" * (opening + 1))
        inside.writelines(islice(file, opening + 1, closing))
        inside.seek(0)
        yield inside


def as_text(raw: IO[bytes], name: str, encoding: str | None, longest_line: int) -> io.TextIOWrapper:
    """A seekable text stream, with every kind of line ending read as a line feed."""
    _require_short_lines(raw, longest_line, name)
    chosen = encoding or _detect(raw, name)
    _require_valid(raw, chosen, name)
    chosen = codecs.lookup(chosen).name
    if not encoding and not chosen.startswith("utf"):
        log.warning(
            "%s is not UTF-8, and its encoding seems to be %s. If the text looks wrong, name the "
            "right one with --encoding.",
            name,
            chosen,
        )
    raw.seek(0)
    return io.TextIOWrapper(raw, "utf-8-sig" if chosen == "utf-8" else chosen)


def _require_short_lines(raw: IO[bytes], longest: int, name: str) -> None:
    raw.seek(0)
    length = 0
    while block := raw.read(_BLOCK):
        last_break = max(block.rfind(b"\n"), block.rfind(b"\r"))
        length = length + len(block) if last_break < 0 else len(block) - last_break - 1
        if length > longest:
            or_json = ", or add --format json for a JSON list" if longest == LONGEST_LINE else ""
            raise InputError(
                f"{name} has a line of more than {longest // 1_000_000} MB. Put each row on a "
                f"line of its own{or_json}."
            )


def _detect(raw: IO[bytes], name: str) -> str:
    found = chardet.detect(
        _sample_for_detection(raw),
        include_encodings=USUAL_ENCODINGS,
        compat_names=False,
        no_match_encoding=None,
    )
    if found["encoding"] is None:
        raise InputError(
            f"{name} is not a text file in a usual encoding. Save it as UTF-8 text, CSV, TSV or "
            "JSON Lines, or name its encoding with --encoding."
        )
    return found["encoding"]


def _sample_for_detection(raw: IO[bytes]) -> bytes:
    """A little ASCII from the start of the file, followed by its lines that are not ASCII.

    With much ASCII, the detector overlooks a few words of Russian. With none, it may take
    `clichés` for Russian.
    """
    raw.seek(0)
    plain, non_ascii = bytearray(), bytearray()
    while len(non_ascii) < _SAMPLE_BYTES and (block := raw.read(_BLOCK) + raw.readline(_BLOCK)):
        if plain and block.isascii() and b"\0" not in block:
            continue
        for line in io.BytesIO(block):
            if not line.isascii() or b"\0" in line:
                non_ascii += line
            elif not non_ascii and len(plain) < _PLAIN_BYTES:
                plain += line
    return bytes(plain[:_PLAIN_BYTES] + non_ascii) if non_ascii else b""


def _require_valid(raw: IO[bytes], encoding: str, name: str) -> None:
    try:
        "".encode(encoding)
    except LookupError as error:
        raise InputError(f"Unknown encoding {encoding!r}. Try utf-8 or cp1252.") from error
    raw.seek(0)
    line = 1
    try:
        for text in codecs.iterdecode(iter(lambda: raw.read(_BLOCK), b""), encoding):
            line += text.count("\n")
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].count(b"\n")
        raise InputError(
            f"{name} is not valid {encoding} at line {line}. If it is cut short or damaged there, "
            "mend that line. Otherwise name its encoding with --encoding."
        ) from error
