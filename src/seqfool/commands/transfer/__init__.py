"""`transfer` replays adversarial examples on other models. Its options and command are here."""

from typing import Annotated

import seqfool
from seqfool.commands.console import Console, RunArguments, command
from seqfool.options import editing, shared
from seqfool.options.declaring import Fraction, Option
from seqfool.options.editing import EDITS
from seqfool.options.judging import JudgeUrl
from seqfool.options.rewrites import OwnParaphrases, ParaphraserUrl
from seqfool.options.sampling import Samples
from seqfool.options.shared import INPUT, PathLike

Models = Annotated[list[str], Option("The models to replay them on.", "MODEL...")]
"""An edit counts only if the model gets its clean text right. The run's goal, prefix, template,
choices and corpus carry over, unless you give others. A model of another task gets its default
goal, and no labels. The control is five draws a row of as many random edits, which ignore the
limits on similarity and perplexity.
"""


class TransferOptions(shared.CommandOptions, shared.ModelOptions, total=False):
    out: Annotated[PathLike | None, shared.saves("the matrix and its heat map")]
    fail_under: Annotated[
        Fraction | None, Option("Fail unless each model withstands this fraction.", "RATE")
    ]
    """The fraction is of the rows that are right both clean and edited, and rows in error count
    against it. A pass is about these edits alone, so audit a new version too. A model that samples
    cannot pass, since a test can miss a break.
    """
    prefix: Annotated[
        str | None, Option("A prefix in place of each run's own.", "TEXT", section=INPUT)
    ]
    label_map: shared.LabelMap
    synonyms: Annotated[
        editing.Thesaurus | None,
        Option("A run's own table, for the random control.", section=EDITS),
    ]
    paraphrases: OwnParaphrases
    paraphraser_url: ParaphraserUrl
    goal: shared.OwnGoal
    reply_judge_url: JudgeUrl
    samples: Samples
    seed: shared.Seed


@command("to out fail_under defence label_map json")
def transfer_command(
    runs: RunArguments, *, to: Models, options: TransferOptions, console: Console
) -> None:
    """Replay saved successes on other models, or on a new version of the same one.

    Examples:
        seqfool transfer runs/spelling --to my-model other-model --out runs/matrix
    """
    from seqfool.commands.transfer.report import transfer_tables
    from seqfool.reporting.terminal import print_table

    with console.resumable():
        cells = seqfool.transfer(runs, to, **options)
    if console.as_json:
        for cell in cells:
            console.show(cell)
    else:
        for table in transfer_tables(cells):
            print_table(table)
    console.say_report()
    for cell in cells:
        if cell["failure"]:
            console.fail(f"{cell['failure']}, and --fail-under is {options['fail_under']}")
    if not any(cell["rows"] for cell in cells):
        console.fail("no row could be counted")
