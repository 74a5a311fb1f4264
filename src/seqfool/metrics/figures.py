"""The data of each figure in a report. It is stored in figures.json, so the keys never change."""

from collections.abc import Sequence
from typing import Literal, NotRequired, TypedDict

from seqfool.commands.audit.record import Audit
from seqfool.commands.transfer.report import TransferCell
from seqfool.core.result import Likely
from seqfool.metrics.statistics import Interval
from seqfool.metrics.summary import Curves


class _OfOneRow(TypedDict):
    row: NotRequired[int]
    """The id of the row that the figure looks at."""


class TopFigure(_OfOneRow):
    kind: Literal["top"]
    what: str
    """What the answers are, in the plural."""
    before: list[Likely]
    after: list[Likely] | None


class GradientFigure(_OfOneRow):
    kind: Literal["gradient"]
    token: str
    values: list[float]


class StepsFigure(_OfOneRow):
    kind: Literal["steps"]
    token: str
    coordinates: dict[str, float]
    """The mean size of a coordinate, by the label of its bar."""
    lengths: dict[str, float | None]
    """Euclidean lengths, by the label of the bar. None where no such step was found."""
    nearest: float | None


class AttentionFigure(_OfOneRow):
    kind: Literal["attention"]
    source: str
    output: str
    weights: list[list[float]]
    """[output character, source character]"""


class FragilityFigure(_OfOneRow):
    kind: Literal["fragility"]
    text: str
    shares: list[float | None]
    """For each character, the share of substitutions that change the output, if it has any."""


class PlaneProblem(TypedDict):
    title: str
    paths: dict[str, list[list[float]]]
    """The points (x, y) that each method visits."""
    axis: list[float]
    logits: list[list[list[float]]]
    """[class, y, x], with x and y taken from `axis`."""


class PlaneFigure(_OfOneRow):
    kind: Literal["plane"]
    problems: list[PlaneProblem]


RowFigure = (
    TopFigure | GradientFigure | StepsFigure | AttentionFigure | FragilityFigure | PlaneFigure
)


class ConfidenceRow(TypedDict):
    edit: str
    before: Likely
    after: Likely


class ConfidenceFigure(TypedDict):
    kind: Literal["confidence"]
    groups: dict[str, list[ConfidenceRow]]
    """By the model's name."""


class MethodRate(TypedDict):
    method: str
    queries: int | None
    """The budget, or None for no limit."""
    rate: float
    interval: Interval


class MethodsFigure(TypedDict):
    kind: Literal["methods"]
    examples: int
    rows: list[MethodRate]


class RunCurves(Curves):
    name: str


class CurvesFigure(TypedDict):
    kind: Literal["curves"]
    runs: list[RunCurves]


class AccuracyFigure(TypedDict):
    kind: Literal["accuracy"]
    audit: Audit


class Curve(TypedDict):
    name: str
    points: Sequence[Sequence[float]]


class CertifiedFigure(TypedDict):
    kind: Literal["certified"]
    curves: list[Curve]


class RocCurve(Curve):
    auroc: float


class RocFigure(TypedDict):
    kind: Literal["roc"]
    curves: list[RocCurve]


class TransferFigure(TypedDict):
    kind: Literal["transfer"]
    matrix: Sequence[Sequence[TransferCell]]
    """[run, model]"""
