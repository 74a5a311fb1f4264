"""The `report` and `export` functions, which show saved runs in other forms.

The `compare` function.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from seqfool.commands.report.pages import write_report
from seqfool.core.errors import InputError
from seqfool.metrics.comparison import Comparison
from seqfool.options.shared import PathLike
from seqfool.reporting.spreadsheet import is_export_of, write_csv
from seqfool.runs.outputs import require_replaceable
from seqfool.runs.run import Run, compare_runs, run_from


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


def compare(before: Run | PathLike, after: Run | PathLike) -> Comparison:
    """Whether two audits, or two attacks, differ by more than noise on the rows that both have.

    Args:
        before: A run, or a folder that `audit` or `attack` wrote.
        after: Another, such as that of a new version of the model.

    Returns:
        A dict with a paired test of each of the `figures`, and the rows that got `worse`.

    Example:
        >>> rows = [f"prize number {n}" for n in range(8)]
        >>> _ = seqfool.audit(lambda text: "z" in text, rows, out="old", advice_share=0)
        >>> _ = seqfool.audit(lambda text: len(text) > 5, rows, out="new", advice_share=0)
        >>> seqfool.compare("old", "new")["figures"]["typos"]["significant"]
        True
    """
    comparison = compare_runs(run_from(before), run_from(after))
    if not comparison["rows"]:
        raise InputError("The two runs have no text in common. Run both on the same rows.")
    return comparison
