"""Keep the page's results, and save them as runs or as test cases."""

import json
import re
import secrets
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from seqfool.commands.attack import AttackOptions
from seqfool.commands.attack.report import FILES, write_attack_page
from seqfool.commands.console import flags_of, model_word
from seqfool.commands.evaluate import EvaluateOptions
from seqfool.commands.export.cases import NOTE, Cases, case_line
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.files import write_atomically
from seqfool.core.result import Result, texts_in
from seqfool.data.spool import Spool
from seqfool.options.declaring import picked
from seqfool.runs.job import RunOptions
from seqfool.runs.planning import Prepared
from seqfool.runs.run import Run
from seqfool.runs.search_job import SearchJob
from seqfool.runs.store import RESULTS, Store
from seqfool.web.served import MOST_RESULTS, CaseRequest, SaveRequest, ServedModel, Settings
from seqfool.web.work import Work

LONGEST_NAME = 60


def flags_for(group: type, options: Mapping[str, object]) -> list[str]:
    """Return the flags that repeat a search, without those for the rows that `serve` was given."""
    return list(flags_of(group, {**options, "pair": None, "limit": None}))


class Kept(NamedTuple):
    served: ServedModel
    settings: Settings
    prepared: Prepared
    example: Example
    result: Result

    def job(self, examples: Spool) -> SearchJob:
        options = picked(RunOptions, self.served.options(self.settings))
        model, (plan, fingerprints) = self.served.model(self.settings), self.prepared
        return SearchJob(self.served.given, model, examples, plan, options, fingerprints)

    def command(self, name: str, group: type, file: Path, *more: str) -> str:
        words = ["seqfool", name, model_word(self.served.given), "--input", str(file), *more]
        return shlex.join([*words, *flags_for(group, self.served.options(self.settings))])

    @property
    def row(self) -> dict[str, Any]:
        cells = {**self.example.columns, **texts_in(self.example), "label": self.example.label}
        return {name: cell for name, cell in cells.items() if cell is not None}


class KeptResults:
    """Hold the latest results, so that a tab can ask to save its own.

    A key is `missing` after a restart. The page then repeats that search, and asks again.
    """

    def __init__(self, out: Path) -> None:
        self._out = out
        self._kept: dict[str, Kept] = {}

    def add(self, kept: Kept) -> str:
        """Keep a result, and return its key."""
        if len(self._kept) == MOST_RESULTS:
            del self._kept[next(iter(self._kept))]
        self._kept[key := secrets.token_hex(8)] = kept
        return key

    def save(self, _work: Work, asked: SaveRequest) -> dict[str, Any]:
        """Write a run for each set of settings."""
        if missing := [key for key in asked.keys if key not in self._kept]:
            return {"missing": missing}
        groups: dict[object, list[Kept]] = defaultdict(list)
        for kept in map(self._kept.__getitem__, dict.fromkeys(asked.keys)):
            plan = kept.prepared.plan
            groups[kept.settings, plan.name, plan.samples, plan.options["alphabet"]].append(kept)
        return {"runs": [_save(group, self._out) for group in groups.values()]}

    def save_case(self, _work: Work, asked: CaseRequest) -> dict[str, Any]:
        """Add a break to its model's file of test cases, unless it is there already."""
        if (kept := self._kept.get(asked.key)) is None:
            return {"missing": [asked.key]}
        name = re.sub(r"[^\w.]+", "-", kept.served.bare.name, flags=re.ASCII)[-LONGEST_NAME:]
        file = self._out / f"cases-{name.strip('-.')}.jsonl"
        lines = [each for each in file.read_bytes().splitlines() if each] if file.exists() else []
        description = kept.job(Spool([kept.row])).describe(fingerprinted=False)
        store = Store.for_writing(RESULTS, len(lines) + 1, None)
        store.append(replace(kept.result, id=len(lines)))
        run = Run(store, description)
        if not (found := Cases(run, any_edit=True).chosen(1)):
            raise InputError(
                "This break makes no test case: the row is wrong without edits, the edit is in "
                "the prompt, or no right answer tells the two outputs apart."
            )
        line = case_line(found[0]).rstrip("\n").encode()
        if is_new := _without_its_note(line) not in map(_without_its_note, lines):
            self._out.mkdir(parents=True, exist_ok=True)
            _write_lines(file, lines := [*lines, line])
        return {
            "file": str(file),
            "cases": len(lines),
            "is_new": is_new,
            "may_change_meaning": not Cases(run).chosen(1),
            "command": kept.command("evaluate", EvaluateOptions, file, "--fail-under", "1"),
        }


def _without_its_note(line: bytes) -> object:
    try:
        return {n: cell for n, cell in json.loads(line).items() if not n.endswith(NOTE)}
    except (ValueError, AttributeError):
        return line  # A person may have written anything there, and it stays.


def _write_lines(file: Path, lines: Iterable[bytes]) -> None:
    write_atomically(file, b"".join(line + b"\n" for line in lines))


def _save(group: list[Kept], out: Path) -> dict[str, Any]:
    folder = next(path for number in count(1) if not (path := out / f"run-{number}").exists())
    folder.mkdir(parents=True)
    _write_lines(file := folder / "rows.jsonl", (json.dumps(kept.row).encode() for kept in group))
    job = group[0].job(Spool(file))
    description = job.describe(fingerprinted=True)
    with job.opened(folder, description, files=FILES) as store:
        results = (replace(kept.result, id=number) for number, kept in enumerate(group))
        run = job.collect(
            job.examples, store, description, title="", progress=False, work=lambda _: results
        )
        write_attack_page(folder, run)
    command = group[0].command("attack", AttackOptions, file)
    return {"folder": str(folder), "rows": len(group), "command": command}
