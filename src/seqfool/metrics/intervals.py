"""Rates and their uncertainty."""

Interval = list[float] | None
"""The two ends of a 95% interval, or None without trials."""


def rate(part: float, whole: int) -> float | None:
    return part / whole if whole else None


def wilson_interval(successes: int, trials: int) -> Interval:
    from scipy.stats import binomtest  # Slow to import, and one text needs no interval.

    if not trials:
        return None
    return [float(end) for end in binomtest(successes, trials).proportion_ci(method="wilson")]
