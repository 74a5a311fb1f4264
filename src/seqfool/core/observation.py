"""One input with a model's reply to it, as goals and tasks are given it."""

from dataclasses import dataclass, field
from typing import Any

from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.replies import Reply
from seqfool.core.result import Prediction, texts_of


@dataclass(frozen=True, kw_only=True)
class Observation(Prediction):
    """A prediction, with what it was made from. For a plain answer, `value` is `output`."""

    model: Model = field(repr=False)
    example: Example = field(repr=False)
    """The row as it was read, with its label."""
    input: Input = field(repr=False)
    reply: Reply = field(repr=False)
    output: str = ""
    memo: dict[str, Any] = field(default_factory=dict, repr=False)
    """Room for what a goal works out once for a row."""

    def to_dict(self) -> dict[str, Any]:
        return Prediction(
            id=self.id, **texts_of(self.input), output=self.output, top=self.top, value=self.value
        ).to_dict()


def observed(model: Model, example: Example, strings: Input, reply: Reply) -> Observation:
    return Observation(
        id=example.id,
        **texts_of(strings),
        output=reply.output,
        top=reply.top,
        value=reply.output if reply.value is None else reply.value,
        model=model,
        example=example,
        input=strings,
        reply=reply,
    )
