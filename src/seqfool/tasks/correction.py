"""A spell corrector writes its input again, without the typos."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

from seqfool.core.arrays import Array, namespace
from seqfool.core.goal import Goal, Screen
from seqfool.core.inputs import Input
from seqfool.core.model import Observation
from seqfool.core.replies import CERTAIN, Ratings
from seqfool.core.result import Description, Result
from seqfool.core.task import Answered, Evaluation
from seqfool.metrics.tasks import correction_rates
from seqfool.tasks.seq2seq import OtherText, Seq2Seq, TextGoal, TextScreen


class Correction(Seq2Seq):
    answers = "output characters at the edit"
    copies_its_input = True
    follows_the_meaning = False

    def default_goal(self) -> Goal:
        return OtherCorrection()

    def kind_of_failure(self, clean: Observation, edited: Observation) -> str:
        original, typed = clean.input.seen(), edited.input.seen()
        return classify_failure(original, clean.output, typed, edited.output)

    def right_answer(self, success: Result, run: Description) -> dict[str, Any] | None:
        is_right = success.reference in (None, success.output)
        return {"reference": success.output} if is_right else None

    def evaluate(self, rows: Iterable[Answered]) -> Evaluation:
        rows = list(rows)
        rates = correction_rates((row["text"], row["output"] or "", row["truth"]) for row in rows)
        return Evaluation(corrected=rates["corrected"], kept=rates["kept"]) | super().evaluate(rows)


class OtherCorrection(OtherText):
    broken_when = "the corrected text changes"


class DamagedWord(TextGoal):
    broken_when = "a word that no edit touched is damaged"

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return Correction().kind_of_failure(clean, edited) == "damaged"

    def screen(self, clean: Observation) -> Screen:
        return _DamageScreen(clean)


class _DamageScreen(TextScreen):
    goal_reads_the_text = True

    def __init__(self, clean: Observation) -> None:
        super().__init__(clean)
        starts = [word.start() for word in re.finditer(r"\S+", clean.output)]
        self._word_of_step = np.array([bisect_right(starts, at) - 1 for at, _ in self.answer.spans])

    def objective(self, ratings: Ratings, inputs: Sequence[Input]) -> Array:
        original, output = self.clean.input.seen(), self.clean.output
        touched = [_touched_output_words(original, output, strings.seen()) for strings in inputs]
        excused = [np.isin(self._word_of_step, list(words)) for words in touched]
        library = namespace(ratings.margins)
        margins = library.where(library.asarray(np.stack(excused)), CERTAIN, ratings.margins)
        return -Ratings(ratings.log_probs, margins).soft_margin()


def classify_failure(original: str, clean_output: str, typed: str, output: str) -> str:
    """Return whether a corrector damaged an untouched word, kept the typo, or miscorrected it."""
    if _changed_words(clean_output, output) - _touched_output_words(original, clean_output, typed):
        return "damaged"
    typed_words, output_words = typed.split(), output.split()
    typos = {typed_words[number] for number in _changed_words(typed, original)}
    wrong = {output_words[number] for number in _changed_words(output, clean_output)}
    return "survived" if wrong <= typos else "miscorrected"


def _changed_words(before: str, after: str) -> set[int]:
    """Return the indices of the words of `before` that `after` replaces or drops."""
    operations = Levenshtein.editops(before.split(), after.split())
    return {operation.src_pos for operation in operations if operation.tag != "insert"}


def _touched_output_words(original: str, clean_output: str, typed: str) -> set[int]:
    """Return the indices of the words in `clean_output` that line up with edited words."""
    edited = _changed_words(original, typed)
    source_words, output_words = original.split(), clean_output.split()
    if len(source_words) == len(output_words):
        return edited
    touched: set[int] = set()
    for block in Levenshtein.opcodes(source_words, output_words):
        for number in edited.intersection(range(block.src_start, block.src_end)):
            if block.tag == "equal":
                touched.add(block.dest_start + number - block.src_start)
            else:
                touched.update(range(max(block.dest_start - 1, 0), block.dest_end + 1))
    return touched
