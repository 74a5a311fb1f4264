"""Opening a user's file as bytes that can be read more than once."""

import bz2
import gzip
import lzma
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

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
