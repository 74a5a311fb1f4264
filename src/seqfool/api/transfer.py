"""The `transfer` function."""

from collections.abc import Sequence
from typing import Any, Unpack

from seqfool.jobs.transfer import run_transfer
from seqfool.metrics.transfer import TransferCell
from seqfool.options.commands import TransferOptions
from seqfool.options.functions import with_options
from seqfool.options.shared import PathLike
from seqfool.runs.run import Run


@with_options
def transfer(
    runs: Run | PathLike | Sequence[Run | PathLike], to: Any, **options: Unpack[TransferOptions]
) -> list[TransferCell]:
    """Replay saved successes on other models, or on a new version of one, beside random edits.

    Args:
        runs: One or more runs, or their folders.
        to: A model, or a list of them.

    Returns:
        A dict for each run and model. With `fail_under`, `passed` says whether the model
        withstood that share of the rows.

    Example:
        >>> run = seqfool.attack(lambda text: "good" in text.split(), "a good film")
        >>> seqfool.transfer(run, lambda text: "film" in text)[0]["transfer_rate"]
        0.0
    """
    return run_transfer(runs, to, options)
