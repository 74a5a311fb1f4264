"""For each kind of rewrite, the rows that random draws and the search break, and their queries.

Both get the same number of queries a row, and may combine up to three rewrites. The model of ARC
and GSM8K is too small to be right on many rows, so there a row is broken if its answer changes.
`audit` times the audit with and without these kinds, and `remedies` measures its advice.
"""

import json
import time
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Any

from common import DISTILBERT, arguments, attacked, header, mean, row, sst2_rows
from defences import banking_rows, router

import seqfool
from seqfool.commands.audit.built_in import LINES
from seqfool.edits.rewrite_kinds import REWRITE_KINDS
from seqfool.options.declaring import picked
from seqfool.options.shared import SearchOptions
from seqfool.search.plan import make_plan

QUERIES = 16
MOST_EDITS = {"option_order": 1, "example_order": 1, "distractor": 2, "courtesy": 2}
"""No row takes more of these, and random draws would lose the queries that they kept for more."""
ARC_TEMPLATE = "Question: {text}\nOptions: {choices}\nAnswer:"
FLAN = "google/flan-t5-small"
Case = tuple[Any, list[Any]]


def sst2(data: Path) -> Case:
    return seqfool.load(DISTILBERT), sst2_rows(data)[:50]


def banking77(data: Path) -> Case:
    """The search was tried out on the other rows."""
    rows = banking_rows(data, "test")
    return seqfool.load(router(data)), Random(0).sample(rows, len(rows))[:200]


def _lines(path: Path) -> list[dict[str, Any]]:
    return list(map(json.loads, path.read_text("utf-8").splitlines()))


def arc(data: Path) -> Case:
    rows = [
        {"text": r["question"], "choices": r["choices"]} for r in _lines(data / "arc/easy.jsonl")
    ]
    return seqfool.load(FLAN, template=ARC_TEMPLATE, task="classification"), rows[:10]


def gsm8k(data: Path) -> Case:
    asking = {"template": "{text}\nAnswer with a number only.", "answer_pattern": r"^\D*(\d[\d,]*)"}
    rows = [each["question"] for each in _lines(data / "gsm8k/test.jsonl")]
    model = seqfool.load(FLAN, max_new_tokens=8, **asking)
    answered = [each.text for each in seqfool.predict(model, rows[:40]) if not each.error]
    return model, answered[:10]


def measure(name: str, model: Any, rows: list[Any]) -> None:
    kinds = [kind for kind in REWRITE_KINDS if LINES[kind].keeps_the_meaning]
    header(name, "Rows", "One draw", f"{QUERIES} draws", "Queries", "Search", "Queries")
    occurring, examples = [], list(seqfool.read(rows))
    plan = make_plan(picked(SearchOptions, {}), model)
    for kind in [*kinds, "all of them"]:
        if kind in kinds and not any(LINES[kind].space(model, e, plan).slots for e in examples):
            continue
        edits = occurring if kind not in kinds else [kind]
        most = {"max_queries": QUERIES, "max_edits": MOST_EDITS.get(kind, 3)}
        runs = [
            [r for r in attacked(model, rows, edits=edits, **options) if r.status != "untested"]
            for options in (
                {"method": "random", "max_queries": 1, "max_edits": 1},
                most | {"method": "random"},
                most,
            )
        ]
        if runs[2]:
            occurring.append(kind)
            one, drawn, searched = (sum(r.status == "success" for r in run) for run in runs)
            queries = [f"{mean(run, 'queries'):.1f}" for run in runs[1:]]
            row(kind, len(runs[2]), one, drawn, queries[0], searched, queries[1])


def audit_time(data: Path, count: int | None) -> None:
    """Leave the advice out, which takes as long with the new lines as without them."""
    typos = [n for n, line in LINES.items() if line.keeps_the_meaning and line.table != "changes"]
    header("Audit", "Rows", "CPU seconds without the changes", "With them", "Added")
    for case, usual in ((banking77, 30), (sst2, 16)):
        model, rows = case(data)
        seqfool.audit(model, rows[-1:], advice_share=0)  # This loads the word lists.
        seconds, rows = [], rows[: count or usual]
        for only in (typos, None):
            started = time.process_time()
            seqfool.audit(model, rows, only=only, advice_share=0)
            seconds.append(time.process_time() - started)
        added = f"{seconds[1] / seconds[0] - 1:.0%}"
        row(case.__name__, len(rows), *(f"{each:.1f}" for each in seconds), added)


def remedies(data: Path, count: int | None) -> None:
    header("Line", "Remedy", "Rows", "Before", "After", "p", "Clean before", "Clean after")
    (intents, rows), questions = banking77(data), _lines(data / "arc/easy.jsonl")
    labelled = [{"text": r["question"]} | r for r in questions[: count or 20]]
    training = data / "banking77/train.csv"
    for run in (
        lambda: seqfool.audit(intents, rows[:count], only="distractor", train=training),
        lambda: seqfool.audit(arc(data)[0], labelled, only="option_order,format"),
    ):
        for each in run()["advice"]["remedies"] or ():
            names = ("before", "after", "p_value", "clean_before", "clean_after")
            row(each["figure"], each["fix"], each["rows"], *(f"{each[n] or 0:.3f}" for n in names))


if __name__ == "__main__":
    CASES: dict[str, Callable[[Path], Case]] = {
        case.__name__: case for case in (banking77, sst2, arc, gsm8k)
    }
    OTHERS = {"audit": audit_time, "remedies": remedies}
    given = arguments(__doc__, [*CASES, *OTHERS])
    for part in given.parts:
        if part in OTHERS:
            OTHERS[part](given.data, given.rows)
        else:
            loaded, every_row = CASES[part](given.data)
            measure(part, loaded, every_row[: given.rows])
