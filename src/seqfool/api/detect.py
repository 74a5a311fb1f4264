"""The `detect` function."""

from typing import Any, Unpack

from seqfool.core.detection import Detection
from seqfool.data.spool import Inputs
from seqfool.jobs.detect import store_detections
from seqfool.options.commands import DetectOptions
from seqfool.options.functions import with_options


@with_options
def detect(model: Any, inputs: Inputs, **options: Unpack[DetectOptions]) -> list[Detection]:
    """Flag text that looks tampered with, and point at the suspect word.

    The threshold is set on the rows of `clean`, and saved in the file `calibration`. Without
    `clean`, it is read from there. A language model judges the text itself, and any other model
    has a `judge` do it.

    Args:
        model: A name, a folder, a function, or anything else that `load` takes or gives.
        inputs: One text, the `Path` of a file, or rows: anything that `read` takes or gives.

    Returns:
        A dict for each row, with the model's `output`, whether the text is `flagged`, and its
        most suspect `span`.

    Example:
        >>> clean = ["the company said", "he said the company"]
        >>> (found,) = seqfool.detect("ptb-lstm", "the compnay said", clean=clean)
        >>> found["flagged"], found["span"]["text"]
        (True, 'compnay')
    """
    return list(store_detections(model, inputs, options))
