"""Records in a JSON Lines file, found by row number, with 8 bytes of memory a row."""

import json
import logging
import os
import weakref
from array import array
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, Generic, TypeVar

from seqfool.core.errors import InputError, SeqfoolError
from seqfool.core.files import replacing_file
from seqfool.core.result import Result, require_readable

log = logging.getLogger("seqfool")

ABSENT = -1

Record = TypeVar("Record")


@dataclass(frozen=True)
class Codec(Generic[Record]):
    """From a line's JSON to a record, and back. The JSON has an `id` and an `error`."""

    parse: Callable[[Any], Record]
    dump: Callable[[Record], Mapping[str, Any]]
    needs_retry: Callable[[Mapping[str, Any]], bool] = lambda stored: bool(stored["error"])


def _checked_dict(stored: Any) -> Any:
    require_readable(stored.get("format_version", 1), "A record")
    return stored


def _result_needs_retry(stored: Mapping[str, Any]) -> bool:
    # The first release, which had no `fell_short`, let a row pass on which it could try no edit.
    may_be_untested = "fell_short" not in stored and stored["status"] in ("robust", "failed")
    return stored["status"] == "error" or (may_be_untested and not stored["queries"])


DICTS: Codec[Any] = Codec(_checked_dict, lambda record: record)
RESULTS = Codec(Result.from_dict, Result.to_dict, _result_needs_retry)


class Store(Generic[Record]):
    def __init__(self, codec: Codec[Record], rows: int, path: Path | None = None) -> None:
        """The records that `path` holds whole or, with no path, an empty temporary store."""
        self.codec, self.path, self._rows = codec, path, rows
        self._open()
        self.to_retry = set(self._failed)
        """The stored rows that an earlier try left in error."""

    @classmethod
    def for_writing(cls, codec: Codec[Record], rows: int, path: Path | None) -> "Store[Record]":
        if path:
            path.open("ab").close()
        return cls(codec, rows, path)

    def _open(self) -> None:
        self._reader: IO[bytes] = self.path.open("rb") if self.path else TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._reader.close)
        self._offsets = array("q", [ABSENT]) * self._rows
        self._failed: set[int] = set()
        self._last = ABSENT
        self._is_in_order, self._has_damage = True, False
        self.count = offset = 0
        for line in self._reader:
            if not self._index(line, offset):
                self._has_damage = True
            offset += len(line)

    def _index(self, line: bytes, offset: int) -> bool:
        """Register a line of the file, if it is whole. It outdates earlier ones of its row."""
        try:
            stored = json.loads(line)
            self.codec.parse(stored)
            number, needs_retry = stored["id"], self.codec.needs_retry(stored)
            if number < 0 or not line.endswith(b"\n"):
                return False
            self._register(number, offset)
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, IndexError, AttributeError):
            return False
        if needs_retry:
            self._failed.add(number)
        else:
            self._failed.discard(number)
        return True

    def _register(self, number: int, offset: int) -> None:
        is_new = number not in self
        self._offsets[number] = offset
        if is_new:
            self.count += 1
        if number <= self._last:
            self._is_in_order = False
        self._last = number

    def __contains__(self, number: int) -> bool:
        return number < self._rows and self._offsets[number] != ABSENT

    def __iter__(self) -> Iterator[Record]:
        return map(self.get, self.numbers())

    def numbers(self) -> Iterator[int]:
        return (number for number, offset in enumerate(self._offsets) if offset != ABSENT)

    def is_done(self, number: int) -> bool:
        return number in self and number not in self.to_retry

    @property
    def done(self) -> int:
        return self.count - len(self.to_retry)

    def _line(self, number: int) -> bytes:
        self._reader.seek(self._offsets[number])
        return self._reader.readline()

    def get(self, number: int) -> Record:
        return self.codec.parse(json.loads(self._line(number)))

    def append(self, record: Record) -> None:
        """Add a record. It takes the place of an earlier one for the same row."""
        if self._has_damage:
            log.warning("Dropping a torn line of %s; its row is done again.", self.path)
            self.tidy()
        content = self.codec.dump(record)
        try:
            with self.path.open("ab") if self.path else nullcontext(self._reader) as file:
                offset = file.seek(0, os.SEEK_END)
                file.write(json.dumps(content).encode() + b"\n")
        except OSError as error:
            raise SeqfoolError(
                f"Cannot write {self.path or 'a temporary file'}: {error.strerror}. Make room, "
                "then repeat the command; with --out it resumes."
            ) from error
        self._register(content["id"], offset)
        self.to_retry.discard(content["id"])

    def tidy(self) -> None:
        """Rewrite the file in the order of the rows, without torn or outdated lines."""
        if self.path is None or (self._is_in_order and not self._has_damage):
            return
        with replacing_file(self.path) as file:
            file.writelines(map(self._line, self.numbers()))
            self._reader.close()
        self._open()
