"""The `serve` function.

The live page of `seqfool serve`.
"""

from importlib.util import find_spec
from typing import Any, Unpack

from seqfool.core.errors import InputError, the_extra
from seqfool.data.spool import Inputs
from seqfool.options.commands import ServeOptions
from seqfool.options.config import with_options


@with_options
def serve(model: Any = None, inputs: Inputs | None = None, **options: Unpack[ServeOptions]) -> None:
    """Open a page on this machine in which to try edits, and serve it until Ctrl-C.

    Args:
        model: A name, a folder, a function, or anything else that `load` takes or gives. Without
            one, the page offers the two bundled models.
        inputs: A text to start with, the `Path` of a file, or rows to choose from.

    Returns:
        Nothing.

    Example:
        >>> seqfool.serve("ptb-lstm", "no it was n't")  # doctest: +SKIP
    """
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise InputError(f"The page needs {the_extra('web')}.")
    from seqfool.web import serving

    serving.serve(model, inputs, options)
