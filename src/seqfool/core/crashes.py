"""Telling a model that an edit crashed from one that is down, misread or out of memory."""

import torch

from seqfool.core.errors import JobError

CRASHED = "crashed"
"""The outcome of an edit that makes the model raise or give NaN."""

_NOT_THE_TEXT = (JobError, ConnectionError, TimeoutError, MemoryError, torch.OutOfMemoryError)


def may_be_the_text(error: BaseException | None) -> bool:
    """Whether the text that the model was given can be the cause of its `error`."""
    while error is not None:
        if isinstance(error, _NOT_THE_TEXT):
            return False
        error = error.__cause__
    return True
