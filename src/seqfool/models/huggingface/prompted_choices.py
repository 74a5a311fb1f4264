"""A generator as a classifier: the likeliest of some choices is its label."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import chain, islice
from typing import NamedTuple

import torch
from torch import Tensor

from seqfool.core.errors import InputError, NoAnswerError
from seqfool.core.inputs import Input
from seqfool.core.tokens import Tokens
from seqfool.models.choice_network import ChoiceModel
from seqfool.models.huggingface.chat import Chat
from seqfool.models.huggingface.decoder import Ids
from seqfool.models.huggingface.forcing import Forced
from seqfool.models.huggingface.prompted_model import Generator, PromptedModel
from seqfool.models.shortcuts import Logits, Shortcut
from seqfool.tasks.reply import OPENS_THINKING

REMEMBERED_LISTS = 1000
LEAST_SHARE = 1e-6
"""Of a choice's probability, after longer choices have taken theirs. Less would be rounding."""
LEAST_IN_A_CHAT = 1e-6
"""The probability that a choice opens the reply. A small model that is asked for one gives 1e-4."""
LEAST_OUTSIDE_A_CHAT = 1e-7
"""A plain language model spreads its first token widely, and a choice may be a rare word."""
_REMEDY = "Give --answer-pattern in place of --choices, to read what follows the thinking."


class _Spellings(NamedTuple):
    ids: tuple[Ids, ...]
    counts: tuple[int, ...]
    """How many of them, in order, each choice has."""


class _Question(NamedTuple):
    prompt: Ids
    spellings: _Spellings

    def pairs(self) -> list[Forced]:
        return [Forced(self.prompt, each) for each in self.spellings.ids]

    def length(self) -> int:
        return len(self.prompt) + sum(map(len, self.spellings.ids))


class PromptedChoices(PromptedModel, ChoiceModel):
    def __init__(
        self, network: Generator, template: str, chat: Chat | None, choices: Sequence[str]
    ) -> None:
        super().__init__(network, template, chat)
        if self.thinks_at_once:
            raise InputError(f"The prompt makes {self.name} think before it answers. {_REMEDY}")
        self.labels = list(choices)
        self.reading = "the likeliest choice, each scored whole" + (", in a chat" if chat else "")
        self._instructions = self._frame + template
        self._least = LEAST_IN_A_CHAT if chat else LEAST_OUTSIDE_A_CHAT
        vocabulary = network.tokenizer.get_vocab()
        self._opens_thinking = {n for each, n in vocabulary.items() if OPENS_THINKING.match(each)}
        self._known: dict[tuple[str, ...], _Spellings] = {}
        self._spellings(tuple(choices))

    def _spellings(self, choices: tuple[str, ...]) -> _Spellings:
        if choices in self._known:
            return self._known[choices]
        given = [self._output_ids(choice.strip()) for choice in choices]
        for choice, ids in zip(choices, given, strict=True):
            if not ids or given.count(ids) > 1:
                raise InputError(
                    f"The tokeniser of {self.name} cannot tell {choice!r} from another choice. "
                    "Word it differently."
                )
        usual = [self._usual_spellings(choice.strip()) for choice in choices]
        owners = Counter(ids for own in usual for ids in own)
        found = [
            [first, *sorted(ids for ids in own if owners[ids] == 1 and ids not in given)]
            for first, own in zip(given, usual, strict=True)
        ]
        if len(self._known) > REMEMBERED_LISTS:
            self._known = {}
        self._known[choices] = spellings = _Spellings(tuple(chain(*found)), tuple(map(len, found)))
        return spellings

    def _usual_spellings(self, choice: str) -> set[Ids]:
        texts = {choice[:1].upper() + choice[1:]}
        if len(choice) > 1:  # "a" is a word, and not the choice "A".
            texts |= {choice.lower(), choice.capitalize()}
        if choice.upper() in self._instructions:  # Each spelling of several tokens costs a pass.
            texts.add(choice.upper())
        unknown = self.network.tokenizer.unk_token_id
        return {ids for ids in map(self._output_ids, texts) if ids and unknown not in ids}

    def _longest_output(self, strings: Input) -> int:
        return max(map(len, self._spellings(strings.choices).ids))

    def _questions(self, inputs: Sequence[Input]) -> list[_Question]:
        spellings = (self._spellings(each.choices) for each in inputs)
        return list(map(_Question, self._prompts(inputs), spellings))

    @torch.no_grad()
    def choice_scores(self, inputs: Sequence[Input]) -> list[Tensor]:
        return self._in_batches(self._questions(inputs), self._checked_scores, _Question.length)

    def _checked_scores(self, questions: list[_Question]) -> list[Tensor]:
        """Shortcuts are checked on whole scores, since errors add up over a choice's tokens."""

        def of_questions(shortcut: Shortcut[Forced]) -> Shortcut[_Question]:
            return lambda batch: list(map(self._with_opening, batch, _logits_by(shortcut, batch)))

        shortcuts = self.forcing.shortcuts_for([pair for q in questions for pair in q.pairs()])
        scores = self.network.shortcuts.run(
            questions,
            [len(each.prompt) + max(map(len, each.spellings.ids)) for each in questions],
            {f"choices by {name}": of_questions(each) for name, each in shortcuts.items()},
            lambda question: self._with_opening(question, self._plain_logits(question)),
            self.tolerance,
        )
        rows = [each[0].cpu() for each in scores]
        for question, row in zip(questions, rows, strict=True):
            if row[-1] < math.log(self._least):
                raise self._no_choice(question)
        return [row[:-1] for row in rows]

    def _with_opening(self, question: _Question, logits: Logits) -> Tensor:
        """One row: the choices' scores, then the log-probability that any opens the reply."""
        first = logits[0][0].log_softmax(dim=0)
        opening = first[sorted({ids[0] for ids in question.spellings.ids})].logsumexp(dim=0)
        if int(first.argmax()) in self._opens_thinking:
            opening = opening.clamp(max=math.log(self._least) - 1)
        return torch.cat([_choice_scores(question.spellings, logits), opening[None]])[None]

    def _no_choice(self, question: _Question) -> NoAnswerError:
        first = int(self.forcing.plain(question.pairs()[0])[0].argmax())
        if first in self._opens_thinking:
            return NoAnswerError(f"The reply opens with thinking, not with a choice. {_REMEDY}")
        return NoAnswerError(
            f"The choices have next to no probability: the reply of {self.name} opens with "
            f"{self.network.choice_name(first)!r}. Ask for one of them alone in --template, or "
            "give --answer-pattern in place of --choices."
        )

    def _plain_logits(self, question: _Question) -> Logits:
        # The last token is never read, so spellings that differ only in it share a pass.
        distinct = {pair.output[:-1]: pair for pair in question.pairs()}
        logits = {read: self.forcing.plain(pair) for read, pair in distinct.items()}
        return [logits[each[:-1]] for each in question.spellings.ids]

    def forced_scores(self, tokens: Tokens, vectors: Tensor) -> Tensor:
        spellings = self._spellings(tokens.input.choices)
        logits = self.forcing.from_vectors(tuple(tokens.ids), vectors, spellings.ids)
        return _choice_scores(spellings, logits)

    def scores_to_learn(self, inputs: Sequence[Input]) -> list[Tensor]:
        self.forcing.forget()
        questions = self._questions(inputs)
        logits = _logits_by(self.forcing.batched, questions)
        return [_choice_scores(q.spellings, own) for q, own in zip(questions, logits, strict=True)]


def _logits_by(run: Shortcut[Forced], questions: list[_Question]) -> list[Logits]:
    logits = iter(run([pair for question in questions for pair in question.pairs()]))
    return [list(islice(logits, len(each.spellings.ids))) for each in questions]


def _choice_scores(spellings: _Spellings, logits: Logits) -> Tensor:
    parts = _scores(spellings.ids, logits).split_with_sizes(spellings.counts)
    return torch.stack([each.logsumexp(dim=0) for each in parts])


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
