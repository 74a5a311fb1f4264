"""The `audit` function."""

import logging
from collections.abc import Iterable
from pathlib import Path
from random import Random
from typing import Any, Unpack

from seqfool.attacks.battery import audit_row
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.files import write_json
from seqfool.core.goals import check_goal
from seqfool.core.result import AUDIT
from seqfool.core.settings import Settings, require_positive, require_rate
from seqfool.data.spool import Inputs, Spool
from seqfool.defences.pipeline import defence_names
from seqfool.metrics.audit import Audit, summarise_audit, threat_model
from seqfool.options.commands import AuditOptions
from seqfool.options.functions import with_options
from seqfool.runs.compute import check_compute, own_device
from seqfool.runs.execution import Execution
from seqfool.runs.folder import AUDIT_FILE
from seqfool.runs.loading import load_defended
from seqfool.runs.pacing import deadline_in, paced
from seqfool.runs.pages import write_folder_page

log = logging.getLogger("seqfool")


@with_options
def audit(model: Any, inputs: Inputs, **options: Unpack[AuditOptions]) -> Audit:
    """Accuracy under 1, 2 and 3 edits by a standard battery of attacks, beside random typos.

    Args:
        model: A name, a folder, a function, or anything else that `load` takes or gives.
        inputs: The `Path` of a file, or rows: anything that `read` takes or gives.

    Returns:
        The figures, as a dict. With `fail_under`, `passed` is the gate's verdict, and `failure`
        says why it failed.

    Example:
        >>> def spam(text):
        ...     return "spam" if "prize" in text.split() else "not spam"
        >>> audit = seqfool.audit(spam, ["win a prize"], fail_under=0.9)
        >>> audit["accuracy"]["typos"]["1"], audit["passed"]
        (0.0, False)
    """
    require_positive("minutes", options["minutes"])
    require_rate("fail_under", options["fail_under"])
    deadline = deadline_in(options["minutes"])
    job = _prepare(model, inputs, options)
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
        record = summarise_audit(run, description, options["fail_under"])
        if not record["rows"]:
            advice = "".join(f" {warning}" for warning in run.summary["warnings"])
            raise InputError(f"No row could be audited. Row {run[0].id}: {run[0].error}{advice}")
        if folder:
            write_json(folder / AUDIT_FILE, record)
            write_folder_page(folder, run)
    for warning in record["warnings"]:
        log.warning("%s", warning)
    return record


def _prepare(model: Any, inputs: Inputs, options: AuditOptions) -> Execution:
    settings = Settings(
        method=AUDIT,
        defence=defence_names(options["defence"]),
        prefix=options["prefix"],
        seed=options["seed"],
        min_change=options["min_change"],
    )
    check_compute(options)
    examples = Spool(inputs, options["limit"])
    loaded = load_defended(model, options, own_device(options))
    check_goal(loaded, settings)
    return Execution(model, loaded, examples, settings, options, audit_row)
