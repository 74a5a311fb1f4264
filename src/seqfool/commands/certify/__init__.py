"""`certify` proves that no edit changes an answer. Its options and command line are here."""

from typing import Annotated, Literal, TypedDict

import seqfool
from seqfool.commands.console import Console, ModelName, Text, command, text_or_rows
from seqfool.options import editing, shared
from seqfool.options.declaring import Count, OpenFraction, Option, section
from seqfool.options.judging import JudgeOptions
from seqfool.options.shared import FileOptions, PathLike


class ExactOptions(editing.SpaceOptions, shared.ClusterOptions, JudgeOptions, total=False):
    chrf: shared.Chrf
    goal: shared.OwnGoal
    min_change: shared.MinChange


@section("Deletion")
class DeletionOptions(TypedDict, total=False):
    deletion_rate: Annotated[
        OpenFraction | None, Option("The chance that a unit is deleted. Default: 0.8.")
    ]
    """The radius cannot pass log 0.5 / log rate, which is 3 at the default, so raise the rate for
    more.
    """
    samples: Annotated[Count | None, Option("Samples for the bounds. Default: 1000.")]
    alpha: Annotated[
        OpenFraction | None, Option("The chance of a false certificate. Default: 0.05.")
    ]


class CertifyOptions(
    shared.TextJobOptions, ExactOptions, DeletionOptions, shared.ComputeOptions, total=False
):
    method: Annotated[
        Literal["exact", "deletion"],
        Option("exact tries every string; deletion smooths a classifier.", default="exact"),
    ]
    """`exact` works on any model that does not sample, and gives a proof or a counterexample. It
    refuses more than 10 million strings a row. An output must stay exactly the same, unless
    `--chrf`, `--min-change` or `--reply-judge` allows some change.

    `deletion` certifies the classifier behind `--defence deletion`, and not the plain one. It
    covers any word inserted, deleted or replaced, or with `--unit char` any character. A swap costs
    two.
    """
    radius: Annotated[
        shared.EditCount,
        Option("The edits to certify against.", default=1, flags=("--radius", "--max-edits")),
    ]
    """Behind `--defence context`, `--radius 2 --non-word --one-per-word` makes two typos
    affordable.
    """
    out: Annotated[PathLike | None, shared.saves("the certificates and their plot")]
    """The folder gets `certificates.jsonl`, and certified accuracy against radius in
    `summary.json`.
    """
    same_model: shared.SameModel
    unit: editing.Unit
    seed: shared.Seed


@command("input limit out method radius unit alphabet non_word defence json")
def certify_command(
    model: ModelName, text: Text, options: CertifyOptions, file: FileOptions, console: Console
) -> None:
    """Prove that no edit within a radius changes the answer, or find one that does.

    Examples:
        seqfool certify my-model "a charming comedy" --defence guard --non-word
        seqfool certify my-model --input reviews.csv --method deletion --out runs/cert
    """
    from seqfool.commands.certify import report

    with console.resumable():
        records = seqfool.certify(model, text_or_rows(text, file), **options)
    show_row = console.row_printer(report.print_certificate)
    for record in records:
        show_row(record)
    if not console.as_json:
        report.print_certified(report.summarise_certificates(records, options["radius"]))
    console.say_report()
    console.require_a_usable_row(
        record["notes"][-1] if record["untested"] else record["error"] for record in records
    )
