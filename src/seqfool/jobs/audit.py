"""Taking every row through the battery, and holding the gate."""

import logging
from collections.abc import Iterable
from pathlib import Path
from random import Random
from typing import Any

from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.files import write_json
from seqfool.data.spool import Inputs, Spool
from seqfool.metrics.audit import Audit, summarise_audit, threat_model
from seqfool.options.commands import AuditOptions
from seqfool.runs.folder import AUDIT_FILE
from seqfool.runs.pacing import deadline_in, paced
from seqfool.runs.pages import write_folder_page
from seqfool.runs.search_job import SearchJob

log = logging.getLogger("seqfool")


def run_audit(model: Any, inputs: Inputs, options: AuditOptions) -> Audit:
    deadline = deadline_in(options["minutes"])
    job = SearchJob.prepare(model, Spool(inputs, options["limit"]), options).as_audit()
    examples, folder = job.examples, None if options["out"] is None else Path(options["out"])
    description = job.describe(fingerprinted=folder is not None)
    rows: Iterable[Example] = examples
    if options["minutes"]:
        # A file is often sorted by label, so its start is no fair sample.
        rows = Random(options["seed"]).sample(list(examples), examples.rows)
    with job.opened(folder, description) as store:
        log.info("Threat model: %s", threat_model(description))
        run = job.collect(
            rows,
            lambda waiting: paced(job.search(waiting), examples.rows - store.done, deadline),
            store,
            description,
            title="Auditing",
            progress=options["progress"],
        )
        record = summarise_audit(run, description, job.model.task, options["fail_under"])
        if not record["rows"]:
            advice = "".join(f" {warning}" for warning in run.summary["warnings"])
            raise InputError(f"No row could be audited. Row {run[0].id}: {run[0].error}{advice}")
        if folder:
            write_json(folder / AUDIT_FILE, record)
            write_folder_page(folder, run)
    for warning in record["warnings"]:
        log.warning("%s", warning)
    return record
