"""Predicting the word that follows a text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from seqfool.core.arrays import (
    Array,
)
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.goal import Findings, Goal, Screen
from seqfool.core.inputs import Input
from seqfool.core.model import Model, Observation
from seqfool.core.replies import Answer, Ratings
from seqfool.core.task import AnyOtherOutput, Task
from seqfool.tasks.screens import AwayFromAnswer, TowardsAnswer


class NextWord(Task):
    name = "next_word"
    answers = "next words"

    def describe(self) -> str:
        return "the likeliest next word"

    def default_goal(self) -> Goal:
        return OtherWord()

    def goal_towards(self, model: Model, target: str) -> Goal:
        return ChosenWord(target)

    def is_correct(self, prediction: Observation, example: Example) -> bool | None:
        if example.label is None:
            return None
        return prediction.output.casefold() == str(example.label).strip().casefold()


class OtherWord(AnyOtherOutput):
    def describe(self) -> str:
        return "the next word changes"

    def screen(self, clean: Observation) -> Screen:
        screen = AwayFromAnswer(clean)
        screen.decides = screen.favours_the_last_word = True
        return screen


@dataclass(frozen=True)
class ChosenWord(Goal):
    word: str

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        if "target" not in clean.memo:
            clean.memo["target"] = clean.model.answer(self.word).text
        return bool(edited.output == clean.memo["target"])

    def describe(self) -> str:
        return f"the next word becomes {self.word!r}"

    def check(self, model: Model) -> None:
        model.answer(self.word)

    def screen(self, clean: Observation) -> Screen:
        screen = TowardsAnswer(clean)
        screen.answer, screen.decides = clean.model.answer(self.word), True
        # A model of subwords can reach the same word through other tokens.
        screen.is_complete = bool(clean.model.words)
        return screen


@dataclass(frozen=True)
class RaisedPerplexity(Goal):
    """The perplexity of a fixed continuation grows by at least `ratio` times."""

    continuation: str
    ratio: float

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        entropy = self._entropy(edited)
        return entropy >= self._needed(clean) or math.isnan(entropy)

    def describe(self) -> str:
        return f"the continuation's perplexity grows {self.ratio:g} times"

    def check(self, model: Model) -> None:
        self._answer(model)

    def screen(self, clean: Observation) -> Screen:
        return _EntropyScreen(clean, self._answer(clean.model), self._needed(clean))

    def findings(self, clean: Observation, edited: Observation) -> Findings:
        measures = {
            "perplexity": math.exp(self._entropy(clean)),
            "adversarial_perplexity": math.exp(self._entropy(edited)),
        }
        return Findings(measures=measures)

    def _answer(self, model: Model) -> Answer:
        if model.language_model is None:
            raise InputError(
                f"--continuation is for a language model, and {model.name} is not one."
            )
        return model.language_model.continuation(self.continuation)

    def _needed(self, clean: Observation) -> float:
        return self._entropy(clean) + math.log(self.ratio)

    def _entropy(self, seen: Observation) -> float:
        """A token of the continuation's mean cost, with the input run alone."""
        if "entropy" not in seen.memo:
            answer, scores = self._answer(seen.model), seen.model.scores
            assert scores  # Every language model rates answers.
            total = -scores.rate([seen.input], [answer]).log_probs.sum(axis=1)[0]
            seen.memo["entropy"] = float(total / len(answer.tokens))
        return float(seen.memo["entropy"])


class _EntropyScreen(Screen):
    decides = True

    def __init__(self, clean: Observation, continuation: Answer, needed: float) -> None:
        super().__init__(clean)
        self.answer, self.needed = continuation, needed

    def _entropy(self, ratings: Ratings) -> Array:
        return self.loss(ratings) / len(self.answer.tokens)

    def objective(self, ratings: Ratings, inputs: Sequence[Input]) -> Array:
        return self._entropy(ratings) - self.needed

    def suspects(self, ratings: Ratings) -> Array:
        return self._entropy(ratings) > self.needed - self.clean.model.tolerance

    def gaps(self, logits: Array, offset: int, rivals: int) -> Array:
        return self._entropy(self.rate(logits[None])) - self.needed
