"""A function gives an output without scores: text, a number, some labels, or a task's own value."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from seqfool.core.inputs import Input
from seqfool.core.parts import fingerprint_of
from seqfool.core.replies import Answer, Reply
from seqfool.core.task import Task
from seqfool.models.backends.function.calling import Call, FunctionModel, parsed
from seqfool.models.backends.function.outputs import (
    Sample,
    are_names,
    as_scores,
    is_a_structured_reply,
    is_missing,
    unwrapped,
)
from seqfool.models.probes import confirmation
from seqfool.options.answers import WHOLE
from seqfool.tasks.application import ApplicationReply, PickedValue
from seqfool.tasks.multilabel import MultiLabel
from seqfool.tasks.regression import Regression, number_reply
from seqfool.tasks.reply import Written
from seqfool.tasks.sources import RankedIds
from seqfool.tasks.structured import structured, written_from


class _Unscored(FunctionModel):
    def __init__(self, call: Call, samples: Sequence[Sample]) -> None:
        super().__init__(call)
        parsed(samples, self._checked_reply)  # A wrong type is refused before any job starts.

    @abstractmethod
    def _reply_to(self, sample: Sample) -> Reply:
        """Return the output as a reply, or raise an OutputTypeError if it is of another type."""

    def _checked_reply(self, sample: Sample) -> Reply:
        if is_missing(sample.output):
            raise sample.no_answer()
        return self._reply_to(sample)

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        return list(map(self._checked_reply, self._samples(inputs)))


def _written_reply(output: Any) -> Reply:
    return Reply(replace(written_from(output), returned=output))


class TextFunction(_Unscored):
    """A reply is text, or else tool calls, a record, or an answer with its sources."""

    task: Task = ApplicationReply()
    path: str | None = None

    def __init__(
        self, call: Call, samples: Sequence[Sample], inferred: bool, output_type: str = "text"
    ) -> None:
        super().__init__(call, samples)
        self.output_type = "text (inferred)" if inferred else output_type
        if inferred:
            self.warning = (
                f"The output of {self.name} is read as text, so only a change of its meaning "
                "counts. If it is a label, or a label inside it is what matters, return that with "
                f'returns="label". {confirmation("text")}'
            )

    def _reply_to(self, sample: Sample) -> Reply:
        output = unwrapped(sample.output)
        is_a_pair = isinstance(output, tuple) and list(map(type, output)) == [str, list]
        if not (isinstance(output, str) or is_a_pair or is_a_structured_reply(sample.output)):
            problem = "but it is read as giving text"
            raise sample.refusal(problem, "label", "probabilities", "number", "json")
        return _written_reply(output if isinstance(output, str) else sample.output)

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        replies = zip(super().predict(inputs), inputs, strict=True)
        return [structured(cast(Written, r.answer), strings, self.path) for r, strings in replies]


class JsonFunction(TextFunction):
    """Any value is JSON, and so must a string be."""

    task: Task = PickedValue()
    path = WHOLE

    def __init__(self, call: Call) -> None:
        super().__init__(call, (), inferred=False, output_type="JSON")

    def _checked_reply(self, sample: Sample) -> Reply:
        if sample.output is None:
            raise sample.no_answer()
        return _written_reply(sample.output)


class IdFunction(JsonFunction):
    """Hold a function of ranked ids as it is loaded. Its use reads the ids from the JSON."""

    task = RankedIds()


class NumberFunction(_Unscored):
    task = Regression()
    output_type = "a number"

    def _reply_to(self, sample: Sample) -> Reply:
        scores = as_scores(sample.output)
        if scores is None or len(scores.values) != 1:
            problem = "but it is read as giving one number"
            raise sample.refusal(problem, "probabilities", "logits", "label")
        (number,), given = scores.values, unwrapped(sample.output)
        if not math.isfinite(number):
            raise sample.no_answer()
        is_rounded = isinstance(given, int) and given != number  # It is too large for a float.
        return number_reply(given if is_rounded else number, self.name)


class LabelSetFunction(_Unscored):
    task = MultiLabel()
    output_type = "a set of labels"

    def __init__(self, call: Call, labels: list[str] | None) -> None:
        super().__init__(call, ())
        self.labels = labels or ()

    def _reply_to(self, sample: Sample) -> Reply:
        if not are_names(sample.output):
            problem = "but it is read as giving a list of labels"
            raise sample.refusal(problem, "label", "probabilities")
        names = sorted(set(sample.output))
        return Reply(Answer(self.task.show(names), ()), value=names)


class TaskFunction(FunctionModel):
    """A task of the user's is given the function's outputs as they are."""

    def __init__(self, call: Call, task: Task) -> None:
        super().__init__(call)
        self.task, call.session.keeps_objects = task, True

    def predict(self, inputs: Sequence[Input]) -> list[Any]:
        return self._outputs(inputs)

    def fingerprint(self) -> str:
        # The `repr` of the user's own objects may differ from one process to the next.
        return fingerprint_of(self.call.function)
