"""`report` shows saved runs, and compares them. Its command line is here."""

from pathlib import Path
from typing import Annotated

from seqfool.commands.console import Console, RunFolders, command
from seqfool.options.declaring import Option

Out = Annotated[Path, Option("A page (.html), Markdown (.md) or LaTeX (.tex).", "FILE")]


@command("out json")
def report_command(runs: RunFolders, *, out: Out, console: Console) -> None:
    """Write one report from saved runs, and test whether they differ by more than noise.

    Examples:
        seqfool report runs/old runs/new --out comparison.html
    """
    from seqfool.commands.report.comparison import print_pair
    from seqfool.commands.report.job import write_report

    pairs = write_report(runs, out)
    record: dict[str, object] = {"report": str(out)}
    for pair in () if console.as_json else pairs:
        print_pair(pair)
    if console.as_json and pairs:
        record["comparisons"] = [pair.comparison for pair in pairs]
    console.show(record)
