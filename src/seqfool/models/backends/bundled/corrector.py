"""Run the character spell corrector.

It cuts a text into short segments, which the network reads independently. The rest of the text
passes through.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from seqfool.core.inputs import Input
from seqfool.core.replies import Answer, Place, Ratings, Reply, Span, Tokens
from seqfool.core.utils import in_batches
from seqfool.models.backends.bundled.networks import (
    MAX_GROWTH,
    STOP,
    CharSeq2Seq,
    character_of,
    encode,
)
from seqfool.models.backends.checkpoint import save_model
from seqfool.models.backends.network import Network
from seqfool.models.backends.tensors import IGNORED, cross_entropies, eval_mode, pad
from seqfool.models.batching import answer_in_batches, run_in_batches
from seqfool.tasks.correction import Correction

MAX_WORDS = 12
MAX_CHARACTERS = 88
MAX_WORD_LENGTH = 40
SEGMENTS_A_PASS = 32
SPANS_KEPT = 1 << 17
"""These cover the longest row. A cleaner may be given a far longer text."""

# A word runs over anything but spaces, control characters and non-ASCII dashes and quotes.
_WORD = re.compile(
    r"(?:[^\s\x00-\x1f\x7f\u00ab\u00bb\u2010-\u2026]|(?<=\w)\u2019(?=\w))+",
)


def _find_segments(text: str) -> list[Span]:
    """Return runs of ASCII words with single spaces between them, no longer than in training.

    Runs are cut by counting words, so that a typo seldom moves a cut.
    """
    runs: list[list[Span]] = []
    for word in _WORD.finditer(text):
        if word[0].isascii() and len(word[0]) <= MAX_WORD_LENGTH:
            if not runs or text[runs[-1][-1][1] : word.start()] != " ":
                runs.append([])
            runs[-1].append(word.span())
    return [span for run in runs for span in _cut(run, math.ceil(len(run) / MAX_WORDS))]


def _cut(words: list[Span], parts: int) -> list[Span]:
    spans = []
    for part in range(parts):
        own = words[len(words) * part // parts : len(words) * (part + 1) // parts]
        start, end = own[0][0], own[-1][1]
        spans += [(start, end)] if end - start <= MAX_CHARACTERS else _cut(own, 2)
    return spans


def split_text(text: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the segments, and the other text before, between and after them (one piece more)."""
    spans = _find_segments(text)
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    between = tuple(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    return tuple(text[start:end] for start, end in spans), between


_RunSegments = Callable[[Sequence[int], Sequence[Tensor]], Sequence[Tensor]]
"""Such a function maps the numbers of some segments, and their embeddings, to their logits."""
_Cache = dict[int, tuple[Tensor, Tensor]]
"""The cache maps a segment's number to its latest embeddings, and the logits that they gave."""


class _Recomputed(torch.autograd.Function):
    """Join every segment's logits with gradient checkpointing, so that few are in memory.

    Only segments that differ from the cache are run. The backward pass runs again those that the
    gradient reaches.
    """

    @staticmethod
    def forward(ctx: Any, run: _RunSegments, cached: _Cache, *sources: Tensor) -> Tensor:
        changed = [
            number
            for number, source in enumerate(sources)
            if number not in cached or not torch.equal(cached[number][0], source)
        ]
        for numbers in _passes(changed, sources):
            outputs = run(numbers, [sources[number] for number in numbers])
            for number, logits in zip(numbers, outputs, strict=True):
                # A view would keep the whole text's embeddings alive.
                cached[number] = (sources[number].clone(), logits.clone())
        parts = [cached[number][1] for number in range(len(sources))]
        ctx.run, ctx.steps = run, [len(part) for part in parts]
        ctx.save_for_backward(*sources)
        return torch.cat(parts)

    @staticmethod
    def backward(ctx: Any, *output_gradients: Tensor) -> tuple[Tensor | None, ...]:
        sources = ctx.saved_tensors
        logit_gradients = output_gradients[0].split_with_sizes(ctx.steps)
        reached = [number for number, gradient in enumerate(logit_gradients) if gradient.any()]
        source_gradients: dict[int, Tensor] = {}
        for numbers in _passes(reached, sources):
            own = [sources[number].detach().requires_grad_() for number in numbers]
            with torch.enable_grad():
                outputs = ctx.run(numbers, own)
            gradients = torch.autograd.grad(outputs, own, [logit_gradients[n] for n in numbers])
            source_gradients.update(zip(numbers, gradients, strict=True))
        return None, None, *map(source_gradients.get, range(len(sources)))


def _passes(numbers: Sequence[int], sources: Sequence[Tensor]) -> list[list[int]]:
    """Group segments of like length, since padding costs as much as text."""
    by_length = sorted(numbers, key=lambda number: len(sources[number]))
    return list(in_batches(by_length, SEGMENTS_A_PASS))


@dataclass(frozen=True)
class CorrectedText(Answer):
    """The tokens of a corrector's answer are each segment's characters, followed by STOP."""

    segments: tuple[str, ...] = ()
    between: tuple[str, ...] = ()
    # A search rates one answer many times, on texts that share most of their segments. For a long
    # text the results are cached here, so that they are freed when the search ends.
    rated: dict[tuple[str, str], Ratings] = field(default_factory=dict, compare=False, repr=False)
    forced: _Cache = field(default_factory=dict, compare=False, repr=False)

    @property
    def is_long(self) -> bool:
        return len(self.segments) > SEGMENTS_A_PASS


@lru_cache(SPANS_KEPT)
def _span_at(offset: int) -> Span:
    """Return one character's span. Without the cache, spans would take 120 bytes a character."""
    return offset, offset + 1


def _correction(segments: Sequence[str], between: tuple[str, ...]) -> CorrectedText:
    text, tokens = between[0], []
    spans: list[Span] = []
    for segment, after in zip(segments, between[1:], strict=True):
        tokens += encode(segment)
        spans += map(_span_at, range(len(text), len(text) + len(segment) + 1))
        text += segment + after
    return CorrectedText(
        text, tuple(tokens) or (STOP,), tuple(spans) or ((0, 0),), tuple(segments), between
    )


class Corrector(Network):
    task = Correction()
    default_alphabet = "letters"
    batch_size = 192
    is_small = True
    learning_rate = 1e-4

    def __init__(self, name: str, network: CharSeq2Seq) -> None:
        super().__init__(name, network, network.source)
        self.network = network

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        texts = [split_text(strings.seen()) for strings in inputs]
        distinct = list(dict.fromkeys(each for segments, _ in texts for each in segments))
        outputs = answer_in_batches(self, distinct, self._decode, len)
        corrected = dict(zip(distinct, outputs, strict=True))
        return [
            Reply(_correction([corrected[each] for each in segments], between))
            for segments, between in texts
        ]

    def _decode(self, segments: list[str]) -> list[tuple[str, float]]:
        with torch.no_grad(), eval_mode(self.network):
            return self.network.decode(*pad([encode(each) for each in segments], STOP, self.device))

    def answer(self, text: str) -> CorrectedText:
        return _correction(*split_text(text))

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        """Force each distinct segment once, so that text which no edit touched costs little."""
        rows = [(self._pairs(s, answer), answer) for s, answer in zip(inputs, answers, strict=True)]
        caches = [(p, a.rated) for p, a in rows if p and isinstance(a, CorrectedText) and a.is_long]
        rated: dict[tuple[str, str], Ratings] = {}
        for _, cached in caches:
            rated.update(cached)
        fresh = list(dict.fromkeys(p for pairs, _ in rows for p in pairs if p not in rated))
        forced = run_in_batches(self, fresh, self._force, lambda pair: len(pair[0]))
        rated.update(zip(fresh, forced, strict=True))
        for pairs, cached in caches:
            # Only the latest text is kept, so that memory does not grow with the queries.
            cached.clear()
            cached.update((pair, rated[pair]) for pair in pairs)

        def whole(pairs: list[tuple[str, str]], steps: int) -> Ratings:
            if not pairs:
                # Nothing lines up with the answer: a tie, which only decoding can settle.
                return Ratings(np.full(steps, -1 / steps, np.float32), np.zeros(steps, np.float32))
            log_probs, margins = zip(*(rated[pair] for pair in pairs), strict=True)
            return Ratings(np.concatenate(log_probs), np.concatenate(margins))

        return Ratings.join([whole(pairs, len(answer.tokens)) for pairs, answer in rows])

    def _pairs(self, strings: Input, answer: Answer) -> list[tuple[str, str]]:
        """Return (source, output) for each segment, or none if input and answer do not line up."""
        assert isinstance(answer, CorrectedText)
        segments, between = split_text(strings.seen())
        if between != answer.between:
            return []
        pairs = list(zip(segments, answer.segments, strict=True))
        too_long = any(len(output) >= len(source) + MAX_GROWTH for source, output in pairs)
        return [] if too_long else pairs

    def _force(self, pairs: list[tuple[str, str]]) -> list[Ratings]:
        """Rate each (source, output) by teacher forcing."""
        sources, lengths = pad([encode(source) for source, _ in pairs], STOP, self.device)
        outputs = [output for _, output in pairs]
        # Candidates for one text share their output, and so the decoder's states.
        outputs = outputs[:1] if len(set(outputs)) == 1 else outputs
        targets, _ = pad([encode(output) for output in outputs], STOP, self.device)
        with torch.no_grad(), eval_mode(self.network):
            logits, _ = self.network(self.embedding(sources), lengths, targets)
        log_probs, margins = Ratings.of(logits, targets)
        return [
            Ratings(log_probs[row, : len(output) + 1], margins[row, : len(output) + 1])
            for row, (_, output) in enumerate(pairs)
        ]

    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Tensor:
        """Return the loss of each output character. An input that does not line up is left out."""
        pairs = [p for i, a in zip(inputs, answers, strict=True) for p in self._pairs(i, a)]
        if not pairs:
            return torch.zeros(0, device=self.device)
        sources, lengths = pad([encode(source) for source, _ in pairs], STOP, self.device)
        targets, _ = pad([encode(output) for _, output in pairs], IGNORED, self.device)
        logits, _ = self.network(self.embedding(sources), lengths, targets.clamp(min=STOP))
        return cross_entropies(logits, targets)

    def save(self, folder: Path) -> None:
        network = self.network
        config = {
            "embedding": network.source.embedding_dim,
            "encoder": network.value.out_features,
            "decoder": network.decoder.hidden_size,
            "attention": network.key.out_features,
        }
        save_model(folder, "corrector", config, network)

    def tokenise(self, strings: Input) -> Tokens:
        text = strings.seen()
        ids: list[int] = []
        places: list[Place | None] = []
        for start, end in _find_segments(text):
            ids += encode(text[start:end])
            places += [*(Place(0, at, at + 1) for at in range(start, end)), None]
        return Tokens(strings, ids or [STOP], places or [None])

    def pieces(self, fragments: Sequence[str]) -> list[Sequence[int]]:
        return [encode("".join(c for c in each if " " <= c <= "~"))[:-1] for each in fragments]

    def forced_logits(self, tokens: Tokens, vectors: Tensor, answer: Answer) -> Tensor:
        assert isinstance(answer, CorrectedText)
        outputs = answer.segments or ("",)
        sources = self._sources(tokens, vectors, len(outputs))

        def run(numbers: Sequence[int], own: Sequence[Tensor]) -> list[Tensor]:
            written = [outputs[number] for number in numbers]
            logits, _ = self._attend(own, written)
            return [row[: len(text) + 1] for row, text in zip(logits, written, strict=True)]

        if answer.is_long:
            whole: Tensor = _Recomputed.apply(run, answer.forced, *sources)  # type: ignore[no-untyped-call]
            return whole
        return torch.cat(run(range(len(outputs)), sources))

    def _sources(self, tokens: Tokens, vectors: Tensor, count: int) -> list[Tensor]:
        """Return the embeddings of each of `count` segments."""
        ends = [at + 1 for at, symbol in enumerate(tokens.ids) if symbol == STOP]
        sources = vectors.to(self.device).split_with_sizes([b - a for a, b in pairwise([0, *ends])])
        # An earlier edit may have changed the number of segments; the gradient is then a hint.
        return [sources[min(number, len(sources) - 1)] for number in range(count)]

    def _attend(self, sources: Sequence[Tensor], outputs: Sequence[str]) -> tuple[Tensor, Tensor]:
        """Return the logits and the log attention, with a padded row for each segment."""
        targets, _ = pad([encode(each) for each in outputs], STOP, self.device)
        lengths = torch.tensor([len(source) for source in sources], device=self.device)
        vectors = pad_sequence(list(sources), batch_first=True)
        with eval_mode(self.network):
            return self.network.forward(vectors, lengths, targets)

    def attention(self, strings: Input, offset: int) -> tuple[str, str, list[list[float]]] | None:
        """Return the segment nearest `offset`, its correction, and weights [output, source]."""
        text = strings.seen()
        spans = _find_segments(text)
        if not spans:
            return None
        start, end = next((span for span in spans if offset <= span[1]), spans[-1])
        source = Input.of(text[start:end])
        answer, tokens = self.predict([source])[0].answer, self.tokenise(source)
        assert isinstance(answer, CorrectedText)
        sources = self._sources(tokens, self.vectors(tokens.ids), 1)
        with torch.no_grad():
            _, log_weights = self._attend(sources, answer.segments[:1])
        return source.text, answer.text, log_weights[0].exp().tolist()

    def choice_name(self, choice: int) -> str:
        return character_of(choice) or "<end>"
