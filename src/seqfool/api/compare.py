"""The `compare` function."""

from seqfool.core.errors import InputError
from seqfool.metrics.comparison import Comparison
from seqfool.options.shared import PathLike
from seqfool.runs.run import Run, compare_runs, run_from


def compare(before: Run | PathLike, after: Run | PathLike) -> Comparison:
    """Whether two audits, or two attacks, differ by more than noise on the rows that both have.

    Args:
        before: A run, or a folder that `audit` or `attack` wrote.
        after: Another, such as that of a new version of the model.

    Returns:
        A dict with a paired test of each of the `figures`, and the rows that got `worse`.

    Example:
        >>> rows = [f"prize number {n}" for n in range(8)]
        >>> _ = seqfool.audit(lambda text: "z" in text, rows, out="old", advice_share=0)
        >>> _ = seqfool.audit(lambda text: len(text) > 5, rows, out="new", advice_share=0)
        >>> seqfool.compare("old", "new")["figures"]["typos"]["significant"]
        True
    """
    comparison = compare_runs(run_from(before), run_from(after))
    if not comparison["rows"]:
        raise InputError("The two runs have no text in common. Run both on the same rows.")
    return comparison
