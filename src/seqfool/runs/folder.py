"""A run's folder: what identifies the run, and whether a command may resume it."""

import json
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from seqfool.core.errors import InputError
from seqfool.core.files import write_atomically
from seqfool.core.result import require_readable
from seqfool.core.settings import Settings, flag
from seqfool.runs.locking import exclusive
from seqfool.runs.store import ResultStore

RUN_FILE = "run.json"
RESULTS_FILE = "results.jsonl"
SUMMARY_FILE = "summary.json"
FIGURES_FILE = "figures.json"
QUALITY_FILE = "quality.json"
AUDIT_FILE = "audit.json"
REPORT_FILE = "report.html"


@cache
def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in ("seqfool", "torch", "transformers", "tokenizers", "sacrebleu"):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def write_json(path: Path, content: dict[str, Any], indent: int | None = 2) -> None:
    write_atomically(path, json.dumps(content, indent=indent) + "\n")


def read_json(path: Path, *required: str) -> dict[str, Any]:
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


def read_description(folder: Path) -> dict[str, Any]:
    if not (folder / RUN_FILE).is_file():
        raise InputError(f"{folder} holds no run. Give a folder that `seqfool attack --out` wrote.")
    return read_json(folder / RUN_FILE, "settings", "model", "input")


@contextmanager
def open_for_writing(folder: Path, description: dict[str, Any]) -> Iterator[ResultStore]:
    # Checked before the lock too, so that a refused folder gains no lock file.
    _require_same_run(folder, description)
    with exclusive(folder):
        _require_same_run(folder, description)
        if not (folder / RUN_FILE).exists():
            write_json(folder / RUN_FILE, description)
        (folder / RESULTS_FILE).open("ab").close()
        yield ResultStore(description["input"]["rows"], folder / RESULTS_FILE)


def _require_same_run(folder: Path, description: dict[str, Any]) -> None:
    written = (RESULTS_FILE, SUMMARY_FILE, FIGURES_FILE, QUALITY_FILE, AUDIT_FILE, REPORT_FILE)
    require_own(folder, RUN_FILE, *written)
    if not (folder / RUN_FILE).exists():
        return
    saved = read_description(folder)
    # A setting that is newer than the folder had its default then.
    settings = Settings().to_dict() | saved["settings"]
    differences = [
        f"{flag(name)} was {settings[name]!r}"
        for name, value in description["settings"].items()
        if settings[name] != value
    ] + [
        f"another {part}"
        for part in ("model", "input")
        if saved[part].get("fingerprint") != description[part]["fingerprint"]
    ]
    if differences:
        raise InputError(
            f"{folder} holds another run ({'; '.join(differences)}). Repeat that run's command "
            "to resume it, or choose another --out."
        )


def require_own(folder: Path, marker: str, *others: str) -> None:
    """Refuse to write over files of the names `others`, unless `marker` shows them to be ours."""
    taken = [name for name in others if (folder / name).exists()]
    if taken and not (folder / marker).exists():
        raise InputError(f"{folder} holds a {taken[0]} of something else. Choose another --out.")


def folder_names(folders: Sequence[Path]) -> list[str]:
    """Their last parts, unless two would be the same."""
    names = [folder.resolve().name for folder in folders]
    return names if len(set(names)) == len(names) else [str(folder) for folder in folders]
