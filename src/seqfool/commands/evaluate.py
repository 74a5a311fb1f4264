"""`evaluate` takes clean rows through a model, and scores its answers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import Annotated, Any, Unpack, cast

from seqfool.commands.console import Console, ModelName, command, rows_of
from seqfool.core.capabilities import LanguageModel
from seqfool.core.errors import InputError, JobError, SeqfoolError, describe_error
from seqfool.core.example import Example
from seqfool.core.inputs import Input, apply_edits
from seqfool.core.model import Model, columns_of, input_of, language_model_of, observed
from seqfool.core.result import stored_value
from seqfool.core.task import Answered, Evaluation
from seqfool.data.languages import language_from
from seqfool.data.spool import Inputs, Spool
from seqfool.edits.human_typos import natural_typos
from seqfool.edits.languages import ENGLISH
from seqfool.edits.random_typos import add_typos
from seqfool.metrics.summary import label_order_warning_of
from seqfool.options.config import with_options
from seqfool.options.declaring import Fraction, Option
from seqfool.options.shared import FileOptions, RowJobOptions, Seed
from seqfool.reporting.progress import Meter, warn
from seqfool.runs.loading import load_for_rows, log_output_type, warn_if_foreign
from seqfool.runs.rows import Work, guarded, report_errors, run_rows
from seqfool.runs.store import DICTS, Store

ROWS_A_CALL = 256
DEFAULT_TYPOS = 0.15


class EvaluateOptions(RowJobOptions, total=False):
    typos: Annotated[
        Fraction | None,
        Option("A corrector's share of words given a typo. Default: 0.15 without references."),
    ]
    seed: Seed


@command("input text_column label_column limit defence typos json")
def evaluate_command(
    model: ModelName, options: EvaluateOptions, file: FileOptions, console: Console
) -> None:
    """Measure the model on clean data: perplexity, accuracy, or words corrected and kept.

    Examples:
        seqfool evaluate spell-lstm --input reviews.csv
    """
    console.show(evaluate(model, rows_of(file), **options))


@with_options
def evaluate(model: Any, inputs: Inputs, **options: Unpack[EvaluateOptions]) -> Evaluation:
    """Measure a model on clean text: accuracy, F1, perplexity or chrF, as fits its task.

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
    examples = Spool(inputs, options["limit"])
    model = load_for_rows(model, options, examples)
    if options["typos"] is not None and not model.task.copies_its_input:
        raise InputError("--typos is for a spell corrector. Leave it out.")
    rows = _misspelt(examples, options) if model.task.copies_its_input else examples
    log_output_type(model)
    if options["defence"] or model.task.copies_its_input:
        warn_if_foreign(examples, options["language"])
    # Without labels, a language model is measured on the text itself.
    has_labels = any(row.label is not None for row in examples)
    language_model = None if has_labels or model.use.prompt else language_model_of(model)
    warnings: set[str] = set()
    answer = _checked if language_model else partial(_answered, warnings=warnings)
    work: Work[Example, Answered] = guarded(
        lambda batch: answer(model, batch, options["prefix"]), _record, rows_a_call=ROWS_A_CALL
    )
    meter = Meter("Evaluating", examples.rows, options["progress"])
    store: Store[Answered] = run_rows(rows, work, Store(DICTS, examples.rows), meter)
    if model.task.has_labels:
        warn(label_order_warning_of(store))
    warn(*sorted(warnings))
    errors = report_errors(store, "evaluated")
    usable = (row for row in store if not row["error"])
    if language_model:
        scores = _perplexity(language_model, usable, options["prefix"])
    else:
        scores = model.task.evaluate(usable)
    return scores | Evaluation(rows=examples.rows - errors, errors=errors)


def _misspelt(examples: Spool, options: EvaluateOptions) -> Iterator[Example]:
    """Yield misspelt rows for a corrector. Typos are made unless the row brings its own."""
    language, random = language_from(options["language"]), Random(options["seed"])
    rate = DEFAULT_TYPOS if options["typos"] is None else options["typos"]
    for row in examples:
        clean = row.reference or row.text
        if row.reference is not None and options["typos"] is None:
            yield row
        elif language is ENGLISH:
            yield replace(row, text=add_typos(clean, rate, random), reference=clean)
        else:
            typed = apply_edits(clean, natural_typos(clean, rate, random, language))
            yield replace(row, text=typed, reference=clean)


def _record(row: Example, error: str | None = None) -> Answered:
    return Answered(
        id=row.id,
        error=error,
        text=row.text,
        original=row.text,
        truth="",
        expected=None,
        columns={},
        output=None,
        value=None,
        correct=None,
    )


def _checked(model: Model, rows: Sequence[Example], prefix: str) -> list[Answered]:
    for row in rows:
        input_of(model, row, prefix)
    return list(map(_record, rows))


def _answered(
    model: Model, rows: Sequence[Example], prefix: str, warnings: set[str]
) -> list[Answered]:
    """Score the model's answers, and add the task's warnings about them to `warnings`."""
    inputs, records = [input_of(model, row, prefix) for row in rows], list(map(_record, rows))
    for row, record in zip(rows, records, strict=True):
        truth = model.task.truth(row)
        if truth is None:
            raise InputError(model.task.missing_label)
        record["truth"], record["expected"] = truth, model.task.expected(model, row)
        record["columns"] = columns_of(model, row)
    replies = model.replies(inputs)
    for row, record, strings, reply in zip(rows, records, inputs, replies, strict=True):
        record["output"], record["value"] = reply.output, stored_value(reply.value)
        prediction = observed(model, row, strings, reply)
        warnings.update(model.task.warnings(prediction))
        try:
            correct = model.task.is_correct(prediction, row)
            record["correct"] = None if correct is None else bool(correct)
        except JobError:
            raise
        except InputError as error:
            record["error"] = str(error)
    return records


def _perplexity(model: LanguageModel, rows: Iterable[Answered], prefix: str) -> Evaluation:
    """Measure the rows together. They may be read as one text, so an error stops them all."""
    last = 0

    def inputs() -> Iterator[Input]:
        nonlocal last
        for row in rows:
            last = row["id"]
            yield Input.of(row["text"], prefix=prefix)

    try:
        return cast(Evaluation, model.perplexity(inputs()))
    except SeqfoolError:
        raise
    except Exception as error:
        raise SeqfoolError(f"At or before row {last}: {describe_error(error)}") from error
