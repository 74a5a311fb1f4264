"""A method is a generator: it yields these requests to the driver, and is sent the answers.

It never runs the model, counts its own queries or declares its own success.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from seqfool.core.capabilities import Coverage, Speedups
from seqfool.core.edits import Candidate
from seqfool.core.goal import Screen
from seqfool.core.inputs import Input
from seqfool.core.parts import Part
from seqfool.core.result import Apart
from seqfool.edits.enumerator import Enumerator
from seqfool.edits.space import EditSpace
from seqfool.search.lessons import Lessons, is_unscored

if TYPE_CHECKING:
    from torch import Tensor

    from seqfool.search.gradients import GradientResult


class Score(NamedTuple):
    objective: float
    """Higher is nearer to success."""
    broken: bool
    changed: bool = False
    """If true, the output was seen to differ from the clean one."""
    log_prob: float | None = None
    """The screen's answer has this log probability, if the model rated it."""
    flagged: bool = False
    """If true, a guard was seen to flag the answer, which is then not broken."""
    apart: dict[str, Apart] | None = None
    """The output was seen to change in this way, which the goal reports apart."""


REFUSED = Score(-math.inf, False)
"""A candidate gets this score if it fails a costly constraint, such as `--min-similarity`."""
REFUSALS_A_QUERY = 3
"""Refusals are not charged, but each costs a judge's time, so methods weigh them in."""


class Try(NamedTuple):
    """A method yields this to have candidates scored, and is sent a score for each.

    A score has an `objective`, where higher is nearer to success, and says whether it is `broken`.

    Attributes:
        candidates: Edited inputs, from `search.space`.
    """

    candidates: Sequence[Candidate]
    decode_above: float | None = None
    """If it is set, only the best candidate is decoded, and only above this objective."""


class TryAll(NamedTuple):
    """Try every candidate of so many edits, until one succeeds. The answer is whether one did.

    The driver does the enumerating, so that a proof never rests on a method's word.
    """

    distance: int


class Probe(NamedTuple):
    """Score strings outside the edit space. They are charged, but are never a success."""

    inputs: Sequence[Input]


class Approximate(NamedTuple):
    """Approximate the objectives of inputs that differ from `base` in one place, at no charge.

    The answer is a list, or None if the model failed.
    """

    base: Input
    inputs: Sequence[Input]


class Gradient(NamedTuple):
    """Differentiate `measure` of the logits by the embeddings. The answer is a GradientResult."""

    input: Input
    measure: "Callable[[Tensor], Tensor]"
    offset: "Tensor | None" = None
    """The offset is added to the embeddings first."""
    fade: float = 0.0
    """The text's embeddings are first moved this share of the way to the average embedding."""


Item = TypeVar("Item")
Request = Try | TryAll | Probe | Approximate | Gradient
Requests = Generator[Request, Any, Item]


@dataclass
class Search:
    """A search holds all that a method may know of a row. The driver keeps the counts.

    Attributes:
        space: The allowed edits. `space.clean` is the candidate with none. `space.slots` are all
            the slots, and `space.open_slots(candidate)` those that a candidate leaves free.
            `space.extensions(candidate, edits)` yields the legal candidates with one of `edits`
            more.
        max_edits, remaining: The most edits allowed, and the queries left: 1,000 by default.
        random: A `random.Random` that is seeded for this row.
    """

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
    groups: dict[str, list[int]] = field(default_factory=dict)
    """Of each group of rewrites, so many were tried by themselves, and so many broke the row."""
    between_steps: Callable[[], None] = lambda: None
    """The driver calls this before each request and round of `TryAll`. It may raise, to stop."""
    is_for_a_gate: bool = False
    """If true, `TryAll` goes in small rounds, and ends as soon as it can prove nothing."""
    looks_for_a_change: bool = True
    """If true, a failed search spends a pass to learn whether an edit even changed the output."""
    clean_gradients: "dict[float, GradientResult]" = field(default_factory=dict)
    """The searches of a row may share these gradients of the clean text, which are kept by fade."""
    lessons: Lessons | None = ()
    """These edits broke the job's first rows, and guide the search of a label-only model. None
    keeps such a model to the general search, with which a stored run may have begun."""
    coverage: Coverage | None = None
    """A guard's guarantee covers these edits, so a proof skips them."""

    @cached_property
    def enumerator(self) -> Enumerator:
        correcting = Speedups.of(self.screen.clean.model).correcting
        correcting = None if self.screen.goal_reads_the_text else correcting
        return Enumerator(self.space, correcting, self.coverage)

    @property
    def has_approximate_scores(self) -> bool:
        return Speedups.of(self.screen.clean.model).approximate_scores is not None

    @property
    def sees_only_labels(self) -> bool:
        """Tell whether a query shows no more than that the answer has changed."""
        return is_unscored(self.screen.clean.model) and not self.screen.grades_answers

    @property
    def remaining(self) -> float:
        return (self.max_queries or math.inf) - self.queries

    @property
    def work(self) -> int:
        return self.queries + self.refusals // REFUSALS_A_QUERY

    def share(self, parts: int) -> float:
        """Return one of `parts` equal shares of the remaining queries, and at least one."""
        return max(1, self.remaining // parts) if self.max_queries else self.remaining

    def note(self, warning: str) -> None:
        if warning not in self.notes:
            self.notes.append(warning)

    def objective_gradient(self, candidate: Candidate) -> Gradient:
        screen, strings = self.screen, candidate.input
        return Gradient(
            strings, lambda logits: screen.objective(screen.rate(logits[None]), [strings])
        )

    def loss_gradient(self, candidate: Candidate) -> Gradient:
        screen = self.screen
        return Gradient(candidate.input, lambda logits: screen.loss(screen.rate(logits[None])))


class Method(Part, ABC):
    """A method chooses which candidates to try. Give one to `method=`.

    seqfool keeps the budget, checks each success on the plain model, and reports the smallest. A
    row that your method does not break is `failed`, never `robust`.
    """

    option_names: tuple[str, ...] = ()
    """A built-in method is made with these options as keywords."""
    allows_bfloat16 = False
    """If true, the model's bfloat16 copy may give its scores and gradients."""
    needs_gradients = False
    needs_words = False
    """If true, the method edits only whole words, and by default puts in WordNet's synonyms."""
    takes_rewrites = False
    """If true, it never reads a slot as a span of a text, so it can search rewrites too."""
    default_max_edits: int | None = None
    """None leaves it to the unit of the edits."""
    default_max_queries: int | None = 1000
    """A method that ends by itself has no default limit."""

    @abstractmethod
    def run(self, search: Search) -> Requests[None]:
        """Yield a `seqfool.Try` for each batch of candidates of one row's `Search`."""
