"""Run a Hugging Face causal language model, whose answer is a whole next word."""

import copy
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from seqfool.core.capabilities import LanguageModel, Surprisal
from seqfool.core.errors import InputError
from seqfool.core.inputs import Input
from seqfool.core.replies import TOP, Answer, Place, Ratings, Reply, Tokens
from seqfool.core.result import Likely
from seqfool.models.backends.huggingface.config import crosses_rope_switch
from seqfool.models.backends.huggingface.generation import GeneratingTransformer, PipelineGeneration
from seqfool.models.backends.tensors import (
    Ids,
    cross_entropies,
    perplexity_of,
    replacing,
    require_numbers,
    surprisals_at,
)
from seqfool.models.batching import answer_in_batches, run_in_batches
from seqfool.models.speed.prefix_cache import Decoder
from seqfool.models.speed.shortcuts import margin_error
from seqfool.tasks.next_word import NextWord

MAX_WORD_TOKENS = 8
_BRANCHING_PROBES = [(5, 6, 7, 8, 9, 10), (5, 6, 11, 12, 13), (5, 14, 15, 16), (17, 6)]
# U+FFFD is how part of a character's bytes decodes.
_OPEN_END = re.compile(r"(?:[^\W_]|\ufffd)$")
_GOES_ON = re.compile(r"['\u2019]?[^\W_]|\ufffd")


@dataclass(frozen=True)
class Word(Answer):
    closed: bool = False
    """In a closed word, the last step stands for any token that ends the word."""


@dataclass
class _PartialWord:
    """Hold a word that is being written, with the logits of each step so far."""

    context: Ids
    tokens: Ids = ()
    steps: list[Tensor] = field(default_factory=list)
    closed: bool = False
    finished: bool = False


class _Window(NamedTuple):
    row: int
    ids: Ids
    places: list[Place | None]
    """Each token has a place here but the first, which is only read."""


class CausalModel(GeneratingTransformer, LanguageModel):
    task = NextWord()
    reads_past_its_config = False

    def __init__(
        self, name: str, module: Any, tokenizer: Any, piped: PipelineGeneration | None = None
    ) -> None:
        super().__init__(name, module, tokenizer, piped)
        if self.piped != PipelineGeneration():
            prefix = PipelineGeneration(self.piped.prefix).stated()
            self.output_type = (
                f"the likeliest next word{prefix} (--task seq2seq tests a whole reply)"
            )
        self.decoder = Decoder(self)
        self.special_outputs = frozenset(tokenizer.all_special_tokens)
        self.positions = self.window
        self.window -= MAX_WORD_TOKENS
        self._fingerprinted_window -= MAX_WORD_TOKENS
        self.longest_answer = min(self.longest_answer, self.window // 2)

    def __copy__(self) -> Self:
        """Give the copy its own decoder, which goes by the tolerance measured on the copy."""
        own = object.__new__(type(self))
        vars(own).update(vars(self), decoder=copy.copy(self.decoder))
        own.decoder.model = own
        return own

    def probe_answer(self, text: str) -> Answer:
        return self.continuation("and the")

    @torch.no_grad()
    def _probe_shortcuts(self) -> None:
        self.decoder.last_logits(_BRANCHING_PROBES, [2] * len(_BRANCHING_PROBES))
        # If a token sees later ones, one forced pass says nothing of what decoding would write.
        row = _BRANCHING_PROBES[0]
        forced, stepwise = self.decoder.plain(row, 4)[:1], self.decoder.plain(row[:-3], 1)
        self.decodes_greedily = margin_error(forced, stepwise) < self.tolerance / 2
        self.shortcuts.longer_covers_shorter = self.decodes_greedily

    def _fit(self, ids: Sequence[int], prefix: str) -> list[int]:
        """Return the indices of the tokens that fit the window: the prefix, and the text's end."""
        end = len(ids)
        if end > 1 and self.appends_end and ids[-1] == self.tokenizer.eos_token_id:
            end -= 1  # The model must go on from the text, not from an end token.
        if end <= self.window:
            return list(range(end))
        head = len(self.tokenizer(prefix.rstrip(), verbose=False)["input_ids"])
        if self.appends_end:
            head -= 1
        head = min(head, self.window // 2)
        return [*range(head), *range(end - self.window + head, end)]

    @cached_property
    def appends_end(self) -> bool:
        """Return whether the tokeniser puts an end-of-sequence token after every text."""
        return bool(self.tokenizer("a")["input_ids"][-1] == self.tokenizer.eos_token_id)

    def _contexts(self, inputs: Sequence[Input]) -> list[Ids]:
        rows = self.token_ids(inputs, truncate=False)
        return [
            tuple(ids[at] for at in self._fit(ids, strings.prefix))
            for ids, strings in zip(rows, inputs, strict=True)
        ]

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        return list(self._contexts(inputs))

    def tokenise(self, strings: Input) -> Tokens:
        (whole,) = self._tokenise_all([strings], truncate=False)
        kept = self._fit(whole.ids, strings.prefix)
        return Tokens(strings, [whole.ids[at] for at in kept], [whole.places[at] for at in kept])

    @cached_property
    @torch.inference_mode(False)
    def _ends_a_word(self) -> Tensor:
        """Return, for each token, whether it closes the word before it."""
        anchor = list(self.pieces(["a"])[0])
        lead = len(self.tokenizer.decode(anchor))
        with torch.no_grad():
            count = self.decoder.plain(tuple(anchor), 1).shape[1]
        known = min(count, len(self.tokenizer))
        texts = self.tokenizer.batch_decode([[*anchor, token] for token in range(known)])
        ends = [not _GOES_ON.match(text, lead) for text in texts] + [True] * (count - known)
        return torch.tensor(ends, device=self.device)

    @cached_property
    def _any_end(self) -> int:
        """Return the token that stands for all those that end a word."""
        return int(self._ends_a_word.long().argmax())

    def _pool_endings(self, logits: Tensor) -> Tensor:
        """Give `_any_end` the best logit of all tokens that end a word, and ban the others."""
        best = logits.masked_fill(~self._ends_a_word, -torch.inf).amax(dim=-1)
        pooled = logits.masked_fill(self._ends_a_word, -torch.inf)
        pooled[..., self._any_end] = best
        return pooled

    def _text(self, tokens: Sequence[int]) -> str:
        text: str = self.tokenizer.decode(list(tokens))
        return text.strip() or text

    def _write_on(self, words: Sequence[_PartialWord], most_tokens: int = MAX_WORD_TOKENS) -> None:
        """Add each word's likeliest token until it is finished, or has `most_tokens`."""
        while active := [w for w in words if not w.finished and len(w.tokens) < most_tokens]:
            rows = [word.context + word.tokens for word in active]
            logits = self.decoder.last_logits(rows, [1] * len(rows))
            for word, own in zip(active, logits, strict=True):
                self._extend(word, own)

    def _write_alone(self, context: Ids) -> _PartialWord:
        """Write one word with no batching.

        A noisy model can answer differently with a key-value cache. It is run through `generate`,
        since that gives the answer that its users get.
        """
        word = _PartialWord(context)

        def choose(logits: Tensor) -> int | None:
            if not word.finished:
                self._extend(word, logits)
            return None if word.finished else word.tokens[-1]

        if self.is_noisy and self.module.can_generate():
            self.decoder.generate(context, MAX_WORD_TOKENS, choose)
        self._write_on([word])
        return word

    def _extend(self, word: _PartialWord, logits: Tensor, token: int | None = None) -> None:
        """Add `token` to the word or, by default, the likeliest token by `logits` [vocabulary]."""
        in_word = bool(self._text(word.tokens).strip())
        logits = self._pool_endings(logits) if in_word else logits
        token = int(logits.argmax()) if token is None else token
        word.tokens += (token,)
        word.steps.append(logits)
        word.closed = in_word and token == self._any_end
        word.finished = word.closed or not self._is_unfinished(word.tokens)

    def _reply(self, word: _PartialWord) -> tuple[Reply, float]:
        """Return the reply, and the smallest margin of any token in it."""
        logits = require_numbers(torch.stack(word.steps), self.name)
        ratings = Ratings.of(logits[None], torch.tensor(word.tokens))
        answer = Word(self._text_of(word), word.tokens, closed=word.closed)
        return Reply(answer, ratings=ratings), float(ratings.margins.min())

    def _text_of(self, word: _PartialWord) -> str:
        return self._text(word.tokens[:-1] if word.closed else word.tokens)

    def _is_unfinished(self, tokens: Ids) -> bool:
        """Pass over leading white space, and take punctuation for a word by itself."""
        text = self._text(tokens).strip()
        return len(tokens) < MAX_WORD_TOKENS and (not text or bool(_OPEN_END.search(text)))

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        def write(contexts: list[Ids]) -> list[tuple[Reply, float]]:
            if len(contexts) == 1 or not self.shortcuts.allowed:
                return [self._reply(self._write_alone(context)) for context in contexts]
            words = [_PartialWord(context) for context in contexts]
            self._write_on(words)
            return [self._reply(word) for word in words]

        return answer_in_batches(self, self._contexts(inputs), write, len)

    def reply(self, strings: Input, in_full: bool = False) -> Reply:
        """Return the reply, with the words that the likeliest first tokens lead to as its `top`.

        Each word has the probability of its first token, which the plain model gives. Later tokens
        share their passes, and after a near-tie the answer is written again alone. Unless
        `in_full`, a word with more tokens than the answer is cut short.
        """
        ((reply, _),) = self._with_top(self._contexts([strings]), in_full)
        return reply

    @property
    def can_batch_exactly(self) -> bool:
        """Batch rows where that is exact, since a short pass mostly waits for the weights."""
        return self.shortcuts.allowed and not self.is_noisy

    def plain_replies(self, inputs: Sequence[Input]) -> list[Reply]:
        contexts = self._contexts(inputs)
        # Contexts of any lengths can share a tree.
        most_tokens = max(map(len, contexts)) + TOP
        return answer_in_batches(self, contexts, self._with_top, lambda _: most_tokens)

    def _with_top(self, contexts: list[Ids], in_full: bool = False) -> list[tuple[Reply, float]]:
        """Return each reply, and the smallest margin of any choice made in a shared pass."""
        groups = [self._first_tokens(context) for context in contexts]
        while unfinished := [words for words in groups if not words[0].finished]:
            written = len(unfinished[0][0].tokens)
            self._write_on([word for words in unfinished for word in words], written + 1)
        return [self._ranked(words, in_full) for words in groups]

    def _first_tokens(self, context: Ids) -> list[_PartialWord]:
        """Start the answer, and then the other likeliest words, with their first tokens."""
        own = self._write_alone(context) if self.is_noisy else _PartialWord(context)
        self._write_on([own], 1)
        logits = require_numbers(own.steps[0], self.name)
        likeliest = logits.topk(min(TOP, len(logits))).indices.tolist()
        others = {token: _PartialWord(context) for token in likeliest if token != own.tokens[0]}
        for token, word in others.items():
            self._extend(word, logits, token)
        return [own, *others.values()]

    def _ranked(self, words: list[_PartialWord], in_full: bool) -> tuple[Reply, float]:
        own, *others = words
        reply, margin = self._reply(own)
        if margin < self.tolerance and not self.is_noisy:
            reply, _ = self._reply(own := self._write_alone(own.context))
        self._write_on(others, MAX_WORD_TOKENS if in_full else len(own.tokens))
        probabilities, top = own.steps[0].softmax(dim=0), defaultdict[str, float](float)
        for word in (own, *others):
            text = self._text_of(word) if word.finished else f"{self._text_of(word)}\u2026"
            top[text] += float(probabilities[word.tokens[0]])
        leaders = [logits.topk(2).values for word in others for logits in word.steps[1:]]
        margin = min([margin, *(float(best - second) for best, second in leaders)])
        likely = [Likely(answer=word, probability=p) for word, p in top.items()]
        return replace(reply, top=likely), margin

    def answer(self, text: str) -> Word:
        word = text.strip()
        tokens = tuple(self.pieces([f" {word}"])[0])
        broken_up = any(
            self._ends_a_word[token] for token in tokens[1:] if self._text(tokens[:1]).strip()
        )
        if broken_up or len(tokens) >= MAX_WORD_TOKENS or self._text(tokens) != word:
            raise InputError(f"{text!r} is not one word that {self.name} can write. Give one word.")
        closed = bool(_OPEN_END.search(word))
        if closed:
            tokens += (self._any_end,)
        return Word(word, tokens, closed=closed)

    def continuation(self, text: str) -> Word:
        tokens = tuple(self.following(f" {text}" if text[0].isalnum() else text))
        if not 0 < len(tokens) <= self.window // 2:
            raise InputError(f"The continuation must have from 1 to {self.window // 2} tokens.")
        return Word(text, tokens)

    def _forced_row(self, context: Ids, answer: Answer) -> Ids:
        return (context + answer.tokens[:-1])[-self.positions :]

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        def run(batch: list[tuple[Ids, Answer]]) -> list[Ratings]:
            steps = [len(answer.tokens) for _, answer in batch]
            logits = self.decoder.last_logits([row for row, _ in batch], steps)
            require_numbers(logits, self.name)
            closed = [isinstance(answer, Word) and answer.closed for _, answer in batch]
            endings = (torch.tensor(steps).cumsum(0) - 1)[torch.tensor(closed)]
            logits[endings] = self._pool_endings(logits[endings])
            forced = torch.tensor([token for _, answer in batch for token in answer.tokens])
            ratings = Ratings.of(logits, forced).split(steps)
            for (row, _), count, own in zip(batch, steps, ratings, strict=True):
                if crosses_rope_switch(self.module.config, [len(row) - count + 1, len(row)]):
                    # Decoding would take the first steps at another scale, so it must decide.
                    own.margins.fill(0)
            return ratings

        contexts = self._contexts(inputs)
        rows = [(self._forced_row(c, a), a) for c, a in zip(contexts, answers, strict=True)]
        return Ratings.join(run_in_batches(self, rows, run, lambda row: len(row[0])))

    def forced_logits(self, tokens: Tokens, vectors: Tensor, answer: Answer) -> Tensor:
        row = self._forced_row(tuple(tokens.ids), answer)
        written = self.vectors(answer.tokens)[:-1]
        with replacing(self.embedding, torch.cat([vectors, written])[-len(row) :]):
            logits = self.decoder.plain(row, len(answer.tokens))
        if isinstance(answer, Word) and answer.closed:
            return torch.cat([logits[:-1], self._pool_endings(logits[-1:])])
        return logits

    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Tensor:
        # The step that closes a word stands for many tokens, so it is not trained on.
        forced = [a.tokens[:-1] if isinstance(a, Word) and a.closed else a.tokens for a in answers]
        contexts = self._contexts(inputs)
        rows = [self._forced_row(c, Answer("", f)) for c, f in zip(contexts, forced, strict=True)]
        logits = self.decoder.padded(rows, [len(each) for each in forced])
        return cross_entropies(logits, torch.tensor([token for each in forced for token in each]))

    def surprisals(self, texts: Sequence[str]) -> list[list[Surprisal]]:
        """Score every token, after a start token if there is one. Long text is read in windows."""
        opening, size, windows = self.tokenizer.bos_token_id, self.window, []
        if opening is None:
            opening = self.tokenizer.eos_token_id
        for number, text in enumerate(texts):
            (tokens,) = self._tokenise_all([Input.of(text)], truncate=False)
            ids, places = tokens.ids, tokens.places
            if opening is not None and ids[:1] != [opening]:
                ids, places = [opening, *ids], [None, *places]
            windows += [
                _Window(number, tuple(ids[at - 1 : at + size]), places[at : at + size])
                for at in range(1, len(ids), size)
            ]
        found: list[list[Surprisal]] = [[] for _ in texts]
        # Logits over a vocabulary take far more memory than a token does.
        scored = run_in_batches(self, windows, self._window_losses, lambda each: 4 * len(each.ids))
        for window, losses in zip(windows, scored, strict=True):
            found[window.row] += surprisals_at(window.places, losses)
        return found

    def _window_losses(self, windows: list[_Window]) -> Sequence[Tensor]:
        steps = [len(each.places) for each in windows]
        logits = self.decoder.last_logits([each.ids[:-1] for each in windows], steps)
        following = torch.tensor([token for each in windows for token in each.ids[1:]])
        return cross_entropies(logits, following).split_with_sizes(steps)

    def perplexity(self, inputs: Iterable[Input]) -> dict[str, float]:
        """Return the perplexity per token. Each row is read alone, from its second token."""
        rows = (self.token_ids([strings], truncate=False)[0] for strings in inputs)
        size = self.window
        parts = (ids[at : at + size + 1] for ids in rows for at in range(0, len(ids) - 1, size))
        return perplexity_of((self.decoder.plain(p[:-1], len(p) - 1), p[1:]) for p in parts)
