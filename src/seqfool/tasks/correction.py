"""Correcting the spelling of a text."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from random import Random

import numpy as np

from seqfool.core.arrays import (
    Array,
    namespace,
)
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.goal import Goal, Screen
from seqfool.core.inputs import Input
from seqfool.core.model import Model, Observation
from seqfool.core.replies import CERTAIN, Ratings
from seqfool.core.task import Answered, Evaluation
from seqfool.edits.random_typos import add_typos
from seqfool.metrics.tasks import correction_rates
from seqfool.tasks.alignment import classify_failure, touched_output_words
from seqfool.tasks.seq2seq import OtherText, Seq2Seq, TextGoal, TextScreen

DEFAULT_TYPOS = 0.15


class Correction(Seq2Seq):
    answers = "output characters at the edit"
    copies_its_input = True

    def default_goal(self) -> Goal:
        return OtherCorrection()

    def kind_of_failure(self, clean: Observation, edited: Observation) -> str:
        original, typed = clean.input.seen(), edited.input.seen()
        return classify_failure(original, clean.output, typed, edited.output)

    def is_fair_test(self, prediction: Observation, example: Example) -> bool:
        return example.reference in (None, prediction.output)

    def rows_to_evaluate(
        self, examples: Iterable[Example], typos: float | None, seed: int
    ) -> Iterator[Example]:
        """A corrector needs misspelt text. Make some, unless the row brings its own."""
        random, rate = Random(seed), DEFAULT_TYPOS if typos is None else typos
        for row in examples:
            if row.reference is not None and typos is None:
                yield row
            else:
                clean = row.reference or row.text
                yield replace(row, text=add_typos(clean, rate, random), reference=clean)

    def evaluate(self, rows: Iterable[Answered]) -> Evaluation:
        rows = list(rows)
        rates = correction_rates((row["text"], row["output"] or "", row["truth"]) for row in rows)
        return Evaluation(corrected=rates["corrected"], kept=rates["kept"]) | super().evaluate(rows)


class OtherCorrection(OtherText):
    def describe(self) -> str:
        return "the corrected text changes"


class DamagedWord(TextGoal):
    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return clean.model.task.kind_of_failure(clean, edited) == "damaged"

    def describe(self) -> str:
        return "a word that no edit touched is damaged"

    def check(self, model: Model) -> None:
        if not isinstance(model.task, Correction):
            raise InputError(f"--damage is for a spell corrector, and {model.name} is not one.")

    def screen(self, clean: Observation) -> Screen:
        return _DamageScreen(clean)


class _DamageScreen(TextScreen):
    goal_reads_the_text = True

    def __init__(self, clean: Observation) -> None:
        super().__init__(clean)
        starts = [word.start() for word in re.finditer(r"\S+", clean.output)]
        self._word_of_step = np.array(
            [bisect_right(starts, start) - 1 for start, _ in self.answer.spans]
        )

    def objective(self, ratings: Ratings, inputs: Sequence[Input]) -> Array:
        original, output = self.clean.input.seen(), self.clean.output
        touched = [touched_output_words(original, output, strings.seen()) for strings in inputs]
        excused = [np.isin(self._word_of_step, list(words)) for words in touched]
        library = namespace(ratings.margins)
        margins = library.where(library.asarray(np.stack(excused)), CERTAIN, ratings.margins)
        return -Ratings(ratings.log_probs, margins).soft_margin()
