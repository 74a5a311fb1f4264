"""What the trial of a defence showed, and which defence to recommend."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from seqfool.metrics.audit.record import Trial
from seqfool.metrics.intervals import rate
from seqfool.metrics.significance import LEVEL, paired_p_value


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
