"""A `RowSearch` runs the searches and draws of one row, for any line of the audit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from random import Random
from typing import TYPE_CHECKING, NamedTuple

from seqfool.core.capabilities import Runtime, Speedups, Window
from seqfool.core.edits import Candidate
from seqfool.core.errors import may_be_the_text
from seqfool.core.example import Example
from seqfool.core.inputs import Edit
from seqfool.core.model import Model
from seqfool.core.replies import Reply
from seqfool.core.result import Apart, Comparison, Result, with_edits_of
from seqfool.core.utils import in_batches
from seqfool.defences.cache import caching
from seqfool.edits.enumerator import Enumerator
from seqfool.edits.rewrite_space import edit_space
from seqfool.edits.space import EditSpace
from seqfool.metrics.gate import graded
from seqfool.options.shared import Effort, SearchOptions
from seqfool.search.attack import (
    clean_result,
    kinds_without_a_slot,
    run_unchecked,
    start_search,
    success,
)
from seqfool.search.lessons import Lessons
from seqfool.search.methods.baselines import Exhaustive
from seqfool.search.methods.guided.shortlist import Shortlist
from seqfool.search.plan import Plan
from seqfool.search.pool import Calls, replies_to
from seqfool.search.protocol import Search
from seqfool.search.sampling import samples_of

if TYPE_CHECKING:
    from seqfool.commands.audit.line import Line

MOST_TRIED_ON_ANY_MODEL = 64
MOST_TRIED_FOR_A_SHORTLIST = 8
"""Ranking more inputs than this by approximate scores is much quicker than trying them all."""
REPEATS_OF_NOISE = 3
"""A candidate that looks broken by chance is asked about so many more times."""


class Tried(NamedTuple):
    """Some candidates were tried, and these are the ones that were not simply withstood."""

    broken: list[Candidate]
    changed: list[Candidate]
    """These change the output by less than a threshold that seqfool assumed."""
    flagged: list[Candidate]
    queries: int
    apart: dict[Candidate | None, dict[str, Apart]]
    judged: Comparison | None = None
    """A judge let some changed reply pass, with this verdict."""


class RowSearch:
    """Run every search of one row, so that they share its clean answer and gradients."""

    lessons: Lessons = ()
    copy = 0
    """This many earlier rows have the same text. Each gets other draws, to be a fair sample."""
    keep_time: Callable[[], None] | None = None
    """A gate's searches call this between their steps, and it raises when the time is up."""
    limit = math.inf
    """The line under way ends when so many replies are `spent`."""

    def __init__(
        self,
        model: Model,
        example: Example,
        plan: Plan,
        first: "Line",
        is_cheap: bool = False,
        earlier: Result | None = None,
    ) -> None:
        """Ask for the clean answer, unless the model's cache has it from an `earlier` stage."""
        self.model, self._plan = model, plan
        self.is_cheap = is_cheap or Runtime.of(model).is_small
        example = replace(example, target=None)  # The threat model has no chosen answer.
        with caching(model, "all"):
            self._first, self.verifier = start_search(
                model, example, self._plan_of(first), earlier=earlier.output if earlier else None
            )
            self.clean = graded(clean_result(example, plan, self.verifier), model.task, plan.goal)
        if self.clean.correct is False:
            self.clean = replace(self.clean, status="skipped")
        self.seed = f"{plan.options['seed']}\0{example.text}\0{example.pair}"
        self._spaces = {repr(first.options(plan)): self._first.space}
        self._queries = 0
        if earlier and earlier.noise:
            self.verifier.refuted = earlier.noise["refuted"]
            self.verifier.replies = 0  # They were counted then.
        self.other_breaks: list[Result] = []
        """These successes are no line's own finding, and count for any line that allows them."""
        self.weak_places: Sequence[Edit] = ()
        """Each of these single edits has broken the row under some line."""

    @property
    def is_attackable(self) -> bool:
        """Tell whether the row is right, with a clean answer that does not meet the goal."""
        return self.clean.status == "failed"

    @property
    def spent(self) -> int:
        return self._queries + self.verifier.replies

    @property
    def left(self) -> float:
        """Return how many queries the line may still make. Noise makes each of them cost more."""
        if not (noise := self.verifier.noise):
            return self.limit - self.spent
        return (self.limit - self.spent) / (1 + REPEATS_OF_NOISE * noise["rate"])

    def random(self, *purpose: object) -> Random:
        """Return random numbers that depend on the row and the purpose, and on no other work."""
        return Random("\0".join([self.seed, *map(str, purpose)]))

    def _plan_of(self, line: "Line", search: SearchOptions | None = None) -> Plan:
        return self._plan.changed(self.model, **line.options(self._plan) | (search or {}))

    def space(self, line: "Line") -> EditSpace:
        """Return the line's edit space. Lines with the same edits share one."""
        key = repr(line.options(self._plan))
        if key not in self._spaces:
            rules, protected = self._plan_of(line).rules, self._first.space.protected
            self._spaces[key] = edit_space(self.model, self.verifier.clean.input, rules, protected)
        return self._spaces[key]

    def has_edits(self, line: "Line") -> bool:
        """Tell whether the line's edits are possible in this row."""
        space = self.space(line)
        return next(space.at_distance(1), None) is not None and not kinds_without_a_slot(space)

    def replayed(self, found: Result) -> Candidate:
        edits = tuple(found.edits)
        original = self._first.space.original
        edited = with_edits_of(found, original) if found.rewrites else original.edited(edits)
        return Candidate(edits, edits, edited)

    def allows(self, line: "Line", found: Result) -> bool:
        """Tell whether the edits of a success are among the line's."""
        return not found.rewrites and self.space(line).contains(self.replayed(found))

    def sweep_size(self, line: "Line") -> int:
        """Return the most strings that a proof takes. It skips those that a guard covers."""
        return Enumerator(self.space(line), None, self.verifier.coverage).size(1)

    def can_try_all(self, line: "Line") -> bool:
        """Tell whether trying every single edit of the line is affordable."""
        if self.limit < math.inf and self.sweep_size(line) > self.left:
            return False
        # Behind a corrector, all non-words lead to a few hundred inputs.
        is_cheap = self.is_cheap or (line.makes_non_words and Speedups.of(self.model).correcting)
        if is_cheap or not self.can_shortlist:
            most = line.most_tried_unasked if is_cheap else MOST_TRIED_ON_ANY_MODEL
            return self.sweep_size(line) <= most
        return self._is_read_in_few_ways(line)

    def _is_read_in_few_ways(self, line: "Line") -> bool:
        """Tell whether the edits give few inputs that the model can tell from the clean one."""
        space, keys = self.space(line), Window.of(self.model).keys
        seen = set(keys([space.original]))
        for batch in in_batches(space.at_distance(1), 2 * MOST_TRIED_FOR_A_SHORTLIST):
            seen.update(keys([each.input for each in batch]))
            if len(seen) > 1 + MOST_TRIED_FOR_A_SHORTLIST:
                return False
        return True

    @property
    def can_shortlist(self) -> bool:
        first = self._first
        is_ranked = first.has_gradients and first.has_approximate_scores
        return is_ranked and not (self.is_cheap or first.screen.goal_reads_the_text)

    def search(
        self,
        line: "Line",
        method: str,
        effort: Effort = "medium",
        max_edits: int = 1,
        max_queries: int | None = None,
    ) -> Calls[Result]:
        named = Shortlist(self.weak_places) if method == Shortlist.name else method
        most = max_queries
        # A sweep is begun only where it is affordable, and must not be cut short.
        if self.limit < math.inf and method != Exhaustive.name:
            most = max(int(min(self.left, max_queries or math.inf)), 1)
        plan = self._plan_of(
            line, SearchOptions(method=named, effort=effort, max_edits=max_edits, max_queries=most)
        )
        goal = self.verifier.goal
        may_fall_short = not (goal.is_any_change and self.model.task.has_labels)
        search = Search(
            self.space(line),
            self._first.screen,
            plan.max_edits,
            plan.options["max_queries"],
            # A harder search starts as an easier one did, and so finds those strings cached.
            self.random(line.name, method, max_edits),
            self._first.has_gradients,
            looks_for_a_change=may_fall_short and (line.by_an_attacker or goal.is_assumed),
            clean_gradients=self._first.clean_gradients,
            lessons=self.lessons,
            coverage=self.verifier.coverage,
        )
        if self.keep_time:
            search.is_for_a_gate, search.between_steps = True, self.keep_time
        found = yield from run_unchecked(search, self.verifier, plan.method, self.clean)
        self._queries += found.queries
        return found

    def try_all(self, candidates: Sequence[Candidate | None]) -> Calls[Tried]:
        edited = list(dict.fromkeys(c for c in candidates if c and (c.moves or c.input.sample)))
        tried, verifier = Tried([], [], [], len(edited), {}), self.verifier
        edited = edited if verifier.samples else self._told_from_the_clean_text(edited)
        self._queries += len(edited)
        ask = partial(samples_of, self.model) if verifier.samples else replies_to
        given = yield from ask([each.input for each in edited])
        replies = [each if isinstance(each, Reply) else None for each in given]
        verifier.passed_by_judge = None
        for candidate, reply in zip(edited, replies, strict=True):
            if reply and reply.flagged:
                tried.flagged.append(candidate)
            elif reply is None or verifier.is_met(candidate.input, reply):
                tried.broken.append(candidate)
            elif apart := verifier.set_apart(candidate.input, reply):
                tried.apart[candidate] = apart
            elif verifier.goal.is_assumed and verifier.has_changed(candidate.input, reply):
                tried.changed.append(candidate)
        return tried._replace(judged=verifier.passed_by_judge)

    def _told_from_the_clean_text(self, edited: list[Candidate]) -> list[Candidate]:
        """Leave out what a classifier reads just as the clean text, such as capitals in BERT."""
        if not edited or not self.model.task.has_labels or self._first.screen.goal_reads_the_text:
            return edited
        try:
            inputs = [self.verifier.clean.input, *(each.input for each in edited)]
            clean, *keys = Window.of(self.model).keys(inputs)
        except Exception as error:
            if not may_be_the_text(error):
                raise
            return edited
        return [each for each, key in zip(edited, keys, strict=True) if key != clean]

    def first_confirmed(self, line: "Line", broken: Sequence[Candidate]) -> list[Candidate]:
        """Return the smallest of some draws that is shown to be more than noise, if any is."""
        edited = sorted((each for each in broken if each.moves), key=lambda each: len(each.moves))
        return list(islice((each for each in edited if self.confirmed(line, each)), 1))

    def confirmed(self, line: "Line", candidate: Candidate) -> Result | None:
        """Return the success that `candidate` makes, if it breaks the row when it is run alone."""
        verdict = self.verifier.confirm(candidate.input)
        return success(self.clean, self.space(line), candidate, verdict) if verdict else None
