"""The `predict` function."""

from typing import Any, Unpack

from seqfool.core.result import Prediction
from seqfool.data.spool import Inputs
from seqfool.jobs.predict import store_predictions
from seqfool.options.commands import PredictOptions
from seqfool.options.functions import with_options


@with_options
def predict(model: Any, inputs: Inputs, **options: Unpack[PredictOptions]) -> list[Prediction]:
    """The model's answer to each text, with its likeliest answers where it gives them.

    Args:
        model: A name, a folder, a function, or anything else that `load` takes or gives.
        inputs: One text, the `Path` of a file, or rows: anything that `read` takes or gives.

    Returns:
        A prediction for each row. One that the model could not answer has an `error`.

    Example:
        >>> seqfool.predict("spell-lstm", "a wonderfull film")[0].output
        'a wonderful film'
    """
    return list(store_predictions(model, inputs, options))
