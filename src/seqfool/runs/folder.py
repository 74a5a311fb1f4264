"""A run's folder: what identifies the run, and whether a command may resume it."""

import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import cast

from seqfool.core.audited import AUDIT
from seqfool.core.errors import InputError
from seqfool.core.files import read_json, write_json
from seqfool.core.result import Description, Result
from seqfool.options.declaring import flag
from seqfool.options.stored import default_settings
from seqfool.runs.outputs import (
    REPORT_FILE,
    SUMMARY_FILE,
    Claim,
    claimed,
    pictures,
    require_claimable,
    require_writable,
)
from seqfool.runs.store import RESULTS, Store

RUN_FILE = "run.json"
RESULTS_FILE = "results.jsonl"
FIGURES_FILE = "figures.json"
QUALITY_FILE = "quality.json"
AUDIT_FILE = "audit.json"
GATE_FILES = "gate-*.jsonl"
STUDIES = ("top", "confidence", "attention", "fragility", "gradient", "steps", "plane", "methods")


@cache
def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in ("seqfool", "torch", "transformers", "tokenizers", "sacrebleu"):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def read_description(folder: Path) -> Description:
    if not (folder / RUN_FILE).is_file():
        raise InputError(f"{folder} holds no run. Give a folder that `seqfool attack --out` wrote.")
    return cast(Description, read_json(folder / RUN_FILE, "settings", "model", "input"))


def claim_of(description: Description) -> Claim:
    files = [RUN_FILE, RESULTS_FILE, SUMMARY_FILE, QUALITY_FILE, REPORT_FILE, *pictures("curves")]
    if description["settings"]["method"] == AUDIT:
        files += [AUDIT_FILE, GATE_FILES, *pictures("accuracy")]
    else:
        files += [FIGURES_FILE, *pictures(*STUDIES)]
    return Claim("run", files, recognises=lambda folder: (folder / RUN_FILE).exists())


def require_same_run(folder: Path, description: Description) -> None:
    """Refuse a folder that holds another run, or files of someone else's."""
    if (folder / RUN_FILE).exists():
        saved = read_description(folder)
        if has_rows(folder):
            _require_no_difference(folder, saved, description)
    elif (folder / RESULTS_FILE).exists():
        raise InputError(f"{folder / RESULTS_FILE} is of something else. Choose another --out.")
    require_claimable(folder, claim_of(description))
    require_writable(folder / RUN_FILE)


@contextmanager
def open_for_writing(folder: Path, description: Description) -> Iterator[Store[Result]]:
    require_same_run(folder, description)
    with claimed(folder, claim_of(description)):
        require_same_run(folder, description)  # Another run may have come before the lock.
        if not has_rows(folder):
            write_json(folder / RUN_FILE, description)
        yield Store.for_writing(RESULTS, description["input"]["rows"], folder / RESULTS_FILE)


def has_rows(folder: Path) -> bool:
    """A run that stopped before its first row has nothing to lose."""
    paths = [folder / RESULTS_FILE, *folder.glob(GATE_FILES)]
    return any(path.exists() and path.stat().st_size > 0 for path in paths)


def _require_no_difference(folder: Path, saved: Description, new: Description) -> None:
    if differences := _differences(saved, new):
        raise InputError(
            f"{folder} holds another run ({'; '.join(differences)}). Repeat that run's command to "
            "resume it, or choose another --out."
        )
    if saved["model"]["task"] != new["model"]["task"]:
        raise InputError(
            f"The run in {folder} read the model's output in another way: as "
            f"{saved['model'].get('reading', saved['model']['task'])}, and now it is "
            f"{new['model']['reading']}. Choose another --out, or say which with --returns."
        )
    # The default goal for a number has changed, and the settings do not show that.
    if saved.get("broken_when") == "the number changes" != new["broken_when"]:
        raise InputError(
            f"In {folder} any change of the number broke a row, and now it is broken when "
            f"{new['broken_when']}. Choose another --out."
        )


def _differences(saved: Description, new: Description) -> list[str]:
    # A setting that is newer than the folder had its default then.
    settings = default_settings() | saved["settings"]
    found = [
        f"{flag(name)} was {settings.get(name)!r}"
        for name in settings | new["settings"]
        if settings.get(name) != new["settings"].get(name)
    ]
    if saved["model"].get("fingerprint") != new["model"]["fingerprint"]:
        before, now = saved.get("loading", {}), new["loading"]
        changed = [name for name in before | now if before.get(name) != now.get(name)]
        is_defended = new["settings"].get("defence")
        cause = "another model" + (", or another version of its defence" if is_defended else "")
        found += [f"another {flag(name)}" for name in changed] or [cause]
    if saved["input"].get("fingerprint") != new["input"]["fingerprint"]:
        found.append("another input, or the same one read in another way")
    parts = new.get("parts", {})
    for name, fingerprint in saved.get("parts", {}).items():
        if parts.get(name, fingerprint) != fingerprint:
            found.append(f"another {name}")
    return found


def folder_names(folders: Sequence[Path]) -> list[str]:
    """Their last parts, unless two would be the same."""
    names = [folder.resolve().name for folder in folders]
    return names if len(set(names)) == len(names) else [str(folder) for folder in folders]
