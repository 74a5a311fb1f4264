"""Whether a difference between rates is more than noise. scipy is imported late, as it is slow."""

LEVEL = 0.05


def paired_p_value(better: int, worse: int) -> float:
    """McNemar's exact test, two-sided, from the rows on which two models differ."""
    from scipy.stats import binomtest

    return float(binomtest(better, better + worse).pvalue) if better + worse else 1.0


def p_of_a_lower_rate(kept: int, rows: int, others_kept: int, other_rows: int) -> float:
    """Fisher's exact test, one-sided, of some rows against the others."""
    from scipy.stats import fisher_exact

    table = [[kept, rows - kept], [others_kept, other_rows - others_kept]]
    return float(fisher_exact(table, alternative="less").pvalue)
