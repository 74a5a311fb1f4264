"""A user's model is tried on a dozen test sentences, to learn what type of output it gives.

One number may be the score of a class or a rating, so this module also words that warning.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from seqfool.core.errors import may_be_the_text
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
"""These sentences differ in tone and topic, so that most models vary their answers."""
_SENTENCES = (*PROBES, *MORE_PROBES)

Output = TypeVar("Output")


def probed(output_for: Callable[[str], Output]) -> list[Output]:
    """Return the output for each test sentence that the model can read."""
    outputs = []
    for text in _SENTENCES:
        try:
            outputs.append(output_for(text))
        except Exception as error:  # A tokeniser need not know these words.
            if not may_be_the_text(error):
                raise
    return outputs


def probed_numbers(model: Model) -> list[float]:
    """Return a regression model's number for each test sentence that it can read."""
    # Every other pair is a text with itself, so that a similarity shows its whole range.
    pairs = {text: _SENTENCES[n - n % 2] for n, text in enumerate(_SENTENCES) if model.takes_pairs}
    return probed(lambda text: float(model.reply(Input.of(text, pairs.get(text))).output))


def confirmation(returns: str) -> str:
    """Return the end of a warning about an output type. Doing as it says clears the warning."""
    return f'If it is read rightly, give returns="{returns}" (--returns on the command line).'


def warning_about(
    name: str, logits: Sequence[float], remedy: str, has_classes: bool = False
) -> str | None:
    """Warn that a rating which stays on one side of 0 would look like a class that holds."""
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
