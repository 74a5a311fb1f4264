"""One input with a model's reply to it, as goals and tasks are given it."""

from dataclasses import dataclass, field
from typing import Any

from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.replies import Reply
from seqfool.core.result import Prediction, texts_of


@dataclass(frozen=True, kw_only=True)
class Observation(Prediction):
    """A prediction, with what it was made from."""

    model: Model = field(repr=False)
    input: Input = field(repr=False)
    reply: Reply = field(repr=False)
    output: str = ""
    memo: dict[str, Any] = field(default_factory=dict, repr=False)
    """Room for what a goal works out once for a row."""

    @property
    def value(self) -> Any:
        """The answer as the model gave it."""
        return self.output if self.reply.value is None else self.reply.value

    def to_dict(self) -> dict[str, Any]:
        return Prediction(
            id=self.id, **texts_of(self.input), output=self.output, top=self.top
        ).to_dict()


def observed(model: Model, row: int, strings: Input, reply: Reply) -> Observation:
    return Observation(
        id=row,
        **texts_of(strings),
        output=reply.output,
        top=reply.top,
        model=model,
        input=strings,
        reply=reply,
    )
