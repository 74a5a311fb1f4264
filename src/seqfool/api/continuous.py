"""The `continuous` function."""

from typing import Any, Unpack

from seqfool.data.spool import Inputs
from seqfool.jobs.continuous import run_continuous
from seqfool.options.commands import ContinuousOptions
from seqfool.options.functions import with_options
from seqfool.search.step_sizes import StepSizes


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
