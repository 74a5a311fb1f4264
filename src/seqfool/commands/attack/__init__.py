"""`attack` finds the smallest edit that breaks a model. Its options and command line are here."""

from typing import Annotated

import seqfool
from seqfool.commands.console import (
    Console,
    ModelName,
    Text,
    command,
    require_a_usable_row,
    resumable,
    say_report,
    text_or_rows,
)
from seqfool.core.result import Result
from seqfool.options.declaring import Option
from seqfool.options.shared import (
    CommandOptions,
    ComputeOptions,
    FileOptions,
    ModelOptions,
    OnResult,
    PathLike,
    SameModel,
    SearchOptions,
    TextOptions,
)


class AttackOptions(
    CommandOptions, ModelOptions, TextOptions, SearchOptions, ComputeOptions, total=False
):
    out: Annotated[
        PathLike | None, Option("Save the run and its report here. Repeat to resume.", None, "DIR")
    ]
    same_model: SameModel
    figures: Annotated[bool, Option("Draw the report's figures. Default: yes.", default=True)]
    on_result: OnResult


@command("input limit out method effort max_edits unit alphabet synonyms target protect json")
def attack_command(
    model: ModelName,
    text: Text = None,
    *,
    options: AttackOptions,
    file: FileOptions,
    console: Console,
) -> None:
    """Find the smallest edit that changes the model's answer.

    Examples:
        seqfool attack ptb-lstm "no it was n't"
        seqfool attack spell-lstm --input reviews.csv --limit 3 --out runs/spelling
    """
    from seqfool.reporting.terminal import print_facts, print_result
    from seqfool.reporting.wording import summary_rows

    def on_result(result: Result) -> None:
        if console.shows_row(result.id, options["out"]):
            console.show(result, print_result)

    options["on_result"] = on_result
    with resumable(options["out"]):
        run = seqfool.attack(model, text_or_rows(text, file), **options)
    if len(run) > 1 and not console.as_json:
        print_facts(summary_rows(run.summary))
    say_report(options["out"])
    require_a_usable_row(
        each.notes[-1] if each.status in ("untested", "skipped") else each.error for each in run
    )
