"""Retrieval, re-ranking and similarity, each checked with sentence-transformers."""

import csv
import json
import re
from pathlib import Path
from random import Random
from typing import Any

from .case import Case, Record, Row

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
XQUAD = Path("xquad", "xquad.en.json")
MIN_CHANGE = 0.2
ROUNDING = 1e-4
SENTENCE = re.compile(r"\S.*?(?:(?<=[a-z0-9)]{2}[.?!])(?= [A-Z])|$)", re.DOTALL)
FEWEST_CANDIDATES = 3


def shuffled(rows: list[Row]) -> list[Row]:
    return Random(0).sample(rows, len(rows))


def articles(data: Path) -> list[list[dict[str, Any]]]:
    return [each["paragraphs"] for each in json.loads((data / XQUAD).read_bytes())["data"]]


def paragraphs(data: Path) -> list[str]:
    return [paragraph["context"] for article in articles(data) for paragraph in article]


def retrieval_rows(data: Path) -> list[Row]:
    """Each row names the data folder, from which the checker reads the documents."""
    listed = [paragraph for article in articles(data) for paragraph in article]
    return shuffled(
        [
            {"text": asked["question"], "label": number, "data": str(data)}
            for number, paragraph in enumerate(listed)
            for asked in paragraph["qas"]
        ]
    )


def ranking_rows(data: Path) -> list[Row]:
    """The candidates are the sentences of a question's paragraph. The right one has the answer."""
    rows = []
    for paragraph in (paragraph for article in articles(data) for paragraph in article):
        sentences = list(SENTENCE.finditer(paragraph["context"]))
        candidates = [sentence[0] for sentence in sentences]
        for asked in paragraph["qas"] if len(sentences) >= FEWEST_CANDIDATES else []:
            start = asked["answers"][0]["answer_start"]
            label = next(n for n, sentence in enumerate(sentences) if start < sentence.end())
            rows.append({"text": asked["question"], "label": label, "candidates": candidates})
    return shuffled(rows)


def similarity_rows(data: Path) -> list[Row]:
    with (data / "stsb" / "stsb-en-dev.csv").open(encoding="utf-8", newline="") as file:
        return shuffled([{"text": a, "pair": b, "label": float(c)} for a, b, c in csv.reader(file)])


class RankChecker:
    def best(self, row: Row, query: str) -> int:
        raise NotImplementedError

    def agrees(self, row: Row, record: Record) -> bool:
        return str(self.best(row, row["text"])) == record["value"][0]

    def is_broken(self, row: Row, record: Record) -> bool:
        return self.best(row, record["adversarial"]) != row["label"]


class RetrievalChecker(RankChecker):
    def __init__(self) -> None:
        from sentence_transformers import SentenceTransformer

        self.model, self.documents = SentenceTransformer(EMBEDDER), None

    def best(self, row: Row, query: str) -> int:
        if self.documents is None:
            self.documents = self.model.encode_document(paragraphs(Path(row["data"])))
        return int(self.model.similarity(self.model.encode_query(query), self.documents).argmax())


class RerankingChecker(RankChecker):
    def __init__(self) -> None:
        from sentence_transformers import CrossEncoder

        self.model = CrossEncoder(CROSS_ENCODER)

    def best(self, row: Row, query: str) -> int:
        return int(self.model.rank(query, row["candidates"])[0]["corpus_id"])


class SimilarityChecker:
    def __init__(self) -> None:
        from sentence_transformers import SentenceTransformer

        self.model = SentenceTransformer(EMBEDDER)

    def similarity(self, text: str, pair: str) -> float:
        return float(self.model.similarity(self.model.encode(text), self.model.encode(pair)))

    def agrees(self, row: Row, record: Record) -> bool:
        return abs(self.similarity(row["text"], row["pair"]) - record["value"]) < ROUNDING

    def is_broken(self, row: Row, record: Record) -> bool:
        edited = self.similarity(record["adversarial"], record["adversarial_pair"])
        return abs(edited - self.similarity(row["text"], row["pair"])) >= MIN_CHANGE - ROUNDING


CASES: list[Case] = [
    Case(
        "retrieval",
        EMBEDDER,
        retrieval_rows,
        RetrievalChecker,
        lambda data: {"corpus": data / XQUAD},
    ),
    Case("re-ranking", CROSS_ENCODER, ranking_rows, RerankingChecker),
    Case(
        "similarity", EMBEDDER, similarity_rows, SimilarityChecker, goal={"min_change": MIN_CHANGE}
    ),
]
