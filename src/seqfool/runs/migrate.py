"""This module alone knows the formats that earlier releases stored.

A record is brought to today's shape as it is read, and its file is left as it is.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.files import read_json
from seqfool.core.goal import Goal
from seqfool.core.result import NO_LEGAL_EDIT, Description, Result
from seqfool.core.task import Task
from seqfool.core.utils import counted
from seqfool.edits.language_detection import foreign_text_warning
from seqfool.edits.languages import ENGLISH
from seqfool.metrics.gate import graded
from seqfool.options.config import default_settings
from seqfool.tasks.registry import default_goal, stored_task

Stored = dict[str, Any]

UNMARKED_SUFFIXES = (".png", ".svg")
"""A folder without a manifest has no mark of seqfool's in its pictures either."""


def description(stored: Stored, results: Iterable[Result] = (), count: int = 0) -> Description:
    """Complete a `run.json`. The run's `count` results show whether its text was English."""
    settings, task = stored["settings"], stored_task(stored["model"])
    missing = {"reading": task.describe(), "doubt": None, "corrects_spelling": False}
    stored["model"] = missing | stored["model"]
    stored["input"].setdefault("read_as", None)
    if "broken_when" not in stored:
        is_audit = settings["method"] == "audit"  # Those audits had only the default goal.
        goal = default_goal(task).describe() if is_audit else "the goal in its settings is met"
        stored["broken_when"] = goal
    if "language_doubt" not in stored:
        stored["language_doubt"] = foreign_text_warning(
            results, count, ENGLISH, settings.get("field")
        )
    return cast(Description, {"loading": {}, "parts": {}} | stored)


def settings(stored: Description) -> Stored:
    """Return the settings with a default for each option that is newer than the run.

    The description itself keeps the stored ones, since other jobs' fingerprints cover them.
    """
    return default_settings() | stored["settings"]


def require_resumable(folder: Path, stored: Description, new: Description) -> None:
    """Refuse a run whose default goal has changed, which its settings do not show."""
    if stored["broken_when"] == "the number changes" != new["broken_when"]:
        raise InputError(
            f"In {folder} any change of the number broke a row, and now it is broken when "
            f"{new['broken_when']}. Choose another --out."
        )


def result(stored: Stored) -> Stored:
    """Complete a line of `results.jsonl`. `Result` has defaults for its other new fields."""
    battery = stored.get("battery") or {}
    if "stages" in battery and "no_typo_possible" not in battery:
        draws = battery["stages"]["random typos"]["queries"]
        battery["no_typo_possible"] = not battery["typo_edits"] and not draws
    return stored


def is_outdated(stored: Mapping[str, Any]) -> bool:
    """Tell whether a result passed without any edit being tried, so that it must be redone."""
    passed = stored["status"] in ("robust", "failed")
    return "fell_short" not in stored and passed and not stored["queries"]


def wrong_once_graded(stored: Iterable[Result], task: Task, goal: Goal) -> set[int]:
    """Find the stored rows that were attacked, and perhaps proved, though they are wrong."""
    ungraded = (result for result in stored if result.correct is None)
    return {result.id for result in ungraded if graded(result, task, goal).correct is False}


def warnings(results: Iterable[Result]) -> list[str]:
    """Warn of the outdated results of a run that has not been resumed."""
    count = sum(each.status == "robust" and NO_LEGAL_EDIT in each.notes for each in results)
    if not count:
        return []
    return [
        f"This run calls {counted(count, 'row')} robust on which no edit was possible. That is "
        "untested: repeat the run's command to mark it so."
    ]


def certificate(stored: Stored) -> Stored:
    """Complete a line of `certificates.jsonl`."""
    if stored["counterexample"]:
        stored["counterexample"] = {"crash": None, "columns": {}} | stored["counterexample"]
    return {"untested": False} | stored


def audit(stored: Stored) -> Stored:
    """Complete an `audit.json`. A gate that a search alone passed becomes undecided."""
    if stored["fail_under"] is not None and "verdict" not in stored:
        stored["verdict"] = "undecided" if stored["passed"] else "failed"
        stored["passed"] = False
        stored["failure"] = stored.get("failure") or (
            "undecided: an earlier version let a search alone pass it. Repeat the audit's command"
        )
    missing = ("verdict", "failure", "bounds", "draws", "cost_of_finishing", "advice", "groupings")
    return {"gate": "typos", **dict.fromkeys(missing)} | stored


# A folder without a manifest is recognised by what its files hold.

_UNREADABLE = (OSError, ValueError, KeyError, TypeError)


def holds_exact_certificates(folder: Path) -> bool:
    return (folder / "search" / "run.json").exists() and _certified_by(folder) == "exact"


def holds_deletion_certificates(
    folder: Path,
    rows: Sequence[Example],
    radius: int,
    covers: str,
    reproduces: Callable[[Any], bool],
) -> bool:
    """Tell by certifying every row again, since no fingerprint was stored with them."""
    if _certified_by(folder) != "deletion":
        return False
    summary = read_json(folder / "summary.json")
    if (summary["rows"] + summary["errors"], summary["radius"]) != (len(rows), radius):
        return False
    with (folder / "certificates.jsonl").open("rb") as file, suppress(json.JSONDecodeError):
        return summary["covers"].startswith(covers.partition(" Not covered")[0]) and all(
            (stored["text"], stored["pair"], stored["label"]) == (row.text, row.pair, row.label)
            and (stored["error"] or reproduces(stored))
            for row, stored in zip(rows, map(json.loads, file), strict=False)
        )
    return False


def _certified_by(folder: Path) -> object:
    with suppress(*_UNREADABLE), (folder / "certificates.jsonl").open("rb") as file:
        return json.loads(file.readline())["method"]
    return None


def holds_transfer(folder: Path, cells: list[tuple[str, str, int]]) -> bool:
    """Tell by each cell's run, model and number of successes."""
    with suppress(*_UNREADABLE):
        stored = read_json(folder / "transfer.json")["cells"]
        return cells == [(cell["run"], cell["model"], cell["successes"]) for cell in stored]
    return False


def holds_roc_curve(folder: Path, judge: str, attacked_rows: int) -> bool:
    with suppress(*_UNREADABLE):
        stored = read_json(folder / "detection.json")
        return (stored["judge"], stored["attacked_rows"]) == (judge, attacked_rows)
    return False
