"""`report` shows saved runs, and compares them. Its command line is here."""

from pathlib import Path
from typing import Annotated

from seqfool.commands.console import Console, RunArguments, command
from seqfool.options.declaring import Option

Out = Annotated[
    Path, Option("A page (.html), Markdown (.md), LaTeX (.tex) or JUnit (.xml).", "FILE")
]


@command("out json")
def report_command(runs: RunArguments, *, out: Out, console: Console) -> None:
    """Write one report from saved runs, and test whether they differ by more than noise.

    Examples:
        seqfool report runs/old runs/new --out comparison.html
        seqfool report runs/audit --out junit.xml
    """
    from seqfool.commands.report.comparison import print_pair
    from seqfool.commands.report.job import write_report

    pairs = write_report(runs, out)
    record: dict[str, object] = {"report": str(out)}
    if not console.as_json:
        for pair in pairs:
            print_pair(pair)
    elif pairs:
        record["comparisons"] = [pair.comparison for pair in pairs]
    console.show(record)
