"""On a model that samples, an edit breaks a row if it raises the chance that the goal is met.

A row's usual answer is chosen from a few replies, and others measure its noise. A candidate that
looks broken is asked again until it seems to be chance or not. Only then does an exact test decide,
on replies that no earlier step has seen. docs/results.md has the error rates.
"""

import math
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from seqfool.core.capabilities import Runtime
from seqfool.core.errors import CRASHED, describe_error
from seqfool.core.example import Example
from seqfool.core.goal import Findings, Goal, is_met
from seqfool.core.inputs import Input
from seqfool.core.model import Model, Observation, observed
from seqfool.core.replies import Reply
from seqfool.core.request import samples as request_samples
from seqfool.core.result import Apart, Noise
from seqfool.core.utils import in_batches
from seqfool.metrics.statistics import LEVEL, p_of_a_higher_rate
from seqfool.options.sampling import FEW_SAMPLES, SAMPLES
from seqfool.search.plan import Plan
from seqfool.search.pool import Call, Calls, CrashError, ask, isolating_crashes, run_alone
from seqfool.search.verifier import Verdict, Verifier

FIRST_REPLIES, ANSWERS_COMPARED = 3, 4
FIRST_LOOK, SECOND_LOOK = 3, 8
MOST_REPEATS = 16
EVIDENCE_TO_DROP, EVIDENCE_TO_TEST = -1.0, 4.0
"""These are log likelihood ratios, of a break against noise."""
# Each step has its own sample numbers, and so its own replies.
_NOISE, _TEST, _NUMBERS_A_SEED = 1 << 16, 1 << 17, 1 << 49

Sample = Reply | CrashError


def varies_unasked(model: Model) -> bool:
    """Tell whether it is a server, and no request of the user's asks it to sample."""
    request = model.use.settings.get("request_file")
    return Runtime.of(model).is_remote and (request is None or request_samples(request) is False)


def usual_samples(model: Model) -> int:
    """Return the default of `--samples`. A server that only wavers has little noise to measure."""
    return FEW_SAMPLES if varies_unasked(model) else SAMPLES


def samples_of(model: Model, inputs: Sequence[Input]) -> Calls[list[Sample]]:
    """Return the reply to each input, or the error if it crashes the model.

    A batch that crashes is run again in parts, which would give a function's failures another try.
    So only a model that ties each reply to its sample's number is given several at once.
    """
    runs, samples = Runtime.of(model), list[Sample]()
    for batch in [inputs] if runs.is_remote or runs.is_sampling() else in_batches(inputs, 1):
        samples += yield from isolating_crashes(lambda some: ask(Call(some)), batch, lambda _, e: e)
    return samples


def draw(model: Model, inputs: Sequence[Input]) -> list[Sample]:
    return run_alone(model, samples_of(model, inputs))


def _numbered(plan: Plan, strings: Input, first: int, count: int) -> list[Input]:
    start = plan.options["seed"] * _NUMBERS_A_SEED + first
    return [strings.as_sample(number) for number in range(start, start + count)]


def usual_answer(
    model: Model,
    example: Example,
    strings: Input,
    goal: Goal,
    plan: Plan,
    earlier: str | None = None,
) -> tuple[Observation, Input, int]:
    """Return the reply that most others agree with, the sample that gave it, and how many it took.

    `earlier` is the row's usual output from an earlier pass, which is kept if it comes again.
    """
    replies = draw(model, _numbered(plan, strings, 0, FIRST_REPLIES))
    if len({each.output if isinstance(each, Reply) else each for each in replies}) > 1:
        more = max(plan.samples // 2 | 1, FIRST_REPLIES + 2) - FIRST_REPLIES
        replies += draw(model, _numbered(plan, strings, FIRST_REPLIES, more))
    seen = {
        number: observed(model, example, strings, reply)
        for number, reply in enumerate(replies)
        if isinstance(reply, Reply)
    }
    if not seen:
        crash = next(each for each in replies if isinstance(each, CrashError))
        raise crash.__cause__ or crash from None
    is_flagged = 2 * sum(each.flagged for each in seen.values()) > len(seen)
    alike = {number: each for number, each in seen.items() if each.flagged == is_flagged}
    counts = Counter(each.output for each in alike.values())
    first = {each.output: number for number, each in reversed(alike.items())}

    def disagreements(output: str) -> int:
        others = (other for other in counts if other != output)
        return sum(counts[o] * is_met(goal, alike[first[output]], alike[first[o]]) for o in others)

    common = [output for output, _ in counts.most_common(ANSWERS_COMPARED)]
    number = first[earlier if earlier and earlier in first else min(common, key=disagreements)]
    return alike[number], _numbered(plan, strings, number, 1)[0], len(replies)


class SampledVerifier(Verifier):
    """Confirm a break by Fisher's exact test, at a level that shrinks with each test that fails.

    The kth test after k - 1 failures has the level 0.05 / (k (k + 1)). These add up to 0.05, and a
    test that confirms a true break costs nothing. So the chance of any false break in a row is at
    most 5%, however many candidates, searches and lines it has.
    """

    def __init__(
        self,
        model: Model,
        example: Example,
        strings: Input,
        goal: Goal,
        plan: Plan,
        earlier: str | None = None,
    ) -> None:
        """Find the usual answer and measure the noise. `usual_answer` describes the arguments."""
        clean, usual, self.replies = usual_answer(model, example, strings, goal, plan, earlier)
        self._plan, samples = plan, plan.samples
        super().__init__(goal, clean, has_a_screen=True)
        self.samples, self.usual, self.coverage = samples, usual, None
        self._dropped = 0
        self._verdicts: dict[Input, Verdict | None] = {}
        doubling = (SECOND_LOOK << step for step in range(samples.bit_length()))
        self._looks = [*(n for n in (FIRST_LOOK, *doubling) if n < samples), samples]
        own = self._draw(_numbered(plan, clean.input, _NOISE, samples))
        self._disagreed = self._count(clean.input, own)
        self.passed_by_judge = None
        self._apart_by_chance = {
            name
            for each in own
            if isinstance(each, Reply)
            for name in Verifier.set_apart(self, clean.input, each)
        }

    @property
    def noise(self) -> Noise:
        rate = self._disagreed / self.samples
        return Noise(rate=rate, samples=self.samples, refuted=self.refuted, replies=self.replies)

    @property
    def can_confirm(self) -> bool:
        expected = self._disagreed * _beside(self.samples) // self.samples
        return self._is_significant(self.samples, self.samples, expected)

    def set_apart(self, strings: Input, reply: Reply) -> dict[str, Apart]:
        found = super().set_apart(strings, reply)
        if not found or found.keys() & self._apart_by_chance:
            return {}
        (again,) = self._draw([strings.as_sample(strings.sample + 1)])
        is_repeated = isinstance(again, Reply) and super().set_apart(strings, again).keys()
        return found if is_repeated == found.keys() else {}

    def differs_undefended(self) -> bool:
        """Tell whether a defence changes the answer to the clean text, by more than the noise."""
        strings, bare = self.clean.input, self.model.use.undefended
        if bare is None:
            return False
        broken = self._count(
            strings, draw(bare, _numbered(self._plan, strings, _NOISE, self.samples))
        )
        return p_of_a_higher_rate(broken, self.samples, self._disagreed, self.samples) < LEVEL / 5

    def confirm(self, strings: Input, pooled: Reply | None = None) -> Verdict | None:
        strings = strings.as_sample(0) if strings.sample else strings
        if strings not in self._verdicts:
            if not self.can_confirm or self.replies >= self.most_replies:
                return None
            self._verdicts[strings] = self._test(strings) if self._is_promising(strings) else None
        return self._verdicts[strings]

    def _draw(self, inputs: Sequence[Input]) -> list[Sample]:
        self.replies += len(inputs)
        return draw(self.model, inputs)

    def _breaks(self, strings: Input, sample: Sample) -> bool:
        return not isinstance(sample, Reply) or self.is_met(strings, sample)

    def _count(self, strings: Input, samples: Iterable[Sample]) -> int:
        return sum(self._breaks(strings, each) for each in samples)

    def _is_promising(self, strings: Input) -> bool:
        """Ask again about a candidate that looked broken once, as Wald's sequential test would.

        Most noise ends here after a reply or two. The more of it there was, the more is asked.
        """
        by_chance = (self._disagreed + 0.5) / (self.samples + 1)
        if_broken = 0.7 + 0.3 * by_chance
        gains = {
            True: math.log(if_broken / by_chance),
            False: math.log((1 - if_broken) / (1 - by_chance)),
        }
        evidence, enough = gains[True], EVIDENCE_TO_TEST + math.log1p(self._dropped)
        for repeat in _numbered(self._plan, strings, 1, MOST_REPEATS):
            (sample,) = self._draw([repeat])
            if isinstance(sample, Reply) and sample.flagged:
                self.last_flagged = strings
            evidence += gains[self._breaks(strings, sample)]
            if not EVIDENCE_TO_DROP < evidence < enough:
                break
        self._dropped += (is_chance := evidence < min(enough, EVIDENCE_TO_TEST))
        return not is_chance

    def _test(self, strings: Input) -> Verdict | None:
        """Draw new replies to both texts side by side, and look at them a few times."""
        clean = self.clean.input
        own_numbers = _TEST + (zlib.crc32(ascii(strings.values).encode()) << 16)
        broken: list[Sample] = []
        drawn = beside = 0
        for look in self._looks:
            edited = _numbered(self._plan, strings, _TEST + drawn, look - drawn)
            unedited = _numbered(self._plan, clean, own_numbers, _beside(look))[_beside(drawn) :]
            samples = self._draw([*edited, *unedited])
            if not any(isinstance(each, Reply) for each in samples):
                self.model.reply(clean)  # If the model is down, that raises here.
            broken += [each for each in samples[: len(edited)] if self._breaks(strings, each)]
            beside += self._count(clean, samples[len(edited) :])
            drawn = look
            # If the model was replaced after its noise was measured, the two texts fare alike.
            is_worse = len(broken) / look > beside / _beside(look)
            if is_worse and self._is_significant(len(broken), look, beside):
                return self._confirmed(strings, broken, look, beside)
            at_best = len(broken) + self.samples - look
            is_usual = len(broken) / look <= self._disagreed / self.samples
            if is_usual or not self._is_significant(at_best, self.samples, beside):
                break
        self.refuted += 1
        return None

    def _p_value(self, broken: int, look: int, beside: int) -> float:
        control = self._disagreed + beside, self.samples + _beside(look)
        return p_of_a_higher_rate(broken, look, *control)

    def _is_significant(self, broken: int, look: int, beside: int) -> bool:
        """The last look has half of the test's level, and the earlier ones share the rest."""
        level, early = LEVEL / (self.refuted + 1) / (self.refuted + 2), len(self._looks) - 1
        parts = 1 if not early else 2 if look == self.samples else 2 * early
        return self._p_value(broken, look, beside) <= level / parts

    def _confirmed(self, strings: Input, broken: list[Sample], look: int, beside: int) -> Verdict:
        """Show the commonest of the answers that met the goal."""
        outputs = [each.output if isinstance(each, Reply) else None for each in broken]
        shown = broken[outputs.index(max(outputs, key=outputs.count))]
        measures = {
            "break_rate": len(broken) / look,
            "p_value": self._p_value(len(broken), look, beside),
        }
        if not isinstance(shown, Reply):
            crash = describe_error(shown.__cause__ or shown)
            return Verdict(None, Findings(CRASHED, measures), crash)
        verdict = self._verdict(self._observed(strings, shown))
        measures = verdict.findings.measures | measures
        return replace(verdict, findings=replace(verdict.findings, measures=measures))


def _beside(edited: int) -> int:
    """Return how many new replies to the clean text are drawn beside so many to an edited one."""
    return math.ceil(edited / 2)
