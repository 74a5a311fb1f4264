"""Classifying by a reply, which may be none of the choices."""

from dataclasses import dataclass

from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.goal import Findings, Goal
from seqfool.core.observation import Observation
from seqfool.core.replies import Answer
from seqfool.core.screen import Screen
from seqfool.tasks.classification import Classification, OtherLabel

NO_CHOICE = "(none of the choices)"
ONE_STEP = (0,)


@dataclass(frozen=True)
class NamedAnswer(Answer):
    """A choice that the reply itself gave. Other answers come from the log-probabilities."""


def keeps(before: Answer, now: Answer) -> bool:
    has_stopped_naming = isinstance(before, NamedAnswer) and not isinstance(now, NamedAnswer)
    return now.text == before.text and not has_stopped_naming


class OtherChoice(OtherLabel):
    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return not keeps(clean.reply.answer, edited.reply.answer)

    def describe(self) -> str:
        return "the label changes, or the reply stops giving one of the choices"

    def screen(self, clean: Observation) -> Screen:
        return super().screen(clean)  # Margins are above zero exactly where the answer is kept.

    def findings(self, clean: Observation, edited: Observation) -> Findings:
        is_a_choice = edited.output not in (clean.output, NO_CHOICE)
        return Findings(None if is_a_choice else "no choice given")


class ServedClassification(Classification):
    def default_goal(self) -> Goal:
        return OtherChoice()

    def is_correct(self, prediction: Observation, example: Example) -> bool | None:
        if prediction.output == NO_CHOICE and example.label is None:
            # Taken as right, it would make a server that never gives a choice look robust.
            raise InputError(
                "The reply to the clean text is none of the choices. Ask for one of them alone, "
                "with --template or --system."
            )
        return super().is_correct(prediction, example)
