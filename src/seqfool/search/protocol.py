"""What passes between a method and the driver.

A method is a generator. It yields requests and is sent the answers. It never runs the model,
counts its own queries or declares its own success.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from seqfool.core.capabilities import Gradients
from seqfool.core.edits import Candidate
from seqfool.core.goal import Screen
from seqfool.core.inputs import Input
from seqfool.core.parts import Part
from seqfool.core.replies import Tokens
from seqfool.edits.space import EditSpace
from seqfool.search.sweeps import Sweeps

if TYPE_CHECKING:
    from torch import Tensor


Item = TypeVar("Item")


class Score(NamedTuple):
    objective: float
    """Higher is nearer to success."""
    broken: bool
    changed: bool = False
    """Whether the output was seen to differ from the clean one."""
    log_prob: float | None = None
    """Of the screen's answer, if the model rated it."""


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


class Estimate(NamedTuple):
    """Guess the objectives of inputs that differ from `base` in one place. It is not charged.

    Answered with a list, or with None if the model failed.
    """

    base: Input
    inputs: Sequence[Input]


class Sweep(NamedTuple):
    """Try every candidate at a distance, until one succeeds. Answered with whether one did.

    The driver does the enumerating, so that a proof never rests on a method's word.
    """

    distance: int


class Gradient(NamedTuple):
    """Differentiate `measure` of the logits by the embeddings. Answered with a GradientResult."""

    input: Input
    measure: "Callable[[Tensor], Tensor]"
    offset: "Tensor | None" = None
    """Added to the embeddings first."""
    fade: float = 0.0
    """How far the text's embeddings are first moved towards the average embedding."""


class GradientResult(NamedTuple):
    values: "Tensor"
    gradients: "Tensor"
    """[value, token, width], at the cost of one backward pass a value."""
    tokens: Tokens
    model: Gradients
    """For its tokeniser and embeddings."""


Request = Try | Probe | Estimate | Sweep | Gradient
Requests = Generator[Request, Any, Item]
"""A generator that yields requests, is sent their answers, and returns an `Item`."""


@dataclass
class Search:
    """What a method may know. The driver keeps the counts."""

    space: EditSpace
    screen: Screen
    max_edits: int
    max_queries: int | None
    random: Random
    has_gradients: bool
    clean_objective: float = 0.0
    queries: int = 0
    gradients: int = 0
    refusals: int = 0
    notes: list[str] = field(default_factory=list)
    between_steps: Callable[[], None] | None = None
    """Called before each request, and each round of a sweep. It may raise, to stop the search."""
    is_for_a_gate: bool = False
    """If so a sweep goes in small rounds, and ends as soon as it can prove nothing."""
    looks_for_a_change: bool = True
    """Whether a failed search spends a pass to learn if an edit at least changed the output."""
    clean_gradients: dict[float, GradientResult] = field(default_factory=dict)
    """The objective's gradients at the clean text, by fade. A row's searches may share them."""

    @cached_property
    def sweeps(self) -> Sweeps:
        correcting = self.screen.clean.model.correcting
        return Sweeps(self.space, None if self.screen.goal_reads_the_text else correcting)

    @property
    def has_approximate_scores(self) -> bool:
        return self.screen.clean.model.approximate_scores is not None

    @property
    def remaining(self) -> float:
        return (self.max_queries or math.inf) - self.queries

    @property
    def work(self) -> int:
        return self.queries + self.refusals // REFUSALS_A_QUERY

    def share(self, parts: int) -> float:
        """One of `parts` equal shares of the remaining queries, and never less than one."""
        return max(1, self.remaining // parts) if self.max_queries else self.remaining

    def note(self, remark: str) -> None:
        if remark not in self.notes:
            self.notes.append(remark)

    def objective_gradient(self, candidate: Candidate) -> Gradient:
        screen, strings = self.screen, candidate.input
        return Gradient(
            strings, lambda logits: screen.objective(screen.rate(logits[None]), [strings])
        )

    def loss_gradient(self, candidate: Candidate) -> Gradient:
        screen = self.screen
        return Gradient(candidate.input, lambda logits: screen.loss(screen.rate(logits[None])))


class Method(Part, ABC):
    """A way to search. docs/extending.md has an example."""

    takes_rough_scores = False
    """Whether the model's draft, if it has one, may give its scores and gradients."""
    needs_gradients = False
    needs_words = False
    """If so it edits only whole words, and by default puts in WordNet's synonyms."""
    default_max_edits: int | None = None
    """None leaves it to the unit of the edits."""
    default_max_queries: int | None = 1000
    """None for a method that ends by itself."""

    @abstractmethod
    def run(self, search: Search) -> Requests[None]:
        """Yield requests for one row. The driver keeps the smallest success among them."""
