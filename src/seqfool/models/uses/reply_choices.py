"""Classify by a generator's reply: by the choice that it opens with, or is likeliest to.

A reply may also give none of the choices.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from seqfool.core.arrays import softmax
from seqfool.core.capabilities import Scores
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.goal import Findings, Goal, Screen
from seqfool.core.inputs import Input
from seqfool.core.model import Observation
from seqfool.core.replies import Answer, Ratings, Reply
from seqfool.models.uses.answers import ONE_STEP, OffersChoices, decided_ratings, likeliest
from seqfool.models.wrapper import Wrapper
from seqfool.tasks.classification import ChoiceByPrompt, OtherLabel
from seqfool.tasks.reply import cut_off

if TYPE_CHECKING:
    from seqfool.models.uses.prompts import Completion, Generator

NO_CHOICE = "(none of the choices)"
LONGEST_LEAD = 50.0
LEAST_CHOICE_PROBABILITY = 1e-4
"""A choice that the reply did not name, and was less likely than this to, is no answer."""
# Besides spaces, quotes and Markdown: the marks that some tokenisers show for a space or new line.
_OPENING = re.compile(r"""^[\s"'`*(\[“‘▁ĠĊ]+""")  # noqa: RUF001
_ENDING = re.compile(r"""["'`*\]”’]*(?:[ \t\r]*(?:\n|$)|[.,:;!)]+[*"']*(?:\s|$)|[。，！])""")  # noqa: RUF001
_PART_OF_A_CHARACTER = re.compile("\ufffd|^bytes:|^<0x")


class Step(NamedTuple):
    """Hold one token of a reply."""

    token: str
    log_probs: dict[str, float]
    """The likeliest tokens at this place are listed, and so is `token` itself."""


def _bare(text: str) -> str:
    return _OPENING.sub("", text).casefold()


def _starts_with(text: str, choice: str) -> bool:
    """Say whether the choice stands by itself: "No, it is not" gives "no", but not "No idea"."""
    return text.startswith(choice) and _ENDING.match(text, len(choice)) is not None


def _named_choice(reply: str, choices: Sequence[str]) -> str | None:
    """Return the choice that a reply is, or opens with."""
    if reply.strip() in choices:
        return reply.strip()
    text = _bare(reply)
    found = [choice for choice in choices if _starts_with(text, _bare(choice).rstrip())]
    best = max(found, key=len, default=None)
    if best is None or [len(choice) for choice in found].count(len(best)) > 1:
        return None
    rest = text[len(_bare(best).rstrip()) :]
    others = (_bare(choice) for choice in choices if choice != best)
    is_a_list = rest[:1] in (",", ";") and any(_starts_with(_bare(rest[1:]), o) for o in others)
    return None if is_a_list else best


def _speaks_against(reply: str, choice: str, choices: Sequence[str]) -> bool:
    """Say whether a reply mentions other choices, and not this one."""
    text = reply.casefold()
    patterns = {each: rf"(?<!\w){re.escape(each.strip().casefold())}(?!\w)" for each in choices}
    mentioned = [each for each, pattern in patterns.items() if re.search(pattern, text)]
    return bool(mentioned) and choice not in mentioned


class Likelihoods(NamedTuple):
    """Bound the log-probability of each choice, in its likeliest spelling.

    A generator lists only the likeliest tokens, and only along the reply that it wrote. For a
    choice of several tokens that it did not write, only the first is known: an upper bound.
    """

    lower: dict[str, float]
    upper: dict[str, float]
    elsewhere: float
    """The likeliest start that leads to no choice has this log-probability."""

    def likeliest(self) -> str | None:
        """Return the choice that the bounds put above all others, if it has a real chance."""
        best = max(self.lower, key=self.lower.__getitem__)
        to_beat = max(self.best_other(best), math.log(LEAST_CHOICE_PROBABILITY))
        return best if self.lower[best] > to_beat else None

    def favours(self, choice: str) -> bool:
        return self.upper.get(choice, -math.inf) > self.best_other(choice)

    def best_other(self, choice: str) -> float:
        return max(bound for other, bound in self.upper.items() if other != choice)


def _likelihoods(steps: Sequence[Step], choices: Sequence[str]) -> Likelihoods:
    spelt = {choice: _bare(choice).rstrip() for choice in choices}
    lower, upper = dict.fromkeys(choices, -math.inf), dict.fromkeys(choices, -math.inf)
    written, so_far, elsewhere = "", 0.0, -math.inf

    def leading_on(start: str) -> list[str]:
        return [choice for choice in choices if spelt[choice].startswith(start)]

    for number, step in enumerate(steps):
        unlisted = so_far + min(step.log_probs.values())
        for choice in leading_on(_bare(written)):
            upper[choice] = max(upper[choice], unlisted)
        goes_on = False
        for token, log_prob in step.log_probs.items():
            start, total = _bare(written + token), so_far + log_prob
            reached = [choice for choice in choices if _starts_with(start, spelt[choice])]
            ahead = [choice for choice in leading_on(start) if choice not in reached]
            if _PART_OF_A_CHARACTER.search(token):
                ahead = [choice for choice in leading_on(_bare(written)) if not choice.isascii()]
            elif token == step.token and ahead and number + 1 < len(steps):
                goes_on, ahead = True, []  # The next step says more about these.
            elif not start:
                continue  # Another way to open a reply, which says nothing about what follows.
            elif not (reached or ahead):
                elsewhere = max(elsewhere, total)
            for choice in (*reached, *ahead):
                upper[choice] = max(upper[choice], total)
            for choice in reached:
                lower[choice] = max(lower[choice], total)
        if not goes_on:
            break
        written, so_far = written + step.token, so_far + step.log_probs[step.token]
    return Likelihoods(lower, upper, elsewhere)


@dataclass(frozen=True)
class NamedAnswer(Answer):
    """The reply itself gave this choice. Other answers come from the log-probabilities."""


def _keeps(before: Answer, now: Answer) -> bool:
    has_stopped_naming = isinstance(before, NamedAnswer) and not isinstance(now, NamedAnswer)
    return now.text == before.text and not has_stopped_naming


class OtherChoice(OtherLabel):
    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return not _keeps(clean.reply.answer, edited.reply.answer)

    def describe(self) -> str:
        return "the label changes, or the reply stops giving one of the choices"

    def screen(self, clean: Observation) -> Screen:
        return super().screen(clean)  # Margins are above zero exactly where the answer is kept.

    def findings(self, clean: Observation, edited: Observation) -> Findings:
        is_a_choice = edited.output not in (clean.output, NO_CHOICE)
        return Findings(None if is_a_choice else "no choice given")


class _ClassificationByReply(ChoiceByPrompt):
    def default_goal(self) -> Goal:
        return OtherChoice()

    def is_correct(self, prediction: Observation, example: Example) -> bool | None:
        if prediction.output == NO_CHOICE and example.label is None:
            # Taken as right, it would make a model that never gives a choice look robust.
            raise InputError(
                "The reply to the clean text is none of the choices. Ask for one of them alone, "
                "with --template or --system."
            )
        return super().is_correct(prediction, example)


class ChoicesByReply(OffersChoices, Wrapper["Generator"], Scores):
    task = _ClassificationByReply()

    def __init__(self, generator: "Generator", choices: Sequence[str]) -> None:
        super().__init__(generator)
        self.labels, self.use = choices, generator.use
        self.only_decides = not generator.gives_log_probs
        self.output_type = "the choice that the reply opens with" + (
            f", or else the likeliest by the {generator.noun}'s log-probabilities"
            if generator.gives_log_probs
            else f" (the {generator.noun} gives no log-probabilities)"
        )

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        return list(map(self._reply_from, self.inner.generate(inputs), inputs))

    def reply(self, strings: Input, in_full: bool = False) -> Reply:
        return self._reply_from(self.inner.generate([strings], fresh=True)[0], strings)

    def _read(self, completion: "Completion", strings: Input) -> tuple[Answer, Likelihoods | None]:
        written = self.inner.written(completion)
        # The first tokens of a model that thinks say nothing of its answer.
        steps = () if written.thinking or completion.thinking or written.calls else completion.steps
        bounds = _likelihoods(steps, strings.choices) if steps else None
        if named := _named_choice(written.text, strings.choices):
            return NamedAnswer(named, ONE_STEP), bounds
        best = bounds.likeliest() if bounds else None
        if best is None or _speaks_against(written.text, best, strings.choices):
            if written.limit_reached:
                raise cut_off(self.name, written.limit_reached)
            return Answer(NO_CHOICE, ONE_STEP), bounds
        return Answer(best, ONE_STEP), bounds

    def _reply_from(self, completion: "Completion", strings: Input) -> Reply:
        answer, bounds = self._read(completion, strings)
        if bounds is None or not bounds.favours(answer.text):
            return Reply(answer)
        shares = softmax(np.array(list(bounds.upper.values()), np.float32)).tolist()
        return Reply(answer, likeliest(bounds.upper, shares))

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        read = map(self._read, self.inner.generate(inputs), inputs)
        found = list(zip(answers, read, strict=True))
        is_given = [[_keeps(wanted, given)] for wanted, (given, _) in found]
        leads = [[_lead(wanted, bounds)] for wanted, (_, bounds) in found]
        return decided_ratings(np.array(is_given), np.array(leads))

    def answer(self, text: str) -> Answer:
        return Answer(text, ONE_STEP) if text == NO_CHOICE else super().answer(text)


def _lead(wanted: Answer, bounds: Likelihoods | None) -> float:
    """Return how far `wanted` is ahead of its best alternative. It only steers the search."""
    if bounds is None or wanted.text not in bounds.upper:
        return 0.0
    other = bounds.best_other(wanted.text)
    if isinstance(wanted, NamedAnswer):
        other = max(other, bounds.elsewhere)
    return max(bounds.upper[wanted.text], -LONGEST_LEAD) - max(other, -LONGEST_LEAD)
