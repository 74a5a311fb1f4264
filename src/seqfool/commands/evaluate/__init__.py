"""`evaluate` takes rows through a model as they are, scores its answers, and may hold a gate."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, cycle, islice
from random import Random
from typing import Annotated, Any, Unpack, cast

from seqfool.commands.console import CommandFailedError, Console, ModelName, command, rows_of
from seqfool.commands.evaluate.gate import Judged, Outcome, hold_gate, print_outcome, verdict_text
from seqfool.core.capabilities import Guarding, LanguageModel, Runtime, checking
from seqfool.core.cost import with_usage
from seqfool.core.errors import (
    BudgetError,
    InputError,
    JobError,
    SamplingError,
    SeqfoolError,
    describe_error,
)
from seqfool.core.example import Example
from seqfool.core.goal import Goal
from seqfool.core.inputs import Input, apply_edits
from seqfool.core.model import (
    Model,
    Observation,
    columns_of,
    input_of,
    language_model_of,
    observed,
    trainable_of,
)
from seqfool.core.result import stored_value
from seqfool.core.task import LABELS_JUDGED, Answered, Evaluation
from seqfool.data.languages import language_from
from seqfool.data.spool import Inputs, Spool
from seqfool.edits.human_typos import natural_typos
from seqfool.edits.languages import ENGLISH
from seqfool.edits.random_typos import add_typos
from seqfool.metrics.statistics import shares
from seqfool.metrics.summary import label_order_warning_of
from seqfool.options.config import with_options
from seqfool.options.declaring import Fraction, Option, Positive, picked
from seqfool.options.judging import JudgeName, JudgeUrl
from seqfool.options.sampling import FEW_SAMPLES, Samples
from seqfool.options.shared import FileOptions, GoalOptions, RowJobOptions, Seed
from seqfool.reporting.progress import Meter, warn
from seqfool.runs.cost import expect, samples_asked
from seqfool.runs.job import warn_of_sampling
from seqfool.runs.loading import load_for_rows, log_output_type, warn_if_foreign
from seqfool.runs.rows import Work, answers_as_before, guarded, report_errors, run_rows, spread
from seqfool.runs.store import DICTS, Store
from seqfool.search.attack import output_type_warning
from seqfool.tasks.judge import ReplyJudge
from seqfool.tasks.registry import goal_from
from seqfool.tasks.seq2seq import SAME_MEANING

ROWS_A_CALL = 256
DEFAULT_TYPOS = 0.15
ROWS_ASKED_AGAIN = 8
JUDGE_UNUSED = (
    "--reply-judge was asked about no row. Prose is held to its reference by chrF and the rules, "
    f"unless the row has true in a column named {SAME_MEANING}."
)


class EvaluateOptions(RowJobOptions, total=False):
    typos: Annotated[
        Fraction | None,
        Option("A corrector's share of words given a typo. Default: 0.15 without references."),
    ]
    seed: Seed
    samples: Samples
    reply_judge: JudgeName
    reply_judge_url: JudgeUrl
    fail_under: Annotated[
        Fraction | None, Option("Fail unless this fraction of the rows is right.", "RATE")
    ]
    """It replays the cases that `export` wrote, or any labelled file, and lists the rows that are
    not right. One that cannot be read, has no label, crashes the model or is flagged counts as
    wrong. A number must be nearer than the row's `max_error`, and a text must reach its `min_chrf`,
    or 25. For a model that samples, a 95% interval decides, so a rate of 1 never passes.
    """
    min_change: Annotated[
        Positive | None,
        Option(
            "For --fail-under, a number this far from its label is wrong. Default: the model's "
            "spread over some test sentences."
        ),
    ]


@command("input text_column label_column limit defence typos fail_under json")
def evaluate_command(
    model: ModelName, options: EvaluateOptions, file: FileOptions, console: Console
) -> None:
    """Measure the model on clean data: perplexity, accuracy, or words corrected and kept.

    Examples:
        seqfool evaluate spell-lstm --input reviews.csv
        seqfool evaluate my-model --input cases.jsonl --fail-under 1
    """
    outcome = evaluate(model, rows_of(file), **options)
    console.show(outcome, print_outcome)
    if outcome.get("passed") is False:
        raise CommandFailedError(verdict_text(outcome))


@with_options
def evaluate(model: Any, inputs: Inputs, **options: Unpack[EvaluateOptions]) -> Outcome:
    """Measure a model on clean text: accuracy, F1, perplexity or chrF, as fits its task.

    Args:
        model: A name, a folder, a function, or anything else that `load` takes or gives.
        inputs: The `Path` of a file, or rows: anything that `read` takes or gives.

    Returns:
        An `Outcome`: a dict of metrics. With `fail_under`, `passed` is the verdict.

    Example:
        >>> rows = [{"text": "good", "label": 1}, {"text": "fine", "label": 1}]
        >>> seqfool.evaluate(lambda text: int("good" in text), rows)["accuracy"]
        0.5
    """
    is_gated = options["fail_under"] is not None
    examples = Spool(inputs, options["limit"], is_gated=is_gated)
    asked = samples_asked(options, FEW_SAMPLES * is_gated)
    a_row = asked or 1 + is_gated * ROWS_ASKED_AGAIN / max(examples.rows, 1)
    expect(model, examples, options, lambda _: a_row)
    model = load_for_rows(model, options, examples)
    if not (options["samples"] or (is_gated and Runtime.of(model).is_sampling())):
        try:
            return _evaluate(model, examples, options, samples=1)
        except SamplingError:
            warn_of_sampling(model, FEW_SAMPLES)
    if not asked:
        expect(model, examples, options, lambda _: FEW_SAMPLES, is_revised=True)
    return _evaluate(model, examples, options, asked or FEW_SAMPLES)


def _evaluate(model: Model, examples: Spool, options: EvaluateOptions, samples: int) -> Outcome:
    """Score `samples` replies to each row."""
    if options["typos"] is not None and not model.task.copies_its_input:
        raise InputError("--typos is for a spell corrector. Leave it out.")
    log_output_type(model)
    if options["defence"] or model.task.copies_its_input:
        warn_if_foreign(examples, options["language"])
    # Without labels, a language model is measured on the text itself.
    has_labels = any(row.label is not None for row in examples)
    fail_under, may_flag = options["fail_under"], Guarding.of(model).may_flag
    is_on_text = not (has_labels or model.use.prompt or fail_under is not None)
    language_model = language_model_of(model) if is_on_text else None
    names_a_judge = options["reply_judge"] or options["reply_judge_url"]
    # Only a gate or a guard needs a number or a text to be called right or wrong.
    is_judged = fail_under is not None or may_flag or options["min_change"] or names_a_judge
    goal = goal_from(picked(GoalOptions, options), model) if is_judged else None
    warnings: set[str] = set()
    samples = 1 if language_model else samples
    stores: list[Store[Judged]] = []
    # The cap on a server's requests must not hide what the gate has found so far.
    with suppress(*(() if fail_under is None else (BudgetError,))):
        for sample in range(samples):
            number = sample and options["seed"] * samples + sample
            scored = partial(_answered, goal=goal, warnings=warnings, sample=number)
            answer = partial(
                _checked if language_model else scored, model, prefix=options["prefix"]
            )
            work: Work[Example, Judged] = guarded(answer, _record, rows_a_call=ROWS_A_CALL)
            rows = _misspelt(examples, options) if model.task.copies_its_input else examples
            stores.append(Store(DICTS, examples.rows))
            run_rows(
                rows, work, stores[-1], Meter("Evaluating", examples.rows, options["progress"])
            )
    store = stores[0] if samples == 1 else list(chain(*stores))
    if model.task.has_labels:
        warn(label_order_warning_of(store))
    of_the_judge = {each for each in warnings if each.startswith(LABELS_JUDGED)}
    warn(*sorted(warnings if fail_under is None else warnings - of_the_judge))
    warn(JUDGE_UNUSED if names_a_judge and not of_the_judge else None)
    errors = report_errors(stores[0], "evaluated")
    answered, outcome = (
        stores[0].count - errors,
        Outcome(samples=samples) if samples > 1 else Outcome(),
    )
    usable = (row for row in store if not row["error"])
    if language_model:
        outcome.update(cast(Outcome, _perplexity(language_model, usable, options["prefix"])))
    elif answered:
        outcome.update(cast(Outcome, model.task.evaluate(map(_unless_flagged, usable))))
    outcome["rows"], outcome["errors"] = answered, errors
    if may_flag and not language_model:
        right, flagged = sum(row["is_right"] for row in store), sum(r["flagged"] for r in store)
        outcome["shares"] = shares(right, flagged, sum(not row["error"] for row in store))
    if fail_under is not None:
        warning = output_type_warning(model)
        outcome.update(hold_gate(store, examples.rows, fail_under, model, warning, samples))
        if outcome["passed"] and samples == 1 and not trainable_of(model):
            _require_one_answer_each(model, examples, stores[0], options["prefix"])
    if of_the_judge:
        outcome["judge"] = ((goal and goal.judge) or ReplyJudge()).describe()
    return with_usage(outcome)


def _require_one_answer_each(model: Model, rows: Spool, store: Store[Judged], prefix: str) -> None:
    """Ask for a few rows again, since one reply of a model that samples may be right by luck."""
    right = spread(store.numbers_done(lambda row: row["is_right"]), ROWS_ASKED_AGAIN)
    with checking(), suppress(BudgetError):
        for number in islice(cycle(right), ROWS_ASKED_AGAIN):
            stored = store.get(number)
            strings = input_of(model, replace(rows[number], text=stored["text"]), prefix)
            if not answers_as_before(model, strings, stored["output"]):
                raise SamplingError
    if Runtime.of(model).is_sampling():
        raise SamplingError


def _unless_flagged(row: Judged) -> Answered:
    """Score a flagged answer as no answer."""
    if row["flagged"]:
        row["output"] = row["value"] = None
    return row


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


def _record(row: Example, error: str | None = None) -> Judged:
    note = row.columns.get("seqfool_note", row.columns.get("note"))
    return Judged(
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
        pair=row.pair,
        note=note if isinstance(note, str) else None,
        right_answer="",
        flagged=False,
        is_right=False,
        miss=None,
    )


def _checked(model: Model, rows: Sequence[Example], prefix: str) -> list[Judged]:
    for row in rows:
        input_of(model, row, prefix)
    return list(map(_record, rows))


def _answered(
    model: Model,
    rows: Sequence[Example],
    prefix: str,
    goal: Goal | None,
    warnings: set[str],
    sample: int,
) -> list[Judged]:
    """Score the model's answers, and add the task's warnings about them to `warnings`."""
    inputs, records = [input_of(model, row, prefix) for row in rows], list(map(_record, rows))
    for row, record in zip(rows, records, strict=True):
        truth = model.task.truth(row)
        if truth is None:
            raise InputError(model.task.missing_label)
        record["truth"], record["expected"] = truth, model.task.expected(model, row)
        record["columns"] = columns_of(model, row)
        record["right_answer"] = _written(record["expected"], truth)
    replies = model.replies([strings.as_sample(sample) for strings in inputs])
    for row, record, strings, reply in zip(rows, records, inputs, replies, strict=True):
        record["output"], record["value"] = reply.output, stored_value(reply.value)
        if reply.flagged:
            record["flagged"], record["correct"] = True, False
            continue
        prediction = observed(model, row, strings, reply, goal.judge if goal else None)
        warnings.update(model.task.warnings(prediction))
        try:
            correct = model.task.is_correct(prediction, row)
            record["correct"] = None if correct is None else bool(correct)
            record["is_right"] = bool(correct)
            if correct is None and goal:
                _grade(record, prediction, goal)
        except JobError:
            raise
        except InputError as error:
            record["error"] = str(error)
    return records


def _grade(record: Judged, prediction: Observation, goal: Goal) -> None:
    """Call a number or a text right if it is near enough, and a correction if it is exact."""
    task = prediction.model.task
    if task.copies_its_input:
        record["is_right"] = prediction.output == record["truth"]
    elif task.is_graded:
        record["miss"] = task.miss(prediction.output, prediction.example, goal)
        record["is_right"] = not record["miss"]


def _written(expected: Any, truth: str) -> str:
    """Write a right answer for a person: spans by their words and types, and not their offsets."""
    if not isinstance(expected, list):
        return truth
    parts = (
        each["text"] + (f" [{each['label']}]" if "label" in each else "")
        if isinstance(each, dict)
        else str(each)
        for each in expected
    )
    return ", ".join(parts) or "(none)"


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
