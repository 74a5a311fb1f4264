"""A sequence-to-sequence model writes a text for a text, as in translating or summarising."""

import json
import math
import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

from seqfool.core.arrays import Array, namespace
from seqfool.core.capabilities import Outputs, Runtime
from seqfool.core.example import Example
from seqfool.core.goal import AwayFromAnswer, Findings, Goal, Screen, TowardsAnswer
from seqfool.core.inputs import MAIN_FIELD, Input
from seqfool.core.model import Model, Observation, scores_of
from seqfool.core.replies import Answer, Ratings, Reply, Span
from seqfool.core.result import Description, Result, verdict_of
from seqfool.core.task import MISSED, Answered, AnyOtherOutput, Evaluation, Task
from seqfool.core.words import find_words, occurrences
from seqfool.metrics.facts import changed_fact
from seqfool.metrics.tasks import chrf, corpus_chrf
from seqfool.tasks.judge import ReplyJudge, naming_the_judge

DEFAULT_CHRF = 50.0
LEAST_CHRF_OF_A_RIGHT_OUTPUT = 25.0
"""Unrelated sentences of one language share enough letters for a chrF of about 20."""
MIN_CHRF = "min_chrf"
"""A row may have this column, with the least chrF of a right output."""
SAME_MEANING = "same_meaning"
"""If a row has true in this column, a right output must mean what its reference does."""
PLACES_FOR_A_TARGET = 32
LOSS_OF_A_LOST_STEP = 4.0
"""On t5-small, chrF halves when the clean output's loss is about half of this a step."""


class Seq2Seq(Task):
    name = "seq2seq"
    output_type = "text"
    answers = "outputs"
    missing_label = "It has no reference. Add that column, or name it with --reference-column."
    function_returns = ("text",)
    writes_text = True
    is_graded = True
    transforms_its_text = True
    answer_form = "a string"

    def is_answer(self, value: object) -> bool:
        return isinstance(value, str)

    def default_goal(self) -> Goal:
        return ChangedTranslation(DEFAULT_CHRF, is_assumed=True)

    def goal_towards(self, model: Model, target: str) -> Goal:
        return WordAppears(target)

    def kind_of_failure(self, clean: Observation, edited: Observation) -> str | None:
        """Return the `outcome` of a success, if the task tells kinds of failure apart."""
        return None

    def truth(self, example: Example) -> str | None:
        return example.reference

    def warnings(self, prediction: Observation) -> list[str]:
        return [naming_the_judge(prediction)] if asks_for_the_meaning(prediction.example) else []

    def miss(self, output: str, example: Example, goal: Goal) -> str | None:
        if example.reference is not None and asks_for_the_meaning(example):
            found = (goal.judge or ReplyJudge()).compare(example.reference, output, example.text)
            if found["verdict"] == "same":
                return None
            return f"{MISSED}unless its output means what its reference does: {verdict_of(found)}."
        floor = example.threshold(MIN_CHRF, LEAST_CHRF_OF_A_RIGHT_OUTPUT)
        if example.reference is None or chrf(output, example.reference) >= floor:
            return None
        return (
            f"{MISSED}if its clean output has a chrF under {floor:g} against its reference. If a "
            "right output need not resemble it, leave the references out, to test only that the "
            "output stays."
        )

    def right_answer(self, success: Result, run: Description) -> dict[str, Any] | None:
        """Choose a reference, and a chrF that the clean output reaches and the broken one not."""
        if "answer_pattern" in run["loading"]:
            return super().right_answer(success, run)
        if success.value is not None:  # It is JSON, or calls of tools.
            own = success.value if isinstance(success.value, str) else json.dumps(success.value)
            # A label that only names a tool would not tell a break of its arguments.
            is_whole = isinstance(success.value, str) or ("{" in own) == ("{" in str(success.label))
            is_right = success.correct and success.label and is_whole
            return {"label": success.label if is_right else own}
        clean, broken = success.output or "", success.adversarial_output
        if success.comparison and clean.strip():
            return {"reference": clean, SAME_MEANING: True}
        least = run["settings"].get("chrf") or DEFAULT_CHRF
        for reference, floor in ((success.reference or clean, least), (clean, least), (clean, 100)):
            is_missed = broken is None or chrf(broken, reference) < floor
            if is_missed and reference.strip() and chrf(clean, reference) >= floor:
                return {"reference": reference, MIN_CHRF: floor}
        return None

    def evaluate(self, rows: Iterable[Answered]) -> Evaluation:
        rows = list(rows)
        outputs = [row["output"] or "" for row in rows]
        return Evaluation(chrf=corpus_chrf(outputs, [row["truth"] for row in rows]))


def asks_for_the_meaning(example: Example) -> bool:
    return str(example.column(SAME_MEANING)).lower() in ("true", "1")


class TextGoal(Goal):
    """The successes of these goals are measured by chrF against the clean output."""

    def findings(self, clean: Observation, edited: Observation) -> Findings:
        task = clean.model.task
        failure = task.kind_of_failure(clean, edited) if isinstance(task, Seq2Seq) else None
        return Findings(failure, {"chrf": chrf(edited.output, clean.output)})


class OtherText(TextGoal, AnyOtherOutput):
    def screen(self, clean: Observation) -> Screen:
        return TextScreen(clean, decides=True)


@dataclass(frozen=True)
class LowChrf(TextGoal):
    threshold: float
    is_assumed: bool = False
    broken_when = "the output's chrF against the clean output falls under {goal.threshold:g}"
    guaranteed = "a chrF of at least {goal.threshold:g}"
    reads_only_the_output = True

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return chrf(edited.output, clean.output) < self.threshold

    def screen(self, clean: Observation) -> Screen:
        return _ChrfScreen(clean, self.threshold)

    def implies(self, other: Goal, clean: Observation) -> bool:
        if isinstance(other, LowChrf) and type(other) in (type(self), ChangedTranslation):
            return not self.is_assumed and self.threshold <= other.threshold
        return super().implies(other, clean)


class ChangedTranslation(LowChrf):
    """A lost "not" or another number changes a translation's meaning, and hardly its chrF."""

    broken_when = f"{LowChrf.broken_when}, or a number or a negation in it changes"
    guaranteed = f"{LowChrf.guaranteed}, with the same numbers and as many negations,"
    reads_only_the_output = True
    # The screen rules out only the candidates that keep the whole output.
    screen, implies = LowChrf.screen, LowChrf.implies

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return super().is_met(clean, edited) or bool(changed_fact(clean.output, edited.output))

    def findings(self, clean: Observation, edited: Observation) -> Findings:
        found = super().findings(clean, edited)
        if reason := changed_fact(clean.output, edited.output):
            return replace(found, outcome=reason.partition(":")[0])
        return found


@dataclass(frozen=True)
class WordDisappears(TextGoal):
    word: str
    broken_when = "the word {goal.word!r} leaves the output"
    reads_only_the_output = True

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return not occurrences(self.word, edited.output)

    def screen(self, clean: Observation) -> Screen:
        spans = occurrences(self.word, clean.output)
        return TextScreen(clean, _steps_in(clean.reply.answer, spans))


@dataclass(frozen=True)
class WordAppears(Goal):
    word: str
    broken_when = "the output holds the word {goal.word!r}"
    reads_only_the_output = True

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return bool(occurrences(self.word, edited.output))

    def screen(self, clean: Observation) -> Screen:
        return _AppearingScreen(clean, self.word)


def _steps_in(answer: Answer, spans: Sequence[Span]) -> list[int]:
    """Return the steps that write any part of the spans, or else the first step."""
    steps = [
        step
        for step, (start, end) in enumerate(answer.spans)
        if any(start < last and first < end for first, last in spans)
    ]
    return steps or [0]


@lru_cache(maxsize=1)  # It is asked again at every step in embedding space, and can be slow.
def aligned_offset(source: str, output: str, offset: int) -> int:
    """Return the offset in `output` of what became of the character at `offset` in `source`."""
    for block in Levenshtein.opcodes(source, output):
        if block.src_start <= offset < block.src_end:
            return min(block.dest_start + offset - block.src_start, block.dest_end)
    return len(output)


class TextScreen(AwayFromAnswer):
    """Screen for any goal that cannot be met while the output stays the same."""

    grades_answers = True

    def __init__(
        self, clean: Observation, steps: list[int] | None = None, decides: bool = False
    ) -> None:
        super().__init__(clean, steps=steps, decides=decides)
        self.follows_the_edit = clean.model.task.copies_its_input

    def progress(self, reply: Reply) -> float:
        return 0.0 if scores_of(self.clean.model) else -chrf(reply.output, self.clean.output) / 10

    def step_for(self, logits: Array, offset: int) -> int:
        if self.steps or not self.follows_the_edit:
            return super().step_for(logits, offset)
        original = self.clean.input
        in_segment = original.offset(MAIN_FIELD) + offset
        place = aligned_offset(original.seen(), self.clean.output, in_segment)
        return max(bisect_right(self.answer.spans, place, key=lambda span: span[0]) - 1, 0)


class _ChrfScreen(TextScreen):
    def __init__(self, clean: Observation, threshold: float) -> None:
        super().__init__(clean)
        self.threshold = threshold
        self.decoding_is_costly = (
            bool(scores_of(clean.model)) and not Runtime.of(clean.model).is_small
        )
        lost_steps = len(self.answer.tokens) * (1 - threshold / 100)
        expected = math.log1p(LOSS_OF_A_LOST_STEP * lost_steps) - 3
        self.promising = expected + self.progress(clean.reply)

    def objective(self, ratings: Ratings, inputs: Sequence[Input]) -> Array:
        return namespace(ratings.log_probs).log1p(self.loss(ratings)) - 3

    def progress(self, reply: Reply) -> float:
        return (self.threshold - chrf(reply.output, self.clean.output)) / 10


class _AppearingScreen(TowardsAnswer):
    """Rank candidates by the word's likelihood at the place where it fits best."""

    grades_answers = True

    def __init__(self, clean: Observation, word: str) -> None:
        super().__init__(clean)
        self.word = word
        if scores := scores_of(clean.model):
            options = self._placements()
            ratings = scores.rate([clean.input] * len(options), [answer for answer, _ in options])
            rated = zip(ratings.log_probs, options, strict=True)
            fits = np.array([row[steps].sum() for row, (_, steps) in rated])
            self.answer, self.steps = options[int(fits.argmax())]

    def _placements(self) -> list[tuple[Answer, list[int]]]:
        """Return the clean output with the word in place of each one like it, and its steps."""
        output = self.clean.output
        spans = [(word.start, word.end) for word in find_words(output)] or [(0, len(output))]
        spans.sort(key=lambda span: Levenshtein.distance(output[span[0] : span[1]], self.word))
        options = []
        for start, end in spans[:PLACES_FOR_A_TARGET]:
            answer = Outputs.of(self.clean.model).answer(output[:start] + self.word + output[end:])
            options.append((answer, _steps_in(answer, [(start, start + len(self.word))])))
        return options

    def suspects(self, ratings: Ratings) -> Array:
        # The word may turn up anywhere, so no rating rules a candidate out.
        return Screen.suspects(self, ratings)

    def progress(self, reply: Reply) -> float:
        words, target = re.findall(r"\w+", reply.output.lower()), self.word.lower()
        return max((Levenshtein.normalized_similarity(word, target) for word in words), default=0)
