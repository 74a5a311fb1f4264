"""The `attack` command."""

from pathlib import Path
from typing import Annotated

import seqfool
from seqfool.cli import options as shared
from seqfool.cli.options import option, take_inputs
from seqfool.cli.output import printer, say
from seqfool.core.result import Result

ROWS_PRINTED = 20


def attack(
    model: shared.ModelName,
    text: shared.Text = None,
    out: Annotated[
        Path | None, option("Save the run and its report here. Repeat to resume.", None, "DIR")
    ] = None,
    figures: Annotated[
        bool, option("Study the first results for the report's figures. Default: yes.")
    ] = True,
    seed: shared.Seed = 0,
    as_json: shared.Json = False,
    method: Annotated[
        str | None,
        option(
            "guided (the default), fgsm, fgsm-sign, deepfool, "
            "deepfool-top5, hotflip, charmer, random or exhaustive.",
            "Search",
            "M",
        ),
    ] = None,
    effort: Annotated[
        str | None, option("For guided: low, medium (the default), high or max.", "Search", "LEVEL")
    ] = None,
    max_edits: Annotated[
        int | None, option("Default: 10 characters or 3 words; 1 for exhaustive.", "Search", "K")
    ] = None,
    max_queries: Annotated[
        int | None,
        option(
            "Strings scored a row. Default: 1000; no cap for guided, charmer and exhaustive.",
            "Search",
            "N",
        ),
    ] = None,
    epsilon: Annotated[
        float | None, option("A fixed step for fgsm, fgsm-sign and deepfool-top5.", "Search", "E")
    ] = None,
    target: shared.Target = None,
    remove: Annotated[
        str | None, option("A word that must leave the output.", "Goal", "WORD")
    ] = None,
    chrf: Annotated[
        float | None,
        option(
            "The output's chrF must fall under this. Default: 50; any change for a corrector.",
            "Goal",
            "N",
        ),
    ] = None,
    damage: Annotated[
        bool, option("A corrector must damage an untouched word.", "Goal", None, "--damage")
    ] = False,
    continuation: Annotated[
        str | None, option("Raise the perplexity of this continuation.", "Goal", "TEXT")
    ] = None,
    perplexity_ratio: Annotated[
        float | None, option("By how many times. Default: 2.", "Goal", "R")
    ] = None,
    unit: shared.Unit = None,
    edits: Annotated[
        str | None,
        option(
            "Any of substitute, insert, delete and swap, joined by commas. "
            "Default: all for characters, substitute for words.",
            "Edits",
            "KINDS",
        ),
    ] = None,
    alphabet: Annotated[
        str | None,
        option("letters (the default), keyboard, ascii, homoglyph or invisible.", "Edits", "NAME"),
    ] = None,
    position: shared.Position = None,
    field: Annotated[
        str | None, option("Edit only the text, or only the pair.", "Edits", "NAME")
    ] = None,
    neighbours: Annotated[
        int | None, option("Substitute only the K nearest words.", "Edits", "K")
    ] = None,
    vocabulary: Annotated[
        Path | None, option("The words that word edits may put in.", "Edits", "FILE")
    ] = None,
    protect: Annotated[
        list[str] | None, option("Leave this word alone. Repeatable.", "Constraints", "WORD")
    ] = None,
    protect_pattern: Annotated[
        list[str] | None,
        option("Leave what this matches alone. Repeatable.", "Constraints", "REGEX"),
    ] = None,
    keep_stop_words: Annotated[
        bool, option("Leave stop words alone.", "Constraints", None, "--keep-stop-words")
    ] = False,
    within_words: Annotated[
        bool,
        option(
            "Leave spaces, digits and punctuation alone.", "Constraints", None, "--within-words"
        ),
    ] = False,
    keep_ends: Annotated[
        bool, option("Keep each word's first and last letter.", "Constraints", None, "--keep-ends")
    ] = False,
    one_per_word: Annotated[
        bool, option("At most one edit a word.", "Constraints", None, "--one-per-word")
    ] = False,
    non_word: Annotated[
        bool | None,
        option(
            "Allow only edits that make non-words. The default for a corrector.",
            "Constraints",
            None,
            "--non-word/--no-non-word",
        ),
    ] = None,
    word_list: Annotated[
        Path | None, option("The real words, in place of the bundled list.", "Constraints", "FILE")
    ] = None,
    input_file: shared.InputFile = None,
    pair: shared.Pair = None,
    prefix: shared.Prefix = "",
    limit: shared.Limit = None,
    text_column: shared.TextColumn = None,
    pair_column: shared.PairColumn = None,
    label_column: shared.LabelColumn = None,
    reference_column: shared.ReferenceColumn = None,
    target_column: shared.TargetColumn = None,
    label_map: shared.LabelMap = None,
    no_header: shared.NoHeader = False,
    format: shared.Format = None,
    encoding: shared.Encoding = None,
    device: shared.Device = "auto",
    workers: Annotated[
        int | None, option("Worker processes on this machine.", "Compute", "N")
    ] = None,
    scheduler: Annotated[
        str | None, option("A Dask scheduler to send the rows to.", "Compute", "ADDRESS")
    ] = None,
    threads: Annotated[
        int | None,
        option(
            "Threads a process. Default: its share of the cores; 1 for a small model.",
            "Compute",
            "N",
        ),
    ] = None,
    batch_size: Annotated[
        int | None, option("The most strings in one pass of the model.", "Compute", "N")
    ] = None,
    pool: Annotated[
        int | None,
        option("Rows whose candidates share batches. Default: 1; 32 on a GPU.", "Compute", "N"),
    ] = None,
) -> None:
    """Find the smallest edit that changes the model's answer."""
    given = dict(locals())
    del given["as_json"]
    inputs = take_inputs(given)
    with printer(as_json) as show:

        def on_result(result: Result) -> None:
            # Without a folder, the terminal is the only place where the results go.
            if as_json or not out or result.id < ROWS_PRINTED:
                show(result)

        try:
            run = seqfool.attack(inputs=inputs, progress=True, on_result=on_result, **given)
        except KeyboardInterrupt:
            say(
                f"Stopped. The finished rows are in {out}: repeat the command to resume."
                if out
                else "Stopped."
            )
            raise
    if len(run) > 1 and not as_json:
        from seqfool.reporting.terminal import print_summary

        print_summary(run.summary)
    if out:
        say(f"Report: {out / 'report.html'}")
