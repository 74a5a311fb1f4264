"""The record that `audit` gives. docs/audit.md describes the fields.

How one audited row stands under each figure.

A task's usual figures, such as F1, on an audit's clean rows and under one typo.

What the trial of a defence showed, and which defence to recommend.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypedDict, cast

from seqfool.core.audited import (
    ANY_EDIT,
    AUDITED_EDITS,
    HUMAN_TYPOS,
    NATURAL_TYPOS,
    RANDOM_TYPOS,
    TYPOS,
    Break,
    Everyday,
)
from seqfool.core.result import Result, break_of, example_of, with_break
from seqfool.core.task import Answered, Task
from seqfool.edits.variations import VARIATIONS
from seqfool.metrics.statistics import LEVEL, Interval, paired_p_value, rate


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


Verdict = Literal["passed", "failed", "undecided"]


class StageTotals(TypedDict):
    stage: str
    rows: int
    broke: int
    queries: int


class VariationMetrics(TypedDict):
    description: str
    rows: int
    broke: int
    accuracy: float | None
    interval: Interval
    proved: float | None


class Group(TypedDict):
    name: str
    rows: int
    clean_accuracy: float
    human_typos: float | None
    typos: float
    interval: Interval
    is_weaker: bool


class Grouping(TypedDict):
    by: str
    column: str | None
    groups: list[Group]


class TellingExample(TypedDict):
    figure: str
    result: dict[str, Any]


class Trial(TypedDict):
    defence: str
    figure: str
    rows: int
    before: float | None
    after: float | None
    gained: float | None
    p_value: float | None
    proved: float | None
    clean_rows: int
    clean_lost: float | None
    cost: float | None
    added_seconds: float | None
    helps: bool
    error: str | None


class Advice(TypedDict):
    share: float
    seconds: float
    trials: list[Trial]
    recommended: str | None
    command: str | None
    code: str | None


class Cost(TypedDict):
    rows: int
    strings: int
    seconds: float | None


class GateRecord(TypedDict):
    gate: str
    fail_under: float | None
    passed: bool | None
    verdict: Verdict | None
    failure: str | None
    bounds: list[float] | None
    draws: int | None
    cost_of_finishing: Cost | None


class Audit(GateRecord):
    format_version: int
    model: str
    threat_model: str
    rows: int
    rows_given: int
    labelled: int
    errors: int
    untested: int
    crashed: int
    fell_short: int
    clean_accuracy: float | None
    clean_interval: Interval
    rate: float | None
    accuracy: dict[str, dict[str, float | None]]
    intervals: dict[str, dict[str, Interval]]
    proved: dict[str, float | None]
    variations: dict[str, VariationMetrics]
    metrics: dict[str, Metric]
    groupings: list[Grouping]
    fragile_words: dict[str, int]
    examples: list[TellingExample]
    advice: Advice | None
    stages: list[StageTotals]
    seconds: float
    warnings: list[str]


class ShownAudit(dict[str, Any]):
    """An `Audit` that a notebook can display."""

    def _repr_html_(self) -> str | None:
        from seqfool.commands.audit.page import audit_html

        return audit_html(cast(Audit, self))


SIZES = range(1, AUDITED_EDITS + 1)
OF_THE_ATTACK = (TYPOS, ANY_EDIT, RANDOM_TYPOS)
TRACKS = (*OF_THE_ATTACK, HUMAN_TYPOS, NATURAL_TYPOS)
UNDER = {
    TYPOS: "one typo",
    ANY_EDIT: "one edit of any kind",
    RANDOM_TYPOS: "one random typo",
    HUMAN_TYPOS: "the worst human slip",
    NATURAL_TYPOS: "natural typos",
    **{name: f"variations of {each.description}" for name, each in VARIATIONS.items()},
}
"""Every figure that a gate can hold. Each completes "accuracy under"."""


def is_right(result: Result) -> bool:
    return result.status != "error" and result.correct is not False


def was_attacked(result: Result) -> bool:
    return "stages" in (result.battery or {})


def everyday_of(result: Result) -> Everyday | None:
    return (result.battery or {}).get("everyday")


def lacks_everyday(result: Result) -> bool:
    """True of rows that the first release stored."""
    return was_attacked(result) and everyday_of(result) is None


def is_untested(result: Result, figure: str) -> bool:
    """Whether the row is right, and no edit of `figure` could be tried on it."""
    if not (result.battery and was_attacked(result)):
        return is_right(result)  # Its clean answer already meets the goal.
    if figure in OF_THE_ATTACK:
        return result.battery["no_typo_possible"]
    everyday = everyday_of(result)
    return everyday is None or (figure in TRACKS and everyday["no_slip_possible"])


def withstood(result: Result, figure: str, size: int = 1) -> float:
    """1 or 0, or the share of its draws. A row that is wrong or untested withstands nothing."""
    if not is_right(result) or is_untested(result, figure):
        return 0
    assert result.battery
    if figure == RANDOM_TYPOS:
        return 1 - result.battery["random_broken"][size - 1]
    if figure == NATURAL_TYPOS:
        return 1 - result.battery["everyday"]["natural_broken"][size - 1]
    if figure == TYPOS:
        edits = result.battery["typo_edits"]
    elif figure == ANY_EDIT:
        edits = result.distance
    elif found := _stored_break(result, figure):
        edits = 1 if figure in VARIATIONS else found["distance"]
    else:
        edits = None
    return 0 if edits and edits <= size else 1


def is_proved(result: Result, figure: str) -> bool:
    """Whether every single edit of `figure` was tried, and none broke the row."""
    if not (result.battery and withstood(result, figure)):
        return False
    if result.battery.get("unstable") or result.battery.get("depends_on_batch"):
        return False
    if figure == HUMAN_TYPOS:
        return result.battery["everyday"]["proved"]
    if figure in VARIATIONS:
        tried = result.battery["everyday"]["variations"].get(figure)
        return tried is None or tried["proved"]
    return {TYPOS, figure} <= set(result.battery.get("proved", ()))


def _stored_break(result: Result, figure: str) -> Break | None:
    if not (everyday := everyday_of(result)):
        return None
    if figure in VARIATIONS:
        tried = everyday["variations"].get(figure)
        return tried["broken"] if tried else None
    return everyday["natural"] if figure == NATURAL_TYPOS else everyday["slips"]


def breaking_edit(result: Result, figure: str) -> Result | None:
    """The success for which the row counts as broken under `figure`, at a size of 1."""
    if not is_right(result) or is_untested(result, figure) or withstood(result, figure) == 1:
        return None
    found = break_of(result) if figure in OF_THE_ATTACK else _stored_break(result, figure)
    return with_break(result, found) if found and found["edits"] else None


class Outcome(NamedTuple):
    """Whether one row holds without the defence, and with it."""

    before: bool
    after: bool
    is_proved: bool = False


@dataclass
class Findings:
    clean: list[Outcome] = field(default_factory=list)
    attacked: list[Outcome] = field(default_factory=list)
    seconds: float = 0.0
    """That the defended model took for the clean rows."""
    bare_seconds: float = 0.0
    error: str | None = None


def summarise_trial(defence: str, figure: str, found: Findings) -> Trial:
    attacked, rows = found.attacked, len(found.attacked)
    better = sum(each.after and not each.before for each in attacked)
    worse = sum(each.before and not each.after for each in attacked)
    gained, p_value = rate(better - worse, rows), paired_p_value(better, worse) if rows else None
    clean_lost = rate(sum(each.before - each.after for each in found.clean), len(found.clean))
    proved = sum(each.is_proved for each in attacked)
    is_real = p_value is not None and p_value < LEVEL and not found.error
    return Trial(
        defence=defence,
        figure=figure,
        rows=rows,
        before=rate(sum(each.before for each in attacked), rows),
        after=rate(sum(each.after for each in attacked), rows),
        gained=gained,
        p_value=p_value,
        proved=proved / rows if proved else None,
        clean_rows=len(found.clean),
        clean_lost=clean_lost,
        cost=found.seconds / found.bare_seconds if found.bare_seconds else None,
        added_seconds=rate(found.seconds - found.bare_seconds, len(found.clean)),
        helps=is_real and (gained or 0) > max(clean_lost or 0, 0),
        error=found.error,
    )


def best_trial(trials: Sequence[Trial], gate: str) -> Trial | None:
    """Of those that help: one for the gate's own figure if any, and then the largest net gain."""

    def worth(trial: Trial) -> tuple[bool, float]:
        return trial["figure"] == gate, (trial["gained"] or 0) - (trial["clean_lost"] or 0)

    return max((trial for trial in trials if trial["helps"]), key=worth, default=None)
