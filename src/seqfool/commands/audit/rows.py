"""An audit's rows are stored in a file of their own, and are read back as an `AuditRun`.

Each row's smallest break is also written to `results.jsonl`, for the commands that read any run.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterable
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from seqfool.commands.audit.record import ROWS_FILE, AuditedRow
from seqfool.core.files import replacing_file, write_json
from seqfool.core.result import Description, Result
from seqfool.runs import migrate
from seqfool.runs.outputs import SUMMARY_FILE
from seqfool.runs.run import RESULTS_FILE, Run
from seqfool.runs.store import RESULTS, Codec, Records, Store

ROWS = Codec(
    AuditedRow.from_dict, AuditedRow.to_dict, lambda stored: bool(stored["result"]["error"])
)
UNSEARCHED = ("skipped", "error")


class AuditRun(Records[AuditedRow]):
    """An audit run holds audited rows in their order. Each is read from disk when it is needed."""

    def __init__(
        self, store: Store[AuditedRow], description: Description, unproved: Collection[int] = ()
    ) -> None:
        """The stored proofs of the rows whose ids are in `unproved` do not count."""
        super().__init__(store)
        self.description, self._unproved = description, unproved
        self._searched: str | None = None

    def row(self, number: int) -> AuditedRow:
        row = super().row(number)
        if number in self._unproved:
            row.drop_proofs()
        if self._searched and not row.error:
            row.finding(self._searched).complete(1)
        return row

    def with_a_gates_searches(self, line: str) -> "AuditRun":
        """Count a line as measured, if a gate that ended the audit had searched every row."""
        findings = (row.finding(line) for row in self if row.result.status not in UNSEARCHED)
        if not all(each.searches or each.edits == 1 for each in findings):
            return self
        searched = copy(self)
        searched._searched = line
        return searched

    @cached_property
    def results(self) -> Run:
        """Return each row's smallest break, as the run of an attack would hold it."""
        store = Store(RESULTS, self.description["input"]["rows"])
        for row in self._store:
            store.append(_result_of(row))
        return Run(store, self.description)

    @cached_property
    def seconds(self) -> float:
        return sum(row.seconds for row in self._store)

    @cached_property
    def lines(self) -> dict[str, int]:
        """Give the largest size that each line reaches on any row."""
        sizes: Counter[str] = Counter()
        for row in self._store:
            sizes |= {name: finding.up_to for name, finding in row.findings.items()}
        return dict(sizes)

    def write_results(self, folder: Path) -> None:
        _write_lines(folder / RESULTS_FILE, map(Result.to_dict, self.results))
        write_json(folder / SUMMARY_FILE, self.results.summary)


def _result_of(row: AuditedRow) -> Result:
    return replace(row.result, battery=migrate.battery(row.to_dict()))


def open_rows(folder: Path | None, rows: int) -> Store[AuditedRow]:
    """Open a folder's rows for writing. Those that lie in another file are copied over first."""
    path = folder and folder / ROWS_FILE
    if path and (older := _older_rows(path, rows)):
        _write_lines(path, (row.to_dict() for row in older if older.is_done(row.id)))
    return Store.for_writing(ROWS, rows, path)


def _older_rows(path: Path, rows: int) -> Store[AuditedRow] | None:
    """Return the rows that a release stored as results, if the folder has no others."""
    results = path.with_name(RESULTS_FILE)
    if path.exists() or not results.exists():
        return None
    stored, converted = Store(RESULTS, rows, results), Store(ROWS, rows)
    for row in migrate.audited_rows(Records(stored)):
        converted.append(AuditedRow.from_dict(row))
    converted.to_retry = stored.to_retry
    return converted


def _write_lines(path: Path, records: Iterable[object]) -> None:
    with replacing_file(path) as file:
        file.writelines(json.dumps(each).encode() + b"\n" for each in records)


def rows_of(run: Run) -> AuditRun:
    """Open the rows of the audit that `load_run` opened. Nothing in its folder is changed."""
    assert run.folder  # Only `load_run` gives the run of an audit.
    path, rows = run.folder / ROWS_FILE, run.description["input"]["rows"]
    store = _older_rows(path, rows) or Store(ROWS, rows, path if path.exists() else None)
    return AuditRun(store, run.description)
