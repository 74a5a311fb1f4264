"""The doubt about a single output that is read as a logit."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from seqfool.models.probes import MORE_PROBES, PROBES


def probed(logit_of: Callable[[str], float]) -> list[float]:
    """The logit of each test sentence that the model can read."""
    logits = []
    for text in (*PROBES, *MORE_PROBES):
        with suppress(Exception):  # A tokeniser need not know these words.
            logits.append(logit_of(text))
    return logits


def doubt_about(name: str, logits: Sequence[float], remedy: str) -> str | None:
    """A rating that never crosses 0 would look like a class that no edit can change."""
    if logits and min(logits) < 0 < max(logits):
        return None
    return (
        f"{name} gives one number, which is read as a logit, but it never crossed 0 on the test "
        f"sentences. If it cannot, no edit can change the class. For a rating, {remedy}. If it is "
        "a logit, give --returns logits."
    )
