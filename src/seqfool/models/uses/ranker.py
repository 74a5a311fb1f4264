"""What every model that ranks documents shares, and ranking with a cross-encoder."""

import math
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextvars import Context
from typing import Any, Self

import torch
from torch import Tensor, nn

from seqfool.core.arrays import best_first, to_numpy
from seqfool.core.capabilities import Runtime, Scores, Window
from seqfool.core.errors import InputError, JobError
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.replies import TOP, Answer, Ratings, Reply, Span, Tokens
from seqfool.core.result import Likely
from seqfool.models.backends.network import ClosedSetNetwork
from seqfool.models.batching import run_in_batches
from seqfool.models.speed import shortcuts as noise
from seqfool.models.speed.shortcuts import PROBES, Shortcuts, margin_error
from seqfool.models.uses.heads import ONE_STEP
from seqfool.models.wrapper import NetworkWrapper, Wrapper
from seqfool.tasks.ranking import (
    CANDIDATES,
    Documents,
    InTheTop,
    Ranked,
    Ranking,
    as_step,
    candidates_in,
    contenders,
    contest,
    offered,
    query_id_in,
)

SHOWN_CHARACTERS, CHARACTERS_IN_OUTPUT = 200, 60
MOST_PASSES = 200
"""A model that reads each pair may rank a whole corpus of at most this many documents."""
NEGATIVES_WITH_GRADIENTS = 2
CACHED_QUERIES = 1024

Forced = tuple[Input, Answer]


class Ranker(Model):
    """Ranks documents. Its input is the query alone, so no edit can touch a document."""

    task: Ranking
    reads_each_pair = True
    scale = 1.0
    """Scores times this are logits."""

    @abstractmethod
    def scoring(self, strings: Input) -> Callable[[], Tensor]:
        """Run one query with no shortcut. The result gives the score of each of its documents."""

    def documents(self, strings: Input) -> Documents:
        return offered(strings.choices, self.task.corpus)

    def described(self) -> str:
        corpus = self.task.corpus
        return "a ranking of " + (
            f"{len(corpus):,} documents" if corpus else "the row's candidates"
        )

    def input_of(self, example: Example, prefix: str = "") -> Input:
        example.check()
        strings = Input.of(example.text, prefix=prefix).with_choices(candidates_in(example))
        count = len(self.documents(strings))
        if count == 0:
            raise InputError("The row has nothing to rank. Add a candidates column, or --corpus.")
        if self.reads_each_pair and not strings.choices and count > MOST_PASSES:
            raise JobError(
                f"{self.name} needs a pass for each document, and {count:,} are too many. Add a "
                f"candidates column with the ids to rank, or give at most {MOST_PASSES} documents."
            )
        if count <= self.task.top_k:
            raise InputError(nothing_can_break(count, self.task.top_k))
        return strings

    def columns_of(self, example: Example) -> dict[str, Any]:
        given = example.columns.get(CANDIDATES)
        own_id: dict[str, Any] = query_id_in(example) if self.task.qrels else {}
        return own_id if given is None else own_id | {CANDIDATES: given}

    def probes(self) -> list[tuple[Input, Any]]:
        corpus = self.task.corpus
        choices = corpus.ids[:TOP] if corpus else PROBES[:3]
        return [(Input.of(text).with_choices(choices), InTheTop(places=(0,))) for text in PROBES]

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        """Each query runs alone, since a batch could tip a near-tie anywhere in the ranking."""
        return [self._reply(self.documents(each), self.scoring(each)) for each in inputs]

    def _reply(self, documents: Documents, scoring: Callable[[], Tensor]) -> Reply:
        scores, top_k = scoring(), self.task.top_k
        listed = best_first(to_numpy(scores), max(TOP, top_k))
        probabilities = (scores * self.scale).softmax(dim=0)
        top = [
            Likely(
                answer=documents.ids[place],
                probability=float(probabilities[place]),
                text=_start_of(documents.texts[place], SHOWN_CHARACTERS),
                score=float(scores[place]),
            )
            for place in listed
        ]
        ids = [each["answer"] for each in top]
        shown = f"{ids[0]}: {_start_of(documents.texts[listed[0]], CHARACTERS_IN_OUTPUT)}"
        if top_k > 1:
            shown += f" (then {', '.join(ids[1:top_k])})"
        answer = InTheTop(shown, places=documents.with_copies(listed[:1]))
        return Ranked(answer, top, value=ids, scores=scoring)

    def fingerprint_with(self, own: str) -> str:
        corpus = self.task.corpus
        return f"{self.task.name} {own} {corpus.fingerprint if corpus else CANDIDATES}"


def nothing_can_break(count: int, top_k: int) -> str:
    return (
        f"With {count} document(s), all are in the top {top_k} whatever the query, so nothing "
        "could break. Lower --top-k, or add documents."
    )


def _start_of(text: str, length: int) -> str:
    start = " ".join(text[: 2 * length].split())
    return start if len(start) <= length else f"{start[: length - 3].rstrip()}..."


def _ratings_of(logits: Sequence[Tensor], answers: Sequence[Answer]) -> Ratings:
    """Rate each answer by its row's own logits [1, choice]."""
    rows = zip(logits, answers, strict=True)
    return Ratings.join([Ratings.of(own, torch.tensor(answer.tokens)) for own, answer in rows])


class CheckedBatches(Wrapper[Model], Scores):
    """Rates in batches, for as long as those agree with rows that run alone."""

    def __init__(self, source: Model, module: nn.Module | None) -> None:
        super().__init__(source)
        self.takes_pairs = False
        self.shortcuts, self._module = Shortcuts(), module
        self._measured_as_coarse: bool | None = None

    @abstractmethod
    def batch_logits(self, rows: list[Forced]) -> list[Tensor]:
        """Return the logits [1, choice] of each row."""

    @abstractmethod
    def probes(self) -> list[Forced]:
        """Return the rows to measure the noise on."""

    def lengths(self, inputs: Sequence[Input]) -> list[int]:
        return [1] * len(inputs)

    def measure_noise(self) -> None:
        Runtime.of(self.inner).measure_noise()
        self._measure_batches()
        self.tolerance = max(self.tolerance, self.inner.tolerance)

    def _measure_batches(self) -> None:
        module = self._module
        coarse = module is not None and noise.rounds_coarsely(module, torch.device(self.device))
        if coarse == self._measured_as_coarse:
            return
        try:
            rows = self.probes()
            together = zip(self.batch_logits(rows), rows, strict=True)
            seen = max(margin_error(logits, self._alone(row)) for logits, row in together)
        except Exception:  # A model that fails on a probe may still read the user's own rows.
            seen = math.inf
        self.shortcuts, self._measured_as_coarse = Shortcuts(), coarse
        self.tolerance = noise.LEAST_COARSE_TOLERANCE if coarse else noise.LEAST_TOLERANCE
        is_rounding = math.isfinite(seen) and (coarse or seen <= noise.MOST_ROUNDING_NOISE)
        if is_rounding and not (module is not None and noise.scales_by_batch(module)):
            self.tolerance = max(self.tolerance, noise.SAFETY * seen)
        else:
            self.shortcuts.allowed = False

    def _alone(self, row: Forced) -> Tensor:
        return self.batch_logits([row])[0]

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        def run(batch: list[tuple[Forced, int]]) -> list[Tensor]:
            rows, lengths = [row for row, _ in batch], [length for _, length in batch]
            ways = {"batches": self.batch_logits}
            return list(self.shortcuts.run(rows, lengths, ways, self._alone, self.tolerance))

        rows = list(zip(zip(inputs, answers, strict=True), self.lengths(inputs), strict=True))
        return _ratings_of(run_in_batches(self, rows, run, lambda row: row[1]), answers)


class CrossEncoderRanker(Ranker, NetworkWrapper[ClosedSetNetwork]):
    def __init__(self, network: ClosedSetNetwork, task: Ranking) -> None:
        super().__init__(network)
        self.task, self.takes_pairs = task, False
        self.output_type = f"{self.described()}, by the logit of the query with each"
        self._recent: dict[Input, Tensor] = {}
        """These spare a gradient the passes that find the runners-up. No verdict uses them."""

    def measure_noise(self) -> None:
        super().measure_noise()
        self.tolerance *= 2  # A margin is the difference of two passes.

    def _pairs(self, strings: Input) -> list[Input]:
        return [Input.of(strings.seen(), text) for text in self.documents(strings).texts]

    def _remember(self, strings: Input, scores: Tensor) -> None:
        if len(self._recent) >= CACHED_QUERIES:
            self._recent.clear()
        self._recent[strings] = scores

    def scoring(self, strings: Input) -> Callable[[], Tensor]:
        scores = torch.cat([self.network.class_logits([pair]) for pair in self._pairs(strings)])
        self._remember(strings, scores[:, 1])
        return scores[:, 1].clone

    def _batched_scores(self, inputs: Sequence[Input]) -> list[Tensor]:
        pairs = [self._pairs(strings) for strings in inputs]
        logits = self.network.class_logits([pair for own in pairs for pair in own])[:, 1]
        scores = list(logits.split_with_sizes([len(own) for own in pairs]))
        for strings, own in zip(inputs, scores, strict=True):
            self._remember(strings, own)
        return scores

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        # A few queries at a time, since each becomes many long rows.
        starts = range(0, len(inputs), self.batch_size)
        parts = (self._batched_scores(inputs[at : at + self.batch_size]) for at in starts)
        rows = zip((scores for part in parts for scores in part), answers, strict=True)
        return _ratings_of([contest(*row, self.task.top_k) for row in rows], answers)

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        choices = (strings.choices for strings in inputs)
        return list(zip(self.network.keys(inputs), choices, strict=True))

    def visible(self, strings: Input) -> dict[str, Span]:
        """Return all of it, since how much of a long query is read depends on the document."""
        return Window.visible(self, strings)

    def _pairs_that_matter(self, strings: Input, answer: Answer, top_k: int) -> list[Input]:
        assert isinstance(answer, InTheTop)
        scores = self._recent.get(strings)
        if scores is None:
            (scores,) = self._batched_scores([strings])
        pairs = self._pairs(strings)
        return [
            pairs[at] for at in contenders(scores, answer.places, top_k, NEGATIVES_WITH_GRADIENTS)
        ]

    def forced_logits(self, tokens: Tokens, vectors: Tensor, answer: Answer) -> Tensor:
        query = vectors[[at for at, place in enumerate(tokens.places) if place]]
        pairs = self._pairs_that_matter(tokens.input, answer, self.task.top_k)
        return as_step(torch.stack([self._forced_score(pair, query) for pair in pairs]).cpu())

    def _forced_score(self, pair: Input, query: Tensor) -> Tensor:
        """Return the pair's score, with `query` as the embeddings of the query's tokens."""
        tokens = self.network.tokenise(pair)
        own = [at for at, place in enumerate(tokens.places) if place and place.segment == 0]
        own = own[: len(query)]
        places = torch.tensor(own, dtype=torch.long)
        vectors = self.network.vectors(tokens.ids).index_copy(0, places, query[: len(own)])
        return self.network.forced_logits(tokens, vectors, ONE_STEP)[0, 1].float()

    def right_answer(self, example: Example, strings: Input) -> Answer | None:
        places = self.task.right_places(example)
        return None if places is None else InTheTop(places=places)

    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Tensor:
        """Return the cross-entropy of each query's document against its hardest negatives."""
        self._recent.clear()  # The weights have moved since.
        losses = []
        for strings, answer in zip(inputs, answers, strict=True):
            # In a new context dropout is off, or the batches would fail their check.
            pairs = Context().run(self._pairs_that_matter, strings, answer, 1)
            logits = [self.network.logits([row], 1)[0, 0, 1] for row in self.network.encode(pairs)]
            losses.append(-torch.stack(logits).float().log_softmax(dim=0)[0])
        return torch.stack(losses)

    def copied(self) -> Self:
        own = super().copied()
        own._recent = {}
        return own

    def fingerprint(self) -> str:
        return self.fingerprint_with(self.network.fingerprint())
