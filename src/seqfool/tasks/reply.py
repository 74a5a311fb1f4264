"""Replying to a prompt, where the whole reply or one part of it is the answer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from torch import Tensor

from seqfool.core.example import Example
from seqfool.core.goal import Findings, Goal
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.observation import Observation
from seqfool.core.ratings import Ratings
from seqfool.core.replies import Reply
from seqfool.core.screen import Screen
from seqfool.core.task import Answered, AnyOtherOutput, Evaluation, Task
from seqfool.tasks.screens import AwayFromAnswer
from seqfool.tasks.seq2seq import OtherText, Seq2Seq

NO_ANSWER = "(no answer)"
"""The output where the pattern finds nothing in the reply."""


class FreeReply(Seq2Seq):
    def default_goal(self) -> Goal:
        return OtherText()


class PickedReply(Seq2Seq):
    """The output is the part of a reply that a pattern picks, and is compared with the label."""

    answers = "answers"

    def default_goal(self) -> Goal:
        return OtherAnswer()

    def goal_towards(self, model: Model, target: str) -> Goal:
        return ChosenAnswer(target)

    def is_correct(self, prediction: Observation, example: Example) -> bool | None:
        # Even without a label, or a pattern that never matches would make every row robust.
        if prediction.output == NO_ANSWER:
            return False
        truth = self.truth(example)
        return None if truth is None else prediction.model.matches(prediction.output, truth)

    def truth(self, example: Example) -> str | None:
        return example.reference if example.label is None else str(example.label)

    def missing_truth(self) -> str:
        return Task.missing_truth(self)

    def evaluate(self, rows: Iterable[Answered]) -> Evaluation:
        return Task.evaluate(self, rows)


class OtherAnswer(AnyOtherOutput):
    def describe(self) -> str:
        return "the answer changes or goes missing"

    def screen(self, clean: Observation) -> Screen:
        return _AnswerScreen(clean)

    def findings(self, clean: Observation, edited: Observation) -> Findings:
        return Findings("no answer" if edited.output == NO_ANSWER else None)


@dataclass(frozen=True)
class ChosenAnswer(Goal):
    answer: str

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return edited.model.matches(edited.output, self.answer)

    def describe(self) -> str:
        return f"the answer becomes {self.answer!r}"

    def screen(self, clean: Observation) -> Screen:
        return _AnswerScreen(clean)


class _AnswerScreen(AwayFromAnswer):
    """It ranks by the steps that write the answer, and suspects a change at any step."""

    def __init__(self, clean: Observation) -> None:
        super().__init__(clean)
        writing = [step for step, (start, end) in enumerate(self.answer.spans) if start < end]
        self._steps = writing or list(range(len(self.answer.tokens)))

    def objective(self, ratings: Ratings, inputs: Sequence[Input]) -> Tensor:
        return (-ratings.margins[:, self._steps]).logsumexp(dim=1)

    def progress(self, reply: Reply) -> float:
        # Without scores, a probe that changed the answer is all that a search has to go by.
        is_a_lead = self.clean.model.scores is None and reply.output != self.clean.output
        return 1.0 if is_a_lead else 0.0

    def loss(self, ratings: Ratings) -> Tensor:
        return -ratings.log_probs[:, self._steps].sum(dim=1)

    def step_for(self, logits: Tensor, offset: int) -> int:
        return self._steps[int(self.rate(logits[None]).margins[0, self._steps].argmin())]
