"""The `report` and `export` functions, which show saved runs in other forms."""

import os
from collections.abc import Sequence
from pathlib import Path

from seqfool.core.errors import InputError
from seqfool.options.shared import PathLike
from seqfool.reporting.spreadsheet import is_export_of, write_csv
from seqfool.runs.outputs import require_replaceable
from seqfool.runs.pages import write_report
from seqfool.runs.run import Run, run_from


def report(runs: PathLike | Sequence[PathLike], out: PathLike) -> Path:
    """Write one report from run folders. With several, it starts by comparing them.

    Args:
        runs: One or more folders that `attack` or `audit` wrote.
        out: An offline page (.html), Markdown (.md) or a LaTeX table (.tex). If the file exists,
            it must be an earlier report of the same runs.

    Returns:
        The path of the report.

    Example:
        >>> _ = seqfool.attack("ptb-lstm", "no it was n't", out="run", figures=False)
        >>> seqfool.report("run", "run.html").exists()
        True
    """
    folders = [Path(each) for each in ([runs] if isinstance(runs, str | os.PathLike) else runs)]
    write_report(folders, Path(out))
    return Path(out)


def export(run: Run | PathLike, out: PathLike) -> Path:
    """Write a run's results as CSV that a spreadsheet opens safely.

    Args:
        run: A run, or its folder.
        out: The file. If it exists, it must be an earlier export of the same run.

    Returns:
        The path of the file.

    Example:
        >>> seqfool.export(seqfool.attack("ptb-lstm", "no it was n't"), "results.csv").name
        'results.csv'
    """
    path, results = Path(out), run_from(run)
    if path.suffix.lower() != ".csv":
        raise InputError(f"The export is a CSV file. Give a name that ends in .csv, not {path}.")
    require_replaceable(path, "an export of this run", lambda file: is_export_of(file, results))
    write_csv(path, results)
    return path
