"""Attacking every row, and writing the report."""

import logging
from pathlib import Path
from typing import Any

from seqfool.core.description import basis_of
from seqfool.data.spool import Inputs
from seqfool.options.commands import AttackOptions
from seqfool.runs.loading import spool_texts
from seqfool.runs.run import Run
from seqfool.runs.search_job import SearchJob

log = logging.getLogger("seqfool")


def run_attack(model: Any, inputs: Inputs, options: AttackOptions) -> Run:
    examples = spool_texts(inputs, options)
    job = SearchJob.prepare(model, examples, options)
    job.check_single_text()
    folder = None if options["out"] is None else Path(options["out"])
    description = job.describe(fingerprinted=folder is not None)
    with job.opened(folder, description) as store:
        log.info("%s", basis_of(description))
        run = job.collect(
            examples,
            job.search,
            store,
            description,
            title="Attacking",
            progress=options["progress"],
            on_result=options["on_result"],
        )
        if folder:
            # Matplotlib is slow to import, and a run without a folder does not need it.
            from seqfool.jobs.figures import measure_figures
            from seqfool.runs.pages import write_folder_page

            if options["figures"]:
                measure_figures(folder, run, job.model, job.plan)
            write_folder_page(folder, run)
    if len(run) > 1:
        for warning in run.summary["warnings"]:
            log.warning("%s", warning)
    return run
