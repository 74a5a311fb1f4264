"""The `quality` function."""

from typing import Unpack

from seqfool.jobs.quality import run_quality
from seqfool.metrics.quality import (
    Quality,
)
from seqfool.options.commands import QualityOptions
from seqfool.options.functions import with_options
from seqfool.options.shared import PathLike
from seqfool.runs.run import Run


@with_options
def quality(run: Run | PathLike, **options: Unpack[QualityOptions]) -> Quality:
    """Judge whether a run's successes still read well and mean the same.

    Give "none" as `judge` or `encoder` to leave out perplexity or similarity.

    Args:
        run: A run, or its folder. A folder gains quality.json, and its report shows the figures.

    Returns:
        A dict with the measures of each success in `results`, and of all of them in `mean`.

    Example:
        >>> run = seqfool.attack("spell-lstm", "a wonderful film")
        >>> seqfool.quality(run, judge="ptb-lstm", encoder="none")["mean"]["plain_typo"]
        1.0
    """
    return run_quality(run, options)
