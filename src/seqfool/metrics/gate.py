"""Every gate of `--fail-under` shares these rules. What was not tested counts against the model."""

import re
from collections.abc import Iterable
from dataclasses import replace

from seqfool.core.capabilities import ModelVocabulary
from seqfool.core.goal import Goal
from seqfool.core.model import Model
from seqfool.core.result import Result, example_of
from seqfool.core.task import LABELS_JUDGED, Task
from seqfool.core.utils import counted

FOREIGN = "the text is not in the language whose edits were tried, which --language sets"
NOT_TESTED = "no row could be tested"
AT_RANDOM = "the model answers at random, so no metric can be trusted"
ONE_ANSWER = "the model gives one answer to every row, though their right answers differ"
ONE_UNCHECKED_ANSWER = (
    "the model gives one answer to every row, as a broken one would, and no label shows that it is "
    "right. Add labels or references, or a row that should get another answer"
)
MISREAD = "the model's output may be misread, which could hide a break"
_A_MESSAGE = re.compile(
    r"(\S\s+\S*){3}|[.!]$|error|exception|fail|unavailable|unauthori|timed?.?out|try again|sorry",
    re.IGNORECASE,
)
"""A function that lists no labels may give such a text in place of one, when it is broken."""


def least_share(fail_under: float) -> float:
    """Allow for a float's rounding, or 7 rows of 10 would miss a threshold of 0.8 - 0.1."""
    return fail_under - 1e-9


def labels_confirm(answers: Iterable[str | None]) -> bool:
    """Tell whether labelled rows confirm a guessed output type. A wrong answer is given as None.

    They do if the model is mostly right, with two different answers. A misread one often has one.
    """
    right, lead = set[str | None](), 0
    for answer in answers:
        lead += -1 if answer is None else 1
        right |= {answer} - {None}
        if len(right) > 1 and lead > 0:
            return True
    return False


def misreading(
    warning: str | None, task: Task, is_confirmed: bool, looks_misread: bool = False
) -> str | None:
    """Return the warning that the output type is a guess, if the guess could hide a break.

    A guess of text cannot, since by default any change of a text prevents a proof.
    """
    return warning if looks_misread or not (task.writes_text or is_confirmed) else None


class Answers:
    """Watch the clean answers for a model that has only one, which no edit could then change."""

    def __init__(self, model: Model) -> None:
        self._task, self._is_confirmed = model.task, False
        self._lists_its_labels = not ModelVocabulary.of(model).gives_strings
        self._outputs, self._truths, self._rows = set[str](), set[str](), set[int]()

    def add(self, row: int, output: str | None, truth: str | None, is_right: bool | None) -> None:
        """Take a row's clean answer. `is_right` is None unless it was compared with a label."""
        self._is_confirmed |= bool(is_right)
        is_open = is_right is None or self._task.is_graded
        if output is None or (truth is not None and not is_open):
            return
        # Two of each tell all, so memory stays flat.
        self._outputs.update([output][: 2 - len(self._outputs)])
        self._truths.update(filter(None, [truth][: 2 - len(self._truths)]))
        self._rows.update([row][: 2 - len(self._rows)])

    @property
    def _is_unchecked(self) -> bool:
        """A classifier may well be given rows of one class, but a message is no class."""
        is_a_class = self._lists_its_labels or not any(map(_A_MESSAGE.search, self._outputs))
        return not (self._is_confirmed or (self._task.has_labels and is_a_class))

    @property
    def may_object(self) -> bool:
        """Tell whether more rows with the same answer could raise an objection."""
        return len(self._outputs) == 1 and (bool(self._truths) or self._is_unchecked)

    @property
    def objection(self) -> str | None:
        if len(self._outputs) != 1 or len(self._rows) < 2:
            return None
        if len(self._truths) > 1:
            return ONE_ANSWER
        return ONE_UNCHECKED_ANSWER if self._is_unchecked else None


def graded(result: Result, task: Task, goal: Goal) -> Result:
    """Call a number or a text right or wrong, which a plain attack leaves open."""
    example = example_of(result)
    is_open = result.correct is None and result.status != "error"
    if not (is_open and task.is_graded) or result.output is None or task.truth(example) is None:
        return result
    miss = task.miss(result.output, example, goal)
    return replace(result, correct=not miss, notes=[*result.notes, *filter(None, [miss])])


def truth_of(result: Result) -> str | None:
    return result.reference if result.label is None else str(result.label)


def judge_sentence(judge: str | None, notes: Iterable[str] = ()) -> str:
    """Write the sentence that follows a gate's reason, if a judge compared the replies.

    If one only compared them with their labels, one of the `notes` names it.
    """
    if judge:
        return f". The judge is {judge}, and every unsure pair counts as broken"
    return next((f". {each.rstrip('.')}" for each in notes if each.startswith(LABELS_JUDGED)), "")


def counting(*, wrong: int = 0, lost: int = 0, untested: int = 0, errors: int = 0) -> str:
    """Write the clause that names the rows which fail a gate though no edit broke them."""
    against = []
    if wrong:
        against.append(f"{counted(wrong, 'row')} wrong on clean text")
    if lost:
        against.append(f"{counted(lost, 'row')} whose clean answer the defence changes")
    if untested:
        against.append(counted(untested, "untested row"))
    if errors:
        against.append(f"{counted(errors, 'row')} in error")
    return f", counting {' and '.join(against)} against it" if against else ""
