"""`quality` judges a run's adversarial examples. Its options and command line are here."""

import seqfool
from seqfool.commands.console import (
    Console,
    RunFolder,
    command,
    fail,
    require_a_usable_row,
    say_report,
)
from seqfool.options.shared import AnyJudge, CommandOptions, Encoder, LanguageOptions


class QualityOptions(CommandOptions, LanguageOptions, total=False):
    judge: AnyJudge
    encoder: Encoder


@command("judge encoder json")
def quality_command(run: RunFolder, *, options: QualityOptions, console: Console) -> None:
    """Judge whether a run's successes still read well and mean the same.

    Examples:
        seqfool quality runs/spelling
    """
    from seqfool.reporting.printouts import print_quality

    record = seqfool.quality(run, **options)
    console.show(record, print_quality)
    say_report(run)
    if not record["successes"]:
        fail("the run holds no success to judge")
    require_a_usable_row(row["error"] for row in record["results"])
