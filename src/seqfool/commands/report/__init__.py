"""`report` and `export` show saved runs in other forms. Their command lines are here."""

from pathlib import Path
from typing import Annotated

import seqfool
from seqfool.commands.console import Console, RunFolder, RunFolders, command
from seqfool.options.declaring import Option


@command("out json")
def report_command(
    runs: RunFolders,
    *,
    out: Annotated[Path, Option("A page (.html), Markdown (.md) or LaTeX (.tex).", metavar="FILE")],
    console: Console,
) -> None:
    """Write one report from saved runs, and test whether they differ by more than noise.

    Examples:
        seqfool report runs/old runs/new --out comparison.html
    """
    from seqfool.commands.report.pages import write_report
    from seqfool.reporting.printouts import print_pair

    pairs = write_report(runs, out)
    record: dict[str, object] = {"report": str(out)}
    for pair in () if console.as_json else pairs:
        print_pair(pair)
    if console.as_json and pairs:
        record["comparisons"] = [pair.comparison for pair in pairs]
    console.show(record)


@command("out json")
def export_command(
    run: RunFolder,
    *,
    out: Annotated[Path, Option("The file to write.", metavar="FILE.csv")],
    console: Console,
) -> None:
    """Write a saved run's results as CSV.

    Examples:
        seqfool export runs/spelling --out results.csv
    """
    console.show({"export": str(seqfool.export(run, out))})
