"""The part of a reply that a pattern picks."""

import copy
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from seqfool.core.capabilities import Gradients, Scores
from seqfool.core.errors import NoAnswerError
from seqfool.core.example import Example
from seqfool.core.inputs import Input, Prompt
from seqfool.core.model import Model
from seqfool.core.replies import Answer, Ratings, Reply, Span, Tokens
from seqfool.edits.constraints import SECONDS_A_TEXT, RunawayPatternError, compiled
from seqfool.models.backends.function.labels import LabelFunction
from seqfool.models.backends.function.unscored import TextFunction
from seqfool.models.borrowed_tokens import BorrowedTokens
from seqfool.models.options import LoadRequest
from seqfool.tasks.reply import (
    ENDS_THINKING,
    NO_ANSWER,
    PickedReply,
    Written,
    answer_start,
    cut_off,
    is_same_answer,
)

if TYPE_CHECKING:
    from torch import Tensor


def takes_a_pattern(model: Model) -> bool:
    """A function's short replies may have been taken for labels."""
    return model.may_be_text if isinstance(model, LabelFunction) else model.task.writes_text


def as_picked_answer(model: Model, request: LoadRequest) -> Model | None:
    if request.answer_pattern is None or not takes_a_pattern(model):
        return None
    if isinstance(model, LabelFunction):
        model = TextFunction(model.call, samples=(), inferred=False)
    also = ["template"] if model.takes_templates else []
    request.allow_uses(model.name, "answer_pattern", *also)
    if request.template is not None:
        model = copy.copy(model)
        model.prompt, model.default_field = Prompt(request.template), "text"
    return with_answer_pattern(model, request.answer_pattern)


def with_answer_pattern(model: Model, pattern: str) -> Model:
    """A model that writes text, as one whose output is the part that `pattern` picks."""
    return PickedAnswer(model, pattern)


def _answer_span(pattern: str, reply: str) -> Span:
    """In the first match: the first group that took part, or else all of it. Empty if none."""
    try:
        found = compiled(pattern).search(reply, timeout=SECONDS_A_TEXT)
    except TimeoutError as error:
        raise RunawayPatternError(
            f"--answer-pattern {pattern!r} took more than {SECONDS_A_TEXT} seconds on one reply. "
            "Simplify it: a repeat inside a repeat, as in (a+)+, is the usual cause."
        ) from error
    if found is None:
        return 0, 0
    groups = (number for number, group in enumerate(found.groups(), 1) if group is not None)
    return found.span(next(groups, 0))


@dataclass(frozen=True, kw_only=True)
class _Part(Answer):
    """It has every step of the reply. A step outside the part has an empty span."""

    whole: Answer


def _whole(answer: Answer) -> Answer:
    return answer.whole if isinstance(answer, _Part) else answer


class PickedAnswer(Model, Scores):
    task = PickedReply()

    def __init__(self, writer: Model, pattern: str) -> None:
        self.writer, self.pattern = writer, pattern
        self.name, self.device, self.reserved = writer.name, writer.device, writer.reserved
        self.prompt, self.default_field = writer.prompt, writer.default_field
        self.takes_pairs, self.is_small = writer.takes_pairs, writer.is_small
        self.is_remote = writer.is_remote
        self.reading = f"the part of the reply that {pattern} picks"
        self._follow_the_writer()

    def _follow_the_writer(self) -> None:
        scores, self.tolerance = self.writer.scores, self.writer.tolerance
        self.decodes_greedily = scores is not None and scores.decodes_greedily

    def measure_noise(self) -> None:
        self.writer.measure_noise()
        self._follow_the_writer()

    @property
    def batch_size(self) -> int:
        return self.writer.batch_size

    @batch_size.setter
    def batch_size(self, size: int) -> None:
        self.writer.batch_size = size

    @property
    def scores(self) -> Scores | None:
        return self if self.writer.scores else None

    @cached_property
    def gradients(self) -> Gradients | None:
        own = self.writer.gradients
        return None if own is None else _WholeReplyGradients(own)

    def why_untrainable(self) -> str:
        return (
            "A label says nothing of the rest of a reply, so there is no whole reply to train on. "
            "Give --choices in place of --answer-pattern, or leave it out and give references."
        )

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        return list(map(self._picked, self.writer.replies(inputs)))

    def reply(self, strings: Input, in_full: bool = False) -> Reply:
        return self._picked(self.writer.reply(strings, in_full))

    def _picked(self, reply: Reply) -> Reply:
        whole = reply.answer
        written = whole if isinstance(whole, Written) else Written(whole.text, whole.tokens)
        text = written.thinking + written.text
        skipped = 0 if ENDS_THINKING.search(self.pattern) else answer_start(text)
        if skipped is None:
            raise NoAnswerError(
                f"The reply ends while {self.name} is still thinking. Raise its limit on tokens."
            )
        first, last = (skipped + at for at in _answer_span(self.pattern, text[skipped:]))
        if written.limit_reached and last in (first, len(text)):
            raise cut_off(self.name, written.limit_reached)  # The answer may start or go on later.
        start, end = first - len(written.thinking), last - len(written.thinking)

        def inside(offset: int) -> int:
            return min(max(offset, start), end) - start

        spans = tuple((inside(left), inside(right)) for left, right in whole.spans)
        part = text[first:last].strip() or NO_ANSWER
        return Reply(_Part(part, whole.tokens, spans, whole=whole), ratings=reply.ratings)

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        assert self.writer.scores  # Or `scores` is None, and nothing calls this.
        return self.writer.scores.rate(inputs, list(map(_whole, answers)))

    def matches(self, output: str, label: str) -> bool:
        return is_same_answer(output.casefold(), label.strip().casefold())

    def fingerprint(self) -> str:
        return f"{self.pattern} {self.writer.fingerprint()}"

    def input_of(self, example: Example, prefix: str = "") -> Input:
        return self.writer.input_of(example, prefix)

    def columns_of(self, example: Example) -> dict[str, Any]:
        return self.writer.columns_of(example)

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        return self.writer.keys(inputs)

    def is_repeatable(self, strings: Input) -> bool:
        return self.writer.is_repeatable(strings)

    def visible(self, strings: Input) -> dict[str, Span]:
        return self.writer.visible(strings)

    def protected(self, text: str) -> list[Span]:
        return self.writer.protected(text)

    def warnings(self, strings: Input) -> list[str]:
        return self.writer.warnings(strings)


class _WholeReplyGradients(BorrowedTokens):
    def __init__(self, writer: Gradients) -> None:
        self.network = writer

    def forced_logits(self, tokens: Tokens, vectors: "Tensor", answer: Answer) -> "Tensor":
        return self.network.forced_logits(tokens, vectors, _whole(answer))
