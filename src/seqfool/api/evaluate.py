"""The `evaluate` function."""

from typing import Any, Unpack

from seqfool.core.task import Evaluation
from seqfool.data.spool import Inputs, Spool
from seqfool.jobs.evaluate import evaluate_rows
from seqfool.options.commands import EvaluateOptions
from seqfool.options.functions import with_options
from seqfool.runs.loading import load_for_rows


@with_options
def evaluate(model: Any, inputs: Inputs, **options: Unpack[EvaluateOptions]) -> Evaluation:
    """Measure a model on clean text: accuracy, F1, perplexity or chrF, as fits its task.

    Args:
        model: A name, a folder, a function, or anything else that `load` takes or gives.
        inputs: The `Path` of a file, or rows: anything that `read` takes or gives.

    Returns:
        The scores, with the number of `rows` that they are of, and of rows left out as `errors`.
        A spell corrector also gets the shares of words `corrected` and `kept`.

    Example:
        >>> rows = [{"text": "good", "label": 1}, {"text": "fine", "label": 1}]
        >>> seqfool.evaluate(lambda text: int("good" in text), rows)["accuracy"]
        0.5
    """
    examples = Spool(inputs, options["limit"])
    return evaluate_rows(load_for_rows(model, options, examples), examples, options)
