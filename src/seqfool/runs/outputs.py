"""The one rule for writing: a job replaces only files that seqfool wrote for that same job.

A job claims its folder before any work, naming every file that it may write. A hidden manifest
in the folder records which of them each job did write.
"""

import json
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, TypedDict

from filelock import FileLock, Timeout

from seqfool.core.errors import InputError
from seqfool.core.files import read_json, write_json
from seqfool.core.result import FORMAT_VERSION

MANIFEST_FILE = ".seqfool.json"
LOCK_FILE = ".seqfool.lock"
REPORT_FILE = "report.html"
SUMMARY_FILE = "summary.json"
PICTURES = (".png", ".svg")
MARKS = {
    ".png": b"seqfool",
    ".svg": b"seqfool",
    ".html": b"<title>seqfool: ",
    ".json": b'"format_version"',
}
BYTES_SEARCHED = 2000


def pictures(*kinds: str) -> list[str]:
    """The files of the figures beside a report."""
    return [kind + suffix for kind in kinds for suffix in PICTURES]


@dataclass(frozen=True)
class Claim:
    kind: str
    files: Sequence[str]
    """The names that the job may write. They may hold wildcards."""
    identity: Mapping[str, Any] = field(default_factory=dict)
    """JSON values that tell this job from others of its kind."""
    unmarked: Sequence[str] = ()
    """Those of `files` that another library writes, so that they bear no mark of seqfool's."""
    recognises: Callable[[Path], bool] = lambda _folder: False
    """Whether the files themselves show this job, in a folder that has no manifest for it."""


class _Entry(TypedDict):
    identity: dict[str, Any]
    files: list[str]
    running: bool
    """True after the job was killed, when it may have written files that are not listed."""


def require_claimable(folder: Path, claim: Claim) -> None:
    """Refuse a folder in which the job could replace a file that is not its own."""
    present = _present(folder, claim)
    if not present:
        return
    entries = _entries(folder)
    entry = entries.pop(claim.kind, None)
    if entry is None:
        is_recognised = claim.recognises(folder)
        # The first release put no mark in its pictures.
        marked = [n for n in present if n.endswith(PICTURES) or _is_marked(folder / n, claim)]
        own = marked if is_recognised else []
    else:
        own = list(entry["files"])
        if entry["running"]:
            own += [name for name in present if _is_marked(folder / name, claim)]
        identity = json.loads(json.dumps(claim.identity))
        differing = [key for key, value in entry["identity"].items() if identity.get(key) != value]
        if differing and any((folder / name).stat().st_size for name in set(own) & set(present)):
            raise InputError(
                f"{folder} holds another job's {claim.kind} (it differs in: "
                f"{', '.join(differing)}). Repeat that job's command to resume it, or choose "
                "another --out."
            )
    of_other_jobs = {name for other in entries.values() for name in other["files"]}
    for name in present:
        if name not in own or name in of_other_jobs:
            raise InputError(f"{folder / name} is of something else. Choose another --out.")


@contextmanager
def claimed(folder: Path, claim: Claim) -> Iterator[None]:
    """Make `folder` and hold it for one job. The system frees it however the process ends."""
    require_claimable(folder, claim)  # Before the lock too, so that a refused folder gains no file.
    with _locked(folder):
        require_claimable(folder, claim)
        with _refusing_unwritable(folder):
            _record(folder, claim, running=True)
        try:
            yield
        finally:
            with suppress(OSError):  # On a full disk, the job's own error matters more.
                _record(folder, claim, running=False)


def require_replaceable(path: Path, what: str, is_own: Callable[[Path], bool]) -> None:
    """The same rule for one file, which `is_own` must recognise if it exists."""
    if os.path.lexists(path) and not (path.is_file() and is_own(path)):
        raise InputError(f"{path} exists, and is not {what}. Choose another name, or remove it.")
    require_writable(path)


def require_writable(path: Path) -> None:
    nearest = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    with _refusing_unwritable(path), tempfile.TemporaryFile(dir=nearest):
        pass


def _present(folder: Path, claim: Claim) -> list[str]:
    with _refusing_unwritable(folder):
        names = sorted(os.listdir(folder)) if folder.is_dir() else []
    # Windows and macOS take Report.html for report.html.
    return [name for name in names if any(fnmatch(name.lower(), each) for each in claim.files)]


def _entries(folder: Path) -> dict[str, _Entry]:
    path = folder / MANIFEST_FILE
    return dict(read_json(path, "jobs")["jobs"]) if path.exists() else {}


def _is_marked(path: Path, claim: Claim) -> bool:
    """Whether a file starts as seqfool's of its kind do, where that can be told."""
    mark = MARKS.get(path.suffix.lower())
    if mark is None or any(fnmatch(path.name, each) for each in claim.unmarked):
        return True
    with suppress(OSError), path.open("rb") as file:
        return mark in file.read(BYTES_SEARCHED)
    return False


def _record(folder: Path, claim: Claim, running: bool) -> None:
    entry = _Entry(identity=dict(claim.identity), files=_present(folder, claim), running=running)
    jobs = _entries(folder) | {claim.kind: entry}
    write_json(folder / MANIFEST_FILE, {"format_version": FORMAT_VERSION, "jobs": jobs})


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / LOCK_FILE)
    with _refusing_unwritable(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=0)
        except Timeout as error:
            raise InputError(
                f"Another seqfool process is using {folder}. Wait for it, or choose another --out."
            ) from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _refusing_unwritable(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write to {path}: {error.strerror}. Choose another place."
        ) from error
