"""Deciding, on the plain model, whether an edit has broken a row."""

from dataclasses import dataclass

from seqfool.core.crashes import CRASHED, may_be_the_text
from seqfool.core.errors import describe_error
from seqfool.core.goal import Findings, Goal, is_met
from seqfool.core.inputs import Input
from seqfool.core.model import SINGLE_PRECISION
from seqfool.core.observation import Observation, observed
from seqfool.core.replies import Reply


@dataclass(frozen=True)
class Verdict:
    """A candidate that broke its row when run alone."""

    reply: Reply | None
    """None if the model crashed."""
    findings: Findings
    crash: str | None = None


class Referee:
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

        `pooled` is that prediction, if the model `pools_replies` and it has been made.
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
