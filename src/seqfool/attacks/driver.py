"""The driver: it serves a method's requests, keeps the budget, and alone judges success."""

import math
from collections import deque
from collections.abc import Hashable, Sequence
from decimal import Decimal
from itertools import islice
from typing import Any

from seqfool.attacks.gradients import take_gradient
from seqfool.attacks.pool import Call, Calls, CrashError, ask
from seqfool.attacks.protocol import (
    MAX_SWEEP,
    REFUSED,
    Gradient,
    Method,
    Probe,
    Request,
    Score,
    Search,
    Sweep,
)
from seqfool.core.crashes import may_be_the_text
from seqfool.core.edits import Input
from seqfool.core.errors import InputError
from seqfool.core.goals import Verdict
from seqfool.core.model import Differentiable, Model
from seqfool.core.space import Candidate, EditSpace

REMEMBERED_CHARACTERS = 2_000_000
"""Scores are remembered for this much candidate text, so that memory stays bounded."""
CHARACTERS_A_ROUND = 200_000
MAX_REFUSALS = 5000
ZERO_GRADIENT = "A gradient was zero, and so gave no guidance. Try charmer too."


class _BudgetSpentError(Exception):
    pass


def require_sweepable(space: EditSpace, distance: int, budget: float) -> None:
    size = min(space.size(distance), budget)
    if size > MAX_SWEEP:
        raise InputError(
            f"An exhaustive search of {distance} edit(s) would try up to {Decimal(size):.2g} "
            f"strings, and the limit is {MAX_SWEEP:,}. Lower --max-edits, or give --position, "
            "--neighbours or --max-queries."
        )


class Driver:
    """One search of one example."""

    def __init__(self, model: Model, search: Search) -> None:
        self.model, self.search, self.goal = model, search, search.goal
        self.best: tuple[Candidate, Verdict] | None = None
        self.strongest: tuple[Score, Candidate] = (REFUSED, search.space.clean)
        """The candidate nearest to success."""
        self.cleared = 0
        """No candidate of this many edits or fewer succeeds."""
        self.tried = 0
        """The legal candidates that were scored, counting those the model cannot tell apart."""
        self.saw_a_change = False
        """Whether some legal candidate was seen to change the output."""
        self._scores: dict[Hashable, Score] = {}
        self._refuted: deque[Candidate] = deque(maxlen=64)
        original = search.space.original
        self._length = len(original.seen()) + len(original.pair or "")

    def run(self, method: Method) -> Calls[None]:
        original = self.search.space.original
        (clean,) = yield from self._screen([original], proving=False)
        self.search.clean_objective = clean.objective
        self._scores[self.model.keys([original])[0]] = Score(clean.objective, False)
        steps, response = method(self.search), None
        try:
            while True:
                response = yield from self._serve(steps.send(response))
        except (StopIteration, _BudgetSpentError):
            steps.close()

    def _serve(self, request: Request) -> Calls[Any]:
        if isinstance(request, Sweep):
            return (yield from self._sweep(request.distance))
        if self.search.remaining <= 0 or self.search.refusals > MAX_REFUSALS:
            raise _BudgetSpentError
        if isinstance(request, Gradient):
            assert isinstance(self.model, Differentiable)
            slope = take_gradient(self.model, self.goal.answer, request)
            self.search.gradients += len(slope.values)
            if not slope.gradients.any():
                self.search.note(ZERO_GRADIENT)
            return slope
        if isinstance(request, Probe):
            scores = yield from self._score(request.inputs, proving=False)
            if len(scores) < len(request.inputs):
                raise _BudgetSpentError
            return [Score(score.objective, False) for score in scores]
        return (yield from self._try(request.candidates, False, request.decode_above))

    def _sweep(self, distance: int) -> Calls[bool]:
        require_sweepable(self.search.space, distance, self.search.remaining)
        largest = max(8, min(1024, CHARACTERS_A_ROUND // self._length))
        waiting, size = self.search.space.at_distance(distance), 16
        # Small rounds waste few queries on an early success, and large ones run faster.
        while candidates := list(islice(waiting, size := min(2 * size, largest))):
            scores = yield from self._try(candidates, proving=True)
            if any(score.broken for score in scores):
                return True
        if self.cleared == distance - 1:
            self.cleared = distance
        return False

    def _try(
        self, candidates: Sequence[Candidate], proving: bool, decode_above: float | None = None
    ) -> Calls[list[Score]]:
        # A candidate that no edit can follow matters only if it succeeds, and is checked then.
        last = self.search.settings.max_edits
        early = [n for n, each in enumerate(candidates) if not proving and len(each.moves) != last]
        refused = self._refused(candidates, early)
        allowed = [number for number in range(len(candidates)) if number not in refused]
        scores = yield from self._judge([candidates[n] for n in allowed], proving, decode_above)
        by_number = dict(zip(allowed, scores, strict=True))
        return [by_number.get(number, REFUSED) for number in range(len(candidates))]

    def _refused(self, candidates: Sequence[Candidate], numbers: Sequence[int]) -> set[int]:
        kept = self.search.space.within_limits([candidates[number] for number in numbers])
        self.search.refusals += len(numbers) - len(kept)
        return set(numbers) - {numbers[at] for at in kept}

    def _judge(
        self, candidates: Sequence[Candidate], proving: bool, decode_above: float | None
    ) -> Calls[list[Score]]:
        scores = yield from self._score(
            [each.input for each in candidates], proving, decode_above is None
        )
        self.tried += len(scores)
        self.saw_a_change |= any(score.changed for score in scores)
        scored = zip(scores, candidates, strict=False)
        self.strongest = max([self.strongest, *scored], key=lambda pair: pair[0].objective)
        suspects = [number for number, score in enumerate(scores) if score.broken]
        suspects.sort(key=lambda n: (len(candidates[n].moves), -scores[n].objective))
        if decode_above is not None:
            suspects = [n for n in suspects[:1] if scores[n].objective > decode_above]
            scores = [Score(score.objective, n in suspects) for n, score in enumerate(scores)]
        for number in suspects:
            candidate = candidates[number]
            if self.best and len(self.best[0].moves) <= len(candidate.moves):
                break
            self._require_legal(candidate)
            if self._refused(candidates, [number]):
                scores[number] = REFUSED
            elif candidate not in self._refuted and (verdict := self.goal.confirm(candidate.input)):
                self.best = (candidate, verdict)
            else:
                self._refuted.append(candidate)
                scores[number] = Score(scores[number].objective, False)
        if len(scores) < len(candidates):
            raise _BudgetSpentError
        return scores

    def _require_legal(self, candidate: Candidate) -> None:
        space, limit = self.search.space, self.search.settings.max_edits or 0
        if len(candidate.moves) > limit or not space.contains(candidate):
            raise RuntimeError(f"The method proposed edits outside its space: {candidate.edits}")

    def _score(
        self, inputs: Sequence[Input], proving: bool, decode: bool = True
    ) -> Calls[list[Score]]:
        """Scores for as many of `inputs` as the budget allows. A repeat is not charged."""
        keys = self._keys(inputs) if inputs else []
        # A screen that can miss a success is no ground for a proof.
        known = {} if proving and not self.goal.screen_is_complete else self._scores
        fresh: dict[Hashable, Input] = {}
        for number, key in enumerate(keys):
            if key not in known and key not in fresh:
                if len(fresh) >= self.search.remaining:
                    del keys[number:]
                    break
                fresh[key] = inputs[number]
        self.search.queries += len(fresh)
        scored = yield from self._screen(list(fresh.values()), proving, decode)
        new = dict(zip(fresh, scored, strict=True))
        if len(self._scores) * self._length < REMEMBERED_CHARACTERS:
            self._scores.update(new)
        return [new.get(key) or known[key] for key in keys]

    def _keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        try:
            return self.model.keys(inputs)
        except Exception as error:
            if not may_be_the_text(error):
                raise
            return list(inputs)  # Scoring them will find the one that crashes the tokeniser.

    def _screen(
        self, inputs: list[Input], proving: bool, decode: bool = True
    ) -> Calls[list[Score]]:
        """Score a batch. If the model raises, halve it until the inputs at fault are found."""
        try:
            return (yield from self._screen_together(inputs, proving, decode))
        except CrashError as crash:
            if inputs == [self.goal.original]:
                raise crash.__cause__ or crash from None
        if len(inputs) == 1:
            return [self._crashed]
        half = len(inputs) // 2
        first = yield from self._screen(inputs[:half], proving, decode)
        return first + (yield from self._screen(inputs[half:], proving, decode))

    @property
    def _crashed(self) -> Score:
        """A suspect, which says nothing about where to search. The final check decides."""
        return Score(self.search.clean_objective, True)

    def _screen_together(
        self, inputs: list[Input], proving: bool, decode: bool
    ) -> Calls[list[Score]]:
        """One forced pass for every input, then decoding only for those that need it."""
        goal, model = self.goal, self.model
        objectives, suspects = [0.0] * len(inputs), [True] * len(inputs)
        changed = [False] * len(inputs)
        trusted = model.decodes_greedily and (goal.screen_is_complete or not proving)
        if inputs and model.gives_ratings:
            is_clean = inputs == [goal.original] and goal.answer is goal.clean.answer
            ratings = (is_clean and goal.clean.ratings) or (
                yield from ask(Call(inputs, goal.answer))
            )
            objectives = goal.objective(ratings, inputs).tolist()
            if trusted:
                suspects = goal.suspects(ratings).tolist()
        if not decode:
            objectives = [objective + goal.progress(goal.clean) for objective in objectives]
        elif not (model.gives_ratings and trusted and goal.screen_decides):
            original = self.search.space.original
            unsure = [n for n, each in enumerate(inputs) if suspects[n] and each != original]
            replies = (yield from ask(Call([inputs[n] for n in unsure]))) if unsure else []
            decoded = dict(zip(unsure, replies, strict=True))
            for number, strings in enumerate(inputs):
                reply = decoded.get(number, goal.clean)
                suspects[number] = number in decoded and goal.is_met(strings, reply)
                objectives[number] += goal.progress(reply)
                changed[number] = reply.output != goal.clean.output
        scores = map(Score, objectives, suspects, changed)
        return [self._crashed if math.isnan(score.objective) else score for score in scores]
