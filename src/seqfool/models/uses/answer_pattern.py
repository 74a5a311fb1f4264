"""Take as the answer the part of a reply that a regular expression picks."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from seqfool.core.capabilities import BorrowedTokens, Coverage, Gradients
from seqfool.core.errors import NoAnswerError
from seqfool.core.goal import Goal
from seqfool.core.inputs import Input
from seqfool.core.model import Model, Observation, Use, gradients_of
from seqfool.core.replies import Answer, Ratings, Reply, Span, Tokens
from seqfool.core.task import AnyOtherOutput
from seqfool.edits.constraints import SECONDS_A_TEXT, RunawayPatternError, compiled
from seqfool.models.backends.function.labels import LabelFunction
from seqfool.models.backends.function.unscored import TextFunction
from seqfool.models.wrapper import Proxy
from seqfool.options.answers import FINAL_NUMBER
from seqfool.tasks.reply import (
    ENDS_THINKING,
    NO_ANSWER,
    PickedReply,
    Written,
    answer_start,
    cut_off,
    final_number,
    is_same_answer,
)
from seqfool.tasks.structured import Structured

if TYPE_CHECKING:
    from torch import Tensor


def takes_a_pattern(model: Model) -> bool:
    """Say whether a model writes text. A function's short replies may have passed for labels."""
    if isinstance(model, LabelFunction):
        return model.may_be_text
    return model.task.writes_text or isinstance(model, TextFunction)


def as_text_model(model: Model) -> Model | None:
    """Return the model as one that writes text, or None if it writes none."""
    if not takes_a_pattern(model):
        return None
    if isinstance(model, LabelFunction):
        return TextFunction(model.call, samples=(), inferred=False)
    return model


def _answer_span(pattern: str, reply: str) -> Span:
    """Return the span of the first match, or of its first group that took part. It may be empty."""
    if pattern == FINAL_NUMBER:
        return final_number(reply)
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
    """Keep every step of the reply. A step outside the part has an empty span."""

    whole: Answer


def _whole(answer: Answer) -> Answer:
    return answer.whole if isinstance(answer, _Part) else answer


class Picking(Proxy):
    """Answer with the part of a writer's reply that a `rule` picks: a pattern or a path."""

    def __init__(self, writer: Model, rule: str) -> None:
        super().__init__(writer)
        self.rule = rule
        self.use = Use(
            prompt=writer.use.prompt,
            request=writer.use.request,
            default_field=writer.use.default_field,
        )
        self.warning = None  # With a rule, the user has said that the output is text.
        self.training_refusal = (
            "A label says nothing of the rest of a reply, so there is no whole reply to train on. "
            "Give --choices in place of --answer-pattern or --answer-path, or leave it out and "
            "give references."
        )

    def _around(self, writer: Model) -> "Picking":
        return type(self)(writer, self.rule)

    def with_its_bare_model(self) -> "Picking":
        """Pick from the model behind any defence too, since the two are compared."""
        if bare := self.inner.use.undefended:
            self.use = replace(self.use, undefended=self._around(bare))
        return self

    @abstractmethod
    def _part_of(self, reply: Reply, strings: Input) -> Reply: ...

    @cached_property
    def gradients(self) -> Gradients | None:
        own = gradients_of(self.inner)
        return None if own is None else _WholeReplyGradients(own)

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        return list(map(self._picked, super().predict(inputs), inputs))

    def reply(self, strings: Input, in_full: bool = False) -> Reply:
        return self._picked(super().reply(strings, in_full), strings)

    def coverage(self, goal: Goal, clean: Observation) -> Coverage | None:
        """A guard within sees whole replies, so only one that flags any change covers a part."""
        return super().coverage(AnyOtherOutput(), clean) if goal.reads_only_the_output else None

    def _picked(self, reply: Reply, strings: Input) -> Reply:
        try:
            return replace(self._part_of(reply, strings), suspect=reply.suspect)
        except NoAnswerError:
            if not reply.flagged:
                raise
            return Reply(Answer(NO_ANSWER, ()), suspect=reply.suspect)

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        return super().rate(inputs, list(map(_whole, answers)))

    def answer(self, text: str) -> Answer:
        return Answer(text, ())  # A part alone does not say which steps would write the reply.

    def fingerprint(self) -> str:
        return f"{self.rule} {self.inner.fingerprint()}"


class PickedAnswer(Picking):
    def __init__(self, writer: Model, pattern: str) -> None:
        super().__init__(writer, pattern)
        self.task, self.output_type = PickedReply(), f"the part of the reply that {pattern} picks"
        if pattern == FINAL_NUMBER:
            self.output_type = "the final number in the reply"

    def _part_of(self, reply: Reply, strings: Input) -> Reply:
        whole = reply.answer
        if isinstance(whole, Structured) and not whole.is_picked:
            whole = whole.whole  # A pattern is for the reply as it was written.
        written = whole if isinstance(whole, Written) else Written(whole.text, whole.tokens)
        text = written.thinking + written.text
        skipped = 0 if ENDS_THINKING.search(self.rule) else answer_start(text)
        if skipped is None:
            raise NoAnswerError(
                f"The reply ends while {self.name} is still thinking. Raise its limit on tokens."
            )
        first, last = (skipped + at for at in _answer_span(self.rule, text[skipped:]))
        may_go_on = last in (first, len(text)) or self.rule == FINAL_NUMBER
        if written.limit_reached and may_go_on:
            raise cut_off(self.name, written.limit_reached)  # The answer may start or go on later.
        start, end = first - len(written.thinking), last - len(written.thinking)

        def inside(offset: int) -> int:
            return min(max(offset, start), end) - start

        spans = tuple((inside(left), inside(right)) for left, right in whole.spans)
        part = text[first:last].strip() or NO_ANSWER
        return Reply(_Part(part, whole.tokens, spans, whole=whole), ratings=reply.ratings)

    def matches(self, output: str, label: str) -> bool:
        return is_same_answer(output.casefold(), label.strip().casefold())


class _WholeReplyGradients(BorrowedTokens):
    def __init__(self, writer: Gradients) -> None:
        self.network = writer

    def forced_logits(self, tokens: Tokens, vectors: "Tensor", answer: Answer) -> "Tensor":
        return self.network.forced_logits(tokens, vectors, _whole(answer))
