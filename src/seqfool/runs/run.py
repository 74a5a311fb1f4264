"""A `Run` gives Python the results of a job of searches, and a `RunFolder` stores them."""

import hashlib
import json
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from seqfool.core.cost import Usage
from seqfool.core.errors import InputError
from seqfool.core.files import read_json
from seqfool.core.result import Description, Result
from seqfool.core.task import Task
from seqfool.metrics.summary import Summary, Tally
from seqfool.options.declaring import flag
from seqfool.reporting.examples import example_rows
from seqfool.reporting.page import Section, notebook_html
from seqfool.reporting.progress import warn
from seqfool.reporting.wording import counts_text, summary_rows, verdict_text
from seqfool.runs import migrate
from seqfool.runs.outputs import (
    REPORT_FILE,
    SUMMARY_FILE,
    OutputFolder,
    pictures,
    require_writable,
)
from seqfool.runs.store import RESULTS, Records, Store
from seqfool.tasks.registry import stored_task

log = logging.getLogger("seqfool")

RUN_FILE = "run.json"
RESULTS_FILE = "results.jsonl"
QUALITY_FILE = "quality.json"
FILES = (RUN_FILE, RESULTS_FILE, SUMMARY_FILE, QUALITY_FILE, REPORT_FILE, *pictures("curves"))
ROWS_IN_A_NOTEBOOK = 10


class Run(Records[Result]):
    """A run is a sequence with a `seqfool.Result` for each row, in their order.

    Each is read from disk when it is needed. A notebook shows a run with its edits marked.
    """

    def __init__(
        self,
        store: Store[Result],
        description: Description,
        folder: Path | None = None,
        usage: Usage | None = None,
    ) -> None:
        super().__init__(store)
        self.description = description
        """The description is what `run.json` holds: the `settings`, `model`, `input` and
        `versions`. `model.reading` and `input.read_as` say how the output and the file were read,
        and `broken_when` and `allowed_edits` what a verdict covers. `loading` has any template,
        choices or corpus, and `first_batch` the number of rows that teach a label-only search.
        """
        self.folder = folder
        """A run that `load_run` opened was read from this folder."""
        self._usage = usage

    @cached_property
    def summary(self) -> Summary:
        """This is the run's `Summary`, which `summary.json` holds."""
        summary = Tally(task_of(self), self).summary("may_flag" in self.description["model"])
        if warning := self.description["language_doubt"]:
            summary["warnings"].insert(0, warning)
        if self._usage:
            summary["usage"] = self._usage
        return summary

    def __repr__(self) -> str:
        counts = counts_text(self.summary["counts"])
        method, model = self.description["settings"]["method"], self.description["model"]["name"]
        return f"<Run of {method} on {model}: {counts}>"

    def _repr_html_(self) -> str:
        section = Section("", verdict=verdict_text(self.summary))
        section.facts = summary_rows(self.summary) if len(self) > 1 else []
        section.headline = example_rows(self[:ROWS_IN_A_NOTEBOOK])
        return notebook_html(section, more=len(self) - ROWS_IN_A_NOTEBOOK)


def load_run(folder: str | os.PathLike[str]) -> Run:
    """Open a folder that `attack` wrote, finished or not. Nothing in it is changed.

    Args:
        folder: The `out` of `attack` or `audit`.

    Returns:
        A `seqfool.Run`. Its results are read from disk as they are asked for.

    Example:
        >>> _ = seqfool.attack("ptb-lstm", "no it was n't", out="run", figures=False)
        >>> seqfool.load_run("run")[0].status
        'success'
    """
    folder = Path(folder)
    stored = _read_run_file(folder)
    rows, path = stored["input"]["rows"], folder / RESULTS_FILE
    store = Store(RESULTS, rows, path if path.exists() else None)
    if store.count < rows:
        log.warning(
            "%s holds %d of %d rows. Repeat its command to finish.", folder, store.count, rows
        )
    warn(*migrate.warnings(map(store.get, store.to_retry)))
    used = None
    with suppress(InputError, OSError):  # An unfinished run has no summary.
        used = read_json(folder / SUMMARY_FILE).get("usage")
    return Run(store, migrate.description(stored, store, store.count), folder, used)


def task_of(run: Run) -> Task:
    return stored_task(run.description["model"])


def run_from(given: Run | str | os.PathLike[str]) -> Run:
    return given if isinstance(given, Run) else load_run(given)


def successes_of(run: Run) -> Iterator[Result]:
    return (result for result in run if result.status == "success")


def digest_of(run: Run) -> str:
    """Hash the settings and the successes. Manifests store this, so it must not change."""
    digest = hashlib.sha256(json.dumps(run.description["settings"], sort_keys=True).encode())
    for result in successes_of(run):
        digest.update(json.dumps([result.id, result.text, result.label, result.edits]).encode())
    return digest.hexdigest()


def folder_names(folders: Sequence[Path]) -> list[str]:
    """Name each folder by its last part, unless two would get the same name."""
    names = [folder.resolve().name for folder in folders]
    return names if len(set(names)) == len(names) else [str(folder) for folder in folders]


def _read_run_file(folder: Path) -> dict[str, Any]:
    if not (folder / RUN_FILE).is_file():
        raise InputError(f"{folder} holds no run. Give a folder that `seqfool attack --out` wrote.")
    return read_json(folder / RUN_FILE, "settings", "model", "input")


def read_description(folder: Path) -> Description:
    return migrate.description(_read_run_file(folder))


def has_rows(folder: Path, files: Sequence[str] = ()) -> bool:
    """Tell whether any results are stored, in the run's own file or in one of `files`."""
    patterns = [RESULTS_FILE, *(each for each in files if each.endswith(".jsonl"))]
    return any(path.stat().st_size for each in patterns for path in folder.glob(each))


class RunFolder(OutputFolder):
    """A run's folder is identified by its `run.json`. `files` are those of its command.

    A job that starts or resumes the run gives its `description`.
    """

    def __init__(
        self, path: Path | None, files: Sequence[str], description: Description | None = None
    ) -> None:
        super().__init__(path, "run", [*FILES, *files], recognises=_has_run_file)
        self._description = description

    def check(self, folder: Path) -> None:
        if self._description and _has_run_file(folder):
            stored = read_description(folder)  # This refuses a stranger's run.json.
            # A run that stopped before its first row has nothing to lose.
            if has_rows(folder, self._files):
                _require_same_run(folder, stored, self._description)
        elif not _has_run_file(folder) and (folder / RESULTS_FILE).exists():
            raise InputError(f"{folder / RESULTS_FILE} is of something else. Choose another --out.")
        super().check(folder)
        require_writable(folder / RUN_FILE)


def _has_run_file(folder: Path) -> bool:
    return (folder / RUN_FILE).exists()


def _require_same_run(folder: Path, stored: Description, new: Description) -> None:
    migrate.require_resumable(folder, stored, new)
    settings = migrate.settings(stored)
    differing = _differing(settings, new["settings"])
    if stored["model"]["task"] != new["model"]["task"]:
        # This default follows from the task, so the task is the cause to name.
        differing = [name for name in differing if name != "keep_digits"]
    found = [f"{flag(name)} was {settings.get(name)!r}" for name in differing]
    if stored["model"]["fingerprint"] != new["model"]["fingerprint"]:
        is_defended = new["settings"].get("defence")
        cause = "another model" + (", or another version of its defence" if is_defended else "")
        changed = _differing(stored["loading"], new["loading"])
        found += [f"another {flag(name)}" for name in changed] or [cause]
    if stored["input"]["fingerprint"] != new["input"]["fingerprint"]:
        found.append("another input, or the same one read in another way")
    parts = stored["parts"].items()
    found += [f"another {name}" for name, then in parts if new["parts"].get(name, then) != then]
    if found:
        raise InputError(
            f"{folder} holds another run ({'; '.join(found)}). Repeat that run's command to "
            "resume it, or choose another --out."
        )
    if stored["model"]["task"] != new["model"]["task"]:
        raise InputError(
            f"The run in {folder} read the model's output in another way: as "
            f"{stored['model']['reading']}, and now it is {new['model']['reading']}. Choose "
            "another --out, or say which with --returns."
        )


def _differing(first: dict[str, Any], second: dict[str, Any]) -> list[str]:
    return [name for name in first | second if first.get(name) != second.get(name)]
