"""Functions whose output has no classes to score: text, or a number such as a rating."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress

from seqfool.core.edits import Input
from seqfool.core.errors import InputError, NoAnswerError
from seqfool.core.example import Label
from seqfool.core.model import Answer, Model, Reply
from seqfool.core.ratings import Ratings
from seqfool.models.batching import run_in_batches
from seqfool.models.black_box.calling import Call
from seqfool.models.black_box.outputs import (
    Sample,
    as_scores,
    contradiction,
    gave,
    require_answer,
    unwrapped,
)


class UnscoredFunction(Model):
    gives_ratings = False

    def __init__(self, call: Call, samples: Sequence[Sample]) -> None:
        self.call, self.name, self.takes_pairs = call, call.name, call.pairs
        for sample in samples:
            with suppress(NoAnswerError):  # A test sentence without an answer is no evidence.
                self._answer_to(sample)

    @abstractmethod
    def _written(self, sample: Sample) -> str:
        """The output as a string, or a ReadingError if it is of another kind."""

    def _answer_to(self, sample: Sample) -> Answer:
        require_answer(self.name, sample)
        return Answer(self._written(sample), ())

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        samples = run_in_batches(self, inputs, self.call, lambda _: 1)
        return [Reply(self._answer_to(sample)) for sample in samples]

    def answer(self, text: str) -> Answer:
        return Answer(text, ())

    def is_right(self, output: str, label: Label | None) -> bool | None:
        return None

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        raise InputError(f"{self.name} gives no scores of classes.")

    def fingerprint(self) -> str:
        return self.call.fingerprint()


class TextFunction(UnscoredFunction):
    task = "seq2seq"

    def __init__(self, call: Call, samples: Sequence[Sample], inferred: bool) -> None:
        super().__init__(call, samples)
        self.reading = "text (inferred)" if inferred else "text"

    def _written(self, sample: Sample) -> str:
        output = unwrapped(sample.output)
        if not isinstance(output, str):
            problem = "but it is read as giving text"
            raise contradiction(self.name, sample, problem, "label", "probabilities", "number")
        return str(output)


class NumberFunction(UnscoredFunction):
    task = "regression"
    reading = "a number"

    def _written(self, sample: Sample) -> str:
        scores = as_scores(sample.output)
        if scores is None or len(scores.values) != 1:
            problem = "but it is read as giving one number"
            raise contradiction(self.name, sample, problem, "probabilities", "logits", "label")
        if not math.isfinite(scores.values[0]):
            raise NoAnswerError(f"{gave(self.name, sample)}, which is not a finite number.")
        return repr(scores.values[0])
