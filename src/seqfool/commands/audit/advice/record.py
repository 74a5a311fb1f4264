"""An audit stores its advice in this form. docs/advice.md describes the fields."""

from typing import Literal, TypedDict

from seqfool.metrics.statistics import LEVEL, Shares

RETRAINING = "harden"
"""The name of a fix starts with this if it is a retrained model, and no defence."""
CLEAN = "clean"
TRAINING_FILE = "advice-train.jsonl"


class Gain(TypedDict):
    """A gain compares one line's accuracy without a fix and with it, on the same rows."""

    figure: str
    rows: int
    before: float | None
    after: float | None
    gained: float | None
    p_value: float | None
    proved_before: float | None
    proved: float | None


def is_shown(gain: Gain) -> bool:
    """Tell whether the gain is more than noise."""
    return (gain["gained"] or 0) > 0 and gain["p_value"] is not None and gain["p_value"] < LEVEL


class ChangedRow(TypedDict):
    id: int
    text: str
    changed: str | None
    """The model reads this behind a fix that changes the text."""
    before: str | None
    after: str | None
    outcome: Literal["lost", "won", "same"]
    suspect: str | None
    """A guard flags the row because of this word."""


class Latency(TypedDict):
    median_seconds: float
    p95_seconds: float


class Trial(Gain):
    """A trial's own gain is under the line that the advice aims at."""

    defence: str
    natural: Gain | None
    clean_rows: int
    clean_lost: float | None
    rows_changed: int | None
    rows_lost: int | None
    rows_won: int | None
    examples: list[ChangedRow]
    shares: dict[str, Shares | None] | None
    latency: Latency | None
    cost: float | None
    added_seconds: float | None
    helps: bool
    command: str | None
    code: str | None
    error: str | None


class Learning(TypedDict):
    """This says what became of the rows of `--train`."""

    rows: int
    left_out: int
    file: str | None
    is_exact: bool
    """If true, `file` holds only the rows that were learnt from."""


class Remedy(TypedDict):
    """A remedy answers a line of changes that are not typos. With no rows, it was not measured."""

    figure: str
    fix: str
    rows: int
    before: float | None
    after: float | None
    p_value: float | None
    clean_before: float | None
    clean_after: float | None
    command: str | None
    prompt: dict[str, str] | None
    """Each part of the prompt that the best format changes has its new text."""


class Advice(TypedDict):
    share: float
    seconds: float
    aim: str | None
    trials: list[Trial]
    remedies: list[Remedy] | None
    recommended: str | None
    command: str | None
    code: str | None
    typo_cost: float | None
    """Natural typos take this much from the accuracy, with no fix."""
    change_nothing: bool
    lost_to_defence: int
    """The audit's own defence loses this many clean rows."""
    latency: Latency | None
    is_partial: bool
    """If true, the file has rows on which the harm of some fix was not measured."""
    train: Learning | None
    unfinished: str | None
    fingerprint: str | None
