"""The test sentences on which a user's model is tried, to learn what it gives.

The doubt about a single output that is read as the score of a class, and may be a rating.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from seqfool.core.crashes import may_be_the_text
from seqfool.core.inputs import Input
from seqfool.core.model import Model

PROBES = ("this is a short test", "and here is another one")
"""The answers to these are part of a function's fingerprint, so they never change."""

MORE_PROBES = (
    "I love it: a great film with a good cast",
    "terrible service and awful food, the worst I have had",
    "good good good",
    "bad bad bad and very dull",
    "Congratulations! Click here now to claim your free prize of $1,000.",
    "The company said on Monday that its shares fell 3% after profits dropped.",
    "Our team won the match with a late goal",
    "How do I reset the password for my account?",
    "shut up, you stupid idiot, I hate you",
    "Thanks, see you at the station tomorrow",
)
"""For evidence only. They differ in tone and topic, so that most models vary their answers."""


def probed_numbers(model: Model) -> list[float]:
    """The number that a regression model gives for each test sentence that it can read."""
    texts, numbers = (*PROBES, *MORE_PROBES), []
    for place, text in enumerate(texts):
        # Every other pair is a text with itself, so that a similarity shows its whole range.
        pair = texts[place - place % 2] if model.takes_pairs else None
        try:
            numbers.append(float(model.reply(Input.of(text, pair)).output))
        except Exception as error:
            if not may_be_the_text(error):
                raise
    return numbers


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


def warning_about(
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


def warning_about_probability(name: str, remedy: str) -> str:
    return (
        f"{name} gives one number from 0 to 1, which is read as a probability: only crossing 0.5 "
        f"counts as a change. For a rating, {remedy}. {confirmation('probabilities')}"
    )
