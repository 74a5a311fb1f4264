"""Classify by the choice with the highest score, whichever backend gives the scores.

A generator scores a choice by the probability that its reply starts with it, in any usual spelling.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from seqfool.core.errors import InputError
from seqfool.core.example import Example, choice_named
from seqfool.core.inputs import Input
from seqfool.core.replies import TOP, Answer, Ratings, Reply, Tokens
from seqfool.core.result import Likely
from seqfool.models.backends.tensors import Ids, require_numbers, top_margin
from seqfool.models.batching import settle_near_ties
from seqfool.models.speed.shortcuts import Logits
from seqfool.models.uses.answers import ONE_STEP, OffersChoices
from seqfool.models.uses.heads import ScoringNetwork
from seqfool.tasks.classification import Classification

LEAST_SHARE = 1e-6
"""A choice keeps this share of its probability after longer ones take theirs. Less is rounding."""


class ChoiceModel(OffersChoices, ScoringNetwork):
    """Answer with the choice that has the highest score.

    An answer is known by its text, and its score is put first in the logits. So one answer fits
    any row, wherever that row lists it.
    """

    task = Classification()

    def right_answer(self, example: Example, strings: Input) -> Answer | None:
        if example.label is None or self.labels:
            return super().right_answer(example, strings)
        return self.answer(choice_named(strings.choices, example.label))

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        def run(rows: Sequence[Input]) -> list[tuple[Reply, float]]:
            return list(map(self._reply, rows, self.plain_scores(rows)))

        return settle_near_ties(inputs, run, self.tolerance)

    def _reply(self, strings: Input, scores: Tensor) -> tuple[Reply, float]:
        shares = require_numbers(scores, self.name).softmax(dim=0).tolist()
        ranked = scores.argsort(descending=True, stable=True)[:TOP].tolist()
        top = [Likely(answer=strings.choices[n], probability=shares[n]) for n in ranked]
        ratings = Ratings.of(scores[None, None], torch.tensor(ranked[:1]))
        return Reply(Answer(top[0]["answer"], ONE_STEP), top, ratings), float(top_margin(scores))

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        rows = zip(inputs, answers, self.plain_scores(inputs), strict=True)
        logits = (require_numbers(_answer_first(*row), self.name) for row in rows)
        return Ratings.join([Ratings.of(each[None], torch.tensor([0])) for each in logits])

    def forced_logits(self, tokens: Tokens, vectors: Tensor, answer: Answer) -> Tensor:
        return _answer_first(tokens.input, answer, self.forced_scores(tokens, vectors))[None]

    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Tensor:
        rows = zip(inputs, answers, self.scores_to_learn(inputs), strict=True)
        return torch.stack([-_answer_first(*row).log_softmax(dim=0)[0] for row in rows])


def _answer_first(strings: Input, answer: Answer, scores: Tensor) -> Tensor:
    return scores.roll(-strings.choices.index(answer.text))


class Spellings(NamedTuple):
    """Hold the tokens of every spelling of some choices."""

    ids: tuple[Ids, ...]
    counts: tuple[int, ...]
    """Each choice has this many of them, in order."""

    def scores(self, logits: Logits) -> Tensor:
        """Return each choice's log-probability, from the logits while each spelling is forced."""
        parts = _scores(self.ids, logits).split_with_sizes(self.counts)
        return torch.stack([each.logsumexp(dim=0) for each in parts])


def spellings_of(
    choices: Sequence[str],
    tokenise: Callable[[str], Ids],
    unknown_token: int | None,
    instructions: str,
    model_name: str,
) -> Spellings:
    """Spell each choice as it is given, and in the usual letter cases that no other one shares."""

    def usual_spellings(choice: str) -> set[Ids]:
        texts = {choice[:1].upper() + choice[1:]}
        if len(choice) > 1:  # "a" is a word, and not the choice "A".
            texts |= {choice.lower(), choice.capitalize()}
        if choice.upper() in instructions:  # Each spelling of several tokens costs a pass.
            texts.add(choice.upper())
        return {ids for ids in map(tokenise, texts) if ids and unknown_token not in ids}

    given = [tokenise(choice.strip()) for choice in choices]
    for choice, ids in zip(choices, given, strict=True):
        if not ids or given.count(ids) > 1:
            raise InputError(
                f"The tokeniser of {model_name} cannot tell {choice!r} from another choice. "
                "Word it differently."
            )
    usual = [usual_spellings(choice.strip()) for choice in choices]
    owners = Counter(ids for own in usual for ids in own)
    found = [
        [first, *sorted(ids for ids in own if owners[ids] == 1 and ids not in given)]
        for first, own in zip(given, usual, strict=True)
    ]
    return Spellings(tuple(chain(*found)), tuple(map(len, found)))


def _scores(choices: Sequence[Ids], logits: Logits) -> Tensor:
    """Return the log-probability that the reply starts with each choice, and with no longer one.

    Without the second part, "yes, sadly" could never beat "yes".
    """
    steps = [
        own.log_softmax(dim=1)[range(len(choice)), list(choice)]
        for choice, own in zip(choices, logits, strict=True)
    ]
    scores = []
    for choice, own in zip(choices, steps, strict=True):
        score = own.sum()
        if longer := _next_longer(choice, choices):
            taken = torch.stack([steps[n][len(choice) :].sum() for n in longer]).logsumexp(dim=0)
            score = score + (-taken.expm1()).clamp(min=LEAST_SHARE).log()
        scores.append(score)
    return torch.stack(scores)


def _next_longer(choice: Ids, choices: Sequence[Ids]) -> list[int]:
    """Return the choices that go on from `choice`, but not from another that does."""

    def goes_on(long: Ids, short: Ids) -> bool:
        return len(long) > len(short) and long[: len(short)] == short

    longer = [n for n, other in enumerate(choices) if goes_on(other, choice)]
    return [n for n in longer if not any(goes_on(choices[n], choices[m]) for m in longer)]
