"""An audit stores its advice in this form."""

from typing import Literal, TypedDict

from seqfool.metrics.statistics import LEVEL, Shares

RETRAINING = "harden"
"""The name of a fix starts with this if it is a retrained model, and no defence."""
VOTE, FORMAT, TRAIN = "vote", "format", "harden"
"""These are the remedies for changes that are not typos."""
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
    """A trial is what one fix did. Its own gain is under the line that the advice aims at.

    A clean row is lost if it was right, and is wrong or flagged behind the fix. Without labels, it
    is lost if its answer changes. An accuracy that is not proved is an upper bound, and the
    difference of two upper bounds is no bound.

    Attributes:
        defence, figure, rows: The fix, the line aimed at, and the rows tried under it.
        before, after, gained, p_value: The accuracy on those rows without and with the fix, the
            difference, and its paired test.
        proved_before, proved: The shares that were proved without and with the fix.
        natural: The same fields under natural typos.
        clean_rows, rows_changed, rows_lost, rows_won, clean_lost: The clean rows covered, what the
            fix does to them, and the accuracy that it loses in all.
        examples: Clean rows that it changes. Each has its `id`, its `text`, the `changed` text, the
            answers `before` and `after`, the `outcome`, and a guard's `suspect` word.
        shares: For a guard, the shares `right`, `flagged` and `silently_wrong`, under `clean` and
            each line.
        latency, cost, added_seconds: Its latency, and the median as a multiple of that with no fix
            and less it.
        helps, command, code, error: Whether it could be advised, how to adopt it, and why it could
            not be tried.
    """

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
    """Each part of the prompt, or of one row, that the best format changes has its new text."""


class Advice(TypedDict):
    """The advice names the fix that an audit recommends, and holds what each fix did.

    Attributes:
        aim, trials: The line that it aims at, and a `Trial` for each fix.
        recommended, command, code: The advised fix, the command that checks or makes it, and the
            code that serves it. They are None if none is advised.
        remedies: For each change that is not a typo and that broke a row: its `figure`, the `fix`,
            the `rows` tried, the accuracy `before` and `after` with its `p_value`, `clean_before`,
            `clean_after`, and any `command` or new `prompt`.
        typo_cost, change_nothing: The accuracy that natural typos take with no fix, and whether
            every fix costs more.
        latency: The `median_seconds` and `p95_seconds` of a text, with no fix.
        lost_to_defence: The clean rows that the audit's own defence loses.
        train: Of `--train`, the `rows` learnt from, those `left_out`, the `file` that the commands
            name, and whether it holds no others (`is_exact`).
        is_partial: Whether the file has rows on which the harm of some fix was not measured.
        unfinished: Why the advice was not finished, or None.
        share, seconds, fingerprint: `--advice-share`, the time taken, and a hash of what the advice
            rests on.
    """

    share: float
    seconds: float
    aim: str | None
    trials: list[Trial]
    remedies: list[Remedy] | None
    recommended: str | None
    command: str | None
    code: str | None
    typo_cost: float | None
    change_nothing: bool
    lost_to_defence: int
    latency: Latency | None
    is_partial: bool
    train: Learning | None
    unfinished: str | None
    fingerprint: str | None
