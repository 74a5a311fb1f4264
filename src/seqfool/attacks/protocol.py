"""What passes between a method and the driver.

A method is a generator. It yields requests and is sent the answers. It never runs the model,
counts its own queries or declares its own success.
"""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, NamedTuple, Protocol, TypeVar

from torch import Tensor

from seqfool.core.edits import Input
from seqfool.core.goals import Goal
from seqfool.core.model import Tokens
from seqfool.core.settings import Settings
from seqfool.core.space import Candidate, EditSpace

MAX_SWEEP = 10_000_000

Item = TypeVar("Item")


class Score(NamedTuple):
    objective: float
    broken: bool
    changed: bool = False
    """Whether the output was seen to differ from the clean one."""


REFUSED = Score(-math.inf, False)
"""The answer for a candidate that breaks a limit, such as `--min-similarity`."""
REFUSALS_A_QUERY = 3
"""Refusals are not charged, but each costs a judge's time, so methods weigh them in."""


class Try(NamedTuple):
    """Score candidates. Answered with a Score for each."""

    candidates: Sequence[Candidate]
    decode_above: float | None = None
    """To spare decoding: only the best candidate can succeed, and only above this objective."""


class Probe(NamedTuple):
    """Score strings outside the edit space: charged, but never a success."""

    inputs: Sequence[Input]


class Sweep(NamedTuple):
    """Try every candidate at a distance, until one succeeds. Answered with whether one did.

    The driver does the enumerating, so that a proof never rests on a method's word.
    """

    distance: int


class Gradient(NamedTuple):
    """Differentiate `measure` of the logits by the embeddings. Answered with a Slope."""

    input: Input
    measure: Callable[[Tensor], Tensor]
    offset: Tensor | None = None
    """Added to the embeddings first."""
    fade: float = 0.0
    """How far the text's embeddings are first moved towards the average embedding."""


class Lexicon(Protocol):
    """A model's tokeniser and embedding table, without the network."""

    def pieces(self, fragments: Sequence[str]) -> list[Sequence[int]]: ...

    def vectors(self, ids: Sequence[int]) -> Tensor: ...

    def towards_average(self, tokens: Tokens) -> Tensor: ...

    @property
    def average_vector(self) -> Tensor: ...


class Slope(NamedTuple):
    values: Tensor
    gradients: Tensor
    """[value, token, width], at the cost of one backward pass a value."""
    tokens: Tokens
    lexicon: Lexicon


Request = Try | Probe | Sweep | Gradient
Steps = Generator[Request, Any, Item]


@dataclass
class Search:
    """What a method may know. The driver keeps the counts."""

    space: EditSpace
    goal: Goal
    settings: Settings
    random: Random
    has_gradients: bool
    clean_objective: float = 0.0
    queries: int = 0
    gradients: int = 0
    refusals: int = 0
    notes: list[str] = field(default_factory=list)

    @property
    def remaining(self) -> float:
        return (self.settings.max_queries or float("inf")) - self.queries

    @property
    def work(self) -> int:
        return self.queries + self.refusals // REFUSALS_A_QUERY

    def share(self, parts: int) -> float:
        """One of `parts` equal shares of the remaining queries, and never less than one."""
        return max(1, self.remaining // parts) if self.settings.max_queries else self.remaining

    def note(self, remark: str) -> None:
        if remark not in self.notes:
            self.notes.append(remark)

    def objective_gradient(self, candidate: Candidate) -> Gradient:
        goal, strings = self.goal, candidate.input
        return Gradient(strings, lambda logits: goal.objective(goal.rate(logits[None]), [strings]))

    def loss_gradient(self, candidate: Candidate) -> Gradient:
        return Gradient(
            candidate.input, lambda logits: self.goal.loss(self.goal.rate(logits[None]))
        )


Method = Callable[[Search], Steps[None]]
