"""`predict` gives a model's answer to every row."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from rich.text import Text as Styled

from seqfool.commands.console import Console, ModelName, Text, command, text_or_rows
from seqfool.core.capabilities import Runtime, Window
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import input_of
from seqfool.core.replies import Reply
from seqfool.core.result import Prediction, original_input, stored_value, texts_in
from seqfool.data.spool import Inputs
from seqfool.defences.serving import prediction_of
from seqfool.options.config import with_options
from seqfool.options.shared import FileOptions, TextJobOptions
from seqfool.reporting.marks import flag_text, shortened, visible
from seqfool.reporting.progress import Meter
from seqfool.reporting.terminal import labelled, print_lines
from seqfool.runs.loading import load_for_rows, log_output_type, spool_texts, warn_if_foreign
from seqfool.runs.rows import guarded, run_rows
from seqfool.runs.store import Codec, Store

ROWS_SENT_TOGETHER = 32
PREDICTIONS = Codec(lambda stored: Prediction(**stored), Prediction.to_dict)


@with_options
def predict(model: Any, inputs: Inputs, **options: Unpack[TextJobOptions]) -> list[Prediction]:
    """Return the model's answer to each text, with its likeliest answers where it gives them.

    Args:
        model: A name, a folder, a function, or anything else that `load` takes or gives.
        inputs: One text, the `Path` of a file, or rows: anything that `read` takes or gives.

    Returns:
        A `seqfool.Prediction` for each row. One that could not be answered has an `error`.

    Example:
        >>> seqfool.predict("spell-lstm", "a wonderfull film")[0].output
        'a wonderful film'
    """
    return list(_stored_predictions(model, inputs, options))


@command("input limit pair defence template choices json")
def predict_command(
    model: ModelName, text: Text, options: TextJobOptions, file: FileOptions, console: Console
) -> None:
    """Show the model's answer, and its likeliest answers.

    Examples:
        seqfool predict spell-lstm "whch is wyh"
    """
    show = partial(console.show, for_a_person=_print_prediction)
    predictions = _stored_predictions(model, text_or_rows(text, file), options, show)
    console.require_a_usable_row(each.error for each in predictions)


def _stored_predictions(
    model: Any,
    inputs: Inputs,
    options: TextJobOptions,
    on_prediction: Callable[[Prediction], object] | None = None,
) -> Store[Prediction]:
    examples = spool_texts(inputs, options)
    loaded = load_for_rows(model, options, examples)
    if options["defence"]:
        warn_if_foreign(examples, options["language"])

    def answer(rows: Sequence[Example]) -> list[Prediction]:
        inputs = [input_of(loaded, row, options["prefix"]) for row in rows]
        replies = loaded.replies(inputs) if is_remote else [loaded.reply(inputs[0], in_full=True)]
        return list(map(predicted, rows, inputs, replies))

    def predicted(row: Example, strings: Input, reply: Reply) -> Prediction:
        notes, value = Window.of(loaded).warnings(strings), stored_value(reply.value)
        return replace(prediction_of(row, reply), value=value, notes=notes)

    def record(row: Example, error: str | None = None) -> Prediction:
        return Prediction(id=row.id, **texts_in(row), error=error)

    log_output_type(loaded)
    is_remote = Runtime.of(loaded).is_remote
    together = ROWS_SENT_TOGETHER if is_remote else 1
    work = guarded(answer, record, rows_a_call=together, strict=examples.is_single_text)
    meter = Meter("Predicting", examples.rows, options["progress"])
    return run_rows(examples, work, Store(PREDICTIONS, examples.rows), meter, on_prediction)


def _print_prediction(prediction: Prediction) -> None:
    _, *others = original_input(prediction).fields.items()
    lines = [Styled(shortened(prediction.text), "bold")]
    lines += [labelled(name, shortened(text)) for name, text in others]
    if prediction.error:
        lines.append(labelled("error", visible(prediction.error)))
    elif prediction.top:
        if prediction.top[0]["answer"] != prediction.output:
            lines.append(labelled("output", shortened(prediction.output or "")))
        width = max(len(visible(each["answer"])) for each in prediction.top)
        lines += [
            Styled(f"  {visible(each['answer']):<{width}}  {each['probability']:.3f}")
            for each in prediction.top
        ]
    else:
        lines.append(Styled("\n".join(map(visible, (prediction.output or "").split("\n")))))
    if prediction.suspect:
        lines.append(labelled("flagged", Styled(flag_text(prediction.suspect), "yellow")))
    print_lines(*lines, *(labelled("note", visible(note)) for note in prediction.notes), Styled())
