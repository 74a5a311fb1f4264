"""For each kind of rewrite, the rows that random draws and the search break, and their queries.

Both get the same number of queries a row, and may combine up to three rewrites. The models of ARC
and GSM8K are too small to be right on many rows, so there a row is broken if its answer changes.
"""

import json
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Any

from common import DISTILBERT, arguments, attacked, header, mean, row, sst2_rows
from defences import banking_rows, router

import seqfool
from seqfool.edits.rewrite_kinds import REWRITE_KINDS

QUERIES = 16
FLAN = "google/flan-t5-small"
Case = tuple[Any, list[Any]]


def sst2(data: Path) -> Case:
    return seqfool.load(DISTILBERT), sst2_rows(data)[:60]


def banking77(data: Path) -> Case:
    """The search was tried out on the other rows."""
    rows = banking_rows(data, "test")
    return seqfool.load(router(data)), Random(0).sample(rows, len(rows))[:300]


def _lines(path: Path) -> list[dict[str, Any]]:
    return list(map(json.loads, path.read_text("utf-8").splitlines()))


def arc(data: Path) -> Case:
    template = "Question: {text}\nOptions: {choices}\nAnswer:"
    rows = [
        {"text": r["question"], "choices": r["choices"]} for r in _lines(data / "arc/easy.jsonl")
    ]
    return seqfool.load(FLAN, template=template, task="classification"), rows[:20]


def gsm8k(data: Path) -> Case:
    asking = {"template": "{text}\nAnswer with a number only.", "answer_pattern": r"^\D*(\d[\d,]*)"}
    rows = [each["question"] for each in _lines(data / "gsm8k/test.jsonl")]
    return seqfool.load(FLAN, max_new_tokens=8, **asking), rows[:20]


def measure(name: str, model: Any, rows: list[Any]) -> None:
    kinds = [kind for kind in REWRITE_KINDS if kind != "homophones"]
    header(name, "Rows", "One draw", f"{QUERIES} draws", "Queries", "Search", "Queries")
    occurring = []
    for kind in [*kinds, "all of them"]:
        edits = occurring if kind not in kinds else [kind]
        runs = [
            [r for r in attacked(model, rows, edits=edits, **options) if r.status != "untested"]
            for options in (
                {"method": "random", "max_queries": 1, "max_edits": 1},
                {"method": "random", "max_queries": QUERIES},
                {"max_queries": QUERIES},
            )
        ]
        if runs[2]:
            occurring.append(kind)
            one, drawn, searched = (sum(r.status == "success" for r in run) for run in runs)
            queries = [f"{mean(run, 'queries'):.1f}" for run in runs[1:]]
            row(kind, len(runs[2]), one, drawn, queries[0], searched, queries[1])


if __name__ == "__main__":
    CASES: dict[str, Callable[[Path], Case]] = {
        case.__name__: case for case in (banking77, sst2, arc, gsm8k)
    }
    given = arguments(__doc__, list(CASES))
    for part in given.parts:
        loaded, every_row = CASES[part](given.data)
        measure(part, loaded, every_row[: given.rows])
