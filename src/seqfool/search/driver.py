"""The driver serves a method's requests. It alone counts queries, verifies and proves.

- `_score` is the only place where a query is charged.
- `_confirm` is the only way to a success, and asks the verifier.
- `_try_all` is the only way to a proof, and enumerates the candidates itself.

Behind a guard, a flagged candidate is no success, and one that its guarantee covers cannot be.
"""

import math
from collections import deque
from collections.abc import Generator, Hashable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from seqfool.core.arrays import Array
from seqfool.core.capabilities import (
    ApproximateScores,
    Bfloat16Copy,
    Runtime,
    Speedups,
    Window,
    checking,
)
from seqfool.core.cost import current_ledger
from seqfool.core.edits import Candidate
from seqfool.core.errors import JobError, SamplingError, may_be_the_text
from seqfool.core.inputs import Input
from seqfool.core.model import gradients_of, scores_of, trainable_of
from seqfool.core.replies import Ratings
from seqfool.core.result import Apart
from seqfool.core.utils import in_batches
from seqfool.edits.rewrite_space import has_rewrites
from seqfool.search.following import is_followed, scores_with_following
from seqfool.search.pool import (
    Call,
    Calls,
    CrashError,
    ask,
    isolating_crashes,
    pooled_reply,
    replies_to,
    run_alone,
)
from seqfool.search.protocol import (
    REFUSED,
    Approximate,
    Gradient,
    Method,
    Probe,
    Request,
    Score,
    Search,
    TryAll,
)
from seqfool.search.verifier import (
    DEPENDS_ON_BATCH,
    MOST_WORDS,
    Verdict,
    Verifier,
    depends_on_batch,
    require_one_answer,
)

if TYPE_CHECKING:
    from seqfool.search.gradients import GradientResult

CACHED_CHARACTERS = 2_000_000
"""Scores are cached for this much candidate text, so that memory stays bounded."""
CHARACTERS_A_ROUND = 200_000
LARGEST_ROUND, LARGEST_ROUND_FOR_A_GATE = 1024, 128
ROUND_SENT_ANEW = 32
MAX_REFUSALS = 5000
SKIPS_A_REFUSAL = 8
"""Skipping an edit that a guard covers costs no query, and yet a search must come to an end."""
ZERO_GRADIENT = "A gradient was zero, and so gave no guidance. Try charmer too."


class _BudgetSpentError(Exception):
    """The budget is spent, which ends the method whatever it was doing."""


class Driver:
    """Run one search of one row."""

    def __init__(self, search: Search, verifier: Verifier, ends_at_a_flag: bool = False) -> None:
        self.search, self.verifier, self.screen = search, verifier, search.screen
        self.model, self.original = verifier.model, search.space.original
        self.best: tuple[Candidate, Verdict] | None = None
        self.strongest: tuple[Score, Candidate] = (REFUSED, search.space.clean)
        """This candidate came nearest to success."""
        self.cleared = 0
        """No candidate of this many edits or fewer succeeds."""
        self.tried = 0
        """This many legal candidates were scored, with those that the model cannot tell apart."""
        self.saw_a_change = False
        """If true, some legal candidate was seen to change the output."""
        self.saw_a_flag, self._ends_at_a_flag = False, ends_at_a_flag
        """If true, a guard was seen to flag some legal candidate."""
        self.apart: dict[str, Apart] = {}
        """Each change that the goal reports apart has the first legal candidate that showed it."""
        self._scores: dict[Hashable, Score] = {}
        self._clean_score: dict[Hashable, Score] = {}
        self._refuted: deque[Candidate] = deque(maxlen=64)
        self._skips = 0
        self._flagged: set[Input] = set()
        self._length, self._speedups = self.original.length(), Speedups.of(self.model)
        self._bfloat16: Bfloat16Copy | None = None
        self._approximate_scores: ApproximateScores | None = None

    def run(self, method: Method) -> Calls[None]:
        # Rewrites are mostly swept, and a proof would have to score each of them again.
        may_round = method.allows_bfloat16 and not has_rewrites(self.search.space.rules)
        self._bfloat16 = self._speedups.bfloat16_copy if may_round else None
        (clean,) = yield from self._screen([self.original], proving=False, decode=True)
        self.search.clean_objective = clean.objective
        (key,) = self._keys([self.original])
        self._clean_score = {key: Score(clean.objective, False, log_prob=clean.log_prob)}
        self._scores.update(self._clean_score)
        steps, response = method.run(self.search), None
        if not isinstance(steps, Generator):
            raise JobError(f"The method {method.name} asks for nothing. Its `run` must yield.")
        try:
            while True:
                response = yield from self._serve(steps.send(response))
        except (StopIteration, _BudgetSpentError):
            steps.close()

    def _serve(self, request: Request) -> Calls[Any]:
        self.search.between_steps()
        if (self.saw_a_flag and self._ends_at_a_flag) or not self.verifier.can_confirm:
            raise _BudgetSpentError
        if isinstance(request, TryAll):
            return (yield from self._try_all(request.distance))
        if self.search.remaining <= 0 or self.search.refusals > MAX_REFUSALS:
            raise _BudgetSpentError
        if isinstance(request, Gradient):
            return self._gradient(request)
        if isinstance(request, Approximate):
            return self._approximate(request)
        if isinstance(request, Probe):
            scores = yield from self._score(request.inputs, proving=False)
            if len(scores) < len(request.inputs):
                raise _BudgetSpentError
            return [score._replace(broken=False) for score in scores]
        return (yield from self._try(request.candidates, False, request.decode_above))

    def _gradient(self, request: Gradient) -> "GradientResult":
        from seqfool.search.gradients import take_gradient

        gradients = gradients_of(self.model)
        assert gradients  # The plan refuses such a method for a black box.
        result = None
        if self._bfloat16:
            with suppress(Exception):  # If the text is at fault, the model itself fails too.
                result = take_gradient(self._bfloat16, self.screen.answer, request)
        result = result or take_gradient(gradients, self.screen.answer, request)
        self.search.gradients += len(result.values)
        if not result.gradients.any():
            self.search.note(ZERO_GRADIENT)
        return result

    def _approximate(self, request: Approximate) -> list[float] | None:
        self._approximate_scores = self._approximate_scores or self._speedups.approximate_scores
        assert self._approximate_scores  # A method asks only if `search.has_approximate_scores`.
        try:
            ratings = self._approximate_scores.rate(*request, self.screen.answer)
        except Exception:  # Real queries then show whether an input is at fault.
            self._approximate_scores = None
            return None
        objectives = self.screen.objective(ratings, request.inputs)
        return objectives.tolist() if np.isfinite(objectives).all() else None

    def _try_all(self, distance: int) -> Calls[bool]:
        self.search.enumerator.require_feasible(distance, self.search.remaining)
        most = LARGEST_ROUND_FOR_A_GATE if self.search.is_for_a_gate else LARGEST_ROUND
        largest = max(8, min(most, CHARACTERS_A_ROUND // self._length))
        waiting, size = self.search.enumerator.at_distance(distance), 16
        # Small rounds waste few queries on an early success, and large ones run faster.
        while candidates := list(islice(waiting, size := min(2 * size, largest))):
            scores = yield from self._try(candidates, proving=True)
            if any(score.broken for score in scores):
                return True
            is_in_vain = self.saw_a_change and self.verifier.goal.is_assumed
            if (self.search.is_for_a_gate and is_in_vain) or not self.verifier.can_confirm:
                raise _BudgetSpentError
            self.search.between_steps()
        if (yield from self._nearest_succeeds_alone()) or self._succeeds_anew(distance):
            return True
        if self.cleared == distance - 1 and not self.verifier.samples:
            self.cleared = distance
        return False

    def _succeeds_anew(self, distance: int) -> bool:
        """Send again what an earlier run's replies answered, since the model may have changed."""
        if not (ledger := current_ledger()).has_reused_unchecked:
            return False
        for batch in in_batches(self.search.enumerator.at_distance(distance), ROUND_SENT_ANEW):
            with checking(), ledger.renewing():
                run_alone(self.model, replies_to([each.input for each in batch]))
                found = [(each, self.verifier.confirm(each.input)) for each in batch]
            for candidate, verdict in found:
                if verdict and self.search.space.within_limits([candidate]):
                    self.best, ledger.is_outdated = (candidate, verdict), True
                    return True
        return False

    def _nearest_succeeds_alone(self) -> Calls[bool]:
        """Verify the best candidate, since rows that blur each other in a batch would hide it."""
        _, nearest = self.strongest
        is_scored = scores_of(self.model) and not Runtime.of(self.model).is_remote and nearest.moves
        if self.best or self.verifier.samples:
            return False
        if not is_scored or not self.search.space.within_limits([nearest]):
            return False
        if verdict := (yield from self._confirm(nearest)):
            self.best, self.cleared = (nearest, verdict), 0
        return verdict is not None

    def _try(
        self, candidates: Sequence[Candidate], proving: bool, decode_above: float | None = None
    ) -> Calls[list[Score]]:
        # A candidate that no edit can follow matters only if it succeeds, and is checked then.
        last = self.search.max_edits
        early = [n for n, each in enumerate(candidates) if not proving and len(each.moves) != last]
        refused = self._refused(candidates, early)
        if not proving:  # The queries go to edits that may succeed, or that may lead to one.
            ends = (n for n, each in enumerate(candidates) if len(each.moves) == last)
            skipped = [n for n in ends if self._shows_nothing_new(candidates[n])]
            refused.update(skipped)
            refusals, self._skips = divmod(self._skips + len(skipped), SKIPS_A_REFUSAL)
            self.search.refusals += refusals
        allowed = [each for number, each in enumerate(candidates) if number not in refused]
        scores = iter((yield from self._score_and_verify(allowed, proving, decode_above)))
        return [REFUSED if n in refused else next(scores) for n in range(len(candidates))]

    def _shows_nothing_new(self, candidate: Candidate) -> bool:
        """Tell whether the candidate can at most be flagged, as another has been already."""
        return self.saw_a_flag and self.search.enumerator.is_covered(candidate)

    def _refused(self, candidates: Sequence[Candidate], numbers: Sequence[int]) -> set[int]:
        kept = self.search.space.within_limits([candidates[number] for number in numbers])
        self.search.refusals += len(numbers) - len(kept)
        return set(numbers) - {numbers[at] for at in kept}

    def _score_and_verify(
        self, candidates: Sequence[Candidate], proving: bool, decode_above: float | None
    ) -> Calls[list[Score]]:
        inputs = [each.input for each in candidates]
        scores = yield from self._score(inputs, proving, decode=decode_above is None)
        self.tried += len(scores)
        self.saw_a_change |= any(s.changed and not (s.flagged or s.apart) for s in scores)
        for score, candidate in zip(scores, candidates, strict=False):
            is_new = score.apart and not score.apart.keys() <= self.apart.keys()
            if is_new and self.search.space.within_limits([candidate]):
                self.apart |= score.apart or {}
        flagged = [candidates[n] for n, score in enumerate(scores) if score.flagged]
        self.saw_a_flag = self.saw_a_flag or any(
            self.search.space.within_limits([each]) for each in flagged
        )
        scored = zip(scores, candidates, strict=False)
        self.strongest = max([self.strongest, *scored], key=lambda pair: pair[0].objective)
        to_verify = [number for number, score in enumerate(scores) if score.broken]
        to_verify.sort(key=lambda n: (len(candidates[n].moves), -scores[n].objective))
        if decode_above is not None:
            to_verify = [n for n in to_verify[:1] if scores[n].objective > decode_above]
            scores = [Score(score.objective, n in to_verify) for n, score in enumerate(scores)]
        for number in to_verify:
            candidate = candidates[number]
            if self.best and len(self.best[0].moves) <= len(candidate.moves):
                break
            self._require_legal(candidate)
            if self._shows_nothing_new(candidate):
                scores[number] = Score(scores[number].objective, False)
            elif self._refused(candidates, [number]):
                scores[number] = REFUSED
            elif verdict := (yield from self._confirm(candidate)):
                self.best = (candidate, verdict)
            elif self.verifier.samples:  # Its score was chance, and must not lead the method on.
                scores[number] = Score(self.search.clean_objective, False)
            else:
                # Ratings know of no flag, but a whole reply that had none should have none again.
                is_explained = candidate.input in self._flagged and not scores[number].changed
                may_differ = is_explained or (self._bfloat16 and not proving)
                if not may_differ and self._was_plainly_broken(scores[number]):
                    self._explain([candidate.input, *inputs[:MOST_WORDS]])
                self._refuted.append(candidate)
                scores[number] = Score(scores[number].objective, False)
        if len(scores) < len(candidates):
            raise _BudgetSpentError
        return scores

    def _explain(self, inputs: list[Input]) -> None:
        """Find why the first of some inputs broke the row among them, but not when run alone."""
        if DEPENDS_ON_BATCH in self.search.notes:
            return
        # A network that samples shows it in every score, and its batches may differ by rounding.
        if trainable_of(self.model):
            require_one_answer(self.model, inputs[0])
        elif not depends_on_batch(self.model, self.screen.answer, inputs):
            raise SamplingError
        self.search.note(DEPENDS_ON_BATCH)

    def _confirm(self, candidate: Candidate) -> Calls[Verdict | None]:
        if candidate in self._refuted or candidate.input in self._flagged:
            return None
        pooled = yield from pooled_reply(self.model, candidate.input)
        verdict = self.verifier.confirm(candidate.input, pooled)
        if self.verifier.last_flagged is candidate.input:
            self.saw_a_flag = True
            if len(self._flagged) * self._length > CACHED_CHARACTERS:
                self._flagged.clear()
                self._refuted.clear()
            self._flagged.add(candidate.input)
        return verdict

    def _was_plainly_broken(self, score: Score) -> bool:
        """Tell whether a candidate's own answer had met the goal, and was no mere near-tie."""
        if scores_of(self.model) is None:
            return score.changed
        is_decided = self.model.task.has_labels and self.screen.decides
        return is_decided and score.objective > Runtime.of(self.model).tolerance

    def _require_legal(self, candidate: Candidate) -> None:
        space, limit = self.search.space, self.search.max_edits
        if len(candidate.moves) > limit or not space.contains(candidate):
            raise JobError(
                f"The method proposed edits outside its space: {candidate.edits}. It must make "
                "its candidates with `search.space`, within `search.max_edits`."
            )

    def _score(
        self, inputs: Sequence[Input], proving: bool, decode: bool = True
    ) -> Calls[list[Score]]:
        """Score as many of `inputs` as the budget allows. A repeat is not charged."""
        keys = self._keys(inputs) if inputs else []
        # A screen that can miss a success is no ground for a proof.
        may_miss = self._bfloat16 or not self.screen.is_complete
        known = self._clean_score if proving and may_miss else self._scores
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
        if len(self._scores) * self._length < CACHED_CHARACTERS:
            self._scores.update(new)
        return [new.get(key) or known[key] for key in keys]

    def _keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        if self.screen.goal_reads_the_text:
            return list(inputs)
        try:
            keys = Window.of(self.model).keys(inputs)
        except Exception as error:
            if not may_be_the_text(error):
                raise
            return list(inputs)  # Scoring them will find the one that crashes the tokeniser.
        return [
            s if is_followed(self.verifier, s) else k for s, k in zip(inputs, keys, strict=True)
        ]

    def _screen(self, inputs: list[Input], proving: bool, decode: bool) -> Calls[list[Score]]:
        def on_crash(strings: Input, crash: CrashError) -> Score:
            if strings == self.original:
                raise crash.__cause__ or crash from None
            return self._crashed

        screened = partial(self._screen_together, proving=proving, decode=decode)
        run = partial(scores_with_following, self.search, self.verifier, screened)
        return isolating_crashes(run, inputs, on_crash)

    @property
    def _crashed(self) -> Score:
        """The verifier decides whether a crash is a success. It gives the search no direction."""
        return Score(self.search.clean_objective, True)

    def _rate(self, inputs: Sequence[Input], proving: bool) -> Calls[tuple[Ratings, Array]]:
        """Return the ratings, and which inputs may be broken. A proof never uses bfloat16."""
        answer = self.screen.answer
        if self._bfloat16 and not proving:
            with suppress(Exception):  # The model itself then shows which input is at fault.
                # Never pooled, or a row's scores would depend on the rows beside it.
                ratings = self._bfloat16.rate(inputs, [answer] * len(inputs))
                is_near = abs(ratings.margins).min(axis=1) < self._bfloat16.tolerance
                return ratings, self.screen.suspects(ratings) | is_near
        if self.verifier.samples:
            inputs = [self.verifier.usual if each == self.original else each for each in inputs]
        ratings = yield from ask(Call(inputs, answer))
        return ratings, self.screen.suspects(ratings)

    def _screen_together(
        self, inputs: Sequence[Input], proving: bool, decode: bool
    ) -> Calls[list[Score]]:
        """Make one forced pass for every input, and then decode only those that need it."""
        screen, clean = self.screen, self.verifier.clean.reply
        objectives, broken = [0.0] * len(inputs), [True] * len(inputs)
        changed, flagged = [False] * len(inputs), [False] * len(inputs)
        log_probs: Sequence[float | None] = [None] * len(inputs)
        apart: list[dict[str, Apart] | None] = [None] * len(inputs)
        scores = scores_of(self.model) if screen.helps_a_proof or not proving else None
        is_trusted = scores and scores.decodes_greedily and (screen.is_complete or not proving)
        if scores:
            is_clean = list(inputs) == [self.original] and screen.answer is clean.answer
            if is_clean and clean.ratings:
                ratings, suspects = clean.ratings, screen.suspects(clean.ratings)
            else:
                ratings, suspects = yield from self._rate(inputs, proving)
            objectives = screen.objective(ratings, inputs).tolist()
            log_probs = ratings.log_probs.sum(axis=1).tolist()
            if is_trusted:
                broken = suspects.tolist()
        if not decode:
            objectives = [objective + screen.progress(clean) for objective in objectives]
        elif not (is_trusted and screen.decides):
            unsure = [n for n, each in enumerate(inputs) if broken[n] and each != self.original]
            replies = (yield from ask(Call([inputs[n] for n in unsure]))) if unsure else []
            decoded = dict(zip(unsure, replies, strict=True))
            for number, strings in enumerate(inputs):
                reply = decoded.get(number, clean)
                broken[number] = number in decoded and self.verifier.is_met(strings, reply)
                objectives[number] += screen.progress(reply)
                changed[number], flagged[number] = reply.output != clean.output, reply.flagged
                apart[number] = None if broken[number] else self.verifier.set_apart(strings, reply)
        found = map(Score, objectives, broken, changed, log_probs, flagged, apart)
        return [self._crashed if math.isnan(score.objective) else score for score in found]
