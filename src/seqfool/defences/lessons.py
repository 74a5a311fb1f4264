"""What fine-tuning teaches: an input, and the answer that it should get."""

import re
from random import Random
from typing import NamedTuple

from seqfool.core.edits import MAIN_FIELD
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.replies import Answer
from seqfool.core.trainable import Trainable

WORDS_OF_CONTEXT = 60
WORDS_TO_CONTINUE = 60


class Lesson(NamedTuple):
    input: Input
    answer: Answer


def lessons_of(
    teacher: Trainable, example: Example, prefix: str, random: Random
) -> tuple[Lesson, Lesson]:
    """The lesson of the clean row, and the one whose input is to be edited.

    A row without a label or a reference is taught what `teacher` says of its clean text.
    """
    strings = teacher.input_of(example, prefix)
    if answer := teacher.right_answer(example, strings):
        lesson = Lesson(strings, answer)
    elif teacher.language_model and (parts := _from_running_text(teacher, strings, random)):
        return parts
    else:
        lesson = Lesson(strings, teacher.replies([strings])[0].answer)
    return lesson, lesson


def _from_running_text(
    teacher: Trainable, strings: Input, random: Random
) -> tuple[Lesson, Lesson] | None:
    """The whole line after its first word, and the word after a random cut."""
    text = strings.text
    runs = [run.span() for run in re.finditer(r"\s*\S+", text)]
    pieces = teacher.pieces([text[start:end] for start, end in runs])
    words = [(span, ids) for span, ids in zip(runs, pieces, strict=True) if ids]
    if len(words) < 2:
        return None
    first = random.randrange(max(len(words) - WORDS_TO_CONTINUE, 1))

    def lesson(cut: int, count: int) -> Lesson:
        start = words[max(cut - WORDS_OF_CONTEXT, first)][0][0]
        context = strings.with_field(MAIN_FIELD, text[start : words[cut][0][0]].lstrip())
        ids = [token for _, own in words[cut : cut + count] for token in own]
        if count > 1 and cut + count >= len(words):
            ids += teacher.pieces([teacher.line_end])[0]
        return Lesson(context, Answer("", tuple(ids[: teacher.longest_answer])))

    return lesson(first + 1, WORDS_TO_CONTINUE), lesson(random.randrange(first + 1, len(words)), 1)
