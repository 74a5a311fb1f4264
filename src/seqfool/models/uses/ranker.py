"""Rank documents for a query, whichever backend scores them."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from seqfool.core.arrays import Array, best_first, softmax
from seqfool.core.capabilities import Runtime, Scores
from seqfool.core.errors import InputError, JobError
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import Model, ReadsColumns
from seqfool.core.replies import TOP, Answer, Ratings, Reply
from seqfool.core.result import Likely
from seqfool.models.batching import run_in_batches
from seqfool.models.speed.shortcuts import PROBES, Shortcuts, margin_error
from seqfool.models.wrapper import Wrapper
from seqfool.tasks.ranking import (
    CANDIDATES,
    Documents,
    InTheTop,
    Ranked,
    Ranking,
    candidates_in,
    offered,
    query_id_in,
)

SHOWN_CHARACTERS, CHARACTERS_IN_OUTPUT = 200, 60
MOST_PASSES = 200
"""A model that reads each pair may rank a whole corpus of at most this many documents."""

Forced = tuple[Input, Answer]


class Ranker(ReadsColumns):
    """Rank documents. Its input is the query alone, so no edit can touch a document."""

    task: Ranking
    reads_each_pair = True
    scale = 1.0
    """Scores times this are logits."""

    @abstractmethod
    def scoring(self, strings: Input) -> Callable[[], Array]:
        """Run one query with no shortcut. The result gives its documents' scores, in NumPy."""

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

    def _reply(self, documents: Documents, scoring: Callable[[], Array]) -> Reply:
        scores, top_k = scoring(), self.task.top_k
        listed = best_first(scores, max(TOP, top_k))
        probabilities = softmax(scores * self.scale)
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


def ratings_of(logits: Sequence[Array], answers: Sequence[Answer]) -> Ratings:
    """Rate each answer by its row's own logits [1, choice]."""
    rows = zip(logits, answers, strict=True)
    return Ratings.join([Ratings.of(own, np.array(answer.tokens)) for own, answer in rows])


class CheckedBatches(Wrapper[Model], Scores):
    """Rate in batches, for as long as those agree with rows that run alone."""

    def __init__(self, source: Model, module: Any) -> None:
        super().__init__(source)
        self.takes_pairs = False
        self.shortcuts, self._module = Shortcuts(), module
        self._measured_as_coarse: bool | None = None

    @abstractmethod
    def batch_logits(self, rows: list[Forced]) -> list[Array]:
        """Return the logits [1, choice] of each row."""

    @abstractmethod
    def probes(self) -> list[Forced]:
        """Return the rows to measure the noise on."""

    def lengths(self, inputs: Sequence[Input]) -> list[int]:
        return [1] * len(inputs)

    def _is_coarse(self) -> bool:
        """Say whether the model now computes in half precision or TF32."""
        if self._module is None:
            return False
        from seqfool.models.backends.tensors import rounds_coarsely

        return rounds_coarsely(self._module, cast(Any, self.device))

    def measure_noise(self) -> None:
        Runtime.of(self.inner).measure_noise()
        if (coarse := self._is_coarse()) != self._measured_as_coarse:
            self.tolerance = self.shortcuts.calibrate(self._module, coarse, self._noise)
            self._measured_as_coarse = coarse
        self.tolerance = max(self.tolerance, Runtime.of(self.inner).tolerance)

    def _noise(self) -> float:
        rows = self.probes()
        together = zip(self.batch_logits(rows), rows, strict=True)
        return max(margin_error(logits, self._alone(row)) for logits, row in together)

    def _alone(self, row: Forced) -> Array:
        return self.batch_logits([row])[0]

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        def run(batch: list[tuple[Forced, int]]) -> list[Array]:
            rows, lengths = [row for row, _ in batch], [length for _, length in batch]
            ways = {"batches": self.batch_logits}
            return list(self.shortcuts.run(rows, lengths, ways, self._alone, self.tolerance))

        rows = list(zip(zip(inputs, answers, strict=True), self.lengths(inputs), strict=True))
        return ratings_of(run_in_batches(self, rows, run, lambda row: row[1]), answers)
