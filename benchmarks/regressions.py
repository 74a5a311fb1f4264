"""Simulate how often `audit --baseline` fails a model that is no worse, and one that is.

Each row has a margin. A model adds its own noise to it, and a line takes away an amount, with noise
of its own. A row withstands a line if what is left is above zero, so the lines go together as a
real audit's do. The first line is the clean text, and the second the mean of four draws.

    python benchmarks/regressions.py
"""

import numpy as np
from scipy.stats import binom

from seqfool.metrics import statistics
from seqfool.metrics.statistics import LEVEL, regression_p_values

TRIALS = 1000
TAKEN = np.array([0, 0.2, 0.7, 1.3, 0.1, 0.1, 0.05, 0, 0.5, 0.3, 0.05, 0.6, 1.0])
"""The fourth line stands for typos. It leaves about half of the rows right."""
TYPOS = 3
MODEL_NOISE, LINE_NOISE = 0.3, 0.3


def withstood(margins: np.ndarray, taken: np.ndarray, random: np.random.Generator) -> np.ndarray:
    own = margins + random.normal(0, MODEL_NOISE, len(margins))
    noise = random.normal(0, LINE_NOISE, (len(margins), len(taken), 4))
    held = own[:, None, None] > np.maximum(taken[:, None] + noise * (taken[:, None] > 0), 0)
    return np.where(np.arange(len(taken)) == 1, held.mean(axis=2), held[:, :, 0])


def simulate(rows: int, more_taken: float) -> tuple[float, float, float, float]:
    """Return the mean loss, and how often three tests fail: ours, Bonferroni's, and uncorrected."""
    random, found = np.random.default_rng(0), []
    worse = TAKEN + more_taken * (np.arange(len(TAKEN)) == TYPOS)
    for _ in range(TRIALS):
        margins = random.normal(1.4, 1, rows)
        losses = withstood(margins, TAKEN, random) - withstood(margins, worse, random)
        counts = zip((losses > 0).sum(axis=0), (losses != 0).sum(axis=0), strict=True)
        alone = min(binom.sf(lost - 1, changed, 0.5) for lost, changed in counts)
        ours = min(regression_p_values(map(tuple, losses)))
        found.append(
            (losses[:, TYPOS].mean(), ours < LEVEL, alone * len(TAKEN) < LEVEL, alone < LEVEL)
        )
    return tuple(np.mean(found, axis=0))


if __name__ == "__main__":
    statistics.SIGN_FLIPS = 999  # The test is valid with any number, and fewer are quicker.
    print("| Rows | Points lost | Fails | With Bonferroni | Uncorrected |\n|---|---|---|---|---|")
    for rows in (50, 200, 1000):
        for more_taken in (0, 0.14, 0.28, 0.57):
            lost, *shares = simulate(rows, more_taken)
            print(
                f"| {rows} | {100 * lost:z.0f} |", *(f"{each:.1%} |" for each in shares), flush=True
            )
