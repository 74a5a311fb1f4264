"""`transfer` replays adversarial examples on other models. Its options and command are here."""

from collections.abc import Mapping
from typing import Annotated, Any

import seqfool
from seqfool.commands.console import Console, RunFolders, command, fail, resumable, say_report
from seqfool.options.declaring import Fraction, Option
from seqfool.options.shared import (
    EDITS,
    INPUT,
    CommandOptions,
    ModelOptions,
    OwnGoal,
    PathLike,
    Seed,
    Thesaurus,
)


class TransferOptions(CommandOptions, ModelOptions, total=False):
    out: Annotated[
        PathLike | None,
        Option("Save the matrix and its heat map here. Repeat to resume.", None, "DIR"),
    ]
    fail_under: Annotated[
        Fraction | None, Option("Fail unless each model withstands this fraction.", None, "RATE")
    ]
    prefix: Annotated[str | None, Option("In place of each run's own prefix.", INPUT, "TEXT")]
    label_map: Annotated[
        str | Mapping[Any, Any] | None,
        Option("Rename the runs' labels, as in 0=NEGATIVE,1=POSITIVE.", INPUT, "MAP"),
    ]
    synonyms: Annotated[
        Thesaurus | None,
        Option("The table of a run that had its own, for the random control.", EDITS, "FILE"),
    ]
    goal: OwnGoal
    seed: Seed


@command("to out fail_under defence label_map json")
def transfer_command(
    runs: RunFolders,
    *,
    to: Annotated[list[str], Option("The models to replay them on.", metavar="MODEL...")],
    options: TransferOptions,
    console: Console,
) -> None:
    """Replay saved successes on other models, or on a new version of the same one.

    Examples:
        seqfool transfer runs/spelling --to my-model other-model --out runs/matrix
    """
    from seqfool.commands.transfer.report import print_transfer

    with resumable(options["out"]):
        cells = seqfool.transfer(runs, to, **options)
    for record in cells if console.as_json else [cells]:
        console.show(record, print_transfer)
    say_report(options["out"])
    for cell in cells:
        if cell["failure"]:
            fail(f"{cell['failure']}, and --fail-under is {options['fail_under']}")
    if not any(cell["rows"] for cell in cells):
        fail("no row could be counted")
