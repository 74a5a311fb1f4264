"""Define the base class of every model, and the predictions that goals and tasks are given."""

import copy
import hashlib
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from seqfool.core.capabilities import (
    Gradients,
    LanguageModel,
    ModelVocabulary,
    Outputs,
    Runtime,
    Scores,
    Window,
)
from seqfool.core.errors import InputError, NoAnswerError, OutputTypeError
from seqfool.core.example import Example
from seqfool.core.inputs import Input, Prompt
from seqfool.core.parts import Part, fingerprint_of
from seqfool.core.replies import Answer, Reply
from seqfool.core.request import RequestTemplate
from seqfool.core.result import Prediction, texts_of

if TYPE_CHECKING:
    import torch
    from torch import Tensor, nn

    from seqfool.core.goal import Judge
    from seqfool.core.task import Task


@dataclass(frozen=True, eq=False)
class Use:
    """Record what a model has been set up to do since it was loaded."""

    base: "Model | None" = None
    """The model is kept as it was loaded, if a template, choices or a corpus have changed it."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """These options set it up."""
    prompt: Prompt | None = None
    request: RequestTemplate | None = None
    """Only a model that has one takes conversations and `--request-file`."""
    default_field: str | None = None
    """Only this field is edited, unless the user names another. None stands for all of them."""
    takes_templates: bool = True
    depends_on_columns: bool = False
    """If true, a column of choices or candidates would put the model to another use."""
    undefended: "Model | None" = None
    """This model stands behind the defences, if there are any."""


class Model(Part, ABC):
    """A model turns inputs into answers. A row's answer never depends on the rows beside it.

    A function is enough for most models. Subclass this to keep state, or to say when the model has
    changed. The base class also uses the names `reply`, `replies`, `batch_size` and `use`.
    """

    task: "Task"
    """Give a built-in task's name, as for `--task`, or a `seqfool.Task` of your own."""
    takes_pairs = False
    """If true, an input may have a second text."""
    batch_size = 64
    use = Use()

    @abstractmethod
    def predict(self, inputs: Sequence[Input]) -> Sequence[Any]:
        """Answer each `Input` with a value that the task can show, in the form of a result's
        `value`.

        A label must be written exactly as the data has it. To give scores, use
        `seqfool.from_function` instead.
        """

    def replies(self, inputs: Sequence[Input]) -> list[Reply]:
        """Call `predict`, check every answer, and make it a `Reply`."""
        answers = list(self.predict(inputs))
        if len(answers) != len(inputs):
            raise OutputTypeError(
                f"{self.name} gave {len(answers)} answers for {len(inputs)} inputs. It must give "
                "one for each."
            )
        return [each if isinstance(each, Reply) else _as_reply(self, each) for each in answers]

    def reply(self, strings: Input, in_full: bool = False) -> Reply:
        """Predict one input alone. `in_full` asks for the likeliest answers at any cost."""
        return self.replies([strings])[0]

    def fingerprint(self) -> str:
        """Return a string that changes when the model does, so that no run is resumed wrongly.

        The default covers the class's source, and the numbers, strings and tuples that it holds. A
        model that is read from a file must return that file's hash.
        """
        if self.use.prompt is None:
            return fingerprint_of(self)
        own = copy.copy(self)  # Stored fingerprints count a template as two more attributes.
        vars(own).update(_prompt=self.use.prompt, _default_field=self.use.default_field)
        return fingerprint_of(own)


def _as_reply(model: Model, value: Any) -> Reply:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        raise NoAnswerError(f"{model.name} gave {value}, which is no answer.")
    if not model.task.is_answer(value):
        raise OutputTypeError(
            f"{model.name} gave {value!r:.60}, and for the task {model.task.name} it must give "
            f"{model.task.answer_form}. To give scores or another form, use seqfool.from_function."
        )
    return Reply(Answer(model.task.show(value), ()), value=value)


class ReadsColumns(Model):
    """Build the input from more of a row than its text, such as its choices or its context."""

    def input_of(self, example: Example, prefix: str = "") -> Input:
        return input_for(self, example, prefix, {})

    def columns_of(self, example: Example) -> dict[str, Any]:
        return _template_columns(self, example)


def input_of(model: Model, example: Example, prefix: str = "") -> Input:
    """Turn a row into what the model reads."""
    if isinstance(model, ReadsColumns):
        return model.input_of(example, prefix)
    return input_for(model, example, prefix, {})


def columns_of(model: Model, example: Example) -> dict[str, Any]:
    """Return the columns that `input_of` reads. Records keep them, to replay the row."""
    if isinstance(model, ReadsColumns):
        return model.columns_of(example)
    return _template_columns(model, example)


def _template_columns(model: Model, example: Example) -> dict[str, Any]:
    sources = [each for each in (model.use.prompt, model.use.request) if each]
    return {name: cell for each in sources for name, cell in each.columns_of(example).items()}


def input_for(model: Model, example: Example, prefix: str, supplied: Mapping[str, str]) -> Input:
    """Put a row into the model's template. `supplied` fills placeholders that are no columns."""
    example.check()
    strings, prompt = Input.of_row(example, prefix), model.use.prompt
    if prompt:
        strings = strings.within(prompt.filled(example, prefix, supplied))
    template = model.use.request
    places_the_pair = template and (template.given is not None or template.reads_every_column)
    if len(strings.template.segments) > 1 and not (model.takes_pairs or places_the_pair):
        remedy = "Put {pair} in the template" if prompt else "Leave the pair out"
        raise InputError(f"{model.name} reads one text, not a pair. {remedy}.")
    request = template and template.filled(example, supplied)
    return strings.with_request(request) if request else strings


WITHOUT_ANSWERS = ContextVar("without_answers", default=False)
"""While it is set, the model samples, so its fingerprint must cover none of its answers."""


def full_fingerprint(model: Model, samples: bool = False) -> str:
    """Fingerprint the model together with its use. Files count by their content."""
    if samples:
        context = copy_context()
        context.run(WITHOUT_ANSWERS.set, True)
        return context.run(full_fingerprint, model)
    settings = {n: value for n, value in model.use.settings.items() if n not in ("corpus", "qrels")}
    if not settings:
        return model.fingerprint()
    content = json.dumps([model.fingerprint(), settings], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()


@dataclass(frozen=True, kw_only=True)
class Observation(Prediction):
    """Hold a prediction and what it was made from. For a plain answer, `value` is `output`."""

    model: Model = field(repr=False)
    example: Example = field(repr=False)
    """The example is the row as it was read, with its label."""
    input: Input = field(repr=False)
    reply: Reply = field(repr=False)
    output: str = ""
    cache: dict[str, Any] = field(default_factory=dict, repr=False)
    """A goal may keep here what it works out once for a row."""
    judge: "Judge | None" = field(default=None, repr=False)
    """The job's judge compares any free text in the answer with the row's label."""

    def to_dict(self) -> dict[str, Any]:
        return Prediction(
            id=self.id,
            **texts_of(self.input),
            output=self.output,
            top=self.top,
            value=self.value,
            flagged=self.flagged,
            suspect=self.suspect,
        ).to_dict()


def observed(
    model: Model, example: Example, strings: Input, reply: Reply, judge: "Judge | None" = None
) -> Observation:
    return Observation(
        id=example.id,
        **texts_of(strings),
        output=reply.output,
        top=reply.top,
        value=reply.output if reply.value is None else reply.value,
        flagged=reply.flagged,
        suspect=reply.suspect,
        model=model,
        example=example,
        input=strings,
        reply=reply,
        judge=judge,
    )


class Trainable(ReadsColumns, Gradients, Runtime, Window, ModelVocabulary, Outputs):
    """A trainable model has weights that can be copied, fine-tuned and saved."""

    device: "torch.device"
    module: "nn.Module"
    embedding: "nn.Module"
    learning_rate = 1e-3
    is_transformer = False
    """Models from the transformers library can be trained in mixed precision."""
    saves_only_weights = False
    """If true, `save` writes no whole model, and the weights go back into the user's own module."""
    line_end = ""
    """A language model should write this after a row of its training text."""
    longest_answer = 256
    """A language model is fine-tuned on answers of at most this many tokens."""

    @abstractmethod
    def copied(self) -> Self:
        """Return a copy whose weights may change."""

    def right_answer(self, example: Example, strings: Input) -> Answer | None:
        """Return the answer that the row gives for `strings`, if it gives one."""
        truth = self.task.truth(example)
        return None if truth is None else self.answer(truth)

    @abstractmethod
    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> "Tensor":
        """Return the differentiable cross-entropy of each step of the answers, in any order."""

    @abstractmethod
    def save(self, folder: Path) -> None: ...


Capability = TypeVar("Capability")


def _own(model: object, capability: type[Capability]) -> Capability | None:
    return model if isinstance(model, capability) else None


class Delegating:
    """Offer a capability only at times, or through another object, by overriding its property."""

    @property
    def scores(self) -> Scores | None:
        return _own(self, Scores)

    @property
    def gradients(self) -> Gradients | None:
        return _own(self, Gradients)

    @property
    def language_model(self) -> LanguageModel | None:
        return _own(self, LanguageModel)

    @property
    def training(self) -> Trainable | None:
        return _own(self, Trainable)


def scores_of(model: object) -> Scores | None:
    return model.scores if isinstance(model, Delegating) else _own(model, Scores)


def gradients_of(model: object) -> Gradients | None:
    return model.gradients if isinstance(model, Delegating) else _own(model, Gradients)


def language_model_of(model: object) -> LanguageModel | None:
    return model.language_model if isinstance(model, Delegating) else _own(model, LanguageModel)


def trainable_of(model: object) -> Trainable | None:
    return model.training if isinstance(model, Delegating) else _own(model, Trainable)
