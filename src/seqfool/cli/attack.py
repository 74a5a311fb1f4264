"""The `attack` command."""

import seqfool
from seqfool.cli.flags import AsJson, ModelName, Text
from seqfool.cli.inputs import text_or_rows
from seqfool.cli.output import ROWS_PRINTED, printer, require_a_usable_row, resumable, say_report
from seqfool.core.result import Result
from seqfool.options.commands import AttackOptions
from seqfool.options.files import FileOptions


def attack(
    model: ModelName,
    text: Text = None,
    *,
    options: AttackOptions,
    file: FileOptions,
    as_json: AsJson = False,
) -> None:
    """Find the smallest edit that changes the model's answer."""
    from seqfool.reporting.terminal import print_result, print_summary

    with printer(as_json, print_result) as show, resumable(options["out"]):

        def on_result(result: Result) -> None:
            # Without a folder, the terminal is the only place where the results go.
            if as_json or not options["out"] or result.id < ROWS_PRINTED:
                show(result)

        options["on_result"] = on_result
        run = seqfool.attack(model, text_or_rows(text, file), **options)
    if len(run) > 1 and not as_json:
        print_summary(run.summary)
    say_report(options["out"])
    require_a_usable_row(
        each.notes[-1] if each.status in ("untested", "skipped") else each.error for each in run
    )
