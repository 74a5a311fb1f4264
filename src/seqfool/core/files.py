"""Read seqfool's own JSON files, and write files so that an interruption loses nothing."""

import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from seqfool.core.errors import InputError
from seqfool.core.result import require_readable


@contextmanager
def replacing_file(path: Path, must_be_new: bool = False) -> Iterator[BinaryIO]:
    """Replace `path` in one step, so that a crash leaves the old content or the new.

    With `must_be_new`, a file that is there at the end stays, and FileExistsError is raised.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    # A name of its own, since two processes may write one path at once.
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.seqfool-partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if must_be_new:
            path.touch(exist_ok=False)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes | str) -> None:
    encoded = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    with replacing_file(path) as file:
        file.write(encoded)


def write_json(path: Path, content: Mapping[str, object], indent: int | None = 2) -> None:
    write_atomically(path, json.dumps(content, indent=indent) + "\n")


def read_json(path: Path, *required: str) -> dict[str, Any]:
    """Read a file that has a format version, and a mapping under each of the `required` names."""
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        require_readable(content["format_version"], str(path))
        if not all(isinstance(content[name], dict) for name in required):
            raise TypeError
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged, or is not seqfool's. Restore it, or run again into a new folder."
        ) from error
    return content
