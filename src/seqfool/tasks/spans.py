"""What tagging and question answering share: replies that hold spans, and their screen."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from seqfool.core.observation import Observation
from seqfool.core.replies import Answer, Reply
from seqfool.core.screen import Screen

if TYPE_CHECKING:
    from torch import Tensor


HOLDS = (1,)
"""Edits change the number of tokens, so spans are one step of two choices: they fail, or hold."""


@dataclass(frozen=True)
class SpanReply(Reply):
    margin_of: "Callable[[Answer], Tensor] | None" = field(default=None, compare=False)
    """How firmly any answer holds, by the pass that made this reply. Below zero, it fails."""
    confidence: float = 1.0
    """What a function says of its own answer."""


class SpanScreen(Screen):
    """It rules nothing out. One pass gives each candidate's spans, and its rank with them."""

    goal_reads_the_text = True

    def __init__(self, clean: Observation, answer: Answer) -> None:
        super().__init__(clean)
        self.answer = answer

    def progress(self, reply: Reply) -> float:
        if not isinstance(reply, SpanReply):
            return 0.0
        return -(float(reply.margin_of(self.answer)) if reply.margin_of else reply.confidence)
