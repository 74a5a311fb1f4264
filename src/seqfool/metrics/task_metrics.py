"""A task's usual figures, such as F1, on an audit's clean rows and under one typo."""

from collections.abc import Iterable
from typing import TypedDict, cast

from seqfool.core.result import Result, example_of
from seqfool.core.task import Answered, Task


class Metric(TypedDict):
    clean: float | None
    typo: float | None
    """With the breaking typo in each row where one was found."""


def task_metrics(results: Iterable[Result], task: Task) -> dict[str, Metric]:
    if not task.metrics:
        return {}
    clean, attacked = [], []
    for result in results:
        if result.expected is not None and result.status != "error":
            clean.append(_as_answered(result, task))
            attacked.append(_with_its_typo(clean[-1], result))
    if not clean:
        return {}
    before, after = (cast(dict[str, float], task.evaluate(rows)) for rows in (clean, attacked))
    return {name: Metric(clean=before.get(name), typo=after.get(name)) for name in task.metrics}


def _as_answered(result: Result, task: Task) -> Answered:
    return Answered(
        id=result.id,
        error=None,
        text=result.text,
        original=result.text,
        truth=task.truth(example_of(result)) or "",
        expected=result.expected,
        columns=result.columns,
        output=result.output,
        value=result.value,
        correct=result.correct,
    )


def _with_its_typo(clean: Answered, result: Result) -> Answered:
    if (result.battery or {}).get("typo_edits") != 1:
        return clean
    edited = clean.copy()
    edited["text"], edited["correct"] = result.adversarial or result.text, False
    edited["output"], edited["value"] = result.adversarial_output, result.adversarial_value
    return edited
