"""Measuring the steps in embedding space for every row.

The `continuous` function.
"""

from collections.abc import Sequence
from typing import Any, Unpack

from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.data.spool import Inputs
from seqfool.options.commands import ContinuousOptions
from seqfool.options.config import with_options
from seqfool.options.declaring import picked
from seqfool.options.shared import SearchOptions
from seqfool.reporting.progress import Meter
from seqfool.runs.loading import load_for_rows, say_reading, spool_texts
from seqfool.runs.rows import guarded, run_rows
from seqfool.runs.store import DICTS, Store
from seqfool.search.attack import start_search
from seqfool.search.continuous import StepSizes, TokenStudy, step_sizes
from seqfool.search.plan import make_plan


def run_continuous(model: Any, inputs: Inputs, options: ContinuousOptions) -> list[StepSizes]:
    examples = spool_texts(inputs, options)
    loaded = load_for_rows(model, options, examples)
    gradients = loaded.gradients
    if gradients is None:
        raise InputError(f"{loaded.name} is a black box, with no embeddings. Use `seqfool attack`.")
    plan = make_plan(picked(SearchOptions, options), loaded)

    def measure(rows: Sequence[Example]) -> list[StepSizes]:
        (row,) = rows
        study = TokenStudy(gradients, start_search(loaded, row, plan).search)
        return [StepSizes(id=row.id, text=row.text, error=None) | step_sizes(study)]

    def failed(row: Example, error: str) -> StepSizes:
        return StepSizes(id=row.id, text=row.text, error=error)

    say_reading(loaded)
    store: Store[StepSizes] = Store(DICTS, examples.rows)
    work = guarded(measure, failed, strict=examples.is_single_text)
    run_rows(examples, work, store, Meter("Stepping", examples.rows, options["progress"]))
    return list(store)


@with_options
def continuous(model: Any, inputs: Inputs, **options: Unpack[ContinuousOptions]) -> list[StepSizes]:
    """The lengths of the least FGSM and DeepFool steps of one embedding that flip the answer.

    These are not attacks on text: no string has the stepped embedding.

    Args:
        model: A model with gradients: a name, a folder, or what `load` or `from_torch` gives.
        inputs: One text, the `Path` of a file, or rows: anything that `read` takes or gives.

    Returns:
        A dict for each row. A length is Euclidean, and None where the method found no flip.

    Example:
        >>> (steps,) = seqfool.continuous("ptb-lstm", "no it was n't", position=2)
        >>> steps["token"], steps["deepfool"] < steps["fgsm_sign"]
        ('was', True)
    """
    return run_continuous(model, inputs, options)
