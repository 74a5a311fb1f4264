"""An edit that crashes a model breaks it. A model that is down or out of memory is not broken."""

from seqfool.core.errors import JobError

CRASHED = "crashed"
"""This is the outcome of an edit that makes the model raise, or give NaN or no answer."""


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
