"""The `audit` function."""

from typing import Any, Unpack

from seqfool.data.spool import Inputs
from seqfool.jobs.audit import run_audit
from seqfool.metrics.audit.record import Audit
from seqfool.options.commands import AuditOptions
from seqfool.options.functions import with_options


@with_options
def audit(model: Any, inputs: Inputs, **options: Unpack[AuditOptions]) -> Audit:
    """Whether users' typos and an attacker's edits break a model, where, and what to do about it.

    Args:
        model: A name, a folder, a function, or anything else that `load` takes or gives.
        inputs: The `Path` of a file, or rows: anything that `read` takes or gives.

    Returns:
        The figures and the `advice`, as a dict that a notebook displays. With `fail_under`,
        `verdict` is "passed", "failed" or "undecided". Unless `passed`, `failure` says why.

    Example:
        >>> def spam(text):
        ...     return "spam" if "prize" in text.split() else "not spam"
        >>> audit = seqfool.audit(spam, ["win a prize"], fail_under=0.9, advice_share=0)
        >>> audit["accuracy"]["typos"]["1"], audit["passed"]
        (0.0, False)
    """
    return run_audit(model, inputs, options)
