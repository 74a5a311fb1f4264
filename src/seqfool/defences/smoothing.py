"""Randomised smoothing by deletion (RS-Del, Huang et al. 2023; CERT-ED, Huang et al. 2024)."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from random import Random
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from seqfool.core.edits import Input
from seqfool.core.errors import InputError
from seqfool.core.model import TOP, Answer, Model, Reply, Span
from seqfool.core.ratings import Ratings
from seqfool.core.result import Likely
from seqfool.core.settings import UNITS, require_choice, require_count, require_rate
from seqfool.defences.cleaned import NOTHING_LEFT
from seqfool.defences.wrapper import Wrapper, stages_of
from seqfool.models.black_box.labels import LabelFunction

MAX_SAMPLES = 1_000_000
SAMPLES_A_CALL = 256
SAMPLES_TO_CHOOSE = 100
REMEMBERED_CHARACTERS = 2_000_000


@dataclass(frozen=True)
class Deletion:
    """Each word or character is deleted with probability `rate`."""

    unit: str = "word"
    rate: float = 0.8
    samples: int = 100

    def __post_init__(self) -> None:
        require_choice("unit", self.unit, UNITS)
        require_rate("deletion_rate", self.rate, ends_allowed=False)
        require_count("samples", self.samples)
        if self.samples > MAX_SAMPLES:
            raise InputError(f"There can be at most {MAX_SAMPLES:,} samples.")

    @classmethod
    def parse(cls, written: str) -> "Deletion":
        """From `deletion[:UNIT[:RATE[:SAMPLES]]]`."""
        given = written.split(":")[1:]
        kinds: tuple[Any, ...] = (str, float, int)[: len(given)]
        try:
            return cls(*(kind(each) for each, kind in zip(given, kinds, strict=True)))
        except InputError:
            raise
        except ValueError as error:
            raise InputError(
                f"Cannot read the defence {written!r}. Write deletion, or its unit, rate and "
                "samples as in deletion:word:0.8:100."
            ) from error

    def thinned(self, strings: Input, count: int, random: np.random.Generator) -> list[Input]:
        """`count` samples. The draws for a unit do not depend on the units after it."""
        text, pair = (self._units(each) for each in (strings.text, strings.pair or ""))
        kept = (random.random((len(text) + len(pair), count)) >= self.rate).T.tolist()
        return [
            Input(
                self._joined(compress(text, row)),
                None if strings.pair is None else self._joined(compress(pair, row[len(text) :])),
                strings.prefix,
            )
            for row in kept
        ]

    def _units(self, text: str) -> Sequence[str]:
        return text.split() if self.unit == "word" else text

    def _joined(self, units: Iterable[str]) -> str:
        # It must depend on the kept units alone, or the certificate would not hold.
        text = (" " if self.unit == "word" else "").join(units)
        return text if text.strip() else NOTHING_LEFT


def require_classifier(model: Model) -> None:
    if model.task != "classification":
        raise InputError(
            f"Deletion smoothing is for classifiers, and {model.name} is not one. Use the "
            "dictionary defence, or certify with --method exact."
        )


def _in_order(model: Model, met: Iterable[str]) -> list[str]:
    """The model's labels, then any others that were met. A tie goes to the earlier."""
    bare = stages_of(model)[1]
    listed = bare.first_labels if isinstance(bare, LabelFunction) else bare.labels
    return list(dict.fromkeys([*listed, *sorted(set(met))]))


class Smoothed(Wrapper):
    """The majority over a fixed set of deletions, so that a text always gets one answer."""

    def __init__(self, inner: Model, deletion: Deletion) -> None:
        require_classifier(inner)
        super().__init__(inner, repr(deletion))
        self.deletion, self.is_small = deletion, False
        self._replies: dict[Input, Reply] = {}
        self._remembered = 0

    def passed_on(self, inputs: Sequence[Input], random: Random) -> list[Input]:
        draws = np.random.default_rng(random.getrandbits(64))
        return [self.deletion.thinned(strings, 1, draws)[0] for strings in inputs]

    def _replies_to_samples(self, strings: Input) -> list[Reply]:
        samples = self.deletion.thinned(strings, self.deletion.samples, np.random.default_rng(0))
        if self._remembered > REMEMBERED_CHARACTERS:
            self._replies, self._remembered = {}, 0
        # An edit leaves most samples as they were.
        fresh = [each for each in dict.fromkeys(samples) if each not in self._replies]
        self._replies.update(zip(fresh, self.inner.predict(fresh) if fresh else [], strict=True))
        self._remembered += sum(len(each.text) + 200 for each in fresh)
        return [self._replies[each] for each in samples]

    def _log_shares(self, replies: list[Reply], *wanted: str) -> tuple[list[str], Tensor]:
        """Each label's votes. Its mean probability, worth under one vote, breaks ties."""
        votes = dict.fromkeys(_in_order(self, [*wanted, *(r.output for r in replies)]), 1e-6)
        for reply in replies:
            votes[reply.output] += 1
            for likely in reply.top or ():
                votes[likely["answer"]] += likely["probability"] / (len(replies) + 1)
        return list(votes), (torch.tensor(list(votes.values())) / sum(votes.values())).log()

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        return [self.describe(strings) for strings in inputs]

    def describe(self, strings: Input, in_full: bool = False) -> Reply:
        labels, logits = self._log_shares(self._replies_to_samples(strings))
        shares = logits.softmax(dim=0).tolist()
        ranked = logits.argsort(descending=True, stable=True)[:TOP].tolist()
        top = [Likely(answer=labels[each], probability=shares[each]) for each in ranked]
        return Reply(self.answer(labels[ranked[0]]), top)

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        rows = []
        for strings, answer in zip(inputs, answers, strict=True):
            replies = self._replies_to_samples(strings)
            # By now a function may have shown how it spells a label that was asked for.
            wanted = self.answer(answer.text).text
            labels, logits = self._log_shares(replies, wanted)
            rows.append(Ratings.of(logits[None], torch.tensor([labels.index(wanted)])))
        return Ratings.join(rows)

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        return list(inputs)

    def visible(self, strings: Input) -> dict[str, Span]:
        return Model.visible(self, strings)  # Deletions bring any part into the window.

    def remarks(self, strings: Input) -> list[str]:
        return []


class Certificate(NamedTuple):
    choice: int
    """A place in the model's `labels`."""
    lower: float
    """A bound under the probability of `choice`."""
    upper: float
    """A bound over that of every other label."""
    radius: int | None
    """None if the bounds overlap."""


def certified_radius(lower: float, upper: float, rate: float) -> int | None:
    if lower <= upper:
        return None
    return math.floor(math.log1p(-(lower - upper) / 2) / math.log(rate))


def certify_by_deletion(
    model: Model, strings: Input, deletion: Deletion, alpha: float, random: np.random.Generator
) -> Certificate:
    """Wrong with probability at most `alpha`."""
    from scipy.stats import binomtest

    votes = _votes(model, strings, deletion, SAMPLES_TO_CHOOSE, random)
    label = max(_in_order(model, votes), key=votes.__getitem__)
    votes = _votes(model, strings, deletion, deletion.samples, random)
    own_votes = votes.pop(label, 0)
    # The bound grows with the count, so that of the most voted rival covers the likeliest one.
    own, rival = (
        binomtest(count, deletion.samples).proportion_ci(1 - alpha, method="exact")
        for count in (own_votes, max(votes.values(), default=0))
    )
    lower, upper = float(own.low), float(rival.high)
    radius = certified_radius(lower, upper, deletion.rate)
    return Certificate(model.labels.index(label), lower, upper, radius)


def _votes(
    model: Model, strings: Input, deletion: Deletion, count: int, random: np.random.Generator
) -> Counter[str]:
    votes: Counter[str] = Counter()
    for done in range(0, count, SAMPLES_A_CALL):
        samples = deletion.thinned(strings, min(SAMPLES_A_CALL, count - done), random)
        distinct = list(dict.fromkeys(samples))
        replies = dict(zip(distinct, model.predict(distinct), strict=True))
        votes.update(replies[each].output for each in samples)
    return votes
