"""Define the errors that seqfool raises on purpose. Each message names a cause and a remedy.

An edit that crashes a model breaks it. A model that is down or out of memory is not broken.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seqfool.core.result import Prediction

CRASHED = "crashed"
"""An edit has this outcome if it makes the model raise, or give NaN or no answer."""


class SeqfoolError(Exception):
    """A job could not be finished. The command exits with status 1."""


class InputError(SeqfoolError, ValueError):
    """The user's text, file, model or options cannot be used. The command exits with status 2."""


class JobError(InputError):
    """The whole job is at fault, and stops. Any other error spoils only its row."""


class OutputTypeError(JobError):
    """A model's output contradicts the way it is being read, so no verdict of the job holds."""


class BudgetError(JobError):
    """The cap on requests to a server is reached. What was found before it still holds."""


class SamplingError(JobError):
    """A model gave one input two answers. A job that can test such a model starts again."""

    def __init__(
        self, message: str = "The model gave one text two answers, so it samples."
    ) -> None:
        super().__init__(message)


class NoAnswerError(SeqfoolError):
    """A model gave NaN or nothing for an input. If an edit caused it, the edit broke the model."""


class FlaggedError(SeqfoolError):
    """A guard flagged an answer in a plain call, which has no place for the flag.

    Attributes:
        prediction: The first `seqfool.Prediction` that was flagged.
        predictions: One for each row of the call.
    """

    def __init__(
        self, message: str, prediction: "Prediction", predictions: Sequence["Prediction"]
    ) -> None:
        super().__init__(message)
        self.prediction, self.predictions = prediction, predictions

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.prediction, self.predictions)


def describe_error(error: BaseException) -> str:
    """Return an error's message, with its type unless it is one of seqfool's."""
    return str(error) if isinstance(error, SeqfoolError) else f"{type(error).__name__}: {error}"


def is_out_of_memory(error: BaseException) -> bool:
    # PyTorch's allocators raise a RuntimeError, which only its words tell from any other.
    signs = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
    )


def may_be_the_text(error: BaseException | None) -> bool:
    """Return whether the text that the model was given can be the cause of its error."""
    while error is not None:
        if isinstance(error, JobError | ConnectionError | TimeoutError) or is_out_of_memory(error):
            return False
        error = error.__cause__
    return True


def the_extra(name: str) -> str:
    """Say how to install an extra, never as `seqfool[...]`: an index may list another project."""
    return (
        f"the {name} extra: pip install '.[{name}]' in a clone of seqfool, or install your wheel "
        f"or git URL again with [{name}]"
    )
