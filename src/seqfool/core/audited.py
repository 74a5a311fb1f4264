"""What an audit stores for each row, in its result's `battery`."""

from typing import Any, TypedDict

AUDIT = "audit"
"""The method of a run that `audit` made."""
AUDITED_EDITS = 3
RANDOM_STAGE = "random typos"
EVERYDAY_RATE = 0.05
"""Typists leave about 1.2% of their characters wrong (Dhakal et al. 2018): a word in twenty."""

TYPOS = "typos"
ANY_EDIT = "any_edit"
RANDOM_TYPOS = "random_typos"
HUMAN_TYPOS = "human_typos"
NATURAL_TYPOS = "natural_typos"
SAMPLED = (NATURAL_TYPOS, RANDOM_TYPOS)

Break = dict[str, Any]
"""The fields in which a success differs from its clean row."""


class StageRecord(TypedDict):
    edits: int | None
    queries: int


class VariationRecord(TypedDict):
    broken: Break | None
    proved: bool


class Everyday(TypedDict):
    """What people's own slips and ways of writing did to a row."""

    no_slip_possible: bool
    slips: Break | None
    """The fewest that broke it."""
    proved: bool
    """Whether every single slip was tried, and none broke it."""
    rate: float
    natural_broken: list[float]
    """The share of draws that broke it, at 1, 2 and 3 times the rate."""
    natural: Break | None
    """A draw that broke it at the rate itself."""
    variations: dict[str, VariationRecord]
    """Only those that can occur in the row."""
    queries: int


class Draws(TypedDict):
    drawn: int
    broken: int
    changed: int
    """Those that changed the output by less than a threshold that seqfool assumed."""


class Battery(TypedDict, total=False):
    """A skipped row has only `unstable`. The first release had no `proved` or `everyday`."""

    unstable: bool
    depends_on_batch: bool
    typo_edits: int | None
    no_typo_possible: bool
    random_broken: list[float]
    random_did_better: bool
    zero_gradient: bool
    stages: dict[str, StageRecord]
    proved: list[str]
    """The figures for which every single edit was tried, and none broke the row."""
    everyday: Everyday
    draws: Draws
    """Only in the rows of a gate on a sampled figure."""
