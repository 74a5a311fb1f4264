"""Keeping two live jobs out of one folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from seqfool.core.errors import InputError

LOCK_FILE = ".lock"


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Make and hold `folder`. The system frees the lock however the process ends."""
    lock = FileLock(folder / LOCK_FILE)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout as error:
        raise InputError(
            f"Another seqfool process is using {folder}. Wait for it, or choose another --out."
        ) from error
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(
            f"Cannot use {folder} as a folder: {error.strerror}. Choose another --out."
        ) from error
    try:
        yield
    finally:
        lock.release()
