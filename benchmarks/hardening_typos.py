"""These parts of hardening.py harden pipelines and an embedding model, with default settings.

Each result is then loaded by its own library, and tested on other rows and other typos.
"""

import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from common import header, remembered, row
from task_cases.ranking import EMBEDDER, articles, paragraphs

import seqfool
from seqfool.commands.audit import EVERYDAY_RATE
from seqfool.core.inputs import apply_edits
from seqfool.edits.human_typos import natural_typos
from seqfool.edits.languages import ENGLISH

DRAWS = 4
RESAMPLES = 2000
TUNING_ARTICLES = 6
"""The questions of XQuAD's first articles are the queries to train on, and were tuned on."""
COLUMNS = ("Clean", "Change", "Natural typos", "Recovered", "Real misspellings", "Recovered")

Answering = Callable[[list[str]], Sequence[Any]]


def versions(data: Path, texts: list[str]) -> list[list[str]]:
    """Return the clean texts, DRAWS copies with natural typos, and DRAWS with a real one each."""
    real: dict[str, list[str]] = {}
    for line in (data / "typos/toefl.tsv").read_text("utf-8").splitlines()[1:]:
        wrong, right = line.split("\t")
        real.setdefault(right.lower(), []).append(wrong)
    random = Random("benchmark")

    def natural(text: str) -> str:
        return apply_edits(text, natural_typos(text, EVERYDAY_RATE, random, ENGLISH))

    def misspelt(text: str) -> str:
        words = [each for each in re.finditer(r"[A-Za-z']+", text) if each[0].lower() in real]
        if not words:
            return text
        word = random.choice(words)
        return text[: word.start()] + random.choice(real[word[0].lower()]) + text[word.end() :]

    return [texts, *(list(map(make, texts)) for make in (natural, misspelt) for _ in range(DRAWS))]


def accuracies(answer: Answering, texts: list[list[str]], labels: list[Any]) -> np.ndarray:
    """Return each row's accuracy [kind, row]: clean, with natural typos, and with real ones."""
    distinct = list(dict.fromkeys(text for each in texts for text in each))
    answers = dict(zip(distinct, answer(distinct), strict=True))
    right = np.array([[answers[text] for text in each] for each in texts]) == np.array(labels)
    return np.stack([right[0], right[1 : 1 + DRAWS].mean(axis=0), right[1 + DRAWS :].mean(axis=0)])


def cells(old: np.ndarray, new: np.ndarray) -> list[str]:
    """The brackets hold 95% intervals, from resampling the rows."""
    draws = np.random.default_rng(0).integers(old.shape[1], size=(RESAMPLES, old.shape[1]))

    def shown(measure: Callable[[np.ndarray, np.ndarray], Any], form: str, unit: str = "") -> str:
        resampled = 100 * measure(old[:, draws].mean(axis=2), new[:, draws].mean(axis=2))
        low, high = np.percentile(resampled, [2.5, 97.5])
        value = 100 * measure(old.mean(axis=1), new.mean(axis=1))
        return f"{value:{form}}{unit} ({low:{form}} to {high:{form}})"

    found = [f"{new[0].mean():.1%}", shown(lambda a, b: b[0] - a[0], "+.1f")]
    for kind in (1, 2):
        recovered = shown(lambda a, b, k=kind: (b[k] - a[k]) / (a[0] - a[k]), ".0f", "%")
        found += [f"{new[kind].mean():.1%}", recovered]
    return found


def row_before(name: str, old: np.ndarray) -> None:
    row(name, "Before", *(cell for each in old for cell in (f"{each.mean():.1%}", "")), "")


def banking(data: Path, part: str) -> tuple[list[str], list[str]]:
    rows = list(seqfool.read(data / f"banking77/{part}.csv"))
    return [each.text for each in rows], [str(each.label) for each in rows]


def hardened(work: Path, name: str, model: Any, rows: Any, **options: Any) -> tuple[str, str]:
    """Return the method that was chosen, and the seconds of CPU that it all took."""

    def run() -> tuple[str, str]:
        started = time.process_time()
        record = seqfool.harden(model, rows, out=work / name, **options)
        return record["method"], f"{time.process_time() - started:.0f}"

    return tuple(remembered(work, name, run))


def pipelines(data: Path, work: Path, count: int | None) -> None:
    import joblib
    from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    header("Pipeline", "Method", *COLUMNS, "Seconds")
    texts, labels = (each[:count] for each in banking(data, "test"))
    tested = versions(data, texts)
    for name, steps in {
        "Router": (TfidfVectorizer(), LogisticRegression(C=10, max_iter=300)),
        "SVM": (TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LinearSVC(random_state=0)),
        "Naive Bayes": (CountVectorizer(), MultinomialNB()),
    }.items():
        pipeline = make_pipeline(*steps).fit(*banking(data, "train"))
        row_before(name, old := accuracies(pipeline.predict, tested, labels))
        method, seconds = hardened(work, name, pipeline, data / "banking77/train.csv")
        new = pipeline if method == "none" else joblib.load(work / name / "pipeline.joblib")
        row("", f"`{method}`", *cells(old, accuracies(new.predict, tested, labels)), seconds)


def embeddings(data: Path, work: Path, count: int | None) -> None:
    """Both models search the index of the original."""
    from sentence_transformers import SentenceTransformer

    original, corpus = SentenceTransformer(EMBEDDER, device="cpu"), paragraphs(data)
    asked = [
        (number < TUNING_ARTICLES, question["question"], corpus.index(paragraph["context"]))
        for number, article in enumerate(articles(data))
        for paragraph in article
        for question in paragraph["qas"]
    ]
    queries = [text for is_seen, text, _ in asked if is_seen]
    questions = list(zip(*(each[1:] for each in asked if not each[0]), strict=True))
    known, intents = banking(data, "train")
    lines = (data / "queries/marco.tsv").read_text("utf-8").splitlines()[1:]
    searches = [line.split("\t")[0] for line in lines]
    header("Queries", "Model", *COLUMNS, "Seconds")
    moved = []
    for name, rows, options, documents, answers, test in (
        ("XQuAD", queries, {"corpus": corpus}, corpus, range(len(corpus)), questions),
        ("Banking77", known, {}, known, intents, banking(data, "test")),
    ):
        _, seconds = hardened(work, name, EMBEDDER, rows, **options)
        texts, labels = (list(each[:count]) for each in test)
        index, tested = original.encode(documents), versions(data, texts)
        model = SentenceTransformer(str(work / name), device="cpu")
        old, new = (
            accuracies(nearest(each, index, answers), tested, labels) for each in (original, model)
        )
        row_before(name, old)
        row("", "Hardened", *cells(old, new), seconds)
        sets = {"documents": documents, "clean queries": texts, "real searches": searches}
        moved += [f"{name}: {changed(original, model, sets[each])} {each} move." for each in sets]
    print("", *moved, sep="\n")


def nearest(model: Any, index: np.ndarray, answers: Sequence[Any]) -> Answering:
    return lambda texts: [answers[(index @ vector).argmax()] for vector in model.encode(texts)]


def changed(original: Any, model: Any, texts: list[str]) -> str:
    """Count the texts that get other tokens. The rest keep their vectors."""
    old, new = (each.tokenizer(texts, verbose=False)["input_ids"] for each in (original, model))
    return f"{sum(a != b for a, b in zip(old, new, strict=True))} of {len(texts):,}"
