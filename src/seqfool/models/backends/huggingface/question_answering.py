"""Run a Hugging Face model for extractive question answering, as its pipeline does."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from seqfool.core.errors import InputError
from seqfool.core.example import IS_IMPOSSIBLE, Example
from seqfool.core.inputs import PAIR_FIELD, Input
from seqfool.core.replies import CERTAIN, TOP, Answer, Place, Ratings, Reply, Span, Tokens
from seqfool.core.result import Likely
from seqfool.models.backends.huggingface.windows import Window, WindowedTransformer, windows_of
from seqfool.models.uses.answers import AnsweringModel
from seqfool.tasks.question_answering import NO_ANSWER, AnswerInPassage, quote_at, right_answers
from seqfool.tasks.spans import SpanReply, aligned, overlap

PASSAGE = 1
"""This segment of an input holds the passage."""

WINDOW, STRIDE, LONGEST_ANSWER = 384, 128, 15
"""The pipeline has these defaults, in tokens."""
SPANS_RATED = 48
_OPTIONS = "max_seq_len doc_stride max_answer_len handle_impossible_answer align_to_words top_k"


class _ScoredSpan(NamedTuple):
    span: Span
    log_prob: Tensor


class _PassageWindow:
    """Hold the scores that one window gives to the spans of its part of the passage."""

    def __init__(
        self, tokens: Tokens, window: Window, null_token: int | None, by_words: bool
    ) -> None:
        """A model points at `null_token` to say that there is no answer."""
        places = {at: tokens.places[number] for at, number in enumerate(window.numbers)}
        own = {at: place for at, place in places.items() if place and place.segment == PASSAGE}
        self.positions = list(own)
        self._spans = [(place.start, place.end) for place in own.values()]
        words = [tokens.extras["words"][window.numbers[at]] for at in own]
        self._edges = _whole_words(self._spans, words) if by_words else self._spans
        nulls = [at for at, n in enumerate(window.numbers) if tokens.ids[n] == null_token]
        self.null_position = nulls[0] if nulls else 0
        is_barred = torch.ones(len(places), dtype=torch.bool)
        is_barred[self.positions + nulls] = False
        log_probs = window.logits.masked_fill(is_barred, -CERTAIN).log_softmax(dim=1)
        self.null = log_probs[:, self.null_position].sum()
        self._starts, self._ends = log_probs[0, self.positions], log_probs[1, self.positions]

    def best(self, count: int, longest: int) -> Iterator[_ScoredSpan]:
        """Yield the likeliest spans of at most `longest` tokens."""
        size = len(self.positions)
        is_allowed = torch.ones(size, size, dtype=torch.bool).triu().tril(longest - 1)
        firsts, lasts = is_allowed.nonzero(as_tuple=True)
        scores, top = (self._starts[firsts] + self._ends[lasts]).topk(min(count, len(firsts)))
        for first, last, score in zip(
            firsts[top].tolist(), lasts[top].tolist(), scores, strict=True
        ):
            yield _ScoredSpan((self._edges[first][0], self._edges[last][1]), score)

    def tokens_of(self, span: Span) -> tuple[int, int] | None:
        """Return the first and last of `positions` in a span, if the window holds all of it."""
        own = [at for at, each in enumerate(self._spans) if overlap(each, span)]
        if not own or span[0] < self._spans[0][0] or span[1] > self._spans[-1][1]:
            return None
        return own[0], own[-1]

    def log_prob(self, first: int, last: int) -> Tensor:
        return self._starts[first] + self._ends[last]


def _whole_words(spans: list[Span], words: list[int]) -> list[Span]:
    """Return, for each token, the span of its word."""
    edges: dict[int, Span] = {}
    for word, (start, end) in zip(words, spans, strict=True):
        edges[word] = (edges[word][0] if word in edges else start, end)
    return [edges[word] for word in words]


def _ranked_answers(passage: str, spans: Iterable[_ScoredSpan]) -> list[tuple[Span, float]]:
    """Rank the answers. Spans with the same words, in any case, add up at the first's place."""
    found: dict[str, tuple[Span, float]] = {}
    for span, log_prob in spans:
        words = passage[span[0] : span[1]].lower()
        first, total = found.get(words, (span, 0.0))
        found[words] = first, total + math.exp(log_prob)
    return sorted(found.values(), key=lambda each: -each[1])


class Reader(AnsweringModel, WindowedTransformer):
    def _options_from(self, parameters: dict[str, Any]) -> dict[str, Any]:
        given = {name: parameters[name] for name in _OPTIONS.split() if name in parameters}
        return {"handle_impossible_answer": False, **given}

    @property
    def _longest(self) -> int:
        return int(self.options.get("max_answer_len", LONGEST_ANSWER))

    @property
    def output_type(self) -> str:  # type: ignore[override]
        abstains = {
            True: "or no answer if that is likelier",
            False: 'and never "no answer"',
            None: 'or "no answer" if the data has unanswerable questions',
        }[self.options.get("handle_impossible_answer")]
        return f"the likeliest span of the passage, of at most {self._longest} tokens, {abstains}"

    def input_of(self, example: Example, prefix: str = "") -> Input:
        strings = super().input_of(example, prefix)
        may_abstain = self.options.get("handle_impossible_answer", bool(self.columns_of(example)))
        return strings.with_choices([NO_ANSWER]) if may_abstain else strings

    def columns_of(self, example: Example) -> dict[str, Any]:
        given = example.columns.get(IS_IMPOSSIBLE)
        return {} if given is None else {IS_IMPOSSIBLE: given}

    @cached_property
    def _order(self) -> tuple[int, int]:
        """Return the segments' order. A model that pads on the left reads the passage first."""
        return (0, PASSAGE) if self.tokenizer.padding_side == "right" else (PASSAGE, 0)

    def _segments(self, strings: Input) -> Sequence[str]:
        return [strings.segments()[number] for number in self._order]

    def _place(self, segment: int, start: int, end: int) -> Place:
        return Place(self._order[segment], start, end)

    def _extras(self, strings: Input, batch: Any, row: int) -> dict[str, list[int]]:
        words = [-1 if word is None else word for word in batch.word_ids(row)]
        return super()._extras(strings, batch, row) | {"words": words}

    def _windows(self, tokens: Tokens) -> list[list[int]]:
        size = min(self.options.get("max_seq_len", WINDOW), self.window)
        stride = self.options.get("doc_stride", min(size // 2, STRIDE))
        return windows_of(tokens, PASSAGE, size, stride)

    def _logits_in(self, output: Any, row: int, length: int) -> Tensor:
        """Return logits [start or end, token]."""
        return torch.stack([output.start_logits[row, :length], output.end_logits[row, :length]])

    def _parts(self, tokens: Tokens, windows: list[Window]) -> list[_PassageWindow]:
        null, by_words = self.tokenizer.cls_token_id, self.options.get("align_to_words", True)
        return [_PassageWindow(tokens, window, null, by_words) for window in windows]

    def _best(self, tokens: Tokens, parts: list[_PassageWindow], count: int) -> list[_ScoredSpan]:
        """Return the best spans. No answer is an empty one, with its lowest score in any window."""
        spans = [each for part in parts for each in part.best(count, self._longest)]
        if NO_ANSWER in tokens.input.choices or not spans:
            spans.append(_ScoredSpan((0, 0), torch.stack([part.null for part in parts]).min()))
        return spans

    def _decoded(self, tokens: Tokens, windows: list[Window]) -> tuple[Reply, float]:
        passage, count = tokens.input.field(PAIR_FIELD), self.options.get("top_k", 1)
        if self.options.get("align_to_words", True):
            count = 2 * count + 10  # As in the pipeline, since several may be the same words.
        ranked = _ranked_answers(passage, self._best(tokens, self._parts(tokens, windows), count))
        quotes = [quote_at(passage, span) for span, _ in ranked]
        top = [
            Likely(answer=quote["text"] or NO_ANSWER, probability=min(probability, 1.0))
            for quote, (_, probability) in zip(quotes[:TOP], ranked, strict=False)
        ]
        value = quotes[0] if quotes[0]["text"].strip() else None
        answer = AnswerInPassage.of(passage, [value] if value else [])
        margin_of = partial(self._bounded_margin, tokens, windows)
        # With one span alone there is no runner-up to go by. A span's score adds two logits.
        best, second = ranked[0][1], ranked[min(1, len(ranked) - 1)][1]
        margin = math.log(best / second) / 2 if second else math.inf
        return SpanReply(answer, top, value=value, margin_of=margin_of), margin

    def _margin(self, tokens: Tokens, windows: list[Window], answer: Answer) -> Tensor:
        """Return the log-odds of the spans that `answer` accepts, among the best spans."""
        assert isinstance(answer, AnswerInPassage)
        passage, parts = tokens.input.field(PAIR_FIELD), self._parts(tokens, windows)
        accepted: list[Tensor] = []
        others: list[Tensor] = []
        for (start, end), score in self._best(tokens, parts, SPANS_RATED):
            (accepted if answer.accepts(passage[start:end]) else others).append(score)
        least = torch.stack(accepted + others).min()
        if not accepted:
            spans = _spans_in(passage, answer)
            held = [(part, part.tokens_of(span)) for part in parts for span in spans]
            accepted = [part.log_prob(*ends) for part, ends in held if ends]
        yes, no = (torch.stack(each or [least]).logsumexp(dim=0) for each in (accepted, others))
        return no - yes if answer.is_target else yes - no

    def probe_answer(self, text: str) -> Answer:
        return AnswerInPassage.of(text, [quote_at(text, (0, text.index(" ")))])

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        """Give a probe, which has no pair, itself as its passage."""
        paired = [e if PAIR_FIELD in e.fields else Input.of(e.text, e.text) for e in inputs]
        return super().rate(paired, answers)

    def right_answer(self, example: Example, strings: Input) -> Answer | None:
        right = right_answers(example)
        if right is None:
            return None
        answer = AnswerInPassage.of(strings.field(PAIR_FIELD), right)
        if right and not answer.spans:
            raise InputError(
                f"The passage does not hold {answer.text!r}. Quote the answer from it."
            )
        return answer

    def _losses_of(self, tokens: Tokens, windows: list[Window], answer: Answer) -> Tensor:
        """Teach a window that does not hold the answer to point at nothing."""
        assert isinstance(answer, AnswerInPassage)
        spans, losses = _spans_in(tokens.input.field(PAIR_FIELD), answer), []
        for window, part in zip(windows, self._parts(tokens, windows), strict=True):
            ends = next(filter(None, map(part.tokens_of, spans)), None)
            wanted = [part.positions[at] for at in ends] if ends else [part.null_position] * 2
            targets = torch.tensor(wanted)
            losses.append(nn.functional.cross_entropy(window.logits, targets, reduction="none"))
        return torch.cat(losses)


def _spans_in(passage: str, answer: AnswerInPassage) -> list[Span]:
    return [aligned(answer.source, passage).moved(span) for span in answer.spans]
