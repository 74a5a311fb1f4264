"""The `attack` function takes every row through a search, and writes the report."""

import logging
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from seqfool.commands.attack import AttackOptions
from seqfool.commands.attack.alphabet import job_with_default_alphabet, with_what_it_covers
from seqfool.commands.attack.figures import measure_figures
from seqfool.commands.attack.report import FILES, write_attack_page
from seqfool.core.errors import SamplingError
from seqfool.core.example import Example
from seqfool.core.model import Model
from seqfool.core.result import Result, describe_verdict
from seqfool.data.spool import Inputs
from seqfool.edits.rewording import require_paraphrase
from seqfool.options.config import with_options
from seqfool.reporting.progress import warn
from seqfool.runs.job import warn_of_sampling
from seqfool.runs.loading import spool_texts, unconfirmed_output_type
from seqfool.runs.run import Run
from seqfool.runs.search_job import SearchJob
from seqfool.search.attack import attack_row
from seqfool.search.plan import Plan
from seqfool.search.pool import Calls

log = logging.getLogger("seqfool")


@with_options
def attack(model: Any, inputs: Inputs, **options: Unpack[AttackOptions]) -> Run:
    """Find the smallest edit that breaks `model`, for one text or for many.

    Args:
        model: A name, a folder, a function, or anything else that `load` takes or gives.
        inputs: One text, the `Path` of a file, or rows: anything that `read` takes or gives.

    Returns:
        A `seqfool.Run`, which has a `seqfool.Result` for each row, and their `summary`.

    Example:
        >>> (result,) = seqfool.attack("ptb-lstm", "no it was n't", max_edits=1)
        >>> result.status, result.distance
        ('success', 1)
    """
    require_paraphrase(options, options["edits"])
    examples = spool_texts(inputs, options)
    folder = None if options["out"] is None else Path(options["out"])
    job = job_with_default_alphabet(SearchJob.prepare(model, examples, options), folder)
    job.check_single_text()
    is_guessed = bool(unconfirmed_output_type(job.model, examples, options["prefix"]))
    job = job.with_attack(partial(_attack_row, trusts_the_output_type=not is_guessed))
    try:
        run = _run(job.sampled_as(folder), folder, options, is_guessed)
    except SamplingError:
        job = job.sampled()
        warn_of_sampling(job.model, job.plan.samples)
        run = _run(job, folder, options, is_guessed)
    if len(run) > 1:
        warn(*run.summary["warnings"])
    return run


def _run(job: SearchJob, folder: Path | None, options: AttackOptions, is_guessed: bool) -> Run:
    description = job.describe(fingerprinted=folder is not None)
    with job.opened(
        folder, description, options["same_model"], files=FILES, is_guessed=is_guessed
    ) as store:
        log.info("%s", describe_verdict(description))
        run = job.collect(
            job.examples,
            store,
            description,
            title="Attacking",
            progress=options["progress"],
            on_result=options["on_result"],
        )
        if folder:
            if options["figures"]:
                measure_figures(folder, run, job.model, job.plan)
            write_attack_page(folder, run)
    return run


def _attack_row(model: Model, example: Example, plan: Plan, **keywords: Any) -> Calls[Result]:
    return with_what_it_covers((yield from attack_row(model, example, plan, **keywords)), plan)
