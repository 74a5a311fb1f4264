"""The `audit`, `quality` and `transfer` commands."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import seqfool
from seqfool.cli.catalogue import option
from seqfool.cli.options import (
    CLUSTER,
    LABELS,
    ROWS,
    ModelName,
    gathered,
    parse_label_map,
    take_inputs,
    takes,
)
from seqfool.cli.output import printer, printouts, resumable, say


@takes(f"seed defence {ROWS} {LABELS} reference_column device {CLUSTER}")
def audit(
    model: ModelName,
    out: Annotated[
        Path | None, option("Save the audit and its report here. Repeat to resume.", None, "DIR")
    ] = None,
    minutes: Annotated[
        float | None, option("A time budget: rows are taken at random until it is up.", None, "M")
    ] = None,
    fail_under: Annotated[
        float | None,
        option("Exit with 1 if accuracy under one typo is below this fraction.", None, "RATE"),
    ] = None,
    **shared: Any,
) -> None:
    """Measure how accuracy falls under typos and other small edits. Needs no tuning."""
    given = gathered(locals())
    with printer(given.pop("as_json"), printouts().print_audit) as show, resumable(out):
        record = seqfool.audit(inputs=take_inputs(given), progress=True, **given)
        show(record)
    say(
        f"Report: {out / 'report.html'}" if out else "Add --out DIR for a report with the examples."
    )
    if record["passed"] is False:
        _fail(f"accuracy under one typo is {record['accuracy']['typos']['1']:.3f}", fail_under)


@takes("judge encoder device")
def quality(
    run: Annotated[Path, typer.Argument(metavar="RUN_DIR", help="A folder that attack wrote.")],
    **shared: Any,
) -> None:
    """Judge whether a run's successes still read well and mean the same."""
    with printer(shared.pop("as_json"), printouts().print_quality) as show:
        show(seqfool.quality(run, progress=True, **shared))
    say(f"Report: {run / 'report.html'}")


@takes("seed defence label_map device")
def transfer(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN_DIR...", help="Folders that attack wrote.")
    ],
    to: Annotated[list[str], option("The models to replay them on.", None, "MODEL...")],
    out: Annotated[
        Path | None, option("Save the matrix and its heat map here.", None, "DIR")
    ] = None,
    fail_under: Annotated[
        float | None,
        option("Exit with 1 if a model withstands less than this fraction.", None, "RATE"),
    ] = None,
    prefix: Annotated[
        str | None, option("In place of each run's own prefix.", "Input", "TEXT")
    ] = None,
    **shared: Any,
) -> None:
    """Replay saved successes on other models, or on a new version of the same one."""
    given = gathered(locals())
    given["label_map"], as_json = parse_label_map(given["label_map"]), given.pop("as_json")
    with printer(as_json, printouts().print_transfer) as show:
        cells = seqfool.transfer(progress=True, **given)
        for record in cells if as_json else [cells]:
            show(record)
    if out:
        say(f"Report: {out / 'report.html'}")
    for cell in cells:
        if cell["passed"] is False:
            share = f"{cell['accuracy']:.3f}" if cell["rows"] else "no counted row"
            _fail(f"{cell['model']} withstands {share} of {cell['run']}", fail_under)


def _fail(figure: str, gate: float | None) -> None:
    say(f"Failed: {figure}, and --fail-under is {gate}.")
    raise typer.Exit(1)


def with_each_receiver_flagged(arguments: Sequence[str]) -> list[str]:
    """`--to A B` as `--to A --to B`, since the parser's options take one value each."""
    spelt_out: list[str] = []
    for argument in arguments:
        follows_one = spelt_out[-2:-1] == ["--to"] or "".join(spelt_out[-1:]).startswith("--to=")
        if arguments[0] == "transfer" and follows_one and not argument.startswith("-"):
            spelt_out.append("--to")
        spelt_out.append(argument)
    return spelt_out
