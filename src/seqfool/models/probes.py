"""The test sentences on which a user's model is tried, to learn what it gives."""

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
