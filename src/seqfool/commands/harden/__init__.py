"""`harden` is adversarial training. Its options and command line are here."""

from pathlib import Path
from typing import Annotated, Any, Literal, Required

from annotated_types import Ge

from seqfool.commands.console import Console, ModelName, command, read_file, rows_of
from seqfool.options import editing, shared
from seqfool.options.declaring import Count, Option, Positive
from seqfool.options.rewrites import RewriteOptions
from seqfool.options.shared import FileOptions, PathLike

PIPELINE_FILE = "pipeline.joblib"
HardeningMethod = Literal["aimed", "attack", "typos", "fgsm", "ngrams", "none"]


class HardenOptions(RewriteOptions, shared.RowJobOptions, total=False):
    out: Required[Annotated[PathLike, shared.saves("the new model")]]
    """A network loads from it as `MODEL` or with `from_pretrained`, and a module of your own as
    `package.module:factory@DIR`. A scikit-learn pipeline is saved as `pipeline.joblib`. Your own
    model is never changed.
    """
    method: Annotated[
        HardeningMethod | None,
        Option("aimed, attack, typos, fgsm, ngrams, or none for a control. Default: by the model."),
    ]
    """It says what a network trains on:

    - `aimed`: the worst of a few edits, chosen by the gradients of earlier steps. This is the
      default for a Hugging Face classifier under character edits.
    - `attack`: the string nearest to success that a quick search finds. This is the default
      otherwise.
    - `typos`: random edits.
    - `fgsm`: no text, but embeddings stepped by `--epsilon` along the gradient's sign.
    - `none`: clean rows. This is the default behind `--defence deletion`, which brings its own
      noise.

    A scikit-learn pipeline is refitted with four noisy copies of each row (`typos`), or to count
    runs of 2 to 4 characters (`ngrams`). By default both are tried, and the better is saved if it
    gains under typos and loses at most 0.5 points on clean text. Otherwise the exit status is 1. A
    method that you name is saved even so.
    """
    steps: Annotated[Count | None, Option("Batches to train on. Default: by the model and rows.")]
    """A network gets one pass over the rows, within 30 to 300 steps, or to 1,000 with `aimed`."""
    rows_a_step: Annotated[Count, Option("The batch size.", default=16)]
    learning_rate: Annotated[
        Positive | None, Option("The optimiser's step. Default: by the model and method.")
    ]
    """A Hugging Face model gets 3e-5, or 5e-5 with `aimed`. The others get 1e-4 to 2e-3."""
    epsilon: Annotated[
        Positive | None, Option("fgsm's step. Default: a fifth of a mean coordinate.")
    ]
    max_edits: Annotated[shared.EditCount | None, Option("Edits in each row. Default: 1.")]
    max_queries: Annotated[
        Count | None, Option("Queries a row. Default: 8 an edit, or 4 if aimed.")
    ]
    new_tokens: Annotated[
        Count, Option("Misspellings that an embedding model learns.", default=30_000)
    ]
    """Each adds one embedding. No old weight changes, so your index stays valid. Raise it for a
    large corpus.
    """
    unit: editing.Unit
    edits: editing.Edits
    alphabet: editing.Alphabet
    synonyms: editing.Synonyms
    constraints: editing.OwnConstraints
    held_out: Annotated[Any, Option("Rows to measure on. Default: some of the input's.", "FILE")]
    """Give rows that the model never saw. Without them, a network or an embedding model keeps up to
    a fifth of the input from training, and a pipeline is cross-validated.
    """
    audit_rows: Annotated[int, Ge(0), Option("Rows to audit, or 0 to measure nothing.", default=50)]
    seed: shared.Seed
    threads: shared.Threads


@command("input out method steps rows_a_step learning_rate max_edits held_out audit_rows json")
def harden_command(
    model: ModelName, options: HardenOptions, file: FileOptions, console: Console
) -> None:
    """Train a copy of a model against edits, and measure it before and after.

    Examples:
        seqfool harden my-model --input train.csv --held-out dev.csv --out hardened
        seqfool harden my-model --input train.csv --edits courtesy --out hardened
        seqfool harden router:pipeline --input train.csv --out hardened
    """
    from seqfool.commands.harden.job import harden
    from seqfool.commands.harden.report import print_hardening

    options["held_out"] = read_file(options["held_out"], file)
    with console.resumable():
        record = harden(model, rows_of(file), **options)
    pipeline = record.pop("pipeline", None)
    console.show(record, print_hardening)
    if "verdict" not in record:
        console.say(f"Model: {options['out']}")
    if record["after"] or record.get("trials"):
        console.say_report()
    if pipeline is not None and not Path(options["out"], PIPELINE_FILE).exists():
        console.fail("the new pipeline could not be saved")
    if record.get("helps") is False:
        console.fail("no method is shown to help without harm")
