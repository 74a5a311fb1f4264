"""The results of the page's searches, and saving some of them as a run."""

import json
import secrets
from collections import defaultdict
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.files import write_atomically
from seqfool.core.result import Result, texts_in
from seqfool.data.spool import Spool
from seqfool.options.commands import AttackOptions
from seqfool.options.declaring import picked
from seqfool.runs.pages import write_folder_page
from seqfool.runs.planning import own_fingerprints
from seqfool.runs.search_job import RunOptions, SearchJob
from seqfool.web.commands import command_for_a_file
from seqfool.web.requests import MOST_FINDS, Saving, Settings
from seqfool.web.subject import Subject
from seqfool.web.turns import Work

ROWS_FILE = "rows.jsonl"


class Find(NamedTuple):
    subject: Subject
    settings: Settings
    example: Example
    result: Result


class Finds:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._kept: dict[str, Find] = {}

    def keep(self, find: Find) -> str:
        """The key by which its tab can ask to save it."""
        if len(self._kept) == MOST_FINDS:
            del self._kept[next(iter(self._kept))]
        self._kept[key := secrets.token_hex(8)] = find
        return key

    def save(self, _work: Work, asked: Saving) -> dict[str, Any]:
        """A run has one set of settings, so there is a folder for each."""
        if not self._kept.keys() >= set(asked.finds):
            raise InputError("The server no longer holds these results. Search again, then save.")
        groups: dict[Settings, list[Find]] = defaultdict(list)
        for find in map(self._kept.__getitem__, dict.fromkeys(asked.finds)):
            groups[find.settings].append(find)
        return {"runs": [_save(finds, self._new_folder()) for finds in groups.values()]}

    def _new_folder(self) -> Path:
        names = (self._folder / f"run-{number}" for number in count(1))
        folder = next(each for each in names if not each.exists())
        folder.mkdir(parents=True)
        return folder


def _save(finds: list[Find], folder: Path) -> dict[str, Any]:
    subject, settings, _, _ = finds[0]
    typed = (find.example for find in finds)
    rows = ({**each.columns, **texts_in(each), "label": each.label} for each in typed)
    lines = (json.dumps({name: v for name, v in row.items() if v is not None}) for row in rows)
    write_atomically(folder / ROWS_FILE, "".join(f"{line}\n" for line in lines).encode())
    options, prepared = picked(RunOptions, subject.options(settings)), subject.prepared(settings)
    fingerprints = prepared.fingerprints | own_fingerprints(options, options)
    examples, model = Spool(folder / ROWS_FILE), subject.model(settings)
    job = SearchJob(subject.given, model, examples, prepared.plan, options, fingerprints)
    description = job.describe(fingerprinted=True)
    with job.opened(folder, description) as store:
        run = job.collect(
            examples,
            lambda waiting: (replace(finds[row.id].result, id=row.id) for row in waiting),
            store,
            description,
            title="Saving",
            progress=False,
        )
        write_folder_page(folder, run)
    attack = picked(AttackOptions, options)
    command = command_for_a_file(AttackOptions, attack, subject, folder / ROWS_FILE)
    return {"folder": str(folder), "rows": len(finds), "command": command}
