"""The `audit`, `quality` and `transfer` commands."""

from collections.abc import Sequence
from typing import Annotated

import typer

import seqfool
from seqfool.cli.commands import RunFolder, RunFolders
from seqfool.cli.flags import AsJson, ModelName
from seqfool.cli.inputs import rows_of
from seqfool.cli.output import fail, printer, require_a_usable_row, resumable, say, say_report
from seqfool.options.commands import AuditOptions, QualityOptions, TransferOptions
from seqfool.options.files import FileOptions


def audit(
    model: ModelName, *, options: AuditOptions, file: FileOptions, as_json: AsJson = False
) -> None:
    """Find whether typos break a model, where it is weak, and which defence helps."""
    from seqfool.jobs.audit import run_audit
    from seqfool.reporting.audit import gate_text
    from seqfool.reporting.printouts import print_audit

    with printer(as_json, print_audit) as show, resumable(options["out"]):
        record = run_audit(model, rows_of(file), options, file)
        show(record)
    say_report(options["out"])
    if not options["out"]:
        say("Add --out DIR for a report with the examples.")
    if record["verdict"] == "undecided":
        say(gate_text(record) or "")
        raise typer.Exit(1)
    if record["failure"]:
        fail(f"{record['failure']}, and --fail-under is {options['fail_under']}")
    if record["untested"] == record["rows"] and not record["passed"]:
        fail("no row could be tested")


def quality(run: RunFolder, *, options: QualityOptions, as_json: AsJson = False) -> None:
    """Judge whether a run's successes still read well and mean the same."""
    from seqfool.reporting.printouts import print_quality

    with printer(as_json, print_quality) as show:
        record = seqfool.quality(run, **options)
        show(record)
    say_report(run)
    if not record["successes"]:
        fail("the run holds no success to judge")
    require_a_usable_row(row["error"] for row in record["results"])


def transfer(
    runs: RunFolders,
    *,
    to: Annotated[
        list[str], typer.Option(help="The models to replay them on.", metavar="MODEL...")
    ],
    options: TransferOptions,
    as_json: AsJson = False,
) -> None:
    """Replay saved successes on other models, or on a new version of the same one."""
    from seqfool.reporting.printouts import print_transfer

    with printer(as_json, print_transfer) as show, resumable(options["out"]):
        cells = seqfool.transfer(runs, to, **options)
        for record in cells if as_json else [cells]:
            show(record)
    say_report(options["out"])
    for cell in cells:
        if cell["failure"]:
            fail(f"{cell['failure']}, and --fail-under is {options['fail_under']}")
    if not any(cell["rows"] for cell in cells):
        fail("no row could be counted")


def with_each_receiver_flagged(arguments: Sequence[str]) -> list[str]:
    """`--to A B` as `--to A --to B`, since the parser's options take one value each."""
    spelt_out: list[str] = []
    for argument in arguments:
        follows_one = spelt_out[-2:-1] == ["--to"] or "".join(spelt_out[-1:]).startswith("--to=")
        if arguments[0] == "transfer" and follows_one and not argument.startswith("-"):
            spelt_out.append("--to")
        spelt_out.append(argument)
    return spelt_out
