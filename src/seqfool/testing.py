"""`assert_robust` makes robustness a test, for pytest or unittest."""

from typing import Any, Unpack

import seqfool
from seqfool.commands.audit import AuditOptions
from seqfool.commands.audit.record import Audit
from seqfool.commands.audit.verdict import failure_text
from seqfool.data.spool import Inputs
from seqfool.options.declaring import Fraction, validate

__all__ = ["assert_robust"]


def assert_robust(
    model: Any, rows: Inputs, at_least: float, **options: Unpack[AuditOptions]
) -> Audit:
    """Audit a model, and fail unless it is shown to be right under one typo on enough of the rows.

    It holds the gate of `audit --fail-under`, which a search alone never passes.

    Args:
        model: A name, a folder, a function, or anything else that `load` takes or gives.
        rows: The `Path` of a file, or rows: anything that `read` takes or gives.
        at_least: The least accuracy, as a fraction. It is held as `audit` holds `fail_under`.
        options: Those of `audit`. `gate` chooses another line. Only that line is run, until
            the verdict is settled, unless `only` is "all".

    Returns:
        The audit, if it passes.

    Raises:
        AssertionError: If the gate fails or is undecided, with the reason and a few broken rows.

    Example:
        >>> audit = seqfool.testing.assert_robust(lambda text: len(text) > 9, ["hello"], 0.8)
    """
    __tracebackhide__ = True  # pytest then shows the caller's line.
    validate("`at_least`", at_least, Fraction)
    usual = AuditOptions(advice_share=0, only=options.get("gate") or "typos")
    chosen = usual | options | AuditOptions(fail_under=at_least)
    audit = seqfool.audit(model, rows, **chosen)
    if not audit["passed"]:
        raise AssertionError(failure_text(audit))
    return audit
