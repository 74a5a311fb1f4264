"""`attack` finds the smallest edit that breaks a model. Its options and command line are here."""

from typing import Annotated

import seqfool
from seqfool.commands.console import Console, ModelName, Text, command, text_or_rows
from seqfool.options import shared
from seqfool.options.declaring import Option
from seqfool.options.shared import FileOptions, PathLike


class AttackOptions(
    shared.TextJobOptions, shared.SearchOptions, shared.ComputeOptions, total=False
):
    out: Annotated[PathLike | None, shared.saves("the run and its report")]
    """The folder gets `run.json`, `results.jsonl`, `summary.json` and `report.html`. Each row is
    saved as it is ready. The folder is refused if the model, the input or a setting has changed;
    the options of Compute may change.
    """
    same_model: shared.SameModel
    figures: Annotated[bool, Option("Draw the report's figures.", default=True)]
    on_result: shared.OnResult


@command("input limit out method effort max_edits unit alphabet synonyms target protect json")
def attack_command(
    model: ModelName, text: Text, options: AttackOptions, file: FileOptions, console: Console
) -> None:
    """Find the smallest edit that changes the model's answer.

    Examples:
        seqfool attack ptb-lstm "no it was n't"
        seqfool attack spell-lstm --input reviews.csv --limit 3 --out runs/spelling
    """
    from seqfool.reporting.terminal import print_facts, print_result
    from seqfool.reporting.wording import summary_rows

    options["on_result"] = console.row_printer(print_result)
    with console.resumable():
        run = seqfool.attack(model, text_or_rows(text, file), **options)
    if len(run) > 1 and not console.as_json:
        print_facts(summary_rows(run.summary))
    console.say_report()
    console.require_a_usable_row(
        each.notes[-1] if each.status in ("untested", "skipped") else each.error for each in run
    )
