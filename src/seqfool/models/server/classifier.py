"""A model on a server, as a classifier among some choices."""

from collections.abc import Sequence

import numpy as np

from seqfool.core.arrays import (
    softmax,
)
from seqfool.core.capabilities import Scores
from seqfool.core.choices import choice_named
from seqfool.core.inputs import Input
from seqfool.core.ratings import Ratings
from seqfool.core.replies import TOP, Answer, Reply
from seqfool.core.result import Likely
from seqfool.models.choices import OffersChoices
from seqfool.models.decided import decided_ratings
from seqfool.models.server.choosing import Likelihoods, likelihoods, named_choice, speaks_against
from seqfool.models.server.protocol import Completion, Settings
from seqfool.models.server.served import ServedModel
from seqfool.models.server.session import Session
from seqfool.models.server.task import NO_CHOICE, ONE_STEP, NamedAnswer, ServedClassification, keeps
from seqfool.tasks.reply import cut_off

LONGEST_LEAD = 50.0


class ServedClassifier(OffersChoices, ServedModel, Scores):
    task = ServedClassification()

    def __init__(self, session: Session, request: Settings, choices: Sequence[str]) -> None:
        super().__init__(session, request)
        self.labels = choices
        self.reading = "the choice that the reply opens with" + (
            ", or else the likeliest by the server's log-probabilities"
            if request.alternatives
            else " (the server gives no log-probabilities)"
        )

    def _read(self, completion: Completion, strings: Input) -> tuple[Answer, Likelihoods | None]:
        written = self.written(completion)
        # The first tokens of a model that thinks say nothing of its answer.
        steps = () if written.thinking or completion.thinking else completion.steps
        bounds = likelihoods(steps, strings.choices) if steps else None
        if named := named_choice(written.text, strings.choices):
            return NamedAnswer(named, ONE_STEP), bounds
        likeliest = bounds.likeliest() if bounds else None
        if likeliest is None or speaks_against(written.text, likeliest, strings.choices):
            if written.limit_reached:
                raise cut_off(self.name, written.limit_reached)
            return Answer(NO_CHOICE, ONE_STEP), bounds
        return Answer(likeliest, ONE_STEP), bounds

    def reply_from(self, completion: Completion, strings: Input) -> Reply:
        answer, bounds = self._read(completion, strings)
        if bounds is None or not bounds.favours(answer.text):
            return Reply(answer)
        shares = softmax(np.array(list(bounds.upper.values()), np.float32)).tolist()
        ranked = sorted(zip(bounds.upper, shares, strict=True), key=lambda pair: -pair[1])
        return Reply(answer, [Likely(answer=choice, probability=p) for choice, p in ranked[:TOP]])

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        found = list(zip(answers, map(self._read, self.completions(inputs), inputs), strict=True))
        is_given = [[keeps(wanted, given)] for wanted, (given, _) in found]
        leads = [[_lead(wanted, bounds)] for wanted, (_, bounds) in found]
        return decided_ratings(np.array(is_given), np.array(leads))

    def answer(self, text: str) -> Answer:
        if text == NO_CHOICE or not self.labels:
            return Answer(text, ONE_STEP)
        return Answer(choice_named(self.labels, text), ONE_STEP)


def _lead(wanted: Answer, bounds: Likelihoods | None) -> float:
    """How far `wanted` is ahead of whatever would replace it. It only steers the search."""
    if bounds is None or wanted.text not in bounds.upper:
        return 0.0
    rival = bounds.best_rival(wanted.text)
    if isinstance(wanted, NamedAnswer):
        rival = max(rival, bounds.elsewhere)
    return max(bounds.upper[wanted.text], -LONGEST_LEAD) - max(rival, -LONGEST_LEAD)
