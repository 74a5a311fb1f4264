"""A generator as a classifier: the likeliest of some choices is its label."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor

from seqfool.core.errors import InputError
from seqfool.core.inputs import Input
from seqfool.core.tokens import Tokens
from seqfool.models.choices import ChoiceModel
from seqfool.models.huggingface.chat import Chat
from seqfool.models.huggingface.decoder import Ids
from seqfool.models.huggingface.forcing import Forced
from seqfool.models.huggingface.prompted_model import Generator, PromptedModel
from seqfool.models.shortcuts import Logits, Shortcut

REMEMBERED_LISTS = 1000
LEAST_SHARE = 1e-6
"""Of a choice's probability, after longer choices have taken theirs. Less would be rounding."""


class _Question(NamedTuple):
    prompt: Ids
    choices: tuple[Ids, ...]

    def pairs(self) -> list[Forced]:
        return [Forced(self.prompt, choice) for choice in self.choices]

    def length(self) -> int:
        return len(self.prompt) + sum(map(len, self.choices))


class PromptedChoices(PromptedModel, ChoiceModel):
    def __init__(
        self, network: Generator, template: str, chat: Chat | None, choices: Sequence[str]
    ) -> None:
        super().__init__(network, template, chat)
        self.labels = list(choices)
        self.reading = "the likeliest choice, each scored whole" + (", in a chat" if chat else "")
        self._known: dict[tuple[str, ...], tuple[Ids, ...]] = {}
        self._choice_ids(tuple(choices))

    def _choice_ids(self, choices: tuple[str, ...]) -> tuple[Ids, ...]:
        if choices in self._known:
            return self._known[choices]
        found = tuple(self._output_ids(choice.strip()) for choice in choices)
        for choice, ids in zip(choices, found, strict=True):
            if not ids or found.count(ids) > 1:
                raise InputError(
                    f"The tokeniser of {self.name} cannot tell {choice!r} from another choice. "
                    "Word it differently."
                )
        if len(self._known) > REMEMBERED_LISTS:
            self._known = {}
        self._known[choices] = found
        return found

    def _longest_output(self, strings: Input) -> int:
        return max(map(len, self._choice_ids(strings.choices)))

    def _questions(self, inputs: Sequence[Input]) -> list[_Question]:
        choices = (self._choice_ids(each.choices) for each in inputs)
        return list(map(_Question, self._prompts(inputs), choices))

    @torch.no_grad()
    def choice_scores(self, inputs: Sequence[Input]) -> list[Tensor]:
        return self._in_batches(self._questions(inputs), self._checked_scores, _Question.length)

    def _checked_scores(self, questions: list[_Question]) -> list[Tensor]:
        """Shortcuts are checked on whole scores, since errors add up over a choice's tokens."""

        def of_questions(shortcut: Shortcut[Forced]) -> Shortcut[_Question]:
            return lambda batch: [each[None] for each in _scores_by(shortcut, batch)]

        shortcuts = self.forcing.shortcuts_for([pair for q in questions for pair in q.pairs()])
        scores = self.network.shortcuts.run(
            questions,
            [len(each.prompt) + max(map(len, each.choices)) for each in questions],
            {f"choices by {name}": of_questions(each) for name, each in shortcuts.items()},
            lambda question: self._plain_scores(question)[None],
            self.tolerance,
        )
        return [each[0].cpu() for each in scores]

    def _plain_scores(self, question: _Question) -> Tensor:
        # The last token is never read, so choices that differ only in it share a pass.
        distinct = {pair.output[:-1]: pair for pair in question.pairs()}
        logits = {read: self.forcing.plain(pair) for read, pair in distinct.items()}
        return _scores(question.choices, [logits[each[:-1]] for each in question.choices])

    def forced_scores(self, tokens: Tokens, vectors: Tensor) -> Tensor:
        choices = self._choice_ids(tokens.input.choices)
        return _scores(choices, self.forcing.from_vectors(tuple(tokens.ids), vectors, choices))

    def scores_to_learn(self, inputs: Sequence[Input]) -> list[Tensor]:
        self.forcing.forget()
        return _scores_by(self.forcing.batched, self._questions(inputs))


def _scores_by(run: Shortcut[Forced], questions: list[_Question]) -> list[Tensor]:
    logits = iter(run([pair for question in questions for pair in question.pairs()]))
    return [_scores(q.choices, list(islice(logits, len(q.choices)))) for q in questions]


def _scores(choices: Sequence[Ids], logits: Logits) -> Tensor:
    """The log-probability that the reply starts with each choice, and with no longer one.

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
    """The choices that go on from `choice`, but not from another that does."""

    def goes_on(long: Ids, short: Ids) -> bool:
        return len(long) > len(short) and long[: len(short)] == short

    longer = [n for n, other in enumerate(choices) if goes_on(other, choice)]
    return [n for n in longer if not any(goes_on(choices[n], choices[m]) for m in longer)]
