"""A job's folder keeps every reply that was paid for, so that resuming need not ask again.

The file is JSON Lines, and is only appended to. Its first line has the format's version. Each
other line has the digest of a request, its reply, and all that the folder's job has used so far.
"""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from seqfool.core.cost import Usage, added, current_ledger, usage
from seqfool.core.errors import InputError, JobError
from seqfool.core.result import FORMAT_VERSION, require_readable

REPLIES_FILE = "seqfool-replies.jsonl"


class ReplyFile:
    """The file is made at the first reply. Only the places of its lines are held in memory."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def _earlier(self) -> tuple[dict[str, int], Usage]:
        """Index the file as this command found it. A torn line costs one request more."""
        offsets: dict[str, int] = {}
        used = usage()
        if not (self.path.exists() and self.path.stat().st_size):
            return offsets, used
        with self.path.open("rb") as file:
            self._require_readable(file.readline())
            offset = file.tell()
            for line in file:
                with suppress(ValueError, LookupError, TypeError, RecursionError):
                    entry = json.loads(line)
                    used = added(usage(), entry["used"])
                    if "reply" in entry or isinstance(entry["error"], str):
                        offsets[entry["key"]] = offset
                offset += len(line)
        return offsets, used

    def _require_readable(self, first_line: bytes) -> None:
        version = None
        with suppress(ValueError, LookupError, TypeError):
            version = json.loads(first_line)["format_version"]
        if not isinstance(version, int):
            raise InputError(f"{self.path} is damaged, or of something else. Move it away.")
        require_readable(version, str(self.path))

    @property
    def used(self) -> Usage:
        return self._earlier[1]

    def get(self, key: str) -> dict[str, Any] | None:
        if (offset := self._earlier[0].get(key)) is None:
            return None
        with self.path.open("rb") as file:
            file.seek(offset)
            return dict(json.loads(file.readline()))

    def put(self, key: str | None, entry: Mapping[str, Any], used: Usage) -> None:
        content = {"key": key, **entry, "used": added(self.used, used)}
        try:
            with self.path.open("a+b") as file:
                start = json.dumps({"format_version": FORMAT_VERSION}).encode() + b"\n"
                if file.seek(0, os.SEEK_END):
                    file.seek(-1, os.SEEK_END)
                    start = b"" if file.read() == b"\n" else b"\n"
                file.write(start + json.dumps(content).encode() + b"\n")
        except OSError as error:
            raise JobError(
                f"Cannot write {self.path}: {error.strerror}. Make room, then repeat the command; "
                "it resumes."
            ) from error


@contextmanager
def keeping_replies(folder: Path) -> Iterator[None]:
    """Store the command's replies in `folder`, which it holds, unless an outer folder has them."""
    ledger = current_ledger()
    if ledger.stored:
        yield
        return
    replies = ledger.folders.setdefault(folder, ReplyFile(folder / REPLIES_FILE))
    _ = replies.used  # A file that cannot be read is refused before the work starts.
    ledger.stored = replies
    try:
        yield
    finally:
        if ledger.used["requests"]:
            with suppress(JobError):  # The last requests may have got no reply.
                ledger.store(None, {})
        ledger.stored, ledger.may_reuse = None, False
