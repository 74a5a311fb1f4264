"""Results in a JSON Lines file, found by row number, with 8 bytes of memory a row."""

import json
import logging
import os
import weakref
from array import array
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from seqfool.core.errors import InputError, SeqfoolError
from seqfool.core.files import replacing_file
from seqfool.core.result import Result

log = logging.getLogger("seqfool")

ABSENT = -1


class ResultStore:
    def __init__(self, rows: int, path: Path | None = None) -> None:
        """The results that `path` holds whole or, with no path, an empty temporary store."""
        self.path = path
        self._offsets = array("q", [ABSENT]) * rows
        self._is_tidy = True
        """Whether the file holds nothing but whole results, in order."""
        self._has_damage = False
        self.count = 0
        self._open()
        self._index()

    def _open(self) -> None:
        self._reader: IO[bytes] = self.path.open("rb") if self.path else TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._reader.close)

    def _index(self) -> None:
        offset = 0
        for line in self._reader:
            try:
                number = Result.from_dict(json.loads(line)).id
                usable = line.endswith(b"\n") and number >= 0 and number not in self
                if usable:
                    self._register(number, offset)
            except InputError:
                raise
            except (ValueError, KeyError, TypeError, IndexError):
                usable = False
            self._has_damage |= not usable
            offset += len(line)

    def _register(self, number: int, offset: int) -> None:
        self._offsets[number] = offset
        self._is_tidy &= number == self.count
        self.count += 1

    def __contains__(self, number: int) -> bool:
        return number < len(self._offsets) and self._offsets[number] != ABSENT

    def numbers(self) -> Iterator[int]:
        return (number for number, offset in enumerate(self._offsets) if offset != ABSENT)

    def _line(self, number: int) -> bytes:
        self._reader.seek(self._offsets[number])
        return self._reader.readline()

    def get(self, number: int) -> Result:
        return Result.from_dict(json.loads(self._line(number)))

    def append(self, result: Result) -> None:
        if self._has_damage:
            log.warning("Dropping a torn line of %s; its row is attacked again.", self.path)
            self.tidy()
        line = json.dumps(result.to_dict()).encode() + b"\n"
        try:
            with self.path.open("ab") if self.path else nullcontext(self._reader) as file:
                offset = file.seek(0, os.SEEK_END)
                file.write(line)
        except OSError as error:
            raise SeqfoolError(
                f"Cannot write {self.path or 'a temporary file'}: {error.strerror}. Make room, "
                "then repeat the command; with --out it resumes."
            ) from error
        self._register(result.id, offset)

    def tidy(self) -> None:
        """Rewrite the file in the order of the rows, without torn lines."""
        if self.path is None or (self._is_tidy and not self._has_damage):
            return
        with replacing_file(self.path) as file:
            file.writelines(map(self._line, self.numbers()))
            self._reader.close()
        self._offsets = array("q", [ABSENT]) * len(self._offsets)
        self.count, self._is_tidy, self._has_damage = 0, True, False
        self._open()
        self._index()
