"""The `attack` function."""

from typing import Any, Unpack

from seqfool.data.spool import Inputs
from seqfool.jobs.attack import run_attack
from seqfool.options.commands import AttackOptions
from seqfool.options.functions import with_options
from seqfool.runs.run import Run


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
    return run_attack(model, inputs, options)
