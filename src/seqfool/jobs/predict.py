"""A model's answer to every row."""

from collections.abc import Callable, Sequence
from typing import Any

from seqfool.core.example import Example
from seqfool.core.result import Prediction, stored_value, texts_in
from seqfool.data.spool import Inputs
from seqfool.options.commands import PredictOptions
from seqfool.reporting.progress import Meter
from seqfool.runs.languages import warn_if_foreign
from seqfool.runs.loading import load_for_rows, say_reading, spool_texts
from seqfool.runs.rows import guarded, run_rows
from seqfool.runs.store import Codec, Store

PREDICTIONS = Codec(lambda stored: Prediction(**stored), Prediction.to_dict)


def store_predictions(
    model: Any,
    inputs: Inputs,
    options: PredictOptions,
    on_prediction: Callable[[Prediction], object] | None = None,
) -> Store[Prediction]:
    examples = spool_texts(inputs, options)
    loaded = load_for_rows(model, options, examples)
    if options["defence"]:
        warn_if_foreign(examples, options["language"])

    def answer(rows: Sequence[Example]) -> list[Prediction]:
        (row,) = rows
        strings = loaded.input_of(row, options["prefix"])
        reply = loaded.reply(strings, in_full=True)
        return [
            Prediction(
                id=row.id,
                **texts_in(row),
                output=reply.output,
                top=reply.top,
                value=stored_value(reply.value),
                notes=loaded.remarks(strings),
            )
        ]

    def failed(row: Example, error: str) -> Prediction:
        return Prediction(id=row.id, **texts_in(row), error=error)

    say_reading(loaded)
    store = Store(PREDICTIONS, examples.rows)
    work = guarded(answer, failed, strict=examples.is_single_text)
    meter = Meter("Predicting", examples.rows, options["progress"])
    run_rows(examples, work, store, meter, on_prediction)
    return store
