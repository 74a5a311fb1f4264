"""The record that `audit` gives. docs/audit.md describes the fields."""

from typing import Any, Literal, TypedDict

from seqfool.core.result import notebook_html
from seqfool.metrics.intervals import Interval
from seqfool.metrics.task_metrics import Metric

Verdict = Literal["passed", "failed", "undecided"]


class StageTotals(TypedDict):
    stage: str
    rows: int
    broke: int
    queries: int


class VariationFigures(TypedDict):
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
    variations: dict[str, VariationFigures]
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
        return notebook_html(self)
