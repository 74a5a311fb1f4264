"""Two small models of our own: one with several labels, and one that gives a number.

Each is fitted on first use, on other rows than those that it is measured on.
"""

import csv
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random

import torch
import transformers

from task_cases.case import Case, Record, Row

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
TOPICS, RATING = Path("build/models/topics"), Path("build/models/rating")
LABELS = ["film", "question", "positive"]
MIN_CHANGE = 0.5
TRAINING_STEPS, ROWS_A_STEP = 100, 16


def _reviews(data: Path, name: str) -> list[Row]:
    with (data / f"sst2/{name}.tsv").open(encoding="utf-8") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        return [{"text": row["sentence"].strip(), "label": int(row["label"])} for row in rows]


def _topic_rows(data: Path, reviews: list[Row], questions: slice) -> list[Row]:
    lines = (data / "arc/easy.jsonl").read_text("utf-8").splitlines()[questions]
    rows = [{"text": json.loads(line)["question"], "label": ["question"]} for line in lines]
    for row in reviews:
        rows.append(row | {"label": ["film", "positive"] if row["label"] else ["film"]})
    return Random(0).sample(rows, len(rows))


def _fit(folder: Path, problem: str, labels: list[str], rows: list[Row], wanted: Callable) -> None:
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(ENCODER)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        ENCODER, id2label=dict(enumerate(labels)), problem_type=problem
    ).train()
    optimizer, random = torch.optim.AdamW(model.parameters(), 1e-4), Random(0)
    for _ in range(TRAINING_STEPS):
        batch = random.sample(rows, ROWS_A_STEP)
        texts = [row["text"] for row in batch]
        tokens = tokenizer(texts, padding=True, truncation=True, max_length=32, return_tensors="pt")
        optimizer.zero_grad()
        model(**tokens, labels=torch.tensor([wanted(row) for row in batch])).loss.backward()
        optimizer.step()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def topic_rows(data: Path) -> list[Row]:
    if not TOPICS.exists():
        rows = _topic_rows(data, _reviews(data, "train")[:1500], slice(400))
        flags = lambda row: [float(label in row["label"]) for label in LABELS]  # noqa: E731
        _fit(TOPICS, "multi_label_classification", LABELS, rows, flags)
    return _topic_rows(data, _reviews(data, "dev")[200:], slice(400, 500))


def rating_rows(data: Path) -> list[Row]:
    if not RATING.exists():
        rows = _reviews(data, "train")[:2000]
        _fit(RATING, "regression", ["rating"], rows, lambda row: float(row["label"]))
    return _reviews(data, "dev")[200:]


class _Head:
    def __init__(self, folder: Path) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)

    @torch.no_grad()
    def logits(self, text: str) -> list[float]:
        return self.model(**self.tokenizer(text, return_tensors="pt")).logits[0].tolist()


class Topics(_Head):
    def labels(self, text: str) -> list[str]:
        return sorted(name for name, x in zip(LABELS, self.logits(text), strict=True) if x > 0)

    def agrees(self, row: Row, record: Record) -> bool:
        return self.labels(row["text"]) == record["value"]

    def is_broken(self, row: Row, record: Record) -> bool:
        return self.labels(record["adversarial"]) != self.labels(row["text"])


class Rating(_Head):
    def agrees(self, row: Row, record: Record) -> bool:
        return abs(self.logits(row["text"])[0] - record["value"]) < 1e-4

    def is_broken(self, row: Row, record: Record) -> bool:
        (before,), (after,) = self.logits(row["text"]), self.logits(record["adversarial"])
        return abs(after - before) >= MIN_CHANGE


CASES = [
    Case("multilabel", str(TOPICS), topic_rows, partial(Topics, TOPICS)),
    Case(
        "number", str(RATING), rating_rows, partial(Rating, RATING), goal={"min_change": MIN_CHANGE}
    ),
]
