"""`continuous` measures the steps in embedding space that flip a model's answer."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

from seqfool.commands.console import Console, ModelName, Text, command, text_or_rows
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.model import gradients_of
from seqfool.data.spool import Inputs
from seqfool.options import editing, shared
from seqfool.options.config import with_options
from seqfool.options.declaring import picked
from seqfool.options.shared import FileOptions
from seqfool.reporting.progress import Meter
from seqfool.runs.loading import load_for_rows, log_output_type, spool_texts
from seqfool.runs.rows import guarded, run_rows
from seqfool.runs.store import DICTS, Store
from seqfool.search.attack import start_search
from seqfool.search.plan import make_plan

if TYPE_CHECKING:
    from seqfool.search.continuous import StepSizes


class ContinuousOptions(shared.TextJobOptions, total=False):
    position: editing.Position
    unit: editing.Unit
    target: shared.Target


@command("input limit position unit target json")
def continuous_command(
    model: ModelName, text: Text, options: ContinuousOptions, file: FileOptions, console: Console
) -> None:
    """Measure the smallest FGSM and DeepFool steps of one embedding that flip the answer.

    Examples:
        seqfool continuous ptb-lstm "no it was n't" --position 2
    """
    records = continuous(model, text_or_rows(text, file), **options)
    for record in records:
        console.show(record)
    console.require_a_usable_row(record["error"] for record in records)


@with_options
def continuous(
    model: Any, inputs: Inputs, **options: Unpack[ContinuousOptions]
) -> "list[StepSizes]":
    """Measure the smallest FGSM and DeepFool steps of one embedding that flip the answer.

    These are not attacks on text: no string has the stepped embedding.

    Args:
        model: A model with gradients: a name, a folder, or what `load` or `from_torch` gives.
        inputs: One text, the `Path` of a file, or rows: anything that `read` takes or gives.

    Returns:
        A dict of `StepSizes` for each row.

    Example:
        >>> (steps,) = seqfool.continuous("ptb-lstm", "no it was n't", position=2)
        >>> steps["token"], steps["deepfool"] < steps["fgsm_sign"]
        ('was', True)
    """
    from seqfool.search.continuous import EmbeddingAttack, step_sizes  # It needs PyTorch.

    examples = spool_texts(inputs, options)
    loaded = load_for_rows(model, options, examples)
    gradients = gradients_of(loaded)
    if gradients is None:
        raise InputError(f"{loaded.name} is a black box, with no embeddings. Use `seqfool attack`.")
    plan = make_plan(picked(shared.SearchOptions, options), loaded)

    def measure(rows: Sequence[Example]) -> "list[StepSizes]":
        (row,) = rows
        attack = EmbeddingAttack(gradients, start_search(loaded, row, plan).search)
        return [record(row) | step_sizes(attack)]

    def record(row: Example, error: str | None = None) -> "StepSizes":
        return {"id": row.id, "text": row.text, "error": error}

    log_output_type(loaded)
    work = guarded(measure, record, strict=examples.is_single_text)
    meter = Meter("Stepping", examples.rows, options["progress"])
    return list(run_rows(examples, work, Store(DICTS, examples.rows), meter))
