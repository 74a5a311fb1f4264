"""Ranking documents for a query: a row's own candidates, or a whole corpus."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.goal import Findings, Goal
from seqfool.core.model import Model
from seqfool.core.observation import Observation
from seqfool.core.screen import Screen
from seqfool.core.task import Answered, Evaluation, Task
from seqfool.tasks.documents import Documents, as_list, candidates_in, offered, query_id_in
from seqfool.tasks.ranks import InTheTop, Ranked, rank_of
from seqfool.tasks.screens import AwayFromAnswer, TowardsAnswer

log = logging.getLogger("seqfool")


class Ranking(Task):
    """It holds the corpus, so that a label means the same behind any defence."""

    name = "ranking"
    answers = "documents"
    metrics = ("mrr",)
    goal_follows_the_label = True

    def __init__(
        self,
        corpus: Documents | None = None,
        top_k: int = 1,
        qrels: Mapping[str, list[str]] | None = None,
    ) -> None:
        self.corpus, self.top_k, self.qrels = corpus, top_k, qrels or {}
        self.holds_labels = bool(qrels)

    def describe(self) -> str:
        return "a ranking of documents"

    def default_goal(self) -> Goal:
        return LeavesTheTop(self)

    def goal_towards(self, model: Model, target: str) -> Goal:
        if self.corpus is not None and target not in self.corpus.place_of_id:
            raise InputError(_unknown(target, self.corpus))
        return EntersTheTop(self, target)

    def documents(self) -> Sequence[str]:
        return () if self.corpus is None else self.corpus.texts

    def documents_of(self, example: Example) -> Documents:
        return offered(candidates_in(example), self.corpus)

    def _judged(self, example: Example) -> list[Any] | None:
        return next(map(self.qrels.get, query_id_in(example).values()), None)

    def with_labels(self, examples: Iterable[Example]) -> Iterator[Example]:
        """BEIR keeps the queries of all splits in one file, so those of others are left out."""
        kept = left_out = 0
        for example in examples:
            if not (example.problem or query_id_in(example)):
                raise InputError("--qrels names queries by their ids. Give the rows an id column.")
            if example.problem or (judged := self._judged(example)):
                kept += not example.problem
                yield example if example.problem else replace(example, label=judged)
            else:
                left_out += 1
        if not kept:
            some = ", ".join(list(self.qrels)[:5])
            raise InputError(f"The qrels judge none of the queries. Their ids are {some}, ...")
        if left_out:
            log.warning("Left out %d queries that the qrels give no document for.", left_out)

    def right_places(self, example: Example) -> tuple[int, ...] | None:
        """By the qrels, or the row's pair, as SQuAD gives a question's paragraph, or its label."""
        documents = self.documents_of(example)
        if self.qrels and (judged := self._judged(example)):
            if documents is not self.corpus:  # The candidates need not hold every right document.
                judged = [each for each in judged if each in documents.place_of_id] or judged
            for name in judged:
                if name not in documents.place_of_id:
                    raise InputError(_unknown(name, documents))
            return documents.with_copies(map(documents.place_of_id.__getitem__, judged))
        if example.pair is not None:
            if example.pair.strip() not in documents.places_of_text:
                raise InputError(
                    "The row's pair is taken as its document, and no document has that text. Add "
                    "it to the documents, or give --pair-column none and ids as labels."
                )
            return tuple(documents.places_of_text[example.pair.strip()])
        if example.label is None:
            return None
        listed, whole = as_list(example.label), str(example.label)
        if listed is None or whole in documents.place_of_id or whole in documents.places_of_text:
            listed = [example.label]
        if not listed:
            raise InputError("The label names no document. Give an id, or leave the label out.")
        return documents.with_copies(self.place_of(str(each), documents) for each in listed)

    def place_of(self, given: str, documents: Documents) -> int:
        """By its id, its text or, among candidates, its number from 0."""
        if given in documents.place_of_id:
            return documents.place_of_id[given]
        if given.strip() in documents.places_of_text:
            return documents.places_of_text[given.strip()][0]
        is_an_id = self.corpus is not None and given in self.corpus.place_of_id
        is_a_number = given.isdecimal() and int(given) < len(documents) and not is_an_id
        if is_a_number and documents is not self.corpus:
            return int(given)
        raise InputError(_unknown(given, documents))

    def expected(self, model: Model, example: Example) -> list[str] | None:
        places, ids = self.right_places(example), self.documents_of(example).ids
        return None if places is None else [ids[place] for place in places]

    def is_correct(self, prediction: Observation, example: Example) -> bool | None:
        places = self.right_places(example)
        return None if places is None else _rank(prediction, places) <= self.top_k

    def truth(self, example: Example) -> str | None:
        return example.pair or super().truth(example)

    def missing_truth(self) -> str:
        return (
            "It has no label. Add a label column with the id of each query's document, or --qrels."
        )

    def evaluate(self, rows: Iterable[Answered]) -> Evaluation:
        rows = list(rows)
        return super().evaluate(rows) | Evaluation(
            recall=fmean(_recall(row, self.top_k) for row in rows),
            mrr=fmean(map(_reciprocal_rank, rows)),
        )


class Retrieval(Ranking):
    name = "retrieval"


def _unknown(given: str, documents: Documents) -> str:
    some = ", ".join(documents.ids[:5])
    return f"{given[:40]!r} names none of the {len(documents):,} documents. Give an id: {some}, ..."


def _recall(row: Answered, top_k: int) -> float:
    found: list[Any] = row["value"] or []
    return len(set(found[:top_k]) & set(row["expected"])) / len(row["expected"])


def _reciprocal_rank(row: Answered) -> float:
    """Zero for a document below those that a reply lists."""
    ranked = enumerate(row["value"] or (), 1)
    return next((1 / rank for rank, name in ranked if name in row["expected"]), 0.0)


def _rank(prediction: Observation, places: tuple[int, ...]) -> int:
    assert isinstance(prediction.reply, Ranked)  # Every model of this task gives one.
    return rank_of(prediction.reply.scores(), places)


@dataclass(frozen=True)
class _RankGoal(Goal):
    task: Ranking

    def places(self, clean: Observation) -> tuple[int, ...]:
        """The documents that the goal follows: the right ones or, without a label, the best."""
        assert isinstance(clean.reply.answer, InTheTop)
        return self.task.right_places(clean.example) or clean.reply.answer.places

    def is_in_the_top(self, clean: Observation, edited: Observation) -> bool:
        return _rank(edited, self.places(clean)) <= self.task.top_k

    def findings(self, clean: Observation, edited: Observation) -> Findings:
        before, after = (_rank(each, self.places(clean)) for each in (clean, edited))
        return Findings(measures={"rank_before": before, "rank_after": after})


class LeavesTheTop(_RankGoal):
    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return not self.is_in_the_top(clean, edited)

    def describe(self) -> str:
        return f"the query's document leaves the top {self.task.top_k}"

    def guarantee(self) -> str:
        return f"the query's document in the top {self.task.top_k}"

    def screen(self, clean: Observation) -> Screen:
        places = self.places(clean)
        rivals = len(self.task.documents_of(clean.example)) - len(places)
        if rivals < self.task.top_k:
            raise InputError(
                f"Only {rivals} of the documents are wrong for this query, so no edit could push "
                f"it out of the top {self.task.top_k}. Lower --top-k, or add documents."
            )
        screen = AwayFromAnswer(clean)
        screen.answer, screen.decides = InTheTop(places=places), True
        return screen


@dataclass(frozen=True)
class EntersTheTop(_RankGoal):
    target: str

    def places(self, clean: Observation) -> tuple[int, ...]:
        documents = self.task.documents_of(clean.example)
        return documents.with_copies([self.task.place_of(self.target, documents)])

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return self.is_in_the_top(clean, edited)

    def describe(self) -> str:
        return f"the document {self.target!r} enters the top {self.task.top_k}"

    def guarantee(self) -> str:
        return f"a top {self.task.top_k} without the document {self.target!r}"

    def screen(self, clean: Observation) -> Screen:
        screen = TowardsAnswer(clean)
        screen.answer, screen.decides = InTheTop(places=self.places(clean)), True
        return screen
