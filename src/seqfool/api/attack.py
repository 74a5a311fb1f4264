"""The `attack` function."""

import logging
from pathlib import Path
from typing import Any, Unpack

from seqfool.attacks.example import check_example
from seqfool.core.description import basis_of
from seqfool.data.spool import Inputs
from seqfool.options.commands import AttackOptions
from seqfool.options.functions import with_options
from seqfool.runs.execution import prepare_attack
from seqfool.runs.loading import spool_texts
from seqfool.runs.run import Run

log = logging.getLogger("seqfool")


@with_options
def attack(model: Any, inputs: Inputs, **options: Unpack[AttackOptions]) -> Run:
    """Find the smallest edit that breaks `model`, for one text or for many.

    Args:
        model: A name, a folder, a function, or anything else that `load` takes or gives.
        inputs: One text, the `Path` of a file, or rows: anything that `read` takes or gives.

    Returns:
        A result for each row, in their order.

    Example:
        >>> (result,) = seqfool.attack("ptb-lstm", "no it was n't", max_edits=1)
        >>> result.status, result.distance
        ('success', 1)
    """
    examples = spool_texts(inputs, options)
    job = prepare_attack(model, examples, options)
    if examples.is_single_text:
        # Its errors are the caller's, and should come before a folder is made for it.
        check_example(job.model, next(iter(examples)), job.settings)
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
            from seqfool.runs import figures, pages  # Matplotlib is slow to import.

            if options["figures"]:
                figures.measure_figures(folder, run, job.model, job.settings)
            pages.write_folder_page(folder, run)
    if len(run) > 1:
        for warning in run.summary["warnings"]:
            log.warning("%s", warning)
    return run
