"""Smooth a classifier by random deletion, as RS-Del and CERT-ED do (Huang et al. 2023, 2024)."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, compress
from random import Random
from typing import Annotated, Any, NamedTuple

import numpy as np
from annotated_types import Le

from seqfool.core.capabilities import Outputs, Scores, Window
from seqfool.core.errors import InputError
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.replies import TOP, Answer, Ratings, Reply, Span
from seqfool.core.result import Likely
from seqfool.defences.cleaned import NOTHING_LEFT
from seqfool.defences.wrapper import AnswerCache, Defence, Defended, stages_of
from seqfool.models.backends.function.labels import LabelFunction
from seqfool.options.declaring import Count, OpenFraction, require_choice, validate
from seqfool.options.editing import UNITS
from seqfool.search.pool import replies_to, run_alone
from seqfool.tasks.classification import ABSTAINED, Classification

_MAX_SAMPLES = 1_000_000
_SAMPLES_A_CALL = 256
_SAMPLES_TO_CHOOSE = 100
_CHANCE_OF_A_WRONG_VOTE = 1e-6
"""The defence differs this seldom from the exact majority, since a search tries many texts."""
_SAMPLES_FOR_A_CLOSE_VOTE = 1600


@dataclass(frozen=True)
class Deletion(Defence):
    """Each word or character is deleted with probability `rate`."""

    unit: str = "word"
    rate: float = 0.8
    samples: int = 100
    name = "deletion"

    def __post_init__(self) -> None:
        require_choice("unit", self.unit, UNITS)
        validate("--deletion-rate", self.rate, OpenFraction)
        validate("--samples", self.samples, Annotated[Count, Le(_MAX_SAMPLES)])

    def wrap(self, model: Model) -> Defended:
        return Smoothed(model, self)

    def describe(self) -> str:
        return f"deletion:{self.unit}:{self.rate:g}"

    @classmethod
    def parse(cls, _language: object, settings: str | None = None) -> "Deletion":
        """Parse `UNIT[:RATE[:SAMPLES]]`."""
        given = [] if settings is None else settings.split(":")
        kinds: tuple[Any, ...] = (str, float, int)[: len(given)]
        try:
            return cls(*(kind(each) for each, kind in zip(given, kinds, strict=True)))
        except InputError:
            raise
        except ValueError as error:
            raise InputError(
                f"Cannot read the defence 'deletion:{settings}'. Write deletion, or its unit, rate "
                "and samples as in deletion:word:0.8:100."
            ) from error

    def sampled(self, strings: Input, samples: int, random: np.random.Generator) -> list[Input]:
        """Return copies with units deleted. A unit's draws do not depend on the units after it."""
        fields = [text.split() if self.unit == "word" else text for text in strings.values]
        starts = [0, *accumulate(map(len, fields))]
        kept = (random.random((starts[-1], samples)) >= self.rate).T.tolist()
        copies = [
            strings.with_values(
                self._joined(compress(units, row[start:]))
                for units, start in zip(fields, starts, strict=False)
            )
            for row in kept
        ]
        for name in filter(strings.is_fixed, strings.fields):
            copies = [each.with_field(name, strings.field(name)) for each in copies]
        return copies

    def _joined(self, units: Iterable[str]) -> str:
        # It must depend on the kept units alone, or the certificate would not hold.
        text = (" " if self.unit == "word" else "").join(units)
        return text if text.strip() else NOTHING_LEFT


def require_classifier(model: Model) -> None:
    if not isinstance(model.task, Classification):  # No other task counts an abstention as wrong.
        raise InputError(
            f"Deletion smoothing is for classifiers, and {model.name} is not one. Use "
            "--defence guard, or certify with --method exact."
        )


def _in_order(model: Model, met: Iterable[str]) -> list[str]:
    """Return the model's labels, then any others that were met. A tie goes to the earlier."""
    bare = stages_of(model)[1]
    listed = bare.first_labels if isinstance(bare, LabelFunction) else Outputs.of(bare).labels
    return list(dict.fromkeys([*listed, *sorted(set(met))]))


def _votes_needed(second: int, looks: int) -> int:
    """Return the fewest that beat `second` in a two-sided binomial test (Cohen et al. 2019)."""
    from scipy.special import bdtr

    level = _CHANCE_OF_A_WRONG_VOTE / looks / 2
    return bisect_left(
        range(2 * second + 100), True, key=lambda own: bdtr(second, own + second, 0.5) <= level
    )


class Smoothed(Defended):
    """Answer with the exact majority over all deletions, or abstain where a sample cannot tell it.

    The samples are fixed, so that a text always gets one answer.
    """

    def __init__(self, inner: Model, deletion: Deletion) -> None:
        require_classifier(inner)
        label = (
            f"Deletion(unit={deletion.unit!r}, rate={deletion.rate}, samples={deletion.samples})"
        )
        super().__init__(inner, deletion, label)
        self.deletion, self.is_small, self.cache = deletion, False, AnswerCache(inner)
        self.variant = f"abstaining at {_CHANCE_OF_A_WRONG_VOTE}, {_SAMPLES_FOR_A_CLOSE_VOTE}"
        self._totals = [deletion.samples]
        while self._totals[-1] < _SAMPLES_FOR_A_CLOSE_VOTE:
            self._totals.append(min(2 * self._totals[-1], _SAMPLES_FOR_A_CLOSE_VOTE))

    @property
    def scores(self) -> Scores:
        return self  # The votes are scores, whether or not the inner model gives any.

    @contextmanager
    def cached(self) -> Iterator[None]:
        with self.cache.kept(), super().cached():  # An edit leaves most samples as they are.
            yield

    def answer(self, text: str) -> Answer:
        return Answer(ABSTAINED, (0,)) if text == ABSTAINED else Outputs.of(self.inner).answer(text)

    def passed_on(self, inputs: Sequence[Input], random: Random) -> list[Input]:
        draws = np.random.default_rng(random.getrandbits(64))
        return [self.deletion.sampled(strings, 1, draws)[0] for strings in inputs]

    def _vote(self, strings: Input) -> tuple[list[Reply], float]:
        """Return the samples' replies, and the votes that a label needs. A close vote gets more."""
        replies: list[Reply] = []
        looks = len(self._totals)
        with self.cache.kept():
            for look, total in enumerate(self._totals):
                random = np.random.default_rng(look)
                replies += self.cache.replies(
                    self.deletion.sampled(strings, total - len(replies), random)
                )
                first, second, *_ = *sorted(Counter(r.output for r in replies).values())[::-1], 0
                if first >= _votes_needed(second, looks):
                    break
        # As a share of the last look's votes, so that the margins of all texts are comparable.
        scale = self._totals[-1] / total
        return replies, _votes_needed(int(second * scale), looks) / scale

    def _votes(self, replies: list[Reply], *wanted: str) -> dict[str, float]:
        """Count each label's votes. Its mean probability, worth under one vote, breaks ties."""
        listed = (likely["answer"] for reply in replies for likely in reply.top or ())
        met = [*wanted, *(reply.output for reply in replies), *listed]
        votes = dict.fromkeys(_in_order(self, met), 1e-6)
        for reply in replies:
            votes[reply.output] += 1
            for likely in reply.top or ():
                votes[likely["answer"]] += likely["probability"] / (len(replies) + 1)
        return votes

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        with self.cache.kept():
            return [self.reply(strings) for strings in inputs]

    def reply(self, strings: Input, in_full: bool = False) -> Reply:
        replies, needed = self._vote(strings)
        votes = self._votes(replies)
        ranked, total = sorted(votes, key=lambda label: -votes[label])[:TOP], sum(votes.values())
        top = [Likely(answer=label, probability=votes[label] / total) for label in ranked]
        return Reply(self.answer(ranked[0] if votes[ranked[0]] > needed else ABSTAINED), top)

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        rows = []
        for strings, answer in zip(inputs, answers, strict=True):
            replies, needed = self._vote(strings)
            # By now a function may have shown how it spells a label that was asked for.
            wanted = self.answer(answer.text).text
            votes = self._votes(replies, wanted) | {ABSTAINED: needed}
            with np.errstate(divide="ignore"):
                logits = np.log(np.array([list(votes.values())], np.float32))
            rows.append(Ratings.of(logits, list(votes).index(wanted)))
        return Ratings.join(rows)

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        return list(inputs)

    def visible(self, strings: Input) -> dict[str, Span]:
        return Window.visible(self, strings)  # Deletions bring any part into the window.

    def warnings(self, strings: Input) -> list[str]:
        return []


class Radius(NamedTuple):
    """`lower` bounds the probability of `label`, and `upper` that of every other label."""

    label: str
    lower: float
    upper: float
    radius: int | None
    """There is no radius if the bounds overlap."""


class SampleCrashError(Exception):
    """The model failed on one copy of a text with units deleted."""

    def __init__(self, sample: Input) -> None:
        self.sample = sample


def certified_radius(lower: float, upper: float, rate: float) -> int | None:
    if lower <= upper:
        return None
    return math.floor(math.log1p(-(lower - upper) / 2) / math.log(rate))


def certify_by_deletion(
    model: Model, strings: Input, deletion: Deletion, alpha: float, random: np.random.Generator
) -> Radius:
    """Return a radius that is wrong with probability at most `alpha`."""
    from scipy.stats import binomtest

    votes = _count_votes(model, strings, deletion, _SAMPLES_TO_CHOOSE, random)
    label = max(_in_order(model, votes), key=votes.__getitem__)
    votes = _count_votes(model, strings, deletion, deletion.samples, random)
    own_votes = votes.pop(label, 0)
    # The bound grows with the count, so that of the runner-up covers the likeliest one.
    own, other = (
        binomtest(total, deletion.samples).proportion_ci(1 - alpha, method="exact")
        for total in (own_votes, max(votes.values(), default=0))
    )
    lower, upper = float(own.low), float(other.high)
    return Radius(label, lower, upper, certified_radius(lower, upper, deletion.rate))


def _count_votes(
    model: Model, strings: Input, deletion: Deletion, total: int, random: np.random.Generator
) -> Counter[str]:
    votes: Counter[str] = Counter()
    for done in range(0, total, _SAMPLES_A_CALL):
        samples = deletion.sampled(strings, min(_SAMPLES_A_CALL, total - done), random)
        distinct = list(dict.fromkeys(samples))
        outputs = {}
        for sample, reply in zip(distinct, run_alone(model, replies_to(distinct)), strict=True):
            if reply is None:
                raise SampleCrashError(sample)
            outputs[sample] = reply.output
        votes.update(outputs[each] for each in samples)
    return votes
