"""`harden` is adversarial training. Its options and command line are here."""

from typing import Annotated, Any, Literal, Required

from annotated_types import Ge

from seqfool.commands.console import (
    Console,
    ModelName,
    command,
    read_file,
    resumable,
    rows_of,
    say,
    say_report,
)
from seqfool.options.declaring import Count, Option, Positive
from seqfool.options.shared import (
    Alphabet,
    CommandOptions,
    EditCount,
    Edits,
    FileOptions,
    ModelOptions,
    OwnConstraints,
    PathLike,
    RowOptions,
    Seed,
    Synonyms,
    Threads,
    Unit,
)

TRAINING, AUDIT = "Training", "Audit"


class HardenOptions(CommandOptions, ModelOptions, RowOptions, total=False):
    out: Required[
        Annotated[PathLike, Option("The new model's folder. Repeat to resume.", None, "DIR")]
    ]
    method: Annotated[
        Literal["aimed", "attack", "typos", "fgsm", "none"] | None,
        Option(
            "aimed, attack, typos, fgsm, or none for a control. Default: by the model.",
            TRAINING,
            "M",
        ),
    ]
    steps: Annotated[
        Count | None,
        Option("Default: one epoch, within 30 to 300 steps (1,000 if aimed).", TRAINING, "N"),
    ]
    rows_a_step: Annotated[Count, Option("The batch size. Default: 16.", TRAINING, "N", 16)]
    learning_rate: Annotated[
        Positive | None, Option("Default: by the kind of model and the method.", TRAINING, "R")
    ]
    epsilon: Annotated[
        Positive | None,
        Option("fgsm's step. Default: a fifth of a mean coordinate.", TRAINING, "E"),
    ]
    max_edits: Annotated[EditCount | None, Option("Edits in each row. Default: 1.", TRAINING, "K")]
    max_queries: Annotated[
        Count | None, Option("Queries a row. Default: 8 an edit, or 4 if aimed.", TRAINING, "N")
    ]
    unit: Unit
    edits: Edits
    alphabet: Alphabet
    synonyms: Synonyms
    constraints: OwnConstraints
    held_out: Annotated[
        Any, Option("Rows for the audits. Default: some of the input's.", AUDIT, "FILE")
    ]
    audit_rows: Annotated[
        int, Ge(0), Option("Rows to audit. Default: 50; 0 for no audit.", AUDIT, "N", 50)
    ]
    seed: Seed
    threads: Threads


@command("input out method steps rows_a_step learning_rate max_edits held_out audit_rows json")
def harden_command(
    model: ModelName, *, options: HardenOptions, file: FileOptions, console: Console
) -> None:
    """Fine-tune a copy of a model against edits, and audit it before and after.

    Examples:
        seqfool harden my-model --input train.csv --held-out dev.csv --out hardened
    """
    from seqfool.commands.harden.job import harden, print_hardening

    options["held_out"] = read_file(options["held_out"], file)
    with resumable(options["out"]):
        record = harden(model, rows_of(file), **options)
    console.show(record, print_hardening)
    say(f"Model: {options['out']}")
    if record["after"]:
        say_report(options["out"])
