"""The `train` function."""

import os
from collections.abc import Iterable
from typing import Any, Unpack

from seqfool.jobs.train import Training, run_train
from seqfool.options.commands import TrainOptions
from seqfool.options.functions import with_options


@with_options
def train(
    kind: str,
    data: str | os.PathLike[str] | Iterable[Any] | None = None,
    **options: Unpack[TrainOptions],
) -> Training:
    """Train a language model, a spell corrector or a classifier into the folder `out`.

    Args:
        kind: "lm", "corrector" or "classifier".
        data: For a classifier, anything that `read` takes. For the others, a text file, a folder
            of them, or a list of either. Without it, "lm" downloads the Penn Treebank.

    Returns:
        A dict with the folder `out`, the `steps` taken, and the scores on `validation` rows.

    Example:
        >>> rows = [{"text": "good", "label": "up"}, {"text": "bad", "label": "down"}] * 10
        >>> seqfool.train("classifier", rows, out="model", steps=20)["validation"]
        {'accuracy': 1.0}
    """
    return run_train(kind, data, options)
