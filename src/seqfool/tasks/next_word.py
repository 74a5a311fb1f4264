"""A language model predicts the word that follows a text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from seqfool.core.arrays import Array
from seqfool.core.capabilities import ModelVocabulary, Outputs, Runtime
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.goal import Findings, Goal, Screen, TowardsAnswer
from seqfool.core.inputs import Input
from seqfool.core.model import Model, Observation, language_model_of, scores_of
from seqfool.core.replies import Answer, Ratings
from seqfool.core.task import Task
from seqfool.tasks.classification import OtherLabel, folded


class NextWord(Task):
    name = "next_word"
    output_type = "the likeliest next word"
    answers = "next words"
    answer_form = "a word"
    follows_the_meaning = False

    def is_answer(self, value: object) -> bool:
        return isinstance(value, str)

    def default_goal(self) -> Goal:
        return OtherWord()

    def goal_towards(self, model: Model, target: str) -> Goal:
        return ChosenWord(target, Outputs.of(model).answer(target).text)

    def is_correct(self, prediction: Observation, example: Example) -> bool | None:
        truth = self.truth(example)
        return None if truth is None else prediction.output.casefold() == folded(truth)


class OtherWord(OtherLabel):
    broken_when = "the next word changes"

    def screen(self, clean: Observation) -> Screen:
        screen = super().screen(clean)
        screen.favours_the_last_word = True
        return screen


@dataclass(frozen=True)
class ChosenWord(Goal):
    word: str
    output: str
    """The model writes the word in this form."""
    broken_when = "the next word becomes {goal.word!r}"
    reads_only_the_output = True

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return edited.output == self.output

    def screen(self, clean: Observation) -> Screen:
        screen = TowardsAnswer(clean, Outputs.of(clean.model).answer(self.word), decides=True)
        # A model of subwords can reach the same word through other tokens.
        screen.is_complete = bool(ModelVocabulary.of(clean.model).words)
        return screen


@dataclass(frozen=True)
class RaisedPerplexity(Goal):
    """The perplexity of a fixed continuation grows by at least `ratio` times."""

    continuation: Answer
    ratio: float
    broken_when = "the continuation's perplexity grows {goal.ratio:g} times"

    @classmethod
    def of(cls, model: Model, text: str, ratio: float) -> "RaisedPerplexity":
        language_model = language_model_of(model)
        if language_model is None:
            raise InputError(
                f"--continuation is for a language model, and {model.name} is not one."
            )
        return cls(language_model.continuation(text), ratio)

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        entropy = self._entropy(edited)
        return entropy >= self._needed(clean) or math.isnan(entropy)

    def screen(self, clean: Observation) -> Screen:
        return _EntropyScreen(clean, self.continuation, self._needed(clean))

    def findings(self, clean: Observation, edited: Observation) -> Findings:
        before, after = (math.exp(self._entropy(each)) for each in (clean, edited))
        return Findings(measures={"perplexity": before, "adversarial_perplexity": after})

    def _needed(self, clean: Observation) -> float:
        return self._entropy(clean) + math.log(self.ratio)

    def _entropy(self, seen: Observation) -> float:
        """Return the continuation's mean cross-entropy, with the input run alone."""
        if "entropy" not in seen.cache:
            answer, scores = self.continuation, scores_of(seen.model)
            assert scores  # Every language model rates answers.
            total = -scores.rate([seen.input], [answer]).log_probs.sum(axis=1)[0]
            seen.cache["entropy"] = total / len(answer.tokens)
        return float(seen.cache["entropy"])


class _EntropyScreen(Screen):
    def __init__(self, clean: Observation, continuation: Answer, needed: float) -> None:
        super().__init__(clean, continuation, decides=True)
        self.needed = needed

    def _entropy(self, ratings: Ratings) -> Array:
        return self.loss(ratings) / len(self.answer.tokens)

    def objective(self, ratings: Ratings, inputs: Sequence[Input]) -> Array:
        return self._entropy(ratings) - self.needed

    def suspects(self, ratings: Ratings) -> Array:
        return self._entropy(ratings) > self.needed - Runtime.of(self.clean.model).tolerance

    def gaps(self, logits: Array, offset: int, boundaries: int) -> Array:
        return self._entropy(self.rate(logits[None])) - self.needed
