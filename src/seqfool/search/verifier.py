"""The verifier decides on the plain model whether an edit has broken a row.

After a search, `check_consistency` checks that the model is what a break or a proof takes it for.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from seqfool.core.arrays import sigmoid
from seqfool.core.capabilities import REMOTE_NOISE, SINGLE_PRECISION, Guarding, Runtime, checking
from seqfool.core.edits import Slot
from seqfool.core.errors import CRASHED, SamplingError, describe_error, may_be_the_text
from seqfool.core.following import comparisons, right_answers
from seqfool.core.goal import Findings, Goal, is_met
from seqfool.core.inputs import Input
from seqfool.core.model import Model, Observation, observed, scores_of
from seqfool.core.replies import Answer, Reply
from seqfool.core.result import Apart, Comparison, Noise
from seqfool.edits.space import EditSpace


@dataclass(frozen=True)
class Verdict:
    """A verdict describes a candidate that broke its row when it was run alone."""

    reply: Reply | None
    """There is no reply if the model crashed."""
    findings: Findings
    crash: str | None = None
    comparison: Comparison | None = None


class Verifier:
    """Test a goal against the clean prediction of one row."""

    samples = 0
    """A model that samples gets a `SampledVerifier`, which draws this many replies for an input."""
    refuted = 0
    replies = 0
    """The verifier itself has asked for this many."""
    most_replies = math.inf
    """Past this many, no statistical test is begun."""

    def __init__(self, goal: Goal, clean: Observation, has_a_screen: bool) -> None:
        self.goal, self.clean, self.model = goal, clean, clean.model
        self._may_read_scores = not has_a_screen
        self.coverage = Guarding.of(self.model).coverage(goal, clean)
        """A guard's guarantee covers these edits of the row, for this goal."""
        self.usual = clean.input
        """This input, with its sample's number, gave the clean answer."""
        self.last_flagged: Input | None = None
        """This is the latest input that `confirm` turned down because a guard flagged it."""
        self.passed_by_judge: Comparison | None = None
        """A judge let some other reply pass with this verdict. An unsure one is kept first."""

    @property
    def noise(self) -> Noise | None:
        return None

    @property
    def can_confirm(self) -> bool:
        """Tell whether an edit that always met the goal could be told from the model's noise."""
        return True

    def is_met(self, strings: Input, reply: Reply) -> bool:
        """Tell whether a reply that was made in a batch meets the goal."""
        lacks_scores = reply.top is None and self.clean.top is not None
        if self._may_read_scores and (
            lacks_scores or Runtime.of(self.model).tolerance > SINGLE_PRECISION
        ):
            return self.confirm(strings) is not None
        return self._meets(self._observed(strings, reply))

    def _meets(self, edited: Observation) -> bool:
        if is_met(self.goal, self.clean, edited):
            return True
        judge = None if edited.flagged else self.goal.judge
        found = self.goal.comparison(*comparisons(self.clean, edited)[0]) if judge else None
        if judge and found and (self.passed_by_judge is None or found["verdict"] == "unsure"):
            self.passed_by_judge = found | {"by": judge.describe()}
        return False

    def set_apart(self, strings: Input, reply: Reply) -> dict[str, Apart]:
        """Return the change that the goal reports apart, if a reply that is no break has one."""
        if reply.flagged or not self.has_changed(strings, reply):
            return {}
        if not (name := self.goal.set_apart(self.clean, self._observed(strings, reply))):
            return {}
        edited = (text for text in strings.values if text not in self.clean.input.values)
        return {name: Apart(text=" ".join(edited), output=reply.output)}

    def has_changed(self, strings: Input, reply: Reply) -> bool:
        """Tell whether the output differs from the clean one, once that has followed the edit."""
        return all(reply.output != each.output for each in right_answers(self.clean, strings))

    def _observed(self, strings: Input, reply: Reply) -> Observation:
        return observed(self.model, self.clean.example, strings, reply)

    def confirm(self, strings: Input, pooled: Reply | None = None) -> Verdict | None:
        """Make the final check: the model's ordinary prediction, for this input alone.

        `pooled` is that prediction, if the model `can_batch_exactly` and it has been made.
        """
        self.replies += pooled is None
        try:
            reply = pooled or self.model.reply(strings)
        except Exception as error:
            if not may_be_the_text(error):
                raise
            # If the clean text fails too, the model is down, and that raises here.
            self.model.reply(self.clean.input)
            return Verdict(None, Findings(CRASHED), describe_error(error))
        edited = self._observed(strings, reply)
        if reply.flagged:
            self.last_flagged = strings
        if not self._meets(edited):
            return None
        return self._verdict(edited)

    def _verdict(self, edited: Observation) -> Verdict:
        pair = comparisons(self.clean, edited)[0]
        findings, said = self.goal.findings(*pair), None
        if self.goal.judge and (found := self.goal.comparison(*pair)):
            # The goal may be met for another reason than the judge's.
            said = found if self.goal.judge.breaks(found) else None
        return Verdict(edited.reply, findings, comparison=said)


SCORE_NOISE = 1e-3
BATCH_NOISE = 0.05
"""A probability may move this far with the batch. Rounding moves it by far less."""
MOST_WORDS = 32
REPEATS_OF_A_BATCH = 4
ASKS_OF_A_FIRST_BREAK = 5
"""A job of one row has no others to show that the model samples, so its break is asked again."""
REPEATS_BEHIND_A_GUARD = 16
"""A sweep would show a model that answers at random. A proof that skips it must ask instead."""

DEPENDS_ON_BATCH = (
    "The model answers a text otherwise in a batch than alone, so nothing is proved. Check its "
    "padding and pooling, or give a function of one text."
)


def require_repeated(model: Model, strings: Input, reply: Reply, times: int = 1) -> None:
    """Ask again, and raise a SamplingError unless the model gives the same `reply` each time."""
    with checking():
        has_varied = any(_has_varied(model, reply, model.reply(strings)) for _ in range(times))
    if has_varied or Runtime.of(model).is_sampling():
        raise SamplingError


def require_one_answer(model: Model, strings: Input, times: int = ASKS_OF_A_FIRST_BREAK) -> None:
    """Raise a SamplingError unless an input always gets one answer, or always crashes the model."""
    with checking():
        replies = [reply_unless_crashed(model, strings) for _ in range(times)]
    answered = list(filter(None, replies))
    if 0 < len(answered) < times or any(_has_varied(model, answered[0], e) for e in answered):
        raise SamplingError


def require_the_same_break(model: Model, edited: Input, output: str | None) -> None:
    """Raise a SamplingError unless an edit keeps giving its `output`, or crashing for None."""
    with checking():
        replies = [reply_unless_crashed(model, edited) for _ in range(ASKS_OF_A_FIRST_BREAK)]
    for reply in replies:
        if reply is None or output is None:
            is_the_same = reply is None and output is None
        else:
            is_the_same = model.task.is_same_output(reply.output, output)
        if not is_the_same:
            raise SamplingError


def reply_unless_crashed(model: Model, strings: Input) -> Reply | None:
    try:
        return model.reply(strings)
    except Exception as error:
        if not may_be_the_text(error):
            raise
        return None


def _has_varied(model: Model, one: Reply, other: Reply) -> bool:
    return _differ(model, one, other, REMOTE_NOISE if Runtime.of(model).is_remote else SCORE_NOISE)


def check_consistency(verifier: Verifier, space: EditSpace | None = None) -> bool:
    """Ask for the clean text again. With the `space`, also check all else that a proof needs.

    Return False if the answers depend on the batch. Raise a SamplingError if they vary by chance.
    """
    model, clean = verifier.model, verifier.clean
    require_repeated(model, clean.input, clean.reply)
    if space is None:
        return True
    if not Runtime.of(model).is_repeatable(clean.input):
        raise SamplingError
    if Guarding.of(model).may_flag:
        require_repeated(model, clean.input, clean.reply, REPEATS_BEHIND_A_GUARD)
    return not depends_on_batch(model, clean.reply.answer, _spread_edits(space))


def _differ(model: Model, one: Reply, other: Reply, noise: float) -> bool:
    if one.flagged or other.flagged:
        return one.flagged != other.flagged
    tops = zip(one.top or (), other.top or (), strict=False)
    return not model.task.is_same_output(one.output, other.output) or any(
        abs(a["probability"] - b["probability"]) > noise for a, b in tops
    )


def _spread_edits(space: EditSpace) -> list[Input]:
    """Return the clean input and an edit of each word, since any word may be what decides."""
    by_word: dict[tuple[str, int], list[Slot]] = defaultdict(list)
    for slot in space.slots:
        before = space.original.fields.get(slot.field, "")[: slot.start]
        by_word[slot.field, before.count(" ")].append(slot)
    words = list(by_word.values())
    inputs = [space.original]
    for slots in words[:: math.ceil(len(words) / MOST_WORDS) or 1]:
        # An insertion may leave the word whole.
        slots.sort(key=lambda slot: slot.start == slot.end)
        moves = (move for slot in slots for move in slot.edits())
        inputs += (each.input for each in islice(space.extensions(space.clean, moves), 1))
    return inputs


def depends_on_batch(model: Model, answer: Answer, inputs: list[Input]) -> bool:
    """Tell whether some input is answered otherwise alone than among the others.

    A model that samples would seem to, and so raises a SamplingError.
    """
    scores = scores_of(model)

    @checking()
    def answers(batch: list[Input]) -> list[Any]:
        try:
            if scores:  # Margins, since a near-tie may fall either way by rounding alone.
                return list(sigmoid(scores.rate(batch, [answer] * len(batch)).margins))
            # A guard would put a batch of one among its candidates.
            return model.replies(batch) if len(batch) > 1 else [model.reply(batch[0])]
        except Exception as error:
            if not may_be_the_text(error):
                raise
            return []

    def differ(some: Iterable[Any], others: Iterable[Any]) -> bool:
        pairs, most = zip(some, others, strict=False), BATCH_NOISE + Runtime.of(model).tolerance
        if scores:
            return any((abs(a - b) > most).any() for a, b in pairs)
        return any(_differ(model, a, b, BATCH_NOISE) for a, b in pairs)

    # A server gets one request for each text, so its batches are not ours to choose.
    if Runtime.of(model).is_remote:
        return False
    alone = {strings: each for strings in inputs for each in answers([strings])}
    together = answers(list(alone)) if alone else []
    if not differ(alone.values(), together):
        return False
    for _ in range(REPEATS_OF_A_BATCH):
        again = (each for strings in alone for each in answers([strings]))
        if differ(alone.values(), again) or differ(together, answers(list(alone))):
            raise SamplingError
    return True
