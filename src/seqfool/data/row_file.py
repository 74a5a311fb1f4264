"""Examples set aside in a temporary file, so that memory stays flat."""

import json
import weakref
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile

from seqfool.core.example import Example

BYTES_IN_MEMORY = 1 << 20


class RowFile:
    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, example: Example) -> None:
        self._file.write(json.dumps(vars(example)).encode() + b"\n")

    def __iter__(self) -> Iterator[Example]:
        self._file.seek(0)
        for line in self._file:
            yield Example(**json.loads(line))
