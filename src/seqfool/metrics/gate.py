"""Every gate of `--fail-under` shares these rules. What was not tested counts against the model."""

from collections.abc import Iterable
from dataclasses import replace

from seqfool.core.goal import Goal
from seqfool.core.result import Result, example_of
from seqfool.core.task import Task
from seqfool.core.utils import counted

FOREIGN = "the text is not in the language whose edits were tried, which --language sets"
NOT_TESTED = "no row could be tested"
AT_RANDOM = "the model answers at random, so no metric can be trusted"
ONE_ANSWER = "the model gives one answer to every row, though their right answers differ"
MISREAD = "the model's output may be misread, which could hide a break"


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


def judge_sentence(judge: str | None) -> str:
    """Write the sentence that follows a gate's reason, if a judge compared the replies."""
    return f". The judge is {judge}, and every unsure pair counts as broken" if judge else ""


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
