"""What every model that ranks documents has in common."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from seqfool.core.arrays import (
    best_first,
    to_numpy,
)
from seqfool.core.errors import InputError, JobError
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.replies import TOP, Reply
from seqfool.core.result import Likely
from seqfool.models.noise import PROBES
from seqfool.tasks.documents import CANDIDATES, Documents, candidates_in, offered, query_id_in
from seqfool.tasks.ranking import Ranking
from seqfool.tasks.ranks import InTheTop, Ranked

SHOWN_CHARACTERS, CHARACTERS_IN_OUTPUT = 200, 60
MOST_PASSES = 200
"""The largest corpus that a model which reads each pair may rank whole."""


class Ranker(Model):
    """Its input is the query alone, so no edit can touch a document."""

    task: Ranking
    takes_templates = False
    reads_each_pair = True
    scale = 1.0
    """From scores to logits."""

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
