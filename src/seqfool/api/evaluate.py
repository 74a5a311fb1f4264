"""The `evaluate` function."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import Any, Unpack, cast

from seqfool.core.edits import Input
from seqfool.core.errors import InputError, JobError, SeqfoolError, describe_error
from seqfool.core.example import Example
from seqfool.core.model import Model
from seqfool.data.spool import Inputs, Spool
from seqfool.metrics.evaluation import Answered, Evaluation, accuracy_and_confusion, sequence_scores
from seqfool.metrics.labels import label_order_warning
from seqfool.options.commands import EvaluateOptions
from seqfool.options.functions import with_options
from seqfool.reporting.progress import Meter
from seqfool.runs.loading import load_defended, say_reading
from seqfool.runs.rows import Work, guarded, run_rows
from seqfool.runs.store import DICTS, Store
from seqfool.training.noise import add_typos

log = logging.getLogger("seqfool")

ROWS_A_CALL = 256
DEFAULT_TYPOS = 0.15


@with_options
def evaluate(model: Any, inputs: Inputs, **options: Unpack[EvaluateOptions]) -> Evaluation:
    """Measure a model on clean text: accuracy, perplexity, or chrF, whichever fits it.

    Args:
        model: A name, a folder, a function, or anything else that `load` takes or gives.
        inputs: The `Path` of a file, or rows: anything that `read` takes or gives.

    Returns:
        The scores, with the number of `rows` that they are of, and of rows left out as `errors`.
        A spell corrector also gets the shares of words `corrected` and `kept`.

    Example:
        >>> rows = [{"text": "good", "label": 1}, {"text": "fine", "label": 1}]
        >>> seqfool.evaluate(lambda text: int("good" in text), rows)["accuracy"]
        0.5
    """
    examples, loaded = Spool(inputs, options["limit"]), load_defended(model, options)
    typos = options["typos"]
    if typos is not None and not (loaded.corrects_spelling and 0 <= typos <= 1):
        raise InputError("--typos is for a spell corrector, and is a share from 0 to 1.")
    say_reading(loaded)
    store: Store[Answered] = Store(DICTS, examples.rows)
    is_running_text = loaded.task == "next_word" and all(row.label is None for row in examples)
    rows = _with_typos(examples, options) if loaded.corrects_spelling else iter(examples)
    work: Work[Example, Answered] = guarded(
        lambda batch: _answered(loaded, batch, options["prefix"], is_running_text),
        lambda row, error: _record(row, error=error),
        rows_a_call=ROWS_A_CALL,
    )
    run_rows(rows, work, store, Meter("Evaluating", examples.rows, options["progress"]))
    right, confusion = accuracy_and_confusion(store)
    if loaded.task == "classification" and (warning := label_order_warning(confusion, right)):
        log.warning("%s", warning)
    problems = [f"Row {row['id']}: {row['error']}" for row in store if row["error"]]
    if len(problems) == examples.rows:
        raise InputError(f"No row can be evaluated. {problems[0]}")
    if problems:
        log.warning("Left out %d of %d rows. %s", len(problems), examples.rows, problems[0])
    usable = (row for row in store if not row["error"])
    if is_running_text:
        scores = _perplexity(loaded, usable, options["prefix"])
    elif loaded.task == "seq2seq":
        scores = sequence_scores(usable, loaded.corrects_spelling)
    else:
        scores = Evaluation(accuracy=right / (examples.rows - len(problems)))
    return scores | Evaluation(rows=examples.rows - len(problems), errors=len(problems))


def _with_typos(examples: Spool, options: EvaluateOptions) -> Iterator[Example]:
    """A corrector needs misspelt text. Make some, unless the row brings its own."""
    typos, random = options["typos"], Random(options["seed"])
    for row in examples:
        if row.reference is not None and typos is None:
            yield row
        else:
            clean, rate = row.reference or row.text, DEFAULT_TYPOS if typos is None else typos
            yield replace(row, text=add_typos(clean, rate, random), reference=clean)


def _record(row: Example, error: str | None = None) -> Answered:
    return Answered(id=row.id, error=error, text=row.text, truth="", output=None, correct=None)


def _answered(
    model: Model, rows: Sequence[Example], prefix: str, is_running_text: bool
) -> list[Answered]:
    inputs, records = [model.input_of(row, prefix) for row in rows], list(map(_record, rows))
    if is_running_text:
        return records
    for row, record in zip(rows, records, strict=True):
        record["truth"] = _truth(model, row)
    for row, record, reply in zip(rows, records, model.predict(inputs), strict=True):
        record["output"] = reply.output
        try:
            record["correct"] = model.is_right(reply.output, row.label)
        except JobError:
            raise
        except InputError as error:
            record["error"] = str(error)
    return records


def _truth(model: Model, row: Example) -> str:
    if model.task == "regression":
        raise JobError(
            f"{model.name} gives a number, which has no accuracy. Use `seqfool predict`."
        )
    if model.task == "seq2seq":
        if row.reference is None:
            raise InputError(
                "It has no reference. Add that column, or name it with --reference-column."
            )
        return row.reference
    if row.label is None:
        raise InputError("It has no label. Add a label column, or name it with --label-column.")
    return str(row.label)


def _perplexity(model: Model, rows: Iterator[Answered], prefix: str) -> Evaluation:
    """The rows are read as one text, so an error cannot be kept to one of them."""
    last = 0

    def inputs() -> Iterator[Input]:
        nonlocal last
        for row in rows:
            last = row["id"]
            yield Input(row["text"], prefix=prefix)

    try:
        return cast(Evaluation, model.perplexity(inputs()))
    except SeqfoolError:
        raise
    except Exception as error:
        raise SeqfoolError(f"At or before row {last}: {describe_error(error)}") from error
