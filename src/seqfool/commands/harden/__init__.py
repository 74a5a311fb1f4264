"""`harden` is adversarial training. Its options and command line are here."""

from typing import Annotated, Any, Literal, Required

from annotated_types import Ge

from seqfool.commands.console import Console, ModelName, command, read_file, rows_of
from seqfool.options import shared
from seqfool.options.declaring import Count, Option, Positive
from seqfool.options.shared import FileOptions, PathLike

HardeningMethod = Literal["aimed", "attack", "typos", "fgsm", "none"]


class HardenOptions(shared.RowJobOptions, total=False):
    out: Required[Annotated[PathLike, shared.saves("the new model")]]
    method: Annotated[
        HardeningMethod | None,
        Option("aimed, attack, typos, fgsm, or none for a control. Default: by the model."),
    ]
    steps: Annotated[
        Count | None, Option("Default: one epoch, within 30 to 300 steps (1,000 if aimed).")
    ]
    rows_a_step: Annotated[Count, Option("The batch size.", default=16)]
    learning_rate: Annotated[Positive | None, Option("Default: by the model and the method.")]
    epsilon: Annotated[
        Positive | None, Option("fgsm's step. Default: a fifth of a mean coordinate.")
    ]
    max_edits: Annotated[shared.EditCount | None, Option("Edits in each row. Default: 1.")]
    max_queries: Annotated[
        Count | None, Option("Queries a row. Default: 8 an edit, or 4 if aimed.")
    ]
    unit: shared.Unit
    edits: shared.Edits
    alphabet: shared.Alphabet
    synonyms: shared.Synonyms
    constraints: shared.OwnConstraints
    held_out: Annotated[Any, Option("Rows for the audits. Default: some of the input's.", "FILE")]
    audit_rows: Annotated[int, Ge(0), Option("Rows to audit, or 0 for no audit.", default=50)]
    seed: shared.Seed
    threads: shared.Threads


@command("input out method steps rows_a_step learning_rate max_edits held_out audit_rows json")
def harden_command(
    model: ModelName, options: HardenOptions, file: FileOptions, console: Console
) -> None:
    """Fine-tune a copy of a model against edits, and audit it before and after.

    Examples:
        seqfool harden my-model --input train.csv --held-out dev.csv --out hardened
    """
    from seqfool.commands.harden.job import harden, print_hardening

    options["held_out"] = read_file(options["held_out"], file)
    with console.resumable():
        record = harden(model, rows_of(file), **options)
    console.show(record, print_hardening)
    console.say(f"Model: {options['out']}")
    if record["after"]:
        console.say_report()
