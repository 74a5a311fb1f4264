"""Ranking orders a row's own candidates for a query, and retrieval orders a whole corpus.

A *place* is a document's index in its `Documents`, and a *rank* is its position by score.
"""

import ast
import hashlib
import json
import logging
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any

from seqfool.core.arrays import Array, best_first, namespace, to_numpy
from seqfool.core.errors import InputError
from seqfool.core.example import MAX_CHARACTERS, Example, id_from
from seqfool.core.goal import AwayFromAnswer, Findings, Goal, Screen, TowardsAnswer
from seqfool.core.model import Model, Observation
from seqfool.core.replies import CERTAIN, Answer, Reply
from seqfool.core.result import Description, Result
from seqfool.core.task import Answered, Evaluation, Task

log = logging.getLogger("seqfool")

CANDIDATES = "candidates"
_NEGATIVES = 10
"""A query's document is scored against this many of the nearest wrong ones."""
QUERY_ID_NAMES = ("queryid", "qid", "questionid", "id")


class Documents:
    """A query ranks these texts, each of which has an id."""

    def __init__(
        self, ids: Sequence[str], texts: Sequence[str], bodies: Sequence[str] = ()
    ) -> None:
        """`bodies` are the texts without their titles. A row may name a document by either."""
        self.ids, self.texts, self._bodies = ids, texts, bodies

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def place_of_id(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.ids)}

    @cached_property
    def places_of_text(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for place, text in enumerate(self.texts):
            found.setdefault(text.strip(), []).append(place)
        untitled: dict[str, list[int]] = {}
        for place, body in enumerate(self._bodies):
            untitled.setdefault(body.strip(), []).append(place)
        return untitled | found

    def unknown(self, given: str) -> InputError:
        some = ", ".join(self.ids[:5])
        return InputError(
            f"{given[:40]!r} names none of the {len(self):,} documents. Give an id: {some}, ..."
        )

    def with_copies(self, places: Iterable[int]) -> tuple[int, ...]:
        """Return the places with those of their copies, since a copy of a right one is right."""
        copies = (self.places_of_text[self.texts[place].strip()] for place in places)
        return tuple(sorted({place for each in copies for place in each}))

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for document in zip(self.ids, self.texts, strict=True):
            digest.update(json.dumps(document).encode())
        return digest.hexdigest()


def query_id_in(example: Example) -> dict[str, str]:
    """Return the column that has the query's id with that id, or nothing if there is none."""
    by_name = {re.sub(r"[\W_]", "", name).lower(): name for name in example.columns}
    for name in (by_name[each] for each in QUERY_ID_NAMES if each in by_name):
        return {name: id_from(example.columns[name])}
    return {}


def _as_list(cell: object) -> list[object] | None:
    """Return the list that a cell holds. A table holds it as text."""
    if isinstance(cell, str) and cell.lstrip().startswith("[") and len(cell) < 10 * MAX_CHARACTERS:
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                cell = parse(cell.strip())
                break
    return cell if isinstance(cell, list) else None


def candidates_in(example: Example) -> tuple[str, ...]:
    """Return the row's candidates as it gives them, or none if it has no such column."""
    cell = example.columns.get(CANDIDATES)
    if cell is None:
        return ()
    given = _as_list(cell)
    if not given or not all(isinstance(each, str | int) for each in given):
        raise InputError(
            'The candidates must be a list of texts, such as ["a", "b"], or of ids in the --corpus.'
        )
    candidates = tuple(map(str, given))
    for candidate in candidates:
        Example(example.id, example.text, candidate).check()
    return candidates


def offered(candidates: Sequence[str], corpus: Documents | None) -> Documents:
    """Return a row's candidates or, if it has none, the corpus. Texts get numbers as ids."""
    if corpus is None:
        return Documents([str(place) for place in range(len(candidates))], candidates)
    if not candidates:
        return corpus
    for name in candidates:
        if name not in corpus.place_of_id:
            raise InputError(
                f"The candidate {name[:40]!r} is no id in the corpus. Give ids, or texts without "
                "--corpus."
            )
    if len(set(candidates)) < len(candidates):
        raise InputError("An id is among the candidates twice. Give each once.")
    return Documents(candidates, [corpus.texts[corpus.place_of_id[name]] for name in candidates])


@dataclass(frozen=True)
class InTheTop(Answer):
    """This answer of one step says that one of the documents at `places` is in the top K."""

    text: str = ""
    tokens: tuple[int, ...] = (0,)
    places: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Ranked(Reply):
    scores: Callable[[], Array]
    """Every document's score is computed on demand, since a large corpus has too many to keep."""


def _without(scores: Array, places: Sequence[int]) -> Array:
    others = scores.copy()
    others[list(places)] = -math.inf
    return others


def contenders(scores: Array, places: Sequence[int], top_k: int, negatives: int) -> list[int]:
    """Return the best of `places`, and then the documents that it must beat to be in the top K."""
    best = places[int(scores[list(places)].argmax())]
    count = min(top_k - 1 + negatives, len(scores) - len(places))
    return [best, *best_first(_without(scores, places), count)[top_k - 1 :]]


def contest(scores: Array, answer: Answer, top_k: int) -> Array:
    """Return logits [1, choice], whose first choice leads exactly if the answer holds."""
    assert isinstance(answer, InTheTop)  # Screens and replies of a ranking make no other.
    return as_step(scores[contenders(to_numpy(scores), answer.places, top_k, _NEGATIVES)])


def as_step(logits: Array) -> Array:
    """Return logits [1, choice]. A step needs two choices, so a lone document gets a dummy."""
    if len(logits) == 1:
        library = namespace(logits)
        dummy = library.full_like(logits, float(to_numpy(logits)[0] - CERTAIN))
        logits = library.concatenate([logits, dummy])
    return logits[None]


class Ranking(Task):
    """The task holds the corpus, so that a label means the same behind any defence."""

    name = "ranking"
    output_type = "a ranking of documents"
    answers = "documents"
    missing_label = (
        "It has no label. Add a label column with the id of each query's document, or --qrels."
    )
    metrics = ("mrr",)
    goal_follows_the_label = True
    answer_form = "a score for every document"

    def __init__(
        self,
        corpus: Documents | None = None,
        top_k: int = 1,
        qrels: Mapping[str, list[str]] | None = None,
    ) -> None:
        self.corpus, self.top_k, self.qrels = corpus, top_k, qrels or {}
        self.holds_labels = bool(qrels)

    def is_answer(self, value: object) -> bool:
        return False  # Only a whole `Ranked` reply holds the scores.

    def default_goal(self) -> Goal:
        return LeavesTheTop(self)

    def goal_towards(self, model: Model, target: str) -> Goal:
        if self.corpus is not None and target not in self.corpus.place_of_id:
            raise self.corpus.unknown(target)
        return EntersTheTop(self, target)

    def documents(self) -> Sequence[str]:
        return () if self.corpus is None else self.corpus.texts

    def documents_of(self, example: Example) -> Documents:
        return offered(candidates_in(example), self.corpus)

    def _judged(self, example: Example) -> list[Any] | None:
        return next(map(self.qrels.get, query_id_in(example).values()), None)

    def with_labels(self, examples: Iterable[Example]) -> Iterator[Example]:
        """Leave out the queries without qrels, since BEIR keeps all its splits in one file."""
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
        """Find the query's documents by the qrels, the row's pair (as in SQuAD) or its label."""
        documents = self.documents_of(example)
        if self.qrels and (judged := self._judged(example)):
            if documents is not self.corpus:  # The candidates need not hold every right document.
                judged = [each for each in judged if each in documents.place_of_id] or judged
            for name in judged:
                if name not in documents.place_of_id:
                    raise documents.unknown(name)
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
        listed, whole = _as_list(example.label), str(example.label)
        if listed is None or whole in documents.place_of_id or whole in documents.places_of_text:
            listed = [example.label]
        if not listed:
            raise InputError("The label names no document. Give an id, or leave the label out.")
        return documents.with_copies(self.place_of(str(each), documents) for each in listed)

    def place_of(self, given: str, documents: Documents) -> int:
        """Find a document by its id, its text or, among candidates, its number from 0."""
        if given in documents.place_of_id:
            return documents.place_of_id[given]
        if given.strip() in documents.places_of_text:
            return documents.places_of_text[given.strip()][0]
        is_an_id = self.corpus is not None and given in self.corpus.place_of_id
        is_a_number = given.isdecimal() and int(given) < len(documents) and not is_an_id
        if is_a_number and documents is not self.corpus:
            return int(given)
        raise documents.unknown(given)

    def expected(self, model: Model, example: Example) -> list[str] | None:
        places, ids = self.right_places(example), self.documents_of(example).ids
        return None if places is None else [ids[place] for place in places]

    def is_correct(self, prediction: Observation, example: Example) -> bool | None:
        places = self.right_places(example)
        return None if places is None else _rank(prediction, places) <= self.top_k

    def truth(self, example: Example) -> str | None:
        return example.pair or super().truth(example)

    def right_answer(self, success: Result, run: Description) -> dict[str, Any] | None:
        right = success.expected or success.value[:1]
        top = (success.adversarial_value or [])[: run["loading"].get("top_k", 1)]
        # A right document that only ties for its rank has lost it, though it may be listed there.
        if set(right) & set(top) and run["settings"].get("target"):
            return None
        return {"label": right if len(right) > 1 else right[0], "pair": None}

    def evaluate(self, rows: Iterable[Answered]) -> Evaluation:
        rows = list(rows)
        recalls, reciprocal_ranks = [], []
        for row in rows:
            ids, right = row["value"] or [], row["expected"]
            recalls.append(len(set(ids[: self.top_k]) & set(right)) / len(right))
            # A document below those that a reply lists counts as zero.
            reciprocal_ranks.append(next((1 / n for n, id in enumerate(ids, 1) if id in right), 0))
        metrics = Evaluation(recall=fmean(recalls), mrr=fmean(reciprocal_ranks))
        return super().evaluate(rows) | metrics


class Retrieval(Ranking):
    name = "retrieval"


def _rank(prediction: Observation, places: tuple[int, ...]) -> int:
    """Return the rank, from 1, of the best of `places`. It loses a tie."""
    assert isinstance(prediction.reply, Ranked)  # Every model of this task gives one.
    scores = prediction.reply.scores()
    return 1 + int((_without(scores, places) >= scores[list(places)].max()).sum())


@dataclass(frozen=True)
class _RankGoal(Goal):
    task: Ranking

    def places(self, clean: Observation) -> tuple[int, ...]:
        """Return the documents to follow: the right ones or, without a label, the best."""
        assert isinstance(clean.reply.answer, InTheTop)
        return self.task.right_places(clean.example) or clean.reply.answer.places

    def findings(self, clean: Observation, edited: Observation) -> Findings:
        before, after = (_rank(each, self.places(clean)) for each in (clean, edited))
        return Findings(measures={"rank_before": before, "rank_after": after})


class LeavesTheTop(_RankGoal):
    broken_when = "the query's document leaves the top {goal.task.top_k}"
    guaranteed = "the query's document in the top {goal.task.top_k}"

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return _rank(edited, self.places(clean)) > self.task.top_k

    def implies(self, other: Goal, clean: Observation) -> bool:
        # A guard follows the best document, which need not be a right one unless K is 1.
        assert isinstance(clean.reply.answer, InTheTop)
        return other == self and set(clean.reply.answer.places) <= set(self.places(clean))

    def screen(self, clean: Observation) -> Screen:
        places = self.places(clean)
        wrong = len(self.task.documents_of(clean.example)) - len(places)
        if wrong < self.task.top_k:
            raise InputError(
                f"Only {wrong} of the documents are wrong for this query, so no edit could push "
                f"it out of the top {self.task.top_k}. Lower --top-k, or add documents."
            )
        return AwayFromAnswer(clean, InTheTop(places=places), decides=True)


@dataclass(frozen=True)
class EntersTheTop(_RankGoal):
    target: str
    broken_when = "the document {goal.target!r} enters the top {goal.task.top_k}"
    guaranteed = "a top {goal.task.top_k} without the document {goal.target!r}"

    def places(self, clean: Observation) -> tuple[int, ...]:
        documents = self.task.documents_of(clean.example)
        return documents.with_copies([self.task.place_of(self.target, documents)])

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return _rank(edited, self.places(clean)) <= self.task.top_k

    def screen(self, clean: Observation) -> Screen:
        return TowardsAnswer(clean, InTheTop(places=self.places(clean)), decides=True)
