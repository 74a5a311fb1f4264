"""Goals for sequence-to-sequence models."""

import math
import re
from bisect import bisect_right
from collections.abc import Sequence

import torch
from rapidfuzz.distance import Levenshtein
from sacrebleu.metrics.chrf import CHRF
from torch import Tensor

from seqfool.core.alignment import aligned_offset, classify_failure, touched_output_words
from seqfool.core.edits import Input
from seqfool.core.goals.base import Goal, TowardsAnswer, Verdict
from seqfool.core.model import Answer, Model, Reply, Span
from seqfool.core.ratings import CERTAIN, Ratings
from seqfool.core.words import find_words, occurrences

PLACES_FOR_A_TARGET = 32
LOSS_OF_A_LOST_STEP = 4.0
"""On t5-small, chrF halves when the clean output's loss is about half of this a step."""


def chrf(output: str, reference: str) -> float:
    """From 0 to 100. Equal strings score 100, even when they are empty."""
    return 100.0 if output == reference else float(CHRF().sentence_score(output, [reference]).score)


def _steps_in(answer: Answer, spans: Sequence[Span]) -> list[int]:
    return [
        step
        for step, (start, end) in enumerate(answer.spans)
        if any(start < last and first < end for first, last in spans)
    ]


class OtherOutput(Goal):
    """Any change in the output."""

    def is_met(self, strings: Input, reply: Reply) -> bool:
        return reply.output != self.clean.output

    def progress(self, reply: Reply) -> float:
        return 0.0 if self.model.gives_ratings else -chrf(reply.output, self.clean.output) / 10

    def verdict(self, strings: Input, reply: Reply) -> Verdict:
        outcome = self._failure(strings, reply) if self.model.corrects_spelling else None
        return Verdict(reply, outcome, {"chrf": chrf(reply.output, self.clean.output)})

    def _failure(self, strings: Input, reply: Reply) -> str:
        original, typed = self.original.seen(), strings.seen()
        return classify_failure(original, self.clean.output, typed, reply.output)

    def step_for(self, logits: Tensor, offset: int) -> int:
        if not self.model.corrects_spelling:
            return super().step_for(logits, offset)
        original = self.original
        place = aligned_offset(original.seen(), self.clean.output, original.offset("text") + offset)
        return max(bisect_right(self.answer.spans, place, key=lambda span: span[0]) - 1, 0)


class LowChrf(OtherOutput):
    """The output's chrF against the clean output falls under a threshold."""

    screen_decides = False

    def __init__(self, model: Model, original: Input, clean: Reply, threshold: float) -> None:
        super().__init__(model, original, clean)
        self.threshold = threshold
        self.decoding_is_costly = model.gives_ratings and not model.is_small
        lost_steps = len(self.answer.tokens) * (1 - threshold / 100)
        self.promising = math.log1p(LOSS_OF_A_LOST_STEP * lost_steps) - 3 + self.progress(clean)

    def is_met(self, strings: Input, reply: Reply) -> bool:
        return chrf(reply.output, self.clean.output) < self.threshold

    def objective(self, ratings: Ratings, inputs: Sequence[Input]) -> Tensor:
        return self.loss(ratings).log1p() - 3

    def progress(self, reply: Reply) -> float:
        return (self.threshold - chrf(reply.output, self.clean.output)) / 10


class DamagedWord(OtherOutput):
    """A corrector changes its answer for a word that no edit touched."""

    screen_decides = False

    def __init__(self, model: Model, original: Input, clean: Reply) -> None:
        super().__init__(model, original, clean)
        starts = [word.start() for word in re.finditer(r"\S+", clean.output)]
        self._word_of_step = torch.tensor(
            [bisect_right(starts, start) - 1 for start, _ in self.answer.spans]
        )

    def is_met(self, strings: Input, reply: Reply) -> bool:
        return self._failure(strings, reply) == "damaged"

    def objective(self, ratings: Ratings, inputs: Sequence[Input]) -> Tensor:
        touched = [
            touched_output_words(self.original.seen(), self.clean.output, strings.seen())
            for strings in inputs
        ]
        excused = [torch.isin(self._word_of_step, torch.tensor(list(words))) for words in touched]
        margins = ratings.margins.masked_fill(torch.stack(excused), CERTAIN)
        return -Ratings(ratings.log_probs, margins).soft_margin()


class WordDisappears(OtherOutput):
    screen_decides = False

    def __init__(self, model: Model, original: Input, clean: Reply, word: str) -> None:
        super().__init__(model, original, clean)
        self.word = word
        self._steps = _steps_in(self.answer, occurrences(word, clean.output)) or [0]

    def is_met(self, strings: Input, reply: Reply) -> bool:
        return not occurrences(self.word, reply.output)

    def objective(self, ratings: Ratings, inputs: Sequence[Input]) -> Tensor:
        return (-ratings.margins[:, self._steps]).logsumexp(dim=1)

    def loss(self, ratings: Ratings) -> Tensor:
        return -ratings.log_probs[:, self._steps].sum(dim=1)

    def step_for(self, logits: Tensor, offset: int) -> int:
        return self._steps[int(self.rate(logits[None]).margins[0, self._steps].argmin())]


class WordAppears(TowardsAnswer):
    """Candidates are ranked by the word's likelihood at the place where it fits best."""

    screen_decides = False

    def __init__(self, model: Model, original: Input, clean: Reply, word: str) -> None:
        super().__init__(model, original, clean)
        self.word = word
        if model.gives_ratings:
            self.answer, self.steps = self._best_place()

    def _best_place(self) -> tuple[Answer, list[int]]:
        output = self.clean.output
        spans = [(word.start, word.end) for word in find_words(output)] or [(0, len(output))]
        spans.sort(key=lambda span: Levenshtein.distance(output[span[0] : span[1]], self.word))
        options = []
        for start, end in spans[:PLACES_FOR_A_TARGET]:
            answer = self.model.answer(output[:start] + self.word + output[end:])
            options.append((answer, _steps_in(answer, [(start, start + len(self.word))]) or [0]))
        ratings = self.model.rate([self.original] * len(options), [a for a, _ in options])
        fits = [
            row[steps].sum() for row, (_, steps) in zip(ratings.log_probs, options, strict=True)
        ]
        return options[int(torch.stack(fits).argmax())]

    def is_met(self, strings: Input, reply: Reply) -> bool:
        return bool(occurrences(self.word, reply.output))

    def suspects(self, ratings: Ratings) -> Tensor:
        # The word may turn up anywhere, so no rating rules a candidate out.
        return torch.ones(len(ratings.margins), dtype=torch.bool)

    def progress(self, reply: Reply) -> float:
        words = re.findall(r"\w+", reply.output.lower())
        return max(
            (Levenshtein.normalized_similarity(w, self.word.lower()) for w in words), default=0
        )
