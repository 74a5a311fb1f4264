"""Taking clean rows through a model, and scoring its answers."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import cast

from seqfool.core.capabilities import LanguageModel
from seqfool.core.edits import apply_edits
from seqfool.core.errors import InputError, JobError, SeqfoolError, describe_error
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.language import Language
from seqfool.core.model import Model
from seqfool.core.observation import observed
from seqfool.core.result import stored_value
from seqfool.core.task import Answered, Evaluation
from seqfool.data.languages import language_from
from seqfool.data.spool import Spool
from seqfool.edits.languages.english import ENGLISH
from seqfool.edits.slips.drawing import natural_typos
from seqfool.metrics.labels import label_order_warning_of
from seqfool.options.commands import EvaluateOptions
from seqfool.reporting.progress import Meter
from seqfool.runs.languages import warn_if_foreign
from seqfool.runs.loading import say_reading
from seqfool.runs.rows import Work, guarded, run_rows
from seqfool.runs.store import DICTS, Store
from seqfool.tasks.correction import DEFAULT_TYPOS

log = logging.getLogger("seqfool")

ROWS_A_CALL = 256


def evaluate_rows(model: Model, examples: Spool, options: EvaluateOptions) -> Evaluation:
    rows = _rows(model, examples, options)
    say_reading(model)
    if options["defence"] or model.task.copies_its_input:
        warn_if_foreign(examples, options["language"])
    # Without labels, a language model is measured on the text itself.
    has_labels = any(row.label is not None for row in examples)
    language_model = None if has_labels or model.prompt else model.language_model
    remarks: set[str] = set()
    answer = _checked if language_model else partial(_answered, remarks=remarks)
    work: Work[Example, Answered] = guarded(
        lambda batch: answer(model, batch, options["prefix"]), _record, rows_a_call=ROWS_A_CALL
    )
    store: Store[Answered] = Store(DICTS, examples.rows)
    run_rows(rows, work, store, Meter("Evaluating", examples.rows, options["progress"]))
    if model.task.has_labels and (warning := label_order_warning_of(store)):
        log.warning("%s", warning)
    for remark in sorted(remarks):
        log.warning("%s", remark)
    problems = [f"Row {row['id']}: {row['error']}" for row in store if row["error"]]
    if len(problems) == examples.rows:
        raise InputError(f"No row can be evaluated. {problems[0]}")
    if problems:
        log.warning("Left out %d of %d rows. %s", len(problems), examples.rows, problems[0])
    usable = (row for row in store if not row["error"])
    if language_model:
        scores = _perplexity(language_model, usable, options["prefix"])
    else:
        scores = model.task.evaluate(usable)
    return scores | Evaluation(rows=examples.rows - len(problems), errors=len(problems))


def _rows(model: Model, examples: Spool, options: EvaluateOptions) -> Iterator[Example]:
    language, typos, seed = language_from(options["language"]), options["typos"], options["seed"]
    if language is ENGLISH or not model.task.copies_its_input:
        return model.task.rows_to_evaluate(examples, typos, seed)
    return _misspelt(examples, typos, Random(seed), language)


def _misspelt(
    examples: Spool, typos: float | None, random: Random, language: Language
) -> Iterator[Example]:
    """Rows for a corrector, with the language's own slips. The task's typos are English."""
    rate = DEFAULT_TYPOS if typos is None else typos
    for row in examples:
        if row.reference is not None and typos is None:
            yield row
        else:
            clean = row.reference or row.text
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
        model.input_of(row, prefix)
    return list(map(_record, rows))


def _answered(
    model: Model, rows: Sequence[Example], prefix: str, remarks: set[str]
) -> list[Answered]:
    """It adds the task's remarks on the rows to `remarks`."""
    inputs, records = [model.input_of(row, prefix) for row in rows], list(map(_record, rows))
    for row, record in zip(rows, records, strict=True):
        truth = model.task.truth(row)
        if truth is None:
            raise InputError(model.task.missing_truth())
        record["truth"], record["expected"] = truth, model.task.expected(model, row)
        record["columns"] = model.columns_of(row)
    for row, record, strings, reply in zip(
        rows, records, inputs, model.replies(inputs), strict=True
    ):
        record["output"], record["value"] = reply.output, stored_value(reply.value)
        prediction = observed(model, row, strings, reply)
        remarks.update(model.task.remarks(prediction))
        try:
            correct = model.task.is_correct(prediction, row)
            record["correct"] = None if correct is None else bool(correct)
        except JobError:
            raise
        except InputError as error:
            record["error"] = str(error)
    return records


def _perplexity(model: LanguageModel, rows: Iterable[Answered], prefix: str) -> Evaluation:
    """The rows may be read as one text, so an error cannot be kept to one of them."""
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
