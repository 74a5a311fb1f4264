"""This module alone knows the formats that earlier releases stored.

A record is brought to today's shape as it is read, and its file is left as it is.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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
from seqfool.metrics.summary import ATTACKED
from seqfool.options.config import default_settings
from seqfool.options.declaring import flag
from seqfool.options.editing import WORDNET, WORDNET_UNCHECKED
from seqfool.tasks.registry import default_goal, stored_task

Stored = dict[str, Any]

UNMARKED_SUFFIXES = (".png", ".svg")
"""A folder without a manifest has no mark of seqfool's in its pictures either."""
CHECK = "version of same_meaning"
"""A run has this part if its edits had to pass the check."""
_UNSTATED = "the goal in its settings is met"
_CHRF_ALONE = "the output's chrF against the clean output falls under "


def description(stored: Stored, results: Iterable[Result] = (), count: int = 0) -> Description:
    """Complete a `run.json`. The run's `count` results show whether its text was English."""
    settings, task = stored["settings"], stored_task(stored["model"])
    missing = {"reading": task.describe(), "doubt": None, "corrects_spelling": False}
    stored["model"] = missing | stored["model"]
    stored["input"].setdefault("read_as", None)
    if "broken_when" not in stored:
        is_audit = settings["method"] == "audit"  # Those audits had only the default goal.
        goal = default_goal(task).describe() if is_audit else _UNSTATED
        stored["broken_when"] = f"{_CHRF_ALONE}50" if is_audit and _CHRF_ALONE in goal else goal
    if "language_doubt" not in stored:
        stored["language_doubt"] = foreign_text_warning(
            results, count, ENGLISH, settings.get("field")
        )
    return cast(Description, {"loading": {}, "parts": {}} | stored)


def settings(stored: Description) -> Stored:
    """Return the settings with a default for each option that is newer than the run.

    The description itself keeps the stored ones, since other jobs' fingerprints cover them.
    """
    found = default_settings() | stored["settings"] | dict.fromkeys(_older_goal(stored), True)
    return found | ({"synonyms": WORDNET_UNCHECKED} if found.get("synonyms") == WORDNET else {})


def _older_goal(stored: Description) -> list[str]:
    """Name the option that gives a written output the goal that it once had by default."""
    model, when, given = stored["model"], stored["broken_when"], stored["settings"]
    if model["task"] != "seq2seq" or model["corrects_spelling"] or "task" in stored["parts"]:
        return []
    if any(map(given.get, ("any_change", "chrf_only", "goal", "target", "remove"))):
        return []
    if when == "the output changes":
        return ["any_change"]
    return ["chrf_only"] if when == _UNSTATED or re.fullmatch(_CHRF_ALONE + r"[\d.]+", when) else []


def predates_the_label_only_search(stored: Description) -> bool:
    """Tell whether a run of a model without scores began with the general search, and keeps it."""
    return "first_batch" not in stored


def require_resumable(folder: Path, stored: Description, new: Description) -> None:
    """Refuse a run whose default goal or edits have changed, though its command has not."""
    if CHECK in new["parts"].keys() - stored["parts"].keys():
        if settings(stored).get("synonyms") == WORDNET_UNCHECKED:
            raise InputError(
                f"The synonyms in {folder} were not checked by same_meaning. Give --synonyms "
                f"{WORDNET_UNCHECKED} to resume that run, or choose another --out."
            )
        if stored["settings"] == new["settings"]:
            raise InputError(f"The run in {folder} had another {CHECK}. Choose another --out.")
    if stored["broken_when"] == "the number changes" != new["broken_when"]:
        raise InputError(
            f"In {folder} any change of the number broke a row, and now it is broken when "
            f"{new['broken_when']}. Choose another --out."
        )
    for name in _older_goal(stored):
        if stored["broken_when"] != new["broken_when"] and not settings(new).get(name):
            raise InputError(
                f"In {folder} a row was broken when {stored['broken_when']}, and now it is when "
                f"{new['broken_when']}. Add {flag(name)} to resume that run, or choose another "
                "--out."
            )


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


OLDER_PROOF = "of an earlier release"
"""This marks a finding's searches. Such a proof rested on fewer checks, so it passes no gate."""
OLDER_DRAWS = "drawn by an earlier release"
"""This marks a sampled finding's searches. Today's seeds cannot repeat its draws, so they stay."""
GATE_FILES = "gate-*.jsonl"
"""An audit's gate kept its searches apart. They are made again, and the files are left alone."""

# A release stored an audited row as a result, with the findings under `battery`. That gives each of
# these lines a place of its own, and has any other under `lines`.
_ATTACKER = ("typos", "any_edit", "random_typos")
_USERS = ("natural_typos", "human_typos")
_VARIATIONS = "case punctuation quotes accents forms spaces contractions ocr confusables".split()
_FLAGS = ("unstable", "depends_on_batch", "zero_gradient", "random_did_better")
_OF_A_BREAK = "crash edits distance levenshtein minimal outcome measures".split()


def audited_rows(results: Sequence[Result]) -> Iterator[Stored]:
    """Turn the results of an audit, each with its `battery`, into lines of `audit.jsonl`."""
    # A wrong row has no findings to show which lines that audit had.
    sizes = {name: each["up_to"] for r in results for name, each in _measured(r).items()}
    for result in results:
        found, is_skipped = result.battery or {}, result.status == "skipped"
        skipped = {name: {"up_to": size} for name, size in sizes.items()}
        yield {
            "result": result.to_dict() | {"battery": None},
            "findings": skipped if is_skipped else _measured(result),
            "stages": found.get("stages", {}),
            "flags": [flag for flag in _FLAGS if found.get(flag)],
            "rate": found.get("everyday", {}).get("rate"),
            "seconds": result.seconds if result.status in ATTACKED else 0,
        }


def _measured(result: Result) -> dict[str, Stored]:
    if "stages" not in (found := result.battery or {}):
        return {}
    findings = _findings(found, result.to_dict())
    if (most := len(found["random_broken"])) == 1:
        del findings["any_edit"]  # These results were written from an `audit.jsonl` that is gone.
    for name, each in findings.items():
        has_sizes = name in (*_ATTACKER, *_USERS) or each.get("broken")
        searches = ["exhaustive", OLDER_PROOF] if each.get("proved") else []
        searches += [OLDER_DRAWS] if each.get("broken") else []
        findings[name] = {"up_to": most if has_sizes else 1, "searches": searches} | each
    return findings


def _findings(found: Stored, result: Stored) -> dict[str, Stored]:
    def worst(tested: bool, edits: int | None, example: Stored | None, proved: bool) -> Stored:
        return {"tested": tested, "edits": edits, "example": example, "proved": proved}

    edits, proved = found["typo_edits"], found.get("proved", ())
    had_none = not edits and not found["stages"]["random typos"]["queries"]
    has_typos = not found.get("no_typo_possible", had_none)
    names = [name for name in result if name.startswith("adversarial") or name in _OF_A_BREAK]
    smallest = {name: result[name] for name in names} if result["edits"] else None
    distance, has_edits = result["distance"], result["status"] != "untested"
    findings = {
        "typos": worst(
            has_typos, edits, smallest if edits == distance else None, "typos" in proved
        ),
        "any_edit": worst(has_edits, distance, smallest, "any_edit" in proved),
        "random_typos": {"tested": has_typos, "broken": found["random_broken"]},
    }
    if everyday := found.get("everyday"):
        tested, typo = not everyday["no_slip_possible"], everyday["slips"]
        findings["natural_typos"] = {
            "tested": tested,
            "example": everyday["natural"],
            "broken": everyday["natural_broken"],
            "queries": everyday["queries"],  # Only their sum was stored.
        }
        findings["human_typos"] = worst(tested, typo and typo["distance"], typo, everyday["proved"])
        findings |= {name: {} for name in _VARIATIONS}
        for name, each in everyday["variations"].items():
            findings[name] = worst(True, each["broken"] and 1, each["broken"], each["proved"])
    return findings | dict(found.get("lines", {}))


def battery(row: Stored) -> Stored:
    """Give a line of `audit.jsonl` as the `battery` that programs read in `results.jsonl`."""
    others = {name: each for name, each in row["findings"].items() if each["up_to"]}
    if row["result"]["status"] == "skipped":
        others = {}
    found: Stored = {"unstable": False}
    if others.keys() >= {"typos", "random_typos"}:
        proved = [name for name in _ATTACKER if others.get(name, {}).get("proved")]
        typos, _, random = (others.pop(name, {}) for name in _ATTACKER)
        found |= {
            "typo_edits": typos["edits"],
            "no_typo_possible": not typos["tested"],
            "random_broken": random["broken"],
            "random_did_better": False,
            "zero_gradient": False,
            "stages": row["stages"],
            "proved": proved,
        }
    if others.keys() >= {*_USERS, *_VARIATIONS}:
        natural, human = map(others.pop, _USERS)
        variations = {name: others.pop(name) for name in _VARIATIONS}
        found["everyday"] = {
            "no_slip_possible": not human["tested"],
            "slips": human["example"],
            "proved": human["proved"],
            "rate": row["rate"],
            "natural_broken": natural["broken"],
            "natural": natural["example"],
            "variations": {
                name: {"broken": each["example"], "proved": each["proved"]}
                for name, each in variations.items()
                if each["tested"]
            },
            "queries": sum(each["queries"] for each in (natural, human, *variations.values())),
        }
    return found | ({"lines": others} if others else {}) | dict.fromkeys(row["flags"], True)


def audit(stored: Stored) -> Stored:
    """Complete an `audit.json`. A gate that a search alone passed becomes undecided."""
    if stored["fail_under"] is not None and "verdict" not in stored:
        stored["verdict"] = "undecided" if stored["passed"] else "failed"
        stored["passed"] = False
        stored["failure"] = stored.get("failure") or (
            "undecided: an earlier version let a search alone pass it. Repeat the audit's command"
        )
    if (advice := stored.get("advice")) and "aim" not in advice:
        stored["advice"] = _advice(advice, stored)
    for grouping in stored.get("groupings") or ():
        grouping.setdefault("line", "typos")
        for group in grouping["groups"]:
            group.setdefault("accuracy", group["typos"])
    missing = (
        "noise",
        "max_queries",
        "verdict",
        "failure",
        "bounds",
        "draws",
        "cost_of_finishing",
        "advice",
        "groupings",
    )
    return {"gate": "typos", "judge": None, **dict.fromkeys(missing)} | stored


def _advice(stored: Stored, audit: Stored) -> Stored:
    """Complete advice that ran against a clock. It has no fingerprint, and so is never reused."""
    unknown = ("natural", "rows_changed", "rows_lost", "rows_won", "shares", "latency", "command")
    added: Stored = dict.fromkeys((*unknown, "code", "proved")) | {"examples": []}
    trials = [added | trial for trial in stored["trials"]]
    for trial in trials:
        accuracy = audit["accuracy"].get(trial["figure"], {}).get("1")
        variation = audit.get("variations", {}).get(trial["figure"], {})
        proved = variation.get("proved", audit.get("proved", {}).get(trial["figure"]))
        is_exact = variation.get("accuracy", accuracy) == proved
        trial["proved_before"] = trial["before"] if is_exact else None
        if trial["defence"] == stored["recommended"]:
            trial |= {name: stored[name] for name in ("command", "code")}
    missing = ("aim", "typo_cost", "latency", "train", "unfinished", "fingerprint")
    flags = {"change_nothing": False, "is_partial": False, "lost_to_defence": 0}
    return stored | dict.fromkeys(missing) | flags | {"trials": trials}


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
