"""The doubt about a single output that is read as the score of a class, and may be a rating."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from seqfool.models.probes import MORE_PROBES, PROBES

Logit = TypeVar("Logit", float, list[float])


def probed(logit_of: Callable[[str], Logit]) -> list[Logit]:
    """The logit, or the logits, of each test sentence that the model can read."""
    logits = []
    for text in (*PROBES, *MORE_PROBES):
        with suppress(Exception):  # A tokeniser need not know these words.
            logits.append(logit_of(text))
    return logits


def confirmation(returns: str) -> str:
    """The last sentence of a doubt. Loading clears the doubt if the user does as it says."""
    return f'If the reading is right, give returns="{returns}" (--returns on the command line).'


def doubt_about(
    name: str, logits: Sequence[float], remedy: str, has_classes: bool = False
) -> str | None:
    """A rating that moves on one side of 0 would look like a class that no edit changes."""
    crosses = bool(logits) and min(logits) < 0 < max(logits)
    if crosses and has_classes:
        return None
    seen = "" if crosses else " It never crossed 0 on the test sentences."
    return (
        f"{name} gives one number, which is read as a logit: only crossing 0 counts as a change."
        f"{seen} For a rating, {remedy}. {confirmation('logits')}"
    )


def doubt_about_probability(name: str, remedy: str) -> str:
    return (
        f"{name} gives one number from 0 to 1, which is read as a probability: only crossing 0.5 "
        f"counts as a change. For a rating, {remedy}. {confirmation('probabilities')}"
    )
