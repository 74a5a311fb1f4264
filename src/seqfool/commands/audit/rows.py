"""An audit's rows are stored in a file of their own, and are read back as an `AuditRun`.

Each row's smallest break is also written to `results.jsonl`, for the commands that read any run.
"""

import json
from collections.abc import Collection, Iterable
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
    lambda stored: AuditedRow.from_dict(migrate.audited_row(stored)),
    AuditedRow.to_dict,
    lambda stored: RESULTS.needs_retry(stored.get("result", stored)),
)


class AuditRun(Records[AuditedRow]):
    """An audit run holds audited rows in their order. Each is read from disk when it is needed."""

    def __init__(
        self, store: Store[AuditedRow], description: Description, unproved: Collection[int] = ()
    ) -> None:
        """The stored proofs of the rows whose ids are in `unproved` do not count."""
        super().__init__(store)
        self.description, self._unproved = description, unproved

    def row(self, number: int) -> AuditedRow:
        row = super().row(number)
        if number in self._unproved:
            row.drop_proofs()
        return row

    @cached_property
    def results(self) -> Run:
        """Return each row's smallest break, as the run of an attack would hold it."""
        store = Store(RESULTS, self.description["input"]["rows"])
        for row in self._store:
            store.append(_result_of(row))
        return Run(store, self.description)

    def write_results(self, folder: Path) -> None:
        _write_lines(folder / RESULTS_FILE, map(Result.to_dict, self.results))
        write_json(folder / SUMMARY_FILE, self.results.summary)


def _result_of(row: AuditedRow) -> Result:
    return replace(row.result, seconds=row.seconds, battery=migrate.battery(row.to_dict()))


def open_rows(folder: Path | None, rows: int) -> Store[AuditedRow]:
    """Open a folder's rows for writing. Those that lie in another file are copied over first."""
    path = folder and folder / ROWS_FILE
    if path and (source := migrate.audited_rows_in(path)) not in (None, path):
        stored = Store(ROWS, rows, source)
        _write_lines(path, (stored.get(number).to_dict() for number in stored.numbers_done()))
    return Store.for_writing(ROWS, rows, path)


def _write_lines(path: Path, records: Iterable[object]) -> None:
    with replacing_file(path) as file:
        file.writelines(json.dumps(each).encode() + b"\n" for each in records)


def rows_of(run: Run) -> AuditRun:
    """Open the rows of the audit that `load_run` opened. Nothing in its folder is changed."""
    assert run.folder  # Only `load_run` gives the run of an audit.
    path = migrate.audited_rows_in(run.folder / ROWS_FILE)
    return AuditRun(Store(ROWS, run.description["input"]["rows"], path), run.description)
