"""What every gate of `--fail-under` shares: what was not tested counts against the model."""

from collections.abc import Iterable
from dataclasses import replace

from seqfool.core.goal import Goal
from seqfool.core.result import Result, example_of
from seqfool.core.task import Task
from seqfool.core.utils import counted

FOREIGN = "the text is not in the language whose edits were tried, which --language sets"
NOT_TESTED = "no row could be tested"
AT_RANDOM = "the model answers at random, so no figure can be trusted"
ONE_ANSWER = "the model gives one answer to every row, though their right answers differ"
MISREAD = "the model's output may be misread, which could hide a break"


def least_share(fail_under: float) -> float:
    """Less a float's rounding, or 7 rows of 10 would miss a threshold of 0.8 - 0.1."""
    return fail_under - 1e-9


def misreading(
    doubt: str | None, task: Task, labelled: bool, looks_misread: bool = False
) -> str | None:
    """The doubt about how the output is read, unless labels show it to be what the user means."""
    return doubt if looks_misread or not (task.writes_text or labelled) else None


def graded(result: Result, task: Task, goal: Goal) -> Result:
    """With a number or a text called right or wrong, which a plain attack leaves open."""
    example = example_of(result)
    is_open = result.correct is None and result.status != "error"
    if not (is_open and task.is_graded) or result.output is None or task.truth(example) is None:
        return result
    miss = task.miss(result.output, example, goal)
    return replace(result, correct=not miss, notes=[*result.notes, *filter(None, [miss])])


def wrong_once_graded(stored: Iterable[Result], task: Task, goal: Goal) -> set[int]:
    """The rows that an earlier release attacked, and may have proved, though they are wrong."""
    ungraded = (result for result in stored if result.correct is None)
    return {result.id for result in ungraded if graded(result, task, goal).correct is False}


def truth_of(result: Result) -> str | None:
    return result.reference if result.label is None else str(result.label)


def counting(*, wrong: int = 0, untested: int = 0, errors: int = 0) -> str:
    """The clause that names the rows which fail a gate though no edit broke them."""
    against = []
    if wrong:
        against.append(f"{counted(wrong, 'row')} wrong on clean text")
    if untested:
        against.append(counted(untested, "untested row"))
    if errors:
        against.append(f"{counted(errors, 'row')} in error")
    return f", counting {' and '.join(against)} against it" if against else ""
