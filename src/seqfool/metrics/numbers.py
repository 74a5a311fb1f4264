"""How well a model's numbers agree with the right ones."""

from collections.abc import Sequence
from statistics import fmean

from seqfool.core.task import Evaluation


def number_figures(pairs: Sequence[tuple[float, float]]) -> Evaluation:
    """From (given, right) pairs. A correlation is None if either side never varies."""
    from scipy.stats import pearsonr, spearmanr

    if not pairs:
        return Evaluation(pearson=None, spearman=None)
    given, right = zip(*pairs, strict=True)
    varies = len(set(given)) > 1 and len(set(right)) > 1
    return Evaluation(
        pearson=float(pearsonr(given, right).statistic) if varies else None,
        spearman=float(spearmanr(given, right).statistic) if varies else None,
        mean_error=fmean(abs(one - other) for one, other in pairs),
    )
