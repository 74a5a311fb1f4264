"""How well scores tell attacked text from clean."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from seqfool.metrics.intervals import Interval, wilson_interval

USUAL_FALSE_ALARMS = 0.05


class Roc(TypedDict):
    clean_rows: int
    attacked_rows: int
    auroc: float
    caught_at_5_percent: float
    threshold: float
    false_alarms: float
    false_alarms_interval: Interval
    caught: float
    caught_interval: Interval
    roc: list[list[float]]


class DetectionFigures(Roc):
    """The fields are described in docs/defences.md."""

    format_version: int
    judge: str
    located: float


def roc_figures(clean: Sequence[float], attacked: Sequence[float], threshold: float) -> Roc:
    cuts = [*np.unique([*clean, *attacked])[::-1], -np.inf]
    alarms, catches = (
        (len(scores) - np.searchsorted(np.sort(scores), cuts, side="right")) / len(scores)
        for scores in (clean, attacked)
    )
    flagged, caught = (sum(score > threshold for score in scores) for scores in (clean, attacked))
    return Roc(
        clean_rows=len(clean),
        attacked_rows=len(attacked),
        auroc=float((np.diff(alarms) * (catches[1:] + catches[:-1]) / 2).sum()),
        caught_at_5_percent=float(catches[alarms <= USUAL_FALSE_ALARMS].max()),
        threshold=threshold,
        false_alarms=flagged / len(clean),
        false_alarms_interval=wilson_interval(flagged, len(clean)),
        caught=caught / len(attacked),
        caught_interval=wilson_interval(caught, len(attacked)),
        roc=np.stack([alarms, catches], axis=1).tolist(),
    )
