"""The `measure_detection` function."""

from typing import Any, Unpack

from seqfool.data.spool import Inputs
from seqfool.jobs.measure_detection import run_measure_detection
from seqfool.metrics.detection import DetectionFigures
from seqfool.options.commands import MeasureDetectionOptions
from seqfool.options.functions import with_options
from seqfool.options.shared import PathLike
from seqfool.runs.run import Run


@with_options
def measure_detection(
    model: Any, inputs: Inputs, attacks: Run | PathLike, **options: Unpack[MeasureDetectionOptions]
) -> DetectionFigures:
    """The ROC curve and AUROC of telling a run's successes from clean rows.

    Args:
        model: As for `detect`.
        inputs: Clean rows that the calibration never saw.
        attacks: A run, or its folder.

    Returns:
        The curve and its figures, as a dict.

    Example:
        >>> rows = ["the company said", "he said the company"]
        >>> run = seqfool.attack("ptb-lstm", rows, unit="char", non_word=True)
        >>> seqfool.measure_detection("ptb-lstm", rows, run)["auroc"]
        1.0
    """
    return run_measure_detection(model, inputs, attacks, options)
