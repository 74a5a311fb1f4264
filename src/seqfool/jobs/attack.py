"""Attacking every row, and writing the report."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

from seqfool.core.description import basis_of
from seqfool.data.spool import Inputs
from seqfool.options.commands import AttackOptions
from seqfool.runs.loading import spool_texts, unsettled_doubt
from seqfool.runs.run import Run
from seqfool.runs.search_job import SearchJob
from seqfool.search.attack import GUESSED_READING, attack_row, is_a_proof

log = logging.getLogger("seqfool")


def run_attack(model: Any, inputs: Inputs, options: AttackOptions) -> Run:
    examples = spool_texts(inputs, options)
    job = SearchJob.prepare(model, examples, options)
    job.check_single_text()
    doubt = unsettled_doubt(job.model, examples, options["prefix"])
    job = job.with_attack(partial(attack_row, trusts_the_reading=not doubt))
    folder = None if options["out"] is None else Path(options["out"])
    description = job.describe(fingerprinted=folder is not None)
    with job.opened(folder, description, options["same_model"]) as store:
        # The reading may be stated now, or in doubt, where it was not when a row was stored.
        store.to_retry |= {
            each.id
            for each in store
            if (is_a_proof(each) if doubt else GUESSED_READING in each.notes)
        }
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
