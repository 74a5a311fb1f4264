"""A screen rates the clean answer, so it cannot judge a rewrite that changes the right answer."""

import math
from collections.abc import Callable, Sequence

from seqfool.core.following import right_answers
from seqfool.core.inputs import Input
from seqfool.core.model import scores_of
from seqfool.core.replies import Reply
from seqfool.search.pool import Call, Calls, ask
from seqfool.search.protocol import Score, Search
from seqfool.search.verifier import Verifier

LEAST_PROBABILITY = 1e-9


def is_followed(verifier: Verifier, strings: Input) -> bool:
    return right_answers(verifier.clean, strings)[0] is not verifier.clean


def scores_with_following(
    search: Search,
    verifier: Verifier,
    screen: Callable[[Sequence[Input]], Calls[list[Score]]],
    inputs: Sequence[Input],
) -> Calls[list[Score]]:
    """Run each input whose right answer has changed, and leave the others to `screen`."""
    moved = [n for n, each in enumerate(inputs) if is_followed(verifier, each)]
    if not moved:
        return (yield from screen(inputs))
    rest = sorted(set(range(len(inputs))) - set(moved))
    screened = (yield from screen([inputs[n] for n in rest])) if rest else []
    scores = dict(zip(rest, screened, strict=True))
    replies = yield from ask(Call([inputs[n] for n in moved]))
    for number, reply in zip(moved, replies, strict=True):
        strings = inputs[number]
        objective, is_met = _objective(search, strings, reply), verifier.is_met(strings, reply)
        has_changed = verifier.has_changed(strings, reply)
        scores[number] = Score(objective, is_met, has_changed, flagged=reply.flagged)
    return [scores[number] for number in range(len(inputs))]


def _objective(search: Search, strings: Input, reply: Reply) -> float:
    """Return how far the best other label is ahead of the right one, where the reply shows it."""
    clean = search.screen.clean
    if not (clean.model.task.has_labels and reply.top and len(reply.top) > 1):
        is_rated = scores_of(clean.model) is not None
        return search.clean_objective if is_rated else search.screen.progress(reply)
    shares = {each["answer"]: max(each["probability"], LEAST_PROBABILITY) for each in reply.top}
    own = max(shares.pop(each.output, LEAST_PROBABILITY) for each in right_answers(clean, strings))
    return math.log(max(shares.values(), default=LEAST_PROBABILITY) / own)
