"""`certify` proves that no edit changes an answer. Its options and command line are here."""

from typing import Annotated, Literal, TypedDict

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
from seqfool.options.declaring import Count, OpenFraction, Option
from seqfool.options.shared import (
    Chrf,
    ClusterOptions,
    CommandOptions,
    ComputeOptions,
    EditCount,
    FileOptions,
    MinChange,
    ModelOptions,
    OwnGoal,
    PathLike,
    SameModel,
    Seed,
    SpaceOptions,
    TextOptions,
    Unit,
)

DELETION = "Deletion"


class ExactOptions(SpaceOptions, ClusterOptions, total=False):
    chrf: Chrf
    goal: OwnGoal
    min_change: MinChange


class DeletionOptions(TypedDict, total=False):
    deletion_rate: Annotated[
        OpenFraction | None,
        Option("The chance that a unit is deleted. Default: 0.8.", DELETION, "P"),
    ]
    samples: Annotated[
        Count | None, Option("Samples for the bounds. Default: 1000.", DELETION, "N")
    ]
    alpha: Annotated[
        OpenFraction | None,
        Option("The chance of a false certificate. Default: 0.05.", DELETION, "A"),
    ]


class CertifyOptions(
    CommandOptions,
    ModelOptions,
    TextOptions,
    ExactOptions,
    DeletionOptions,
    ComputeOptions,
    total=False,
):
    method: Annotated[
        Literal["exact", "deletion"],
        Option(
            "exact (the default) tries every string; deletion smooths a classifier.",
            None,
            "M",
            "exact",
        ),
    ]
    radius: Annotated[
        EditCount,
        Option(
            "The edits to certify against. Default: 1.", None, "K", 1, ("--radius", "--max-edits")
        ),
    ]
    out: Annotated[
        PathLike | None,
        Option("Save the certificates and their plot here. Repeat to resume.", None, "DIR"),
    ]
    same_model: SameModel
    unit: Unit
    seed: Seed


@command("input limit out method radius unit alphabet non_word defence json")
def certify_command(
    model: ModelName,
    text: Text = None,
    *,
    options: CertifyOptions,
    file: FileOptions,
    console: Console,
) -> None:
    """Prove that no edit within a radius changes the answer, or find one that does.

    Examples:
        seqfool certify my-model "a charming comedy" --defence context --non-word
        seqfool certify my-model --input reviews.csv --method deletion --out runs/cert
    """
    from seqfool.commands.certify.report import (
        print_certificate,
        print_certified,
        summarise_certificates,
    )

    with resumable(options["out"]):
        records = seqfool.certify(model, text_or_rows(text, file), **options)
    for number, record in enumerate(records):
        if console.shows_row(number, options["out"]):
            console.show(record, print_certificate)
    if not console.as_json:
        print_certified(summarise_certificates(records, options["radius"]))
    say_report(options["out"])
    require_a_usable_row(
        record["notes"][-1] if record["untested"] else record["error"] for record in records
    )
