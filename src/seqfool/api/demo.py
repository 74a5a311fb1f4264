"""The `demo` function."""

import os
from pathlib import Path
from typing import Unpack

from seqfool.jobs.demo import run_demo
from seqfool.options.commands import DemoOptions
from seqfool.options.functions import with_options


@with_options
def demo(out: str | os.PathLike[str] = "seqfool-demo", **options: Unpack[DemoOptions]) -> Path:
    """Run both classic experiments on the bundled models, offline, and write a report.

    Args:
        out: The folder for the report and its figures.

    Returns:
        The path of the report.

    Example:
        >>> seqfool.demo("demo").name  # doctest: +SKIP
        'report.html'
    """
    return run_demo(out, options)
