"""The record of a certificate."""

from typing import Any, NotRequired, TypedDict

from seqfool.core.example import Example, Label
from seqfool.core.result import FORMAT_VERSION, Texts


class Counterexample(Texts):
    output: str | None
    edits: list[dict[str, Any]]
    crash: NotRequired[str | None]
    columns: NotRequired[dict[str, str]]


class Bounds(TypedDict):
    lower: float
    upper: float


class Certificate(Texts):
    """The fields are described in docs/defences.md."""

    id: int
    label: Label | None
    output: str | None
    correct: bool | None
    covers: str | None
    counterexample: Counterexample | None
    bounds: Bounds | None
    error: str | None
    radius: int
    abstained: bool
    untested: NotRequired[bool]
    columns: NotRequired[dict[str, Any]]
    notes: list[str]
    method: str
    certified: bool
    format_version: int


def uncertified(example: Example, method: str, error: str | None = None) -> Certificate:
    """A row's record before anything is proved."""
    return Certificate(
        id=example.id,
        text=example.text,
        pair=example.pair,
        label=example.label,
        output=None,
        correct=None,
        covers=None,
        counterexample=None,
        bounds=None,
        error=error,
        radius=0,
        abstained=False,
        untested=False,
        notes=[],
        method=method,
        certified=False,
        format_version=FORMAT_VERSION,
    )
