"""One row under audit: the edits of each figure, and searches among them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from random import Random

from seqfool.core.audited import ANY_EDIT, AUDITED_EDITS, HUMAN_TYPOS, TYPOS
from seqfool.core.edit_kind import Candidate
from seqfool.core.example import Example
from seqfool.core.model import Model
from seqfool.core.result import Result
from seqfool.edits.space import EditSpace
from seqfool.metrics.gate import graded
from seqfool.options.shared import SearchOptions
from seqfool.search.attack import clean_result, original_of, run_unchecked, start_search, success
from seqfool.search.plan import Plan
from seqfool.search.pool import Calls, replies_to
from seqfool.search.protocol import Search

LARGEST_SWEEP = 20_000
LARGEST_SWEEP_OF_A_VARIATION = 500
LARGEST_SWEEP_OF_ANY_MODEL = 64


def edits_in(found: Result | None) -> int:
    """The size of a success or, for none, one more than the audit allows."""
    return found.distance if found and found.distance else AUDITED_EDITS + 1


def _options_of(figure: str, audit: Plan) -> SearchOptions:
    if figure == TYPOS:
        # Where a character is a whole syllable, dropping or swapping one is no slip of the hand.
        by_sound = audit.rules.language.sound_alikes
        return SearchOptions(unit="char", non_word=True, edits="substitute" if by_sound else None)
    if figure == ANY_EDIT:
        return SearchOptions(non_word=False)
    if figure == HUMAN_TYPOS:
        return SearchOptions(unit="char", alphabet="human", non_word=bool(audit.given["word_list"]))
    return SearchOptions(unit="char", edits=figure, non_word=False)


def space_of(model: Model, example: Example, plan: Plan, figure: str) -> EditSpace:
    """Without asking the model, so it may hold edits that the clean answer would rule out."""
    rules = plan.changed(model, **_options_of(figure, plan)).rules
    return EditSpace(model, original_of(model, example, plan), rules)


class AuditedRow:
    """A `figure` is typos, any_edit, human_typos, or the name of an everyday variation."""

    def __init__(
        self,
        model: Model,
        example: Example,
        plan: Plan,
        is_cheap: bool = False,
        settled: Mapping[str, Result] | None = None,
    ) -> None:
        """`settled` has, by figure, the proof or the break of one edit that a gate has found."""
        self.model, self._plan = model, plan
        self._is_cheap, self._settled = is_cheap or model.is_small, settled or {}
        example = replace(example, target=None)  # The threat model has no chosen answer.
        self._typos, self.referee = start_search(model, example, self._plan_of(TYPOS))
        self.clean = graded(clean_result(example, plan, self.referee), model.task, plan.goal)
        if self.clean.correct is False:
            self.clean = replace(self.clean, status="skipped")
        self.random = self._typos.random
        self.seed = f"{plan.options['seed']}\0{example.text}\0{example.pair}\0everyday"
        """For draws that must not depend on how many the attack has made."""
        self._spaces = {TYPOS: self._typos.space}

    def _plan_of(self, figure: str, search: SearchOptions | None = None) -> Plan:
        return self._plan.changed(self.model, **_options_of(figure, self._plan) | (search or {}))

    def space(self, figure: str) -> EditSpace:
        if figure not in self._spaces:
            rules, protected = self._plan_of(figure).rules, self._typos.space.protected
            self._spaces[figure] = EditSpace(self.model, self.referee.clean.input, rules, protected)
        return self._spaces[figure]

    def holds(self, figure: str, found: Result) -> bool:
        """Whether the edits of a success are among those of `figure`."""
        space, edits = self.space(figure), tuple(found.edits)
        return space.contains(Candidate(edits, edits, space.original.edited(edits)))

    def can_sweep(self, figure: str) -> bool:
        """Whether a proof against one edit is affordable."""
        if figure in self._settled:
            return True
        size = self.space(figure).size(1)
        # Behind a corrector that mends them, all non-words lead to a few hundred inputs.
        if self.model.mending and figure in (TYPOS, HUMAN_TYPOS):
            return size <= LARGEST_SWEEP
        if not self._is_cheap:
            return size <= LARGEST_SWEEP_OF_ANY_MODEL
        is_variation = figure not in (TYPOS, HUMAN_TYPOS, ANY_EDIT)
        return size <= (LARGEST_SWEEP_OF_A_VARIATION if is_variation else LARGEST_SWEEP)

    def search(
        self, figure: str, method: str, effort: str, max_edits: int, seed: float
    ) -> Calls[Result]:
        if method == "exhaustive" and figure in self._settled:
            return self._settled[figure]
        plan = self._plan_of(
            figure, SearchOptions(method=method, effort=effort, max_edits=max_edits)
        )
        search = self._search(figure, plan, seed)
        return (yield from run_unchecked(search, self.referee, plan.method, self.clean))

    def sweep_for_a_gate(self, figure: str, between_steps: Callable[[], None]) -> Calls[Result]:
        """Every single edit, whatever that costs."""
        plan = self._plan_of(figure, SearchOptions(method="exhaustive", max_edits=1))
        search = self._search(figure, plan, self.random.random())
        search.is_for_a_gate, search.between_steps = True, between_steps
        return run_unchecked(search, self.referee, plan.method, self.clean)

    def _search(self, figure: str, plan: Plan, seed: float) -> Search:
        return Search(
            self.space(figure),
            self._typos.screen,
            plan.max_edits,
            plan.options["max_queries"],
            Random(seed),
            self._typos.has_gradients,
            looks_for_a_change=figure in (TYPOS, ANY_EDIT) or self.referee.goal.is_assumed,
            clean_gradients=self._typos.clean_gradients,
        )

    def search_one_edit(self, figure: str, effort: str) -> Calls[Result]:
        """By a sweep where that is affordable, so that the result may be a proof."""
        method = "exhaustive" if self.can_sweep(figure) else "guided"
        return self.search(figure, method, effort, 1, self.random.random())

    def try_all(
        self, candidates: list[Candidate]
    ) -> Calls[tuple[list[Candidate], list[Candidate]]]:
        """Those that break the row or crash the model, and those that may have broken it.

        The latter change the output by less than a threshold that seqfool assumed.
        """
        replies = yield from replies_to([each.input for each in candidates])
        broken, changed, referee = [], [], self.referee
        for candidate, reply in zip(candidates, replies, strict=True):
            if reply is None or referee.is_met(candidate.input, reply):
                broken.append(candidate)
            elif referee.goal.is_assumed and reply.output != referee.clean.output:
                changed.append(candidate)
        return broken, changed

    def confirmed(self, figure: str, candidate: Candidate) -> Result | None:
        """The success that `candidate` makes, if it breaks the row when run alone."""
        verdict = self.referee.confirm(candidate.input)
        return success(self.clean, self.space(figure), candidate, verdict) if verdict else None
