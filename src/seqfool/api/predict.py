"""The `predict` function."""

from collections.abc import Callable, Sequence
from typing import Any, Unpack

from seqfool.core.example import Example
from seqfool.core.result import Prediction
from seqfool.data.spool import Inputs
from seqfool.options.commands import PredictOptions
from seqfool.options.functions import with_options
from seqfool.reporting.progress import Meter
from seqfool.runs.loading import load_defended, say_reading, spool_texts
from seqfool.runs.rows import guarded, run_rows
from seqfool.runs.store import Codec, Store

PREDICTIONS = Codec(lambda stored: Prediction(**stored), Prediction.to_dict)


@with_options
def predict(model: Any, inputs: Inputs, **options: Unpack[PredictOptions]) -> list[Prediction]:
    """The model's answer to each text, with its likeliest answers where it gives them.

    Args:
        model: A name, a folder, a function, or anything else that `load` takes or gives.
        inputs: One text, the `Path` of a file, or rows: anything that `read` takes or gives.

    Returns:
        A prediction for each row. One that the model could not answer has an `error`.

    Example:
        >>> seqfool.predict("spell-lstm", "a wonderfull film")[0].output
        'a wonderful film'
    """
    return list(store_predictions(model, inputs, options))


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
        reply = loaded.describe(strings, in_full=True)
        return [
            Prediction(
                id=row.id,
                text=row.text,
                pair=row.pair,
                output=reply.output,
                top=reply.top,
                notes=loaded.remarks(strings),
            )
        ]

    def failed(row: Example, error: str) -> Prediction:
        return Prediction(id=row.id, text=row.text, pair=row.pair, error=error)

    say_reading(loaded)
    store = Store(PREDICTIONS, examples.rows)
    work = guarded(answer, failed, strict=examples.is_single_text)
    meter = Meter("Predicting", examples.rows, options["progress"])
    run_rows(examples, work, store, meter, on_prediction)
    return store
