"""The `attack` command."""

from pathlib import Path
from typing import Annotated, Any

import seqfool
from seqfool.cli.catalogue import option
from seqfool.cli.options import (
    CLUSTER,
    EDIT_SPACE,
    LABELS,
    ROWS,
    ModelName,
    Text,
    gathered,
    take_inputs,
    takes,
)
from seqfool.cli.output import ROWS_PRINTED, printer, resumable, say
from seqfool.core.result import Result


@takes(
    "seed defence target remove chrf any_change damage continuation perplexity_ratio",
    EDIT_SPACE,
    "masked_lm min_similarity max_perplexity_ratio keep_negations evade judge encoder",
    f"pair {ROWS} {LABELS} reference_column target_column",
    f"device {CLUSTER} batch_size pool",
)
def attack(
    model: ModelName,
    text: Text = None,
    out: Annotated[
        Path | None, option("Save the run and its report here. Repeat to resume.", None, "DIR")
    ] = None,
    figures: Annotated[
        bool, option("Study the first results for the report's figures. Default: yes.")
    ] = True,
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
    **shared: Any,
) -> None:
    """Find the smallest edit that changes the model's answer."""
    given = gathered(locals())
    as_json = given.pop("as_json")
    inputs = take_inputs(given)
    with printer(as_json) as show:

        def on_result(result: Result) -> None:
            # Without a folder, the terminal is the only place where the results go.
            if as_json or not out or result.id < ROWS_PRINTED:
                show(result)

        with resumable(out):
            run = seqfool.attack(inputs=inputs, progress=True, on_result=on_result, **given)
    if len(run) > 1 and not as_json:
        from seqfool.reporting.terminal import print_summary

        print_summary(run.summary)
    if out:
        say(f"Report: {out / 'report.html'}")
