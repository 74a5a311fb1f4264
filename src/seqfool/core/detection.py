"""The record of a detection."""

from typing import Any, NotRequired, TypedDict

from seqfool.core.result import Texts


class SuspectSpan(TypedDict):
    field: str
    start: int
    end: int
    text: str


class Detection(Texts):
    """The fields are described in docs/defences.md."""

    id: int
    output: str | None
    flagged: bool | None
    score: float | None
    span: SuspectSpan | None
    error: str | None
    threshold: float
    calibrated: bool
    format_version: int
    columns: NotRequired[dict[str, Any]]
