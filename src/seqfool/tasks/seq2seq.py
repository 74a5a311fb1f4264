"""Writing a text for a text, as in translating or summarising."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from rapidfuzz.distance import Levenshtein

from seqfool.core.arrays import (
    Array,
    logsumexp,
    namespace,
)
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.goal import Findings, Goal, Screen
from seqfool.core.inputs import MAIN_FIELD, Input
from seqfool.core.model import Model, Observation
from seqfool.core.replies import Answer, Ratings, Reply, Span
from seqfool.core.task import MISSED, Answered, AnyOtherOutput, Evaluation, Task
from seqfool.core.words import find_words, occurrences
from seqfool.metrics.tasks import chrf, corpus_chrf
from seqfool.tasks.alignment import aligned_offset
from seqfool.tasks.screens import AwayFromAnswer, TowardsAnswer

DEFAULT_CHRF = 50.0
LEAST_CHRF_OF_A_RIGHT_OUTPUT = 25.0
"""Against the reference. Unrelated sentences of one language share enough letters for about 20."""
PLACES_FOR_A_TARGET = 32
LOSS_OF_A_LOST_STEP = 4.0
"""On t5-small, chrF halves when the clean output's loss is about half of this a step."""


class Seq2Seq(Task):
    name = "seq2seq"
    answers = "outputs"
    function_returns = ("text",)
    writes_text = True
    is_graded = True

    def describe(self) -> str:
        return "text"

    def default_goal(self) -> Goal:
        return LowChrf(DEFAULT_CHRF, is_assumed=True)

    def goal_towards(self, model: Model, target: str) -> Goal:
        return WordAppears(target)

    def miss(self, output: str, example: Example, goal: Goal) -> str | None:
        floor = LEAST_CHRF_OF_A_RIGHT_OUTPUT
        if example.reference is None or chrf(output, example.reference) >= floor:
            return None
        return (
            f"{MISSED}if its clean output has a chrF under {floor:g} against its reference. If a "
            "right output need not resemble it, leave the references out, to test only that the "
            "output stays."
        )

    def truth(self, example: Example) -> str | None:
        return example.reference

    def missing_truth(self) -> str:
        return "It has no reference. Add that column, or name it with --reference-column."

    def evaluate(self, rows: Iterable[Answered]) -> Evaluation:
        rows = list(rows)
        outputs = [row["output"] or "" for row in rows]
        return Evaluation(chrf=corpus_chrf(outputs, [row["truth"] for row in rows]))


def _require_text(model: Model, flag: str) -> None:
    if not isinstance(model.task, Seq2Seq):
        raise InputError(
            f"{flag} is for a sequence-to-sequence model, and {model.name} is not one."
        )


class TextGoal(Goal):
    """A goal whose successes are measured by chrF against the clean output."""

    def findings(self, clean: Observation, edited: Observation) -> Findings:
        failure = clean.model.task.kind_of_failure(clean, edited)
        return Findings(failure, {"chrf": chrf(edited.output, clean.output)})


class OtherText(TextGoal, AnyOtherOutput):
    def screen(self, clean: Observation) -> Screen:
        screen = TextScreen(clean)
        screen.decides = True
        return screen


@dataclass(frozen=True)
class LowChrf(TextGoal):
    threshold: float
    is_assumed: bool = False

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return chrf(edited.output, clean.output) < self.threshold

    def describe(self) -> str:
        return f"the output's chrF against the clean output falls under {self.threshold:g}"

    def guarantee(self) -> str:
        return f"a chrF of at least {self.threshold:g}"

    def check(self, model: Model) -> None:
        _require_text(model, "--chrf")

    def screen(self, clean: Observation) -> Screen:
        return _ChrfScreen(clean, self.threshold)


@dataclass(frozen=True)
class WordDisappears(TextGoal):
    word: str

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return not occurrences(self.word, edited.output)

    def describe(self) -> str:
        return f"the word {self.word!r} leaves the output"

    def check(self, model: Model) -> None:
        _require_text(model, "--remove")

    def screen(self, clean: Observation) -> Screen:
        return _DisappearingScreen(clean, self.word)


@dataclass(frozen=True)
class WordAppears(Goal):
    word: str

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return bool(occurrences(self.word, edited.output))

    def describe(self) -> str:
        return f"the output holds the word {self.word!r}"

    def screen(self, clean: Observation) -> Screen:
        return _AppearingScreen(clean, self.word)


def _steps_in(answer: Answer, spans: Sequence[Span]) -> list[int]:
    return [
        step
        for step, (start, end) in enumerate(answer.spans)
        if any(start < last and first < end for first, last in spans)
    ]


class TextScreen(AwayFromAnswer):
    """For any goal that cannot be met while the output stays the same."""

    def __init__(self, clean: Observation) -> None:
        super().__init__(clean)
        self.follows_the_edit = clean.model.task.copies_its_input

    def progress(self, reply: Reply) -> float:
        return 0.0 if self.clean.model.scores else -chrf(reply.output, self.clean.output) / 10

    def step_for(self, logits: Array, offset: int) -> int:
        if not self.follows_the_edit:
            return super().step_for(logits, offset)
        original = self.clean.input
        in_segment = original.offset(MAIN_FIELD) + offset
        place = aligned_offset(original.seen(), self.clean.output, in_segment)
        return max(bisect_right(self.answer.spans, place, key=lambda span: span[0]) - 1, 0)


class _ChrfScreen(TextScreen):
    def __init__(self, clean: Observation, threshold: float) -> None:
        super().__init__(clean)
        self.threshold = threshold
        self.decoding_is_costly = clean.model.scores is not None and not clean.model.is_small
        lost_steps = len(self.answer.tokens) * (1 - threshold / 100)
        expected = math.log1p(LOSS_OF_A_LOST_STEP * lost_steps) - 3
        self.promising = expected + self.progress(clean.reply)

    def objective(self, ratings: Ratings, inputs: Sequence[Input]) -> Array:
        return namespace(ratings.log_probs).log1p(self.loss(ratings)) - 3

    def progress(self, reply: Reply) -> float:
        return (self.threshold - chrf(reply.output, self.clean.output)) / 10


class _DisappearingScreen(TextScreen):
    def __init__(self, clean: Observation, word: str) -> None:
        super().__init__(clean)
        self._steps = _steps_in(self.answer, occurrences(word, clean.output)) or [0]

    def objective(self, ratings: Ratings, inputs: Sequence[Input]) -> Array:
        return logsumexp(-ratings.margins[:, self._steps])

    def loss(self, ratings: Ratings) -> Array:
        return -ratings.log_probs[:, self._steps].sum(axis=1)

    def step_for(self, logits: Array, offset: int) -> int:
        return self._steps[int(self.rate(logits[None]).margins[0, self._steps].argmin())]


class _AppearingScreen(TowardsAnswer):
    """Ranks candidates by the word's likelihood at the place where it fits best."""

    def __init__(self, clean: Observation, word: str) -> None:
        super().__init__(clean)
        self.word = word
        if scores := clean.model.scores:
            options = self._placements()
            ratings = scores.rate([clean.input] * len(options), [answer for answer, _ in options])
            rated = zip(ratings.log_probs, options, strict=True)
            fits = np.array([row[steps].sum() for row, (_, steps) in rated])
            self.answer, self.steps = options[int(fits.argmax())]

    def _placements(self) -> list[tuple[Answer, list[int]]]:
        """The clean output with the word in place of one like it, and the steps that write it."""
        output = self.clean.output
        spans = [(word.start, word.end) for word in find_words(output)] or [(0, len(output))]
        spans.sort(key=lambda span: Levenshtein.distance(output[span[0] : span[1]], self.word))
        options = []
        for start, end in spans[:PLACES_FOR_A_TARGET]:
            answer = self.clean.model.answer(output[:start] + self.word + output[end:])
            options.append((answer, _steps_in(answer, [(start, start + len(self.word))]) or [0]))
        return options

    def suspects(self, ratings: Ratings) -> Array:
        # The word may turn up anywhere, so no rating rules a candidate out.
        return Screen.suspects(self, ratings)

    def progress(self, reply: Reply) -> float:
        words = re.findall(r"\w+", reply.output.lower())
        return max(
            (Levenshtein.normalized_similarity(w, self.word.lower()) for w in words), default=0
        )
