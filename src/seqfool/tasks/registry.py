"""Find a task by its name, and the goal that the options ask for.

A new built-in task is one module in this package, and one entry in `BUILT_IN`.
"""

from seqfool.core.errors import InputError
from seqfool.core.goal import FunctionGoal, Goal
from seqfool.core.model import Model
from seqfool.core.parts import Registry
from seqfool.core.result import ModelDescription
from seqfool.core.task import AnyOtherOutput, Task
from seqfool.options.declaring import flag
from seqfool.options.shared import GoalOptions
from seqfool.tasks.classification import Classification
from seqfool.tasks.correction import Correction, DamagedWord
from seqfool.tasks.judge import ReplyJudge
from seqfool.tasks.multilabel import MultiLabel
from seqfool.tasks.next_word import NextWord, RaisedPerplexity
from seqfool.tasks.question_answering import OtherAnswer, QuestionAnswering
from seqfool.tasks.ranking import Ranking, Retrieval
from seqfool.tasks.regression import MovedNumber, Regression
from seqfool.tasks.seq2seq import (
    DEFAULT_CHRF,
    ChangedTranslation,
    LowChrf,
    OtherText,
    Seq2Seq,
    WordDisappears,
)
from seqfool.tasks.tagging import Tagging

BUILT_IN: dict[str, Task] = {
    task.name: task
    for task in (
        Classification(),
        MultiLabel(),
        Regression(),
        Tagging(),
        QuestionAnswering(),
        Ranking(),
        Retrieval(),
        NextWord(),
        Seq2Seq(),
    )
}
TASKS = Registry("task", "tasks", BUILT_IN)
GOALS = Registry("goal", "goals")

_TASK_OF_A_FLAG = {
    "--remove": (Seq2Seq, "a sequence-to-sequence model"),
    "--chrf": (Seq2Seq, "a sequence-to-sequence model"),
    "--damage": (Correction, "a spell corrector"),
    "--min-change": (Regression, "a model that is read as giving a number (--returns number)"),
}


def task_from(given: object) -> Task:
    """Return the task for a name, `package.module:name`, a class or an object."""
    return BUILT_IN[str(given)] if TASKS.is_built_in(given) else TASKS.part(given, Task)


def stored_task(model: ModelDescription) -> Task:
    """Return the task of a saved run. A user's task is plain, since a file never imports code."""
    return Correction() if model.get("corrects_spelling") else BUILT_IN.get(model["task"], Task())


def default_goal(task: Task) -> Goal:
    return GOALS.part(task.default_goal(), Goal, FunctionGoal)


def goal_from(options: GoalOptions, model: Model) -> Goal:
    """Return the goal that the options ask for, or else the task's own."""
    asked: dict[str, Goal] = {}
    if options["goal"] is not None:
        asked["--goal"] = GOALS.part(options["goal"], Goal, FunctionGoal)
    if options["target"] is not None:
        asked["--target"] = model.task.goal_towards(model, str(options["target"]))
    if options["remove"]:
        asked["--remove"] = WordDisappears(options["remove"])
    if options["chrf"] or options["chrf_only"]:
        # A corrector's typos pass through it, and one in "not" is no new meaning.
        kind = (
            LowChrf if options["chrf_only"] or model.task.copies_its_input else ChangedTranslation
        )
        asked["--chrf"] = kind(options["chrf"] or DEFAULT_CHRF, is_assumed=not options["chrf"])
    if options["damage"]:
        asked["--damage"] = DamagedWord()
    if options["any_change"]:
        asked["--any-change"] = _any_change(model.task)
    if text := options["continuation"]:
        asked["--continuation"] = RaisedPerplexity.of(model, text, options["perplexity_ratio"])
    if options["min_change"]:
        asked["--min-change"] = MovedNumber(options["min_change"])
    if len(asked) > 1:
        raise InputError(f"{' and '.join(asked)} are different goals. Choose one.")
    for name, (task, noun) in _TASK_OF_A_FLAG.items():
        if name in asked and not isinstance(model.task, task):
            raise InputError(f"{name} is for {noun}, and {model.name} is not one.")
    goal = next(iter(asked.values()), None) or default_goal(model.task)
    if goal.judge:
        return goal.judged_by(ReplyJudge.of(options))
    for name in filter(options.get, ("reply_judge", "reply_judge_url", "strict_judge")):
        raise InputError(
            f"{flag(name)} is for the meaning of a free reply, and here a row is broken when "
            f"{goal.describe()}. Leave it out."
        )
    return goal


def _any_change(task: Task) -> Goal:
    if isinstance(task, Seq2Seq) and not isinstance(task, Correction):
        return OtherText()
    if isinstance(task, Regression):
        return MovedNumber()
    if isinstance(task, QuestionAnswering):
        return OtherAnswer()
    return default_goal(task) if task.name in BUILT_IN else AnyOtherOutput()
