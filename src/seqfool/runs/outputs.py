"""A job holds its `--out` folder, and replaces only files that seqfool wrote for that same job.

The job opens its folder before any work, and names every file that it may write. A hidden
manifest in the folder records which of them each job did write.
"""

import json
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from seqfool.core.cost import with_usage
from seqfool.core.errors import InputError
from seqfool.core.files import read_json, write_json
from seqfool.core.result import FORMAT_VERSION
from seqfool.reporting.page import Section, write_page
from seqfool.runs import migrate
from seqfool.runs.replies import keeping_replies

MANIFEST_FILE = ".seqfool.json"
LOCK_FILE = ".seqfool.lock"
REPORT_FILE = "report.html"
SUMMARY_FILE = "summary.json"
MARKS = {
    ".png": b"seqfool",
    ".svg": b"seqfool",
    ".html": b"<title>seqfool: ",
    ".json": b'"format_version"',
}
"""Each file of seqfool's holds the mark of its kind within its first BYTES_SEARCHED."""
BYTES_SEARCHED = 2000


def pictures(*names: str) -> list[str]:
    """Return the files of the figures with these names."""
    return [name + suffix for name in names for suffix in (".png", ".svg")]


class OutputFolder:
    """Check a folder, and hold it for one job, as a context manager.

    Args:
        path: The folder. With None, nothing is checked or saved.
        kind: The job's name in the manifest.
        files: The names that the job may write. They may hold wildcards.
        identity: A function for the JSON values that tell this job from others of its kind.
        recognises: A function that tells whether a folder without a manifest is this job's.
        unmarked: Those of `files` that another library writes, so that they bear no mark.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None,
        kind: str,
        files: Sequence[str],
        identity: Callable[[], Mapping[str, Any]] = dict,
        recognises: Callable[[Path], bool] = lambda _folder: False,
        unmarked: Sequence[str] = (),
    ) -> None:
        self.path = None if path is None else Path(path)
        self._kind, self._files, self._unmarked = kind, files, unmarked
        self._find_identity, self._recognises = identity, recognises
        self._identity: Mapping[str, Any] = {}
        self._held = ExitStack()

    def __enter__(self) -> Self:
        if folder := self.path:
            self._identity = self._find_identity()
            self.check(folder)  # Before the lock too, so that a refused folder gains no file.
            with ExitStack() as held:
                held.enter_context(_locked(folder))
                self.check(folder)
                with _refusing_unwritable(folder):
                    held.enter_context(keeping_replies(folder))
                    self._record(folder, running=True)
                self._held = held.pop_all()
        return self

    def __exit__(self, *_error: object) -> None:
        with self._held, suppress(OSError):  # On a full disk, the job's own error matters more.
            if self.path:
                self._record(self.path, running=False)

    def file(self, name: str) -> Path | None:
        return self.path and self.path / name

    def save(self, name: str, record: Mapping[str, object], section: Section) -> None:
        """Write the job's record as JSON, and beside it a page of one section."""
        if self.path:
            write_json(self.path / name, with_usage(record))
            write_page(self.path / REPORT_FILE, section.title, [section], figures_beside=True)

    def check(self, folder: Path) -> None:
        """Refuse a folder in which the job could replace a file that is not its own."""
        if not (present := self._present(folder)):
            return
        others = _manifest(folder)
        entry = others.pop(self._kind, None)
        own = {name for name in present if self._is_marked(folder / name)}
        if entry is None:
            own |= {name for name in present if name.endswith(migrate.UNMARKED_SUFFIXES)}
            own = own if self._recognises(folder) else set()
        else:
            # A job that was killed may have written files that it did not list.
            own = (own if entry["running"] else set()) | (set(entry["files"]) & set(present))
            if any((folder / name).stat().st_size for name in own):
                self._require_identity(folder, entry["identity"])
        own -= {name for other in others.values() for name in other["files"]}
        for name in present:
            if name not in own:
                raise InputError(f"{folder / name} is of something else. Choose another --out.")

    def _require_identity(self, folder: Path, stored: Mapping[str, Any]) -> None:
        identity = json.loads(json.dumps(self._identity))
        if differing := [key for key, value in stored.items() if identity.get(key) != value]:
            raise InputError(
                f"{folder} holds another job's {self._kind} (it differs in: "
                f"{', '.join(differing)}). Repeat that job's command to resume it, or choose "
                "another --out."
            )

    def _present(self, folder: Path) -> list[str]:
        with _refusing_unwritable(folder):
            names = sorted(os.listdir(folder)) if folder.is_dir() else []
        # Windows and macOS take Report.html for report.html.
        return [name for name in names if any(fnmatch(name.lower(), each) for each in self._files)]

    def _is_marked(self, path: Path) -> bool:
        mark = MARKS.get(path.suffix.lower())
        if mark is None or any(fnmatch(path.name, each) for each in self._unmarked):
            return True
        with suppress(OSError), path.open("rb") as file:
            return mark in file.read(BYTES_SEARCHED)
        return False

    def _record(self, folder: Path, running: bool) -> None:
        entry = {"identity": self._identity, "files": self._present(folder), "running": running}
        jobs = _manifest(folder) | {self._kind: entry}
        write_json(folder / MANIFEST_FILE, {"format_version": FORMAT_VERSION, "jobs": jobs})


def _manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST_FILE
    return dict(read_json(path, "jobs")["jobs"]) if path.exists() else {}


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Make the folder and lock it. The system frees the lock however the process ends."""
    with _refusing_unwritable(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(folder / LOCK_FILE).acquire(timeout=0)
        except Timeout as error:
            raise InputError(
                f"Another seqfool process is using {folder}. Wait for it, or choose another --out."
            ) from error
    with lock:
        yield


def require_replaceable(path: Path, what: str, is_own: Callable[[Path], bool]) -> None:
    """Apply the same rule to a single file, which `is_own` must recognise if it exists."""
    if os.path.lexists(path) and not (path.is_file() and is_own(path)):
        raise InputError(f"{path} exists, and is not {what}. Choose another name, or remove it.")
    require_writable(path)


def require_writable(path: Path) -> None:
    nearest = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    with _refusing_unwritable(path), tempfile.TemporaryFile(dir=nearest):
        pass


@contextmanager
def _refusing_unwritable(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write to {path}: {error.strerror}. Choose another place."
        ) from error
