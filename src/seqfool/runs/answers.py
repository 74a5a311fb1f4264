"""The `predict` and `evaluate` commands: a model on clean text."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from random import Random
from typing import Any

from sacrebleu.metrics.chrf import CHRF

from seqfool.core.batches import in_batches
from seqfool.core.edits import Input
from seqfool.core.errors import InputError, describe_error
from seqfool.core.example import Example
from seqfool.core.model import Model
from seqfool.core.result import Prediction
from seqfool.core.spelling import correction_rates
from seqfool.data.spool import Inputs, Spool
from seqfool.defences.pipeline import Defences, defend
from seqfool.reporting.progress import Meter
from seqfool.reporting.summary import label_order_warning
from seqfool.training.noise import add_typos

log = logging.getLogger("seqfool")

ROWS_A_CALL = 256
DEFAULT_TYPOS = 0.15


def predict(
    model: Any,
    inputs: Inputs,
    *,
    prefix: str = "",
    limit: int | None = None,
    device: str = "auto",
    defence: Defences = None,
) -> list[Prediction]:
    """The model's answer to each text, with its likeliest answers where it gives them."""
    return list(stream_predictions(model, inputs, prefix, limit, device, defence))


def stream_predictions(
    model: Any, inputs: Inputs, prefix: str, limit: int | None, device: str, defence: Defences
) -> Iterator[Prediction]:
    examples, loaded = Spool(inputs, limit), defend(model, defence, device=device)
    for example in examples:
        given: dict[str, Any] = {"id": example.id, "text": example.text, "pair": example.pair}
        try:
            strings = loaded.input_of(example, prefix)
            reply, notes = loaded.describe(strings, in_full=True), loaded.remarks(strings)
            yield Prediction(**given, output=reply.output, top=reply.top, notes=notes)
        except Exception as error:
            if examples.is_single_text:
                raise
            yield Prediction(**given, error=describe_error(error))


def evaluate(
    model: Any,
    inputs: Inputs,
    *,
    prefix: str = "",
    limit: int | None = None,
    typos: float | None = None,
    seed: int = 0,
    device: str = "auto",
    defence: Defences = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Perplexity, accuracy, or chrF with a corrector's `corrected` and `kept`, as fits.

    A corrector given text without references gets a typo in a share `typos` of its words.
    """
    examples, loaded = Spool(inputs, limit), defend(model, defence, device=device)
    if typos is not None and not (loaded.corrects_spelling and 0 <= typos <= 1):
        raise InputError("--typos is for a spell corrector, and is a share from 0 to 1.")
    has_labels = any(example.label is not None for example in examples)
    with Meter("Evaluating", examples.rows, shown=progress) as meter:
        rows = _Rows(loaded, examples, prefix, meter)
        if loaded.task == "seq2seq":
            scores = _sequence_scores(rows, typos, Random(seed))
        elif loaded.task == "next_word" and not has_labels:
            scores = loaded.perplexity(strings for _, strings in rows)
        else:
            scores = _accuracy(rows)
    if rows.problems:
        log.warning("Left out %d of %d rows. %s", rows.problems, examples.rows, rows.first_problem)
    return {**scores, "rows": examples.rows - rows.problems, "errors": rows.problems}


class _Rows:
    """The usable rows, with a count of the others."""

    def __init__(self, model: Model, examples: Spool, prefix: str, meter: Meter) -> None:
        self.model, self.examples, self.prefix, self.meter = model, examples, prefix, meter
        self.problems, self.first_problem = 0, ""

    def refuse(self, example: Example, problem: object) -> None:
        self.problems += 1
        self.first_problem = self.first_problem or f"Row {example.id}: {problem}"
        if self.problems == self.examples.rows:
            raise InputError(f"No row can be evaluated. {self.first_problem}")

    def __iter__(self) -> Iterator[tuple[Example, Input]]:
        for example in self.examples:
            self.meter.update(example.id + 1)
            try:
                yield example, self.model.input_of(example, self.prefix)
            except InputError as error:
                self.refuse(example, error)


def _outputs(model: Model, rows: Iterable[tuple[Any, Input]]) -> Iterator[tuple[Any, Input, str]]:
    for batch in in_batches(rows, ROWS_A_CALL):
        replies = model.predict([strings for _, strings in batch])
        yield from ((*row, reply.output) for row, reply in zip(batch, replies, strict=True))


def _accuracy(rows: _Rows) -> dict[str, Any]:
    confusion: Counter[tuple[str, str]] = Counter()
    right = 0
    for example, _, output in _outputs(rows.model, rows):
        try:
            if example.label is None:
                raise InputError(
                    "It has no label. Add a label column, or name it with --label-column."
                )
            right += bool(rows.model.is_right(output, example.label))
            confusion[str(example.label), output] += 1
        except InputError as error:
            rows.refuse(example, error)
    if rows.model.task == "classification" and (warning := label_order_warning(confusion, right)):
        log.warning("%s", warning)
    return {"accuracy": right / confusion.total()}


def _sequence_scores(rows: _Rows, typos: float | None, random: Random) -> dict[str, Any]:
    corrects = rows.model.corrects_spelling

    def with_references() -> Iterator[tuple[str, Input]]:
        for example, strings in rows:
            if example.reference is not None and typos is None:
                yield example.reference, strings
            elif corrects:
                rate, clean = (
                    DEFAULT_TYPOS if typos is None else typos,
                    example.reference or example.text,
                )
                yield clean, strings._replace(text=add_typos(clean, rate, random))
            else:
                rows.refuse(
                    example,
                    "It has no reference. Add that column, or name it with --reference-column.",
                )

    references, inputs, outputs = zip(*_outputs(rows.model, with_references()), strict=True)
    scores: dict[str, Any] = {"chrf": CHRF().corpus_score(outputs, [references]).score}
    if corrects:
        sources = (strings.text for strings in inputs)
        return correction_rates(zip(sources, outputs, references, strict=True)) | scores
    return scores
