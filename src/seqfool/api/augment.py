"""The `augment` function."""

from typing import Unpack

from seqfool.data.spool import Inputs
from seqfool.jobs.augment import Augmented, run_augment
from seqfool.options.augment import AugmentOptions
from seqfool.options.functions import with_options


@with_options
def augment(inputs: Inputs, **options: Unpack[AugmentOptions]) -> Augmented:
    """Write copies of the rows with people's typos. Other columns are kept, and spans moved along.

    Args:
        inputs: The `Path` of a file, or rows: anything that `read` takes or gives.

    Returns:
        A dict with the file `out`, and counts: the `rows` that were copied, those `left_out`, the
        copies `written`, and their `words` and `typos`.

    Example:
        >>> rows = [{"text": "really wonderful acting throughout", "label": 1}]
        >>> done = seqfool.augment(rows, out="typos.jsonl", copies=3, rate=0.5)
        >>> done["written"], done["typos"]
        (3, 6)
    """
    return run_augment(inputs, options)
