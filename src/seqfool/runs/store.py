"""A store keeps a job's records in a JSON Lines file, and needs 8 bytes of memory a row."""

import json
import logging
import os
import weakref
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, Generic, TypeVar, overload

from seqfool.core.errors import InputError, SeqfoolError
from seqfool.core.files import replacing_file
from seqfool.core.result import Result, require_readable
from seqfool.runs import migrate

log = logging.getLogger("seqfool")

ABSENT = -1

Record = TypeVar("Record")


@dataclass(frozen=True)
class Codec(Generic[Record]):
    """A codec converts between a record and its line's JSON, which has an `id` and an `error`."""

    parse: Callable[[Any], Record]
    dump: Callable[[Record], Any] = lambda record: record
    needs_retry: Callable[[Mapping[str, Any]], bool] = lambda stored: bool(stored["error"])


DICTS: Codec[Any] = Codec(lambda stored: stored)
RESULTS = Codec(
    Result.from_dict,
    Result.to_dict,
    lambda stored: stored["status"] == "error" or migrate.is_outdated(stored),
)


class Store(Generic[Record]):
    """Read a file's whole records by row number. Without a `path`, the file is a temporary one."""

    def __init__(self, codec: Codec[Record], rows: int, path: Path | None = None) -> None:
        self.codec, self.path, self._rows = codec, path, rows
        self.to_retry = self._open()
        """These stored rows are to be done again. At first they are the rows in error."""

    @classmethod
    def for_writing(cls, codec: Codec[Record], rows: int, path: Path | None) -> "Store[Record]":
        if path:
            path.open("ab").close()
        return cls(codec, rows, path)

    def _open(self) -> set[int]:
        """Index the file, and return the rows in error. A row's last whole line counts."""
        self._reader: IO[bytes] = self.path.open("rb") if self.path else TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._reader.close)
        self._offsets = array("q", [ABSENT]) * self._rows
        self._last, self._is_in_order, self._has_damage = ABSENT, True, False
        self.count = offset = 0
        failed: set[int] = set()
        for line in self._reader:
            if stored := self._parsed(line):
                self._register(stored["id"], offset)
                (failed.add if self.codec.needs_retry(stored) else failed.discard)(stored["id"])
            else:
                self._has_damage = True
            offset += len(line)
        return failed

    def _parsed(self, line: bytes) -> Any:
        """Return the line's JSON, or None if the line is torn or damaged."""
        try:
            stored = json.loads(line)
            require_readable(stored.get("format_version", 1), "A record")
            self.codec.parse(stored)
            self.codec.needs_retry(stored)
            return stored if stored["id"] in range(self._rows) and line.endswith(b"\n") else None
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError):
            return None

    def _register(self, number: int, offset: int) -> None:
        self.count += number not in self
        self._is_in_order &= number > self._last
        self._offsets[number], self._last = offset, number

    def __contains__(self, number: int) -> bool:
        return number < self._rows and self._offsets[number] != ABSENT

    def __iter__(self) -> Iterator[Record]:
        return map(self.get, self.numbers())

    def numbers(self) -> Iterator[int]:
        return (number for number, offset in enumerate(self._offsets) if offset != ABSENT)

    def is_done(self, number: int) -> bool:
        return number in self and number not in self.to_retry

    def numbers_done(self, wanted: Callable[[Record], object] | None = None) -> list[int]:
        done = filter(self.is_done, self.numbers())
        return [number for number in done if wanted is None or wanted(self.get(number))]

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


class Records(Sequence[Record]):
    """Give a store's records as a sequence, in the order of the rows."""

    def __init__(self, store: Store[Record]) -> None:
        self._store = store
        self._numbers = array("q", store.numbers())

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, index: int) -> Record: ...
    @overload
    def __getitem__(self, index: slice) -> list[Record]: ...
    def __getitem__(self, index: int | slice) -> Record | list[Record]:
        if isinstance(index, slice):
            return list(map(self.row, self._numbers[index]))
        return self.row(self._numbers[index])

    def row(self, number: int) -> Record:
        """Return a record by its row's id, which is not its place if some rows are missing."""
        return self._store.get(number)
