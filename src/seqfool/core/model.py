"""What every model offers.

One input with a model's reply to it, as goals and tasks are given it.

The capability of being fine-tuned.
"""

import hashlib
import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from seqfool.core.capabilities import (
    ApproximateScores,
    Bfloat16Copy,
    Correcting,
    Gradients,
    LanguageModel,
    Scores,
)
from seqfool.core.errors import InputError, NoAnswerError, OutputTypeError
from seqfool.core.example import Example
from seqfool.core.inputs import Input, Prompt
from seqfool.core.parts import Part, fingerprint_of
from seqfool.core.replies import Answer, Reply, Span
from seqfool.core.result import Prediction, texts_of

if TYPE_CHECKING:
    import torch
    from torch import Tensor, nn

    from seqfool.core.task import Task


SINGLE_PRECISION = 1e-3
"""The tolerance of a model whose batches differ only by rounding in single precision."""
REMOTE_NOISE = 0.1
"""How far a server's probabilities may move by rounding, since it batches requests as they come."""


class Model(Part, ABC):
    """Inputs in, answers out. A row's answer never depends on the rows beside it.

    A model of your own sets `task` and defines `predict`. docs/extending.md has an example.
    """

    task: "Task"
    reading: str | None = None
    """How the output is read, where there is a choice. It completes "The output is read as"."""
    doubt: str | None = None
    """Why the reading may be wrong in a way that would make the model look robust."""
    labels: Sequence[str] = ()
    gives_strings = False
    """Whether a label that it gives in digits is a name, and not the number of a class."""
    words: Sequence[str] = ()
    """The words that edits may put in, for a model with a vocabulary of whole words."""
    default_unit = "char"
    default_field: str | None = None
    """The one field that is edited, unless the user names another. None is all of them."""
    takes_pairs = False
    takes_templates = True
    prompt: Prompt | None = None
    base: "Model | None" = None
    """The model as it was loaded, if a template, choices or a corpus have put it to a use."""
    settings: Mapping[str, Any] = {}
    """The options of that use."""
    depends_on_columns = False
    """Whether a column of choices or candidates would put it to another use."""
    is_small = False
    """Whether it is quick enough for a report to run every method on it."""
    is_remote = False
    """Whether a server runs it. Its requests are counted in this process."""
    tolerance = SINGLE_PRECISION
    """Margins closer to zero than this may have another sign in another batch."""
    reserved: re.Pattern[str] | None = None
    """Special tokens, which no edit may spell."""
    special_outputs: frozenset[str] = frozenset()
    batch_size = 64
    device: "torch.device | str" = "cpu"

    @abstractmethod
    def predict(self, inputs: Sequence[Input]) -> Sequence[Any]:
        """An answer for each input: any value that the task can show, or a whole `Reply`."""

    @property
    def scores(self) -> Scores | None:
        return self if isinstance(self, Scores) else None

    @property
    def gradients(self) -> Gradients | None:
        return self if isinstance(self, Gradients) else None

    @property
    def language_model(self) -> LanguageModel | None:
        return self if isinstance(self, LanguageModel) else None

    @property
    def draft(self) -> Bfloat16Copy | None:
        return None

    @property
    def approximate_scores(self) -> ApproximateScores | None:
        return None

    @property
    def correcting(self) -> Correcting | None:
        return None

    @property
    def training(self) -> "Trainable | None":
        return None

    @property
    def undefended(self) -> "Model | None":
        """The model behind the defences, if there are any."""
        return None

    def why_untrainable(self) -> str:
        return (
            f"{self.name} has no weights that seqfool can train. Give a bundled or Hugging Face "
            "model, or one from seqfool.from_torch."
        )

    def measure_noise(self) -> None:
        """Set `tolerance`, where that can be measured. Every job calls it first."""

    def cached(self) -> AbstractContextManager[None]:
        """Within it no weight changes, so answers may be reused. `reply` never reuses one."""
        return nullcontext()

    def is_repeatable(self, strings: Input) -> bool:
        """Whether, as far as can be seen, it always answers an input alike. A proof needs that."""
        return True

    def replies(self, inputs: Sequence[Input]) -> list[Reply]:
        """`predict`, with every answer checked and made a `Reply`."""
        answers = list(self.predict(inputs))
        if len(answers) != len(inputs):
            raise OutputTypeError(
                f"{self.name} gave {len(answers)} answers for {len(inputs)} inputs. It must give "
                "one for each."
            )
        return [each if isinstance(each, Reply) else self._reply_of(each) for each in answers]

    def _reply_of(self, value: Any) -> Reply:
        if value is None or (isinstance(value, float) and math.isnan(value)):
            raise NoAnswerError(f"{self.name} gave {value}, which is no answer.")
        return Reply(Answer(self.task.show(value), ()), value=value)

    def reply(self, strings: Input, in_full: bool = False) -> Reply:
        """The plain prediction for one input alone. `in_full` lists its rivals at any cost."""
        return self.replies([strings])[0]

    @property
    def can_batch_exactly(self) -> bool:
        """Whether `plain_replies` may be used, and takes far less time than `reply` for each."""
        return False

    def plain_replies(self, inputs: Sequence[Input]) -> list[Reply]:
        """Just what `reply` gives for each input, whichever others share its batch."""
        return self.replies(inputs)

    def answer(self, text: str) -> Answer:
        """`text` as an answer, or an InputError if the model could never give it."""
        return Answer(text, ())

    def matches(self, output: str, label: str) -> bool:
        """Whether `label`, as a user would write it, names the answer `output`."""
        return output == self.answer(label).text

    def fingerprint(self) -> str:
        """A string that changes when the model does, so that a saved run is not resumed wrongly."""
        return fingerprint_of(self)

    def identity(self) -> str:
        """The fingerprint of the model together with its use. Files count by their content."""
        settings = {n: value for n, value in self.settings.items() if n not in ("corpus", "qrels")}
        if not settings:
            return self.fingerprint()
        content = json.dumps([self.fingerprint(), settings], sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()

    def input_of(self, example: Example, prefix: str = "") -> Input:
        example.check()
        strings = Input.of_row(example, prefix)
        if self.prompt:
            strings = strings.within(self.prompt.filled(example, prefix, self.supplied(example)))
        if len(strings.template.segments) > 1 and not self.takes_pairs:
            remedy = "Put {pair} in the template" if self.prompt else "Leave the pair out"
            raise InputError(f"{self.name} reads one text, not a pair. {remedy}.")
        return strings

    def supplied(self, example: Example) -> Mapping[str, str]:
        """Values for a prompt's placeholders that are not simply the row's columns."""
        return {}

    def columns_of(self, example: Example) -> dict[str, Any]:
        """The columns that `input_of` reads. Records keep them, so that a row can be replayed."""
        return self.prompt.columns_of(example) if self.prompt else {}

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        """Values that are equal only for inputs that the model cannot tell apart."""
        return list(inputs)

    def visible(self, strings: Input) -> dict[str, Span]:
        """The part of each field that falls inside the model's window."""
        return {name: (0, len(text)) for name, text in strings.fields.items()}

    def protected(self, text: str) -> list[Span]:
        """Spans that no edit may touch."""
        return [found.span() for found in self.reserved.finditer(text)] if self.reserved else []

    def warnings(self, strings: Input) -> list[str]:
        """What the user should know about how the model reads this input."""
        return [
            f"The {name} is longer than the model's window: it sees characters {start} to {end} "
            f"of {len(strings.field(name))}."
            for name, (start, end) in self.visible(strings).items()
            if end - start < len(strings.field(name))
        ]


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


class Trainable(Model, Gradients):
    """A model with weights that can be copied, changed and saved."""

    device: "torch.device"
    module: "nn.Module"
    embedding: "nn.Module"
    learning_rate = 1e-3
    is_transformer = False
    """Whether it comes from the transformers library, whose models bear mixed precision."""
    saves_only_weights = False
    """If so, `save` writes no whole model, and the weights go back into the user's own module."""
    line_end = ""
    """What a language model should write after a row of its training text."""
    longest_answer = 256
    """In tokens, for fine-tuning a language model."""

    @property
    def training(self) -> "Trainable | None":
        return self

    @abstractmethod
    def copied(self) -> Self:
        """A copy whose weights may change."""

    def right_answer(self, example: Example, strings: Input) -> Answer | None:
        """What the row says that the answer to `strings` should be, if it says."""
        truth = self.task.truth(example)
        return None if truth is None else self.answer(truth)

    @abstractmethod
    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> "Tensor":
        """The cross-entropy of each step of the answers, in any order, with its gradients."""

    @abstractmethod
    def save(self, folder: Path) -> None: ...
