"""Checking, before a job resumes, that the model still gives the answers that are stored."""

import logging
import math
import os
from collections.abc import Callable, Sequence

from seqfool.core.crashes import may_be_the_text
from seqfool.core.errors import InputError
from seqfool.core.inputs import Input
from seqfool.core.model import REMOTE_NOISE, Model
from seqfool.core.phrases import counted
from seqfool.core.result import Likely
from seqfool.defences.wrapper import stages_of
from seqfool.runs.store import Record, Store

log = logging.getLogger("seqfool")

ROWS_CHECKED = 32
SMALLEST_SLACK = 0.01
"""A probability may differ by this much, or by the model's own noise, as on another device."""


def spread(numbers: Sequence[int], most: int) -> Sequence[int]:
    """At most `most` of `numbers`, evenly spaced."""
    return numbers[:: math.ceil(len(numbers) / most)] if numbers else numbers


def require_reproduced(
    store: Store[Record],
    reproduces: Callable[[Record], bool],
    numbers: Sequence[int] | None = None,
) -> None:
    """Refuse to resume unless the stored rows `numbers`, by default a sample, come out the same."""
    if numbers is None:
        numbers = spread([n for n in store.numbers() if store.is_done(n)], ROWS_CHECKED)
    for number in numbers:
        if not reproduces(store.get(number)):
            raise InputError(
                f"The model now answers row {number} otherwise than {store.path} says, so the "
                "stored rows no longer hold. It, or seqfool, has changed: choose another --out."
            )


def has_fingerprinted_weights(given: object, model: Model) -> bool:
    """`given` is the model as the user named it."""
    # An object, or one named as module:name, may tokenise or run by code that none covers.
    is_loaded_here = isinstance(given, str | os.PathLike) and ":" not in str(given)
    _, bare = stages_of(model)
    return is_loaded_here and (bare.base or bare).training is not None


def prove_again(store: Store[Record], is_a_proof: Callable[[Record], bool]) -> None:
    """For a model that may have changed unseen. Each record stays until its new one is ready."""
    if proofs := {n for n in store.numbers() if store.is_done(n) and is_a_proof(store.get(n))}:
        log.warning(
            "Repeating %s, since no fingerprint shows that the model is the same. If it has not "
            "changed since this folder was begun, give --same-model to keep the proofs.",
            counted(len(proofs), "stored proof"),
        )
        store.to_retry |= proofs


def answers_as_before(
    model: Model, strings: Input, output: str | None, top: list[Likely] | None = None
) -> bool:
    """Whether the model still gives `output` or, if that is None, still crashes."""
    try:
        reply = model.reply(strings)
    except Exception as error:
        if not may_be_the_text(error):
            raise
        return output is None
    if output is None:
        return False
    if not (top and reply.top and top[0]["answer"] == output):
        return model.task.is_same_output(reply.output, output)
    # A near-tie may fall the other way.
    slack = max(REMOTE_NOISE if model.is_remote else SMALLEST_SLACK, model.tolerance)
    now = next((each["probability"] for each in reply.top if each["answer"] == output), -1.0)
    return abs(now - top[0]["probability"]) <= slack and reply.top[0]["probability"] - now <= slack
