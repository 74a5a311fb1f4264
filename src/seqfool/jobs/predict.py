"""A model's answer to every row."""

from collections.abc import Callable, Sequence
from typing import Any

from seqfool.core.example import Example
from seqfool.core.result import Prediction, texts_of
from seqfool.data.spool import Inputs
from seqfool.options.commands import PredictOptions
from seqfool.reporting.progress import Meter
from seqfool.runs.loading import load_defended, say_reading, spool_texts
from seqfool.runs.rows import guarded, run_rows
from seqfool.runs.store import Codec, Store

PREDICTIONS = Codec(lambda stored: Prediction(**stored), Prediction.to_dict)


def store_predictions(
    model: Any,
    inputs: Inputs,
    options: PredictOptions,
    on_prediction: Callable[[Prediction], object] | None = None,
) -> Store[Prediction]:
    examples, loaded = spool_texts(inputs, options), load_defended(model, options)

    def answer(rows: Sequence[Example]) -> list[Prediction]:
        (row,) = rows
        strings = loaded.input_of(row, options["prefix"])
        reply = loaded.reply(strings, in_full=True)
        return [
            Prediction(
                id=row.id,
                **texts_of(strings),
                output=reply.output,
                top=reply.top,
                notes=loaded.remarks(strings),
            )
        ]

    def failed(row: Example, error: str) -> Prediction:
        return Prediction(id=row.id, **texts_of(row.as_input()), error=error)

    say_reading(loaded)
    store = Store(PREDICTIONS, examples.rows)
    work = guarded(answer, failed, strict=examples.is_single_text)
    meter = Meter("Predicting", examples.rows, options["progress"])
    run_rows(examples, work, store, meter, on_prediction)
    return store
