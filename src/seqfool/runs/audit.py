"""The `audit` command."""

import logging
import os
import time
from collections.abc import Generator, Iterable
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from random import Random
from typing import Any

from seqfool.attacks.battery import audit_row
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.result import AUDIT, Result
from seqfool.core.settings import Settings, require_positive, require_rate
from seqfool.data.spool import Inputs, Spool
from seqfool.defences.pipeline import Defences
from seqfool.reporting.audit import summarise_audit, threat_model
from seqfool.runs.compute import Compute
from seqfool.runs.execution import Execution
from seqfool.runs.folder import AUDIT_FILE, write_json
from seqfool.runs.reports import write_folder_page

log = logging.getLogger("seqfool")

ROWS_BEFORE_AN_ESTIMATE = 3


def audit(
    model: Any,
    inputs: Inputs,
    *,
    out: str | os.PathLike[str] | None = None,
    minutes: float | None = None,
    fail_under: float | None = None,
    defence: Defences = None,
    prefix: str = "",
    limit: int | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Accuracy under 1, 2 and 3 edits by a standard battery of attacks, beside random typos.

    With `minutes`, rows are taken in random order until the time is up. `passed` says whether
    accuracy under one typo reached `fail_under`. With `out`, the run is saved with a report, and
    the same call resumes it.
    """
    started = time.monotonic()
    require_positive("minutes", minutes)
    require_rate("fail_under", fail_under)
    settings = Settings(method=AUDIT, defence=defence or (), prefix=prefix, seed=seed)
    compute = Compute(device=device, threads=threads, workers=workers, scheduler=scheduler)
    examples = Spool(inputs, limit)
    job = Execution(model, compute.load(model, settings), examples, settings, compute, audit_row)
    folder = None if out is None else Path(out)
    description = job.describe(fingerprinted=folder is not None)
    log.info("Threat model: %s", threat_model(description["model"]))
    with job.opened(folder, description) as store:
        rows: Iterable[Example] = examples
        if minutes:
            # A file is often sorted by label, so its start is no fair sample.
            rows = Random(seed).sample(list(examples), examples.rows)
        deadline = started + 60 * (minutes or float("inf"))
        results = _paced(job.results(rows, store), examples.rows - store.count, deadline)
        run = job.collect(results, store, description, "Auditing", progress)
        record = summarise_audit(run, description)
        if not record["rows"]:
            raise InputError(f"No row could be audited. Row {run[0].id}: {run[0].error}")
        passed = None if fail_under is None else record["accuracy"]["typos"]["1"] >= fail_under
        record |= {"fail_under": fail_under, "passed": passed}
        if folder:
            write_json(folder / AUDIT_FILE, record)
            write_folder_page(folder, run)
    for warning in record["warnings"]:
        log.warning("%s", warning)
    return record


def _paced(
    results: Generator[Result, None, None], rows: int, deadline: float
) -> Generator[Result, None, None]:
    """Say how long the rest will take, and stop before a row that would end too late."""
    started = time.monotonic()
    with closing(results):
        for done, result in enumerate(results, 1):
            yield result
            now = time.monotonic()
            a_row = (now - started) / done
            if done == ROWS_BEFORE_AN_ESTIMATE < rows:
                needed = a_row * (rows - done)
                fitting = done + int(min(max(deadline - now, 0), needed) / a_row)
                log.info(
                    "Estimate: about %s more for all %d rows. %s",
                    timedelta(seconds=round(needed)),
                    rows,
                    f"About {fitting} fit in the time given."
                    if now + needed > deadline
                    else "--minutes sets a time budget." * (deadline == float("inf")),
                )
            if now + a_row > deadline:
                return
