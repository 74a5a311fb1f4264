"""Rates, their intervals, and tests of their differences. SciPy is slow, so it is imported late."""

import math
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import TypedDict

LEVEL = 0.05
Z_95 = 1.959963984540054
SIGN_FLIPS = 20_000

Interval = list[float] | None
"""A 95% interval is its two ends, or None without trials."""


class Shares(TypedDict):
    """Behind a guard every answer is one of these three, and the shares add up to 1."""

    right: float
    flagged: float
    silently_wrong: float


def shares(right: float, flagged: float, whole: float) -> Shares | None:
    """Return the three shares, from the counts of answers that were right, and flagged."""
    if not whole:
        return None
    wrong = max(whole - right - flagged, 0)
    return Shares(right=right / whole, flagged=flagged / whole, silently_wrong=wrong / whole)


def rate(part: float, whole: int) -> float | None:
    return part / whole if whole else None


def wilson_interval(successes: int, trials: int) -> Interval:
    # Written out, since scipy.stats takes longer to import than a function takes to attack.
    if not trials:
        return None
    share, denominator = successes / trials, 2 * (trials + Z_95**2)
    centre = (2 * trials * share + Z_95**2) / denominator
    reach = Z_95 / denominator * math.sqrt(4 * trials * share * (1 - share) + Z_95**2)
    return [centre - reach if successes else 0.0, centre + reach if successes < trials else 1.0]


def anytime_interval(successes: int, trials: int) -> tuple[float, float]:
    """Return a 95% interval that holds at every look, however often the trials are looked at.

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


def paired_p_value(better: int, worse: int) -> float:
    """Apply McNemar's exact test, two-sided, to the rows on which two models differ."""
    from scipy.stats import binomtest

    return float(binomtest(better, better + worse).pvalue) if better + worse else 1.0


def regression_p_values(losses: Iterable[tuple[float, ...]]) -> list[float]:
    """Test whether each of several metrics fell, from what every row lost under each of them.

    It is a one-sided paired permutation test, which allows for the number of metrics by the largest
    of their statistics (Westfall and Young 1993). A row's signs flip together, so metrics that move
    together cost little power. The result does not depend on the order of the rows.
    """
    import numpy as np

    counts = sorted(Counter(losses).items())
    patterns, rows = np.array([each for each, _ in counts]), np.array([n for _, n in counts])
    scaled = patterns / np.sqrt(rows @ patterns**2).clip(1e-12)
    random, flipped = np.random.default_rng(0), np.zeros((SIGN_FLIPS, patterns.shape[1]))
    for pattern, count in zip(scaled, rows, strict=True):
        if pattern.any():
            flipped += np.outer(2 * random.binomial(count, 0.5, SIGN_FLIPS) - count, pattern)
    as_large = flipped.max(axis=1)[:, None] >= rows @ scaled - 1e-9
    return list(map(float, (as_large.sum(axis=0) + 1) / (SIGN_FLIPS + 1)))


@lru_cache(maxsize=1024)
def fisher_chances(hits: int, trials: int, other_trials: int) -> tuple[float, ...]:
    """Return the chance that 0, 1, ... of all the `hits` fall on some `trials`, not the others."""
    misses, ways = trials + other_trials - hits, math.comb(trials + other_trials, trials)
    own = range(trials + 1)
    return tuple(math.comb(hits, n) * math.comb(misses, trials - n) / ways for n in own)


def p_of_a_higher_rate(hits: int, trials: int, other_hits: int, other_trials: int) -> float:
    """Apply Fisher's exact test, one-sided, to a few trials, without SciPy's start-up."""
    return math.fsum(fisher_chances(hits + other_hits, trials, other_trials)[hits:])


def p_of_a_lower_rate(kept: int, rows: int, others_kept: int, other_rows: int) -> float:
    """Apply Fisher's exact test, one-sided, to some rows against the others."""
    from scipy.stats import fisher_exact

    table = [[kept, rows - kept], [others_kept, other_rows - others_kept]]
    return float(fisher_exact(table, alternative="less").pvalue)
