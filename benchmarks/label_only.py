"""The search of a label-only model beside a sweep of every typo, for docs/results.md.

The sweeps of DistilBERT take about a quarter of an hour with bfloat16, and are kept in build/.
"""

import csv
import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from common import DISTILBERT, arguments, attacked, header, mean, rate, row, sst2_rows, success_rate
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import seqfool
from seqfool.core.example import Example
from seqfool.core.utils import in_batches
from seqfool.options.declaring import picked
from seqfool.options.shared import SearchOptions
from seqfool.search.attack import start_search
from seqfool.search.methods.guided import GuidedSearch
from seqfool.search.methods.guided.efforts import EFFORTS
from seqfool.search.plan import make_plan

KEPT = Path("build/label_only")
LONGEST_REVIEW, REVIEWS, QUESTIONS = 100, 90, 200
NEAR_TIE = 0.2
LARGER_BUDGET = 300
"""This is about a tenth of a sweep of one row."""
QUERIES_FOR_SEVERAL_EDITS = 100
Labeller = Callable[[list[str]], list[str]]


class General(seqfool.Method):
    """The guided search of a model with scores, which here has nothing to climb."""

    name, default_max_queries = "general", None

    def run(self, search: Any) -> Any:
        return GuidedSearch(search, EFFORTS["medium"]).run()


class Distilbert:
    """Give labels in bfloat16, but near-ties in float32. Each string is run once, and kept."""

    def __init__(self) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(DISTILBERT)
        self.exact, self.quick = (
            AutoModelForSequenceClassification.from_pretrained(DISTILBERT, dtype=dtype)
            for dtype in (torch.float32, torch.bfloat16)
        )
        self.path = KEPT / "distilbert.jsonl"
        self.path.touch()
        self.known = dict(map(json.loads, self.path.read_text().splitlines()))

    @torch.no_grad()
    def __call__(self, texts: list[str]) -> list[str]:
        by_length = defaultdict(dict)
        for text in set(texts).difference(self.known):
            ids = self.tokenizer(text)["input_ids"]
            by_length[len(ids)][text] = ids
        for alike in by_length.values():
            ids = torch.tensor(list(alike.values()))
            margins = self.quick(ids).logits.float().diff()[:, 0]
            if (is_near := margins.abs() < NEAR_TIE).any():
                margins[is_near] = self.exact(ids[is_near]).logits.diff()[:, 0]
            new = {text: str(int(margin > 0)) for text, margin in zip(alike, margins, strict=True)}
            self.known |= new
            with self.path.open("a") as file:
                file.writelines(json.dumps(pair) + "\n" for pair in new.items())
        return [self.known[text] for text in texts]


def distilbert(data: Path) -> tuple[Labeller, list[dict[str, Any]]]:
    short = [each for each in sst2_rows(data) if len(each["text"]) <= LONGEST_REVIEW]
    return Distilbert(), short[:REVIEWS]


@cache
def router(data: Path) -> tuple[Labeller, list[dict[str, Any]]]:
    train, test = (
        list(csv.reader((data / f"banking77/{part}.csv").open(encoding="utf-8")))[1:]
        for part in ("train", "test")
    )
    fitted = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10, max_iter=300))
    fitted.fit(*zip(*train, strict=True))
    rows = [{"text": text, "label": label} for text, label in test[:QUESTIONS]]
    return lambda texts: fitted.predict(texts).tolist(), rows


class Sweep(NamedTuple):
    strings: int
    first_break: int | None
    """In reading order, the first string that breaks the row has this number, counted from 1."""


def sweep(label: Labeller, model: Any, text: str, edits: SearchOptions) -> Sweep:
    plan = make_plan(picked(SearchOptions, edits), model)
    space = start_search(model, Example(0, text), plan).search.space
    typed = list(dict.fromkeys(each.input.text for each in space.at_distance(1)))
    (clean,), answers = label([text]), (a for some in in_batches(typed, 256) for a in label(some))
    return Sweep(len(typed), next((n for n, each in enumerate(answers, 1) if each != clean), None))


def compare(name: str, label: Labeller, rows: Sequence[dict[str, Any]], non_word: bool) -> None:
    answers = label([each["text"] for each in rows])
    right = [each["text"] for each, a in zip(rows, answers, strict=True) if a == str(each["label"])]
    model = seqfool.from_function(label, returns="label")
    edits = SearchOptions(max_edits=1, non_word=non_word)
    sweeps = [sweep(label, model, text, edits) for text in right]
    breakable = sum(each.first_break is not None for each in sweeps)
    full = sum(each.strings for each in sweeps)
    stopping = sum(each.first_break or each.strings for each in sweeps)
    row(
        name,
        f"A sweep of {len(right)} rows",
        f"{breakable} rows",
        f"{full / len(right):.0f}",
        "",
        "",
    )

    def show(title: str, **options: Any) -> list[int]:
        run = seqfool.attack(model, right, alphabet="letters", **edits, **options)
        found = [each.status == "success" for each in run]
        assert all(
            each.first_break for each, is_found in zip(sweeps, found, strict=True) if is_found
        )
        queries = sum(each.queries for each in run)
        shares = (f"{queries / total:.1%}" for total in (full, stopping))
        row("", title, rate(sum(found), breakable), f"{queries / len(run):.0f}", *shares)
        return [each.queries for each, is_found in zip(run, found, strict=True) if not is_found]

    unbroken = show("`guided`")
    show("`guided --effort low`", effort="low")
    show(f"`guided --max-queries {LARGER_BUDGET}`", max_queries=LARGER_BUDGET)
    budget = round(sum(unbroken) / len(unbroken))
    show("The general search", method=General())
    show(f"The general search, `--max-queries {budget}`", method=General(), max_queries=budget)
    show(f"`random --max-queries {budget}`", method="random", max_queries=budget)


def compare_several_edits(label: Labeller, rows: Sequence[dict[str, Any]]) -> None:
    model = seqfool.from_function(label, returns="label")
    header("The router, up to 10 edits", "Broken", "Edits", "Queries a row")
    for method in ("guided", General(), "random"):
        results = attacked(model, rows, method=method, max_queries=QUERIES_FOR_SEVERAL_EDITS)
        means = (f"{mean(results, field):.2f}" for field in ("distance", "queries"))
        row(getattr(method, "name", method), success_rate(results), *means)


CASES = {
    "distilbert": (distilbert, True),
    "router": (router, True),
    "router-any-edit": (router, False),
}

if __name__ == "__main__":
    given = arguments(__doc__, [*CASES, "several-edits"])
    KEPT.mkdir(parents=True, exist_ok=True)
    header("Model", "Search", "Breaks found", "Queries a row", "Of a sweep", "Of one that stops")
    for part in filter(CASES.__contains__, given.parts):
        load, non_word = CASES[part]
        label, rows = load(given.data)
        compare(part, label, rows[: given.rows], non_word)
    if "several-edits" in given.parts:
        label, rows = router(given.data)
        compare_several_edits(label, rows[: given.rows or QUESTIONS // 2])
