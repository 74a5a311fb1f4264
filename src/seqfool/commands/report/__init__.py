"""`report` shows saved runs, and compares them. Its command line is here."""

from pathlib import Path
from typing import Annotated

from seqfool.commands.console import Console, RunArguments, command
from seqfool.options.declaring import Option

Out = Annotated[
    Path, Option("A page (.html), Markdown (.md), LaTeX (.tex) or JUnit (.xml).", "FILE")
]
"""The page works offline, and has up to 10,000 rows. Markdown suits a pull request or a model card.
LaTeX is the main table, and needs `booktabs`. JUnit has a test case for each row and line. With
several runs, each is compared with the first, and `--json` lists those records as `comparisons`. A
file that exists must be a report of the same runs.
"""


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
