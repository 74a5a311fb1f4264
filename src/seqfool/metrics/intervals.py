"""Rates and their uncertainty."""

import math

Interval = list[float] | None
"""The two ends of a 95% interval, or None without trials."""


def rate(part: float, whole: int) -> float | None:
    return part / whole if whole else None


def wilson_interval(successes: int, trials: int) -> Interval:
    from scipy.stats import binomtest  # Slow to import, and one text needs no interval.

    if not trials:
        return None
    return [float(end) for end in binomtest(successes, trials).proportion_ci(method="wilson")]


def anytime_interval(successes: int, trials: int) -> tuple[float, float]:
    """A 95% interval that holds at every look, however often the trials are looked at.

    It is the beta-binomial confidence sequence (Robbins 1970), with Jeffreys' prior. Trials may
    have different chances of success, if each look comes after equally many of every kind.
    """
    from scipy.optimize import brentq
    from scipy.special import betaln, xlog1py, xlogy

    if not trials:
        return 0.0, 1.0
    failures, mean = trials - successes, successes / trials
    level = betaln(successes + 0.5, failures + 0.5) - betaln(0.5, 0.5) + math.log(0.05)

    def excess(chance: float) -> float:
        return float(xlogy(successes, chance) + xlog1py(failures, -chance) - level)

    low = brentq(excess, 1e-15, mean) if successes else 0.0
    return low, brentq(excess, mean, 1 - 1e-15) if failures else 1.0
