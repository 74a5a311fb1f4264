"""What counts as broken: a smooth objective to rank by, and a separate test of success."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from seqfool.core.crashes import CRASHED, may_be_the_text
from seqfool.core.edits import Input
from seqfool.core.errors import describe_error
from seqfool.core.model import Answer, Model, Reply
from seqfool.core.ratings import Ratings


@dataclass(frozen=True)
class Verdict:
    """A candidate that met the goal when run alone."""

    reply: Reply | None
    """None if the model crashed."""
    outcome: str | None = None
    measures: dict[str, float] = field(default_factory=dict)
    crash: str | None = None


class Goal(ABC):
    """Fixed from the clean example. By default it pushes the model off its clean answer."""

    screen_decides = True
    """Whether a suspect is broken, near-ties apart. If not, suspects must be decoded."""
    decoding_is_costly = False
    """Whether a search does better to decode only the candidates that rank best."""
    promising = -math.inf
    """Where decoding is costly, the objective under which a success is unlikely."""
    screen_is_complete = True
    """Whether every broken candidate is a suspect. If not, a proof must decode them all."""

    def __init__(self, model: Model, original: Input, clean: Reply) -> None:
        self.model, self.original, self.clean = model, original, clean
        self.answer: Answer = clean.answer
        """The answer that candidates are rated on."""

    @abstractmethod
    def is_met(self, strings: Input, reply: Reply) -> bool: ...

    def confirm(self, strings: Input) -> Verdict | None:
        """The final check: the model's ordinary prediction, for this input alone."""
        try:
            reply = self.model.describe(strings)
        except Exception as error:
            if not may_be_the_text(error):
                raise
            # If the clean text fails too, the model is down, and that raises here.
            self.model.describe(self.original)
            return Verdict(None, CRASHED, crash=describe_error(error))
        return self.verdict(strings, reply) if self.is_met(strings, reply) else None

    def verdict(self, strings: Input, reply: Reply) -> Verdict:
        return Verdict(reply, "special" if reply.output in self.model.special_outputs else None)

    def objective(self, ratings: Ratings, inputs: Sequence[Input]) -> Tensor:
        """Higher is nearer to success."""
        return -ratings.soft_margin()

    def progress(self, reply: Reply) -> float:
        """What a decoded output adds to the objective."""
        return 0.0

    def suspects(self, ratings: Ratings) -> Tensor:
        """Which rows may be broken, near-ties included."""
        return ratings.margins.amin(dim=1) < self.model.tolerance

    def loss(self, ratings: Ratings) -> Tensor:
        """What FGSM climbs: the cross-entropy of the answer."""
        return -ratings.log_probs.sum(dim=1)

    def step_for(self, logits: Tensor, offset: int) -> int:
        """The step of the answer to attack, given the offset of the edit in the text."""
        return int(self.rate(logits[None]).margins.argmin())

    def gaps(self, logits: Tensor, offset: int, rivals: int) -> Tensor:
        """For DeepFool: one value a boundary, from logits [step, choice]. Crossed above zero."""
        step = self.step_for(logits, offset)
        own = self.answer.tokens[step]
        gaps = logits[step] - logits[step, own]
        others = torch.cat([gaps[:own], gaps[own + 1 :]])
        return others.topk(min(rivals, len(others))).values

    def rate(self, logits: Tensor) -> Ratings:
        return Ratings.of(logits, torch.tensor(self.answer.tokens))


class TowardsAnswer(Goal):
    """A goal that pulls the model to `answer`, at the steps `steps`."""

    steps: slice | list[int] = slice(None)

    def _chosen(self, ratings: Ratings) -> Ratings:
        return Ratings(ratings.log_probs[:, self.steps], ratings.margins[:, self.steps])

    def objective(self, ratings: Ratings, inputs: Sequence[Input]) -> Tensor:
        return self._chosen(ratings).soft_margin()

    def suspects(self, ratings: Ratings) -> Tensor:
        return self._chosen(ratings).margins.amin(dim=1) > -self.model.tolerance

    def loss(self, ratings: Ratings) -> Tensor:
        return self._chosen(ratings).log_probs.sum(dim=1)

    def gaps(self, logits: Tensor, offset: int, rivals: int) -> Tensor:
        return self._chosen(self.rate(logits[None])).margins.amin(dim=1)
