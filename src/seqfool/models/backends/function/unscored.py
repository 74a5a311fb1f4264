"""Functions whose output has no classes to score: text, a number, or a task's own value."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from seqfool.core.errors import NoAnswerError
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.parts import fingerprint_of
from seqfool.core.replies import Answer, Reply
from seqfool.core.task import Task
from seqfool.models.backends.function.calling import Call
from seqfool.models.backends.function.outputs import (
    Sample,
    as_scores,
    contradiction,
    gave,
    require_answer,
    unwrapped,
)
from seqfool.models.batching import run_in_batches
from seqfool.models.probes import confirmation
from seqfool.tasks.regression import Regression, number_reply
from seqfool.tasks.seq2seq import Seq2Seq


class UnscoredFunction(Model):
    def __init__(self, call: Call, samples: Sequence[Sample]) -> None:
        self.call, self.name, self.takes_pairs = call, call.name, call.pairs
        for sample in samples:
            with suppress(NoAnswerError):  # A test sentence without an answer is no evidence.
                self._checked_reply(sample)

    @abstractmethod
    def _reply_to(self, sample: Sample) -> Reply:
        """The output as a reply, or a ReadingError if it is of another kind."""

    def _checked_reply(self, sample: Sample) -> Reply:
        require_answer(self.name, sample)
        return self._reply_to(sample)

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        samples = run_in_batches(self, inputs, self.call, lambda _: 1)
        return [self._checked_reply(sample) for sample in samples]

    def fingerprint(self) -> str:
        return self.call.fingerprint()


class TextFunction(UnscoredFunction):
    task = Seq2Seq()

    def __init__(self, call: Call, samples: Sequence[Sample], inferred: bool) -> None:
        super().__init__(call, samples)
        self.reading = "text (inferred)" if inferred else "text"
        if inferred:
            self.doubt = (
                f"The output of {self.name} is read as text, so a small change in it does not "
                "count. If a label inside it is what matters, return that alone. "
                + confirmation("text")
            )

    def _reply_to(self, sample: Sample) -> Reply:
        output = unwrapped(sample.output)
        if not isinstance(output, str):
            problem = "but it is read as giving text"
            raise contradiction(self.name, sample, problem, "label", "probabilities", "number")
        return Reply(Answer(str(output), ()))


class NumberFunction(UnscoredFunction):
    task = Regression()
    reading = "a number"

    def _reply_to(self, sample: Sample) -> Reply:
        scores = as_scores(sample.output)
        if scores is None or len(scores.values) != 1:
            problem = "but it is read as giving one number"
            raise contradiction(self.name, sample, problem, "probabilities", "logits", "label")
        if not math.isfinite(scores.values[0]):
            raise NoAnswerError(f"{gave(self.name, sample)}, which is not a finite number.")
        (number,), given = scores.values, unwrapped(sample.output)
        # A float does not hold every digit of a large integer.
        return number_reply(
            given if isinstance(given, int) and given != number else number, self.name
        )


class TaskFunction(Model):
    """A function whose outputs a task of the user's understands."""

    def __init__(self, call: Call, task: Task) -> None:
        self.call, self.name, self.takes_pairs, self.task = call, call.name, call.pairs, task

    def predict(self, inputs: Sequence[Input]) -> list[Any]:
        return run_in_batches(self, inputs, self.call.outputs, lambda _: 1)

    def fingerprint(self) -> str:
        # The `repr` of the user's own objects may differ from one process to the next.
        return fingerprint_of(self.call.function)
