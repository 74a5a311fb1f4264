"""The gate of `--fail-under`. It fails closed: what was not tested counts against the model."""

from seqfool.core.phrases import counted
from seqfool.metrics.intervals import wilson_interval


def gate_failure(
    what: str,
    fail_under: float,
    *,
    withstood: float,
    failed: float,
    untested: int = 0,
    errors: int = 0,
    not_reached: int = 0,
    is_foreign: bool = False,
) -> str | None:
    """Why the gate fails, or None if it passes. `what` names the figure that it holds."""
    if is_foreign:
        return "the text is not in the language whose edits were tried, which --language sets"
    rows = round(withstood + failed) + untested + errors
    if not round(withstood + failed):
        return "no row could be tested"
    against = []
    if untested:
        against.append(counted(untested, "untested row"))
    if errors:
        against.append(f"{counted(errors, 'row')} in error")
    counting = f", counting {' and '.join(against)} against it" if against else ""
    if withstood / rows < fail_under:
        return f"{what} is {withstood / rows:.3f}{counting}"
    interval = wilson_interval(int(withstood), rows)
    if not_reached and interval and interval[0] < fail_under:
        return (
            f"after only {rows:,} of {rows + not_reached:,} rows, {what} may be as low as "
            f"{interval[0]:.3f}{counting}"
        )
    return None
