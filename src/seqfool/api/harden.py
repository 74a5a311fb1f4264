"""The `harden` function."""

from typing import Any, Unpack

from seqfool.data.spool import Inputs
from seqfool.jobs.harden import run_harden
from seqfool.metrics.hardening import Hardening
from seqfool.options.commands import HardenOptions
from seqfool.options.functions import with_options


@with_options
def harden(model: Any, inputs: Inputs, **options: Unpack[HardenOptions]) -> Hardening:
    """Fine-tune a copy of `model` against edits, and audit it before and after.

    The audits use rows of `held_out`, or else rows of `inputs` that training never sees.

    Args:
        model: A model with weights: a name, a folder, or what `load` or `from_torch` gives.
        inputs: The `Path` of a file, or rows: anything that `read` takes or gives.

    Returns:
        A dict with the folder `out`, the audits `before` and `after`, and their `comparison`.

    Example:
        >>> rows = ["the company said", "he said the company"]
        >>> seqfool.harden("ptb-lstm", rows, out="hardened", steps=1, audit_rows=0)["steps"]
        1
    """
    return run_harden(model, inputs, options)
