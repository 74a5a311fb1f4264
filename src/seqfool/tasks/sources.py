"""Read what an application retrieved: the sources beside an answer, or ranked ids alone."""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from seqfool.core.errors import InputError
from seqfool.core.example import Example, id_from
from seqfool.core.goal import Findings, Goal, Screen
from seqfool.core.json_values import parse_json, written
from seqfool.core.model import Model, Observation
from seqfool.core.replies import Reply
from seqfool.tasks.ranking import Ranking

ANSWER, SOURCES = "answer", "sources"
_ANSWERS = (ANSWER, "result", "response", "reply", "output", "output_text", "text", "content")
SOURCE_KEYS = (
    *(SOURCES, "source_documents", "source_nodes", "source_ids", "doc_ids", "documents", "docs"),
    *("citations", "references", "context", "contexts", "passages", "chunks"),
)
_IDS = ("id", "id_", "_id", "doc_id", "docid", "document_id", "corpus_id", "chunk_id", "file_id")
_NAMES = (
    "source",
    "url",
    "uri",
    "path",
    "file_path",
    "file_name",
    "filename",
    "title",
    "document_title",
)
_TEXTS = ("page_content", "text", "content", "cited_text")
_HOLDERS = ("metadata", "meta", "node", "document")
"""LangChain, Haystack and LlamaIndex keep some of a document's fields under these."""
LONGEST_ID = 200


def source_id(source: Any) -> str:
    """Name a document by its id, or else its origin, or else its text. A score is left out."""
    if isinstance(source, list) and source:  # It is a document and its score.
        return source_id(next((each for each in source if type(each) is not float), source[0]))
    if isinstance(source, dict):
        records = [source, *(each for key in _HOLDERS if isinstance(each := source.get(key), dict))]
        named = (record.get(key) for key in (*_IDS, *_NAMES, *_TEXTS) for record in records)
        unscored = {key: each for key, each in source.items() if not isinstance(each, float)}
        source = next((each for each in named if each not in (None, "")), written(unscored))
    name = id_from(source)
    if len(name) <= LONGEST_ID:
        return name
    return f"{name[:40]}\u2026 {hashlib.sha256(name.encode()).hexdigest()[:8]}"


def with_sources(value: Any) -> dict[str, Any] | None:
    """If a record has an answer and its sources, return it with those under the usual two keys."""
    if not isinstance(value, dict):
        return None
    answer = next((key for key in _ANSWERS if isinstance(value.get(key), str)), None)
    sources = next((key for key in SOURCE_KEYS if isinstance(value.get(key), list)), None)
    if answer is None or sources is None:
        return None
    rest = {key: each for key, each in value.items() if key not in (answer, sources)}
    if ANSWER in rest or SOURCES in rest:
        return None
    return rest | {ANSWER: value[answer], SOURCES: list(map(source_id, value[sources]))}


def ranked_ids(value: Any) -> list[str] | None:
    """Return the ids in a list of documents, or in a record's sources, or None if it has none."""
    if isinstance(value, dict):
        value = next((value[key] for key in (*SOURCE_KEYS, "ids", "results") if key in value), None)
    if not isinstance(value, list) or any(isinstance(each, float | None) for each in value):
        return None
    return list(dict.fromkeys(map(source_id, value)))


def _rank(ids: Sequence[str], wanted: Iterable[str]) -> float:
    return min((ids.index(each) + 1 for each in wanted if each in ids), default=math.inf)


class RankedIds(Ranking):
    """The application searches its own documents, and gives their ids with the best first."""

    name = "retrieval"
    output_type = "a list of ids, with the best first"
    keeps_digits = True

    def __init__(self, top_k: int = 1, qrels: Mapping[str, list[str]] | None = None) -> None:
        super().__init__(None, top_k, qrels)

    def default_goal(self) -> Goal:
        return _LeavesTheTop(self)

    def goal_towards(self, model: Model, target: str) -> Goal:
        return _EntersTheTop(self, target)

    def expected(self, model: Model, example: Example) -> list[str] | None:
        label = self._judged(example) or example.label
        if isinstance(label, str) and isinstance(listed := parse_json(label), list):
            label = listed
        if label == []:
            raise InputError("The label names no document. Give an id, or leave the label out.")
        if label is None:
            return None
        return list(map(id_from, label if isinstance(label, list) else [label]))

    def truth(self, example: Example) -> str | None:
        return None if example.label is None else str(example.label)

    def is_correct(self, prediction: Observation, example: Example) -> bool | None:
        if not prediction.value:
            return False  # Or a search that finds nothing would look robust.
        right = self.expected(prediction.model, example)
        return None if right is None else _rank(prediction.value, right) <= self.top_k


@dataclass(frozen=True)
class _IdGoal(Goal):
    task: RankedIds

    def followed(self, clean: Observation) -> list[str]:
        """Return the right documents or, without a label, the best."""
        return self.task.expected(clean.model, clean.example) or clean.value[:1]

    def is_in_the_top(self, clean: Observation, edited: Observation) -> bool:
        return _rank(edited.value, self.followed(clean)) <= self.task.top_k

    def findings(self, clean: Observation, edited: Observation) -> Findings:
        before, after = (_rank(each.value, self.followed(clean)) for each in (clean, edited))
        ranks = {"rank_before": before, "rank_after": after}
        return Findings(measures={name: rank for name, rank in ranks.items() if rank < math.inf})


class _LeavesTheTop(_IdGoal):
    broken_when = "the query's document leaves the top {goal.task.top_k}"
    guaranteed = "the query's document in the top {goal.task.top_k}"

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return bool(clean.value) and not self.is_in_the_top(clean, edited)

    def screen(self, clean: Observation) -> Screen:
        return _RankScreen(clean, self.followed(clean), 1)


@dataclass(frozen=True)
class _EntersTheTop(_IdGoal):
    target: str
    broken_when = "the document {goal.target!r} enters the top {goal.task.top_k}"
    guaranteed = "a top {goal.task.top_k} without the document {goal.target!r}"

    def followed(self, clean: Observation) -> list[str]:
        return [self.target]

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return self.is_in_the_top(clean, edited)

    def screen(self, clean: Observation) -> Screen:
        return _RankScreen(clean, [self.target], -1)


class _RankScreen(Screen):
    """Steer by the rank of the followed documents: down for a `sign` of 1, and up for -1."""

    helps_a_proof = False

    def __init__(self, clean: Observation, followed: list[str], sign: int) -> None:
        super().__init__(clean)
        self.followed, self.sign = followed, sign

    def progress(self, reply: Reply) -> float:
        return -self.sign / _rank(reply.value or (), self.followed)
