"""The `continuous` function."""

from collections.abc import Sequence
from typing import Any, Unpack

from seqfool.attacks.continuous import TokenStudy
from seqfool.attacks.example import start_search
from seqfool.attacks.methods import resolve
from seqfool.attacks.step_sizes import StepSizes, step_sizes
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.model import Differentiable
from seqfool.data.spool import Inputs
from seqfool.options.commands import ContinuousOptions
from seqfool.options.declaring import picked
from seqfool.options.functions import with_options
from seqfool.options.shared import SearchOptions
from seqfool.reporting.progress import Meter
from seqfool.runs.execution import settings_from
from seqfool.runs.loading import load_defended, say_reading, spool_texts
from seqfool.runs.rows import guarded, run_rows
from seqfool.runs.store import DICTS, Store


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
    examples, loaded = spool_texts(inputs, options), load_defended(model, options)
    if not isinstance(loaded, Differentiable):
        raise InputError(f"{loaded.name} is a black box, with no embeddings. Use `seqfool attack`.")
    settings = resolve(settings_from(picked(SearchOptions, options), None), loaded)

    def measure(rows: Sequence[Example]) -> list[StepSizes]:
        (row,) = rows
        study = TokenStudy(loaded, start_search(loaded, row, settings))
        return [StepSizes(id=row.id, text=row.text, error=None) | step_sizes(study)]

    def failed(row: Example, error: str) -> StepSizes:
        return StepSizes(id=row.id, text=row.text, error=error)

    say_reading(loaded)
    store: Store[StepSizes] = Store(DICTS, examples.rows)
    work = guarded(measure, failed, strict=examples.is_single_text)
    run_rows(examples, work, store, Meter("Stepping", examples.rows, options["progress"]))
    return list(store)
