"""Deciding, on the plain model, whether an edit has broken a row.

Checking, after a search, that the model is what a break or a proof takes it for.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, TypeVar

from seqfool.core.arrays import (
    Array,
    sigmoid,
)
from seqfool.core.crashes import CRASHED, may_be_the_text
from seqfool.core.edits import Slot
from seqfool.core.errors import describe_error
from seqfool.core.goal import Findings, Goal, is_met
from seqfool.core.inputs import Input
from seqfool.core.model import REMOTE_NOISE, SINGLE_PRECISION, Model, Observation, observed
from seqfool.core.replies import Answer, Reply
from seqfool.edits.space import EditSpace


@dataclass(frozen=True)
class Verdict:
    """A candidate that broke its row when run alone."""

    reply: Reply | None
    """None if the model crashed."""
    findings: Findings
    crash: str | None = None


class Verifier:
    """A goal, held against the clean prediction of one row."""

    def __init__(self, goal: Goal, clean: Observation, has_a_screen: bool) -> None:
        self.goal, self.clean, self.model = goal, clean, clean.model
        self._may_read_scores = not has_a_screen

    def is_met(self, strings: Input, reply: Reply) -> bool:
        """From a reply that was made in a batch."""
        lacks_scores = reply.top is None and self.clean.top is not None
        if self._may_read_scores and (lacks_scores or self.model.tolerance > SINGLE_PRECISION):
            return self.confirm(strings) is not None
        return is_met(self.goal, self.clean, self._observed(strings, reply))

    def _observed(self, strings: Input, reply: Reply) -> Observation:
        return observed(self.model, self.clean.example, strings, reply)

    def confirm(self, strings: Input, pooled: Reply | None = None) -> Verdict | None:
        """The final check: the model's ordinary prediction, for this input alone.

        `pooled` is that prediction, if the model `can_batch_exactly` and it has been made.
        """
        try:
            reply = pooled or self.model.reply(strings)
        except Exception as error:
            if not may_be_the_text(error):
                raise
            # If the clean text fails too, the model is down, and that raises here.
            self.model.reply(self.clean.input)
            return Verdict(None, Findings(CRASHED), describe_error(error))
        edited = self._observed(strings, reply)
        if not is_met(self.goal, self.clean, edited):
            return None
        return Verdict(reply, self.goal.findings(self.clean, edited))


SCORE_NOISE = 1e-3
BATCH_NOISE = 0.05
"""How far a probability may move with the batch. Rounding moves it by far less."""
MOST_WORDS = 32

CHANGED = (
    "The model changed its answer to the clean text during the search, so no edit can be blamed. "
    "Turn off dropout and sampling, and keep the same model in place until the job ends."
)
UNREPEATABLE = "The model does not always give one answer to one text, so nothing is proved."
DEPENDS_ON_BATCH = (
    "The model answers a text otherwise in a batch than alone, so nothing is proved. Check its "
    "padding and pooling, or give a function of one text."
)

Out = TypeVar("Out")


class Consistency(NamedTuple):
    has_changed: bool = False
    """Whether the clean text itself now meets the goal."""
    is_unstable: bool = False
    depends_on_batch: bool = False

    @property
    def objection(self) -> str | None:
        """Why a sweep of this model proves nothing."""
        if self.is_unstable:
            return UNREPEATABLE
        return DEPENDS_ON_BATCH if self.depends_on_batch else None


def check_consistency(verifier: Verifier, space: EditSpace | None = None) -> Consistency:
    """Ask for the clean text again. With the `space`, also check all else that a proof needs."""
    model, clean = verifier.model, verifier.clean
    again = model.reply(clean.input)
    if again.output != clean.output and verifier.is_met(clean.input, again):
        return Consistency(has_changed=True, is_unstable=True)
    noise = REMOTE_NOISE if model.is_remote else SCORE_NOISE
    if _differ(model, clean.reply, again, noise):
        return Consistency(is_unstable=True)
    if space is None:
        return Consistency()
    if not model.is_repeatable(clean.input):
        return Consistency(is_unstable=True)
    # A server gets one request for each text, so its batches are not ours to choose.
    inputs = [] if model.is_remote else _spread_edits(space)
    return Consistency(depends_on_batch=_depends_on_batch(model, clean.reply.answer, inputs))


def _differ(model: Model, one: Reply, other: Reply, noise: float) -> bool:
    tops = zip(one.top or (), other.top or (), strict=False)
    return not model.task.is_same_output(one.output, other.output) or any(
        abs(a["probability"] - b["probability"]) > noise for a, b in tops
    )


def _spread_edits(space: EditSpace) -> list[Input]:
    """The clean input and an edit of each word, since any word may be the one that decides."""
    by_word: dict[tuple[str, int], list[Slot]] = defaultdict(list)
    for slot in space.slots:
        before = space.original.field(slot.field)[: slot.start]
        by_word[slot.field, before.count(" ")].append(slot)
    words = list(by_word.values())
    inputs = [space.original]
    for slots in words[:: math.ceil(len(words) / MOST_WORDS) or 1]:
        # An insertion may leave the word whole.
        slots.sort(key=lambda slot: slot.start == slot.end)
        moves = (move for slot in slots for move in slot.edits())
        inputs += (each.input for each in islice(space.extensions(space.clean, moves), 1))
    return inputs


def _depends_on_batch(model: Model, answer: Answer, inputs: list[Input]) -> bool:
    if not (scores := model.scores):
        replies = _alone_and_together(model.replies, inputs)
        return any(_differ(model, alone, together, BATCH_NOISE) for alone, together in replies)

    # Margins, since an answer that is nearly tied may fall either way by rounding alone.
    def leads(batch: list[Input]) -> list[Array]:
        return list(sigmoid(scores.rate(batch, [answer] * len(batch)).margins))

    return any(
        (abs(alone - together) > BATCH_NOISE + model.tolerance).any()
        for alone, together in _alone_and_together(leads, inputs)
    )


def _alone_and_together(
    ask: Callable[[list[Input]], list[Out]], inputs: list[Input]
) -> list[tuple[Out, Out]]:
    """What each input gives by itself, and among the others. One that crashes is left out."""

    def answers(batch: list[Input]) -> list[Out]:
        try:
            return ask(batch) if batch else []
        except Exception as error:
            if not may_be_the_text(error):
                raise
            return []

    alone = {strings: each for strings in inputs for each in answers([strings])}
    return list(zip(alone.values(), answers(list(alone)), strict=False))
