"""Compare a hardened model with the original on the same rows, and say whether it helps."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from seqfool.commands.audit import EVERYDAY_RATE
from seqfool.core.example import Example
from seqfool.core.inputs import apply_edits
from seqfool.core.language import Language
from seqfool.edits.human_typos import natural_typos

DRAWS = 4
MOST_HARM = 0.005
"""A fix may lose this much on clean text."""

Scores = NDArray[np.float64]
"""These are a model's scores [row, version]. Each row is first clean, and then has DRAWS draws."""


class Change(TypedDict):
    before: float
    after: float
    interval: list[float]
    """This is the 95% interval of the change, paired by row."""


class Trial(TypedDict):
    """A trial is what one method did to one metric, on rows that it was not trained on."""

    method: str
    metric: str
    rows: int
    clean: Change
    typos: Change
    recovered: float | None
    """This share of what typos cost is regained. It is None if they cost nothing measurable."""
    harms: bool
    helps: bool


class _Paired(NamedTuple):
    mean: float
    reach: float

    @classmethod
    def of(cls, changes: Scores) -> "_Paired":
        if len(changes) < 2:
            return cls(float(changes.mean()), 1.0)
        from scipy.stats import t

        error = changes.std(ddof=1) / np.sqrt(len(changes))
        return cls(float(changes.mean()), float(t.ppf(0.975, len(changes) - 1) * error))


def with_draws(rows: Sequence[Example], language: Language, seed: int) -> list[Example]:
    """Follow each row by DRAWS copies with natural typos, as many as an audit makes."""
    random, versions = Random(f"{seed}/held out"), []
    for row in rows:
        drawn = (natural_typos(row.text, EVERYDAY_RATE, random, language) for _ in range(DRAWS))
        versions += [row, *(replace(row, text=apply_edits(row.text, edits)) for edits in drawn)]
    return versions


def change_of(before: Scores, after: Scores) -> Change:
    """Compare two scores of each row."""
    mean, reach = _Paired.of(after - before)
    interval = [mean - reach, mean + reach]
    return Change(before=float(before.mean()), after=float(after.mean()), interval=interval)


def trial_of(method: str, metric: str, before: Scores, after: Scores) -> Trial:
    """A method helps if it gains more than noise under typos, and does no harm on clean text."""
    old, new = before[:, 1:].mean(axis=1), after[:, 1:].mean(axis=1)
    clean, typos = change_of(before[:, 0], after[:, 0]), change_of(old, new)
    cost = _Paired.of(before[:, 0] - old)
    harms = round(clean["before"] - clean["after"], 9) > MOST_HARM
    return Trial(
        method=method,
        metric=metric,
        rows=len(before),
        clean=clean,
        typos=typos,
        recovered=float((new - old).mean()) / cost.mean if cost.mean > cost.reach else None,
        harms=harms,
        helps=typos["interval"][0] > 0 and not harms,
    )
