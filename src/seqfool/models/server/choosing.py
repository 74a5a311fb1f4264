"""Which of some choices a reply gives, from its text and from its log-probabilities."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from seqfool.models.server.protocol import Step

LEAST_CHOICE_PROBABILITY = 1e-4
"""A choice that the reply did not name, and was less likely than this to, is no answer."""
# Besides spaces, quotes and Markdown: the marks that some tokenisers show for a space or new line.
_OPENING = re.compile(r"""^[\s"'`*(\[“‘▁ĠĊ]+""")  # noqa: RUF001
_ENDING = re.compile(r"""["'`*\]”’]*(?:[ \t\r]*(?:\n|$)|[.,:;!)]+[*"']*(?:\s|$)|[。，！])""")  # noqa: RUF001
_PART_OF_A_CHARACTER = re.compile("\ufffd|^bytes:|^<0x")


def _bare(text: str) -> str:
    return _OPENING.sub("", text).casefold()


def _starts_with(text: str, choice: str) -> bool:
    """Whether the choice stands by itself: "No, it is not" gives "no", and "No idea" does not."""
    return text.startswith(choice) and _ENDING.match(text, len(choice)) is not None


def named_choice(reply: str, choices: Sequence[str]) -> str | None:
    """The choice that a reply is, or opens with."""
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


def speaks_against(reply: str, choice: str, choices: Sequence[str]) -> bool:
    """Whether a reply mentions other choices, and not this one."""
    text = reply.casefold()
    patterns = {each: rf"(?<!\w){re.escape(each.strip().casefold())}(?!\w)" for each in choices}
    mentioned = [each for each, pattern in patterns.items() if re.search(pattern, text)]
    return bool(mentioned) and choice not in mentioned


class Likelihoods(NamedTuple):
    """Bounds on the log-probability of each choice, in its likeliest spelling.

    A server lists only the likeliest tokens, and only along the reply that it wrote. For a choice
    of several tokens that it did not write, only the first is known, which is an upper bound.
    """

    lower: dict[str, float]
    upper: dict[str, float]
    elsewhere: float
    """Of the likeliest start that leads to no choice."""

    def likeliest(self) -> str | None:
        """The choice that the bounds put above all others, if they do and it has a real chance."""
        best = max(self.lower, key=self.lower.__getitem__)
        to_beat = max(self.best_rival(best), math.log(LEAST_CHOICE_PROBABILITY))
        return best if self.lower[best] > to_beat else None

    def favours(self, choice: str) -> bool:
        return self.upper.get(choice, -math.inf) > self.best_rival(choice)

    def best_rival(self, choice: str) -> float:
        return max(bound for other, bound in self.upper.items() if other != choice)


def likelihoods(steps: Sequence[Step], choices: Sequence[str]) -> Likelihoods:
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
