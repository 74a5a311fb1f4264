"""What `harden` gains against one edit, by an attack on the hardened model itself.

The parts keep their models and runs in build/hardening and build/runs, and resume.
"""

import json
import time
from pathlib import Path
from typing import Any

from common import (
    DISTILBERT,
    arguments,
    bilstm,
    header,
    rate,
    row,
    saved_attack,
    sst2_rows,
    treebank_rows,
)

import seqfool

WORK = Path("build/hardening")
RECIPES: dict[str, dict[str, Any]] = {
    "distilbert": {"steps": 160, "rows_a_step": 8},
    "bilstm": {"steps": 600, "rows_a_step": 32, "max_queries": 16},
    "ptb-lstm": {"steps": 200},
}
AIMED: dict[str, dict[str, Any]] = {
    "distilbert": {"steps": 540, "rows_a_step": 24},
    "bilstm": {"steps": 600, "rows_a_step": 32, "max_queries": 16},
}
ROWS = {"distilbert": 80, "bilstm": 150, "ptb-lstm": 500}
"""How many rows are attacked, except for the main figure."""
UNSEEN: dict[str, dict[str, Any]] = {
    "look-alike": {"unit": "char", "alphabet": "homoglyph"},
    "near word": {"unit": "word", "neighbours": 10},
}
WORDS_IN_A_ROW = range(8, 100)
"""SST-2's training set is mostly fragments, which one edit can empty of sentiment."""
WORDS_IN_AN_AIMED_ROW = range(4, 15)


def base(name: str, data: Path) -> str:
    return {"distilbert": DISTILBERT, "ptb-lstm": name}.get(name) or bilstm(data)


def training_rows(name: str, method: str, data: Path) -> Any:
    if name == "ptb-lstm":
        return data / "ptb/ptb.train.txt"
    words = WORDS_IN_AN_AIMED_ROW if method == "aimed" else WORDS_IN_A_ROW
    phrases = seqfool.read(data / "sst2/train.tsv")
    return [each for each in phrases if len(each.text.split()) in words]


def hardened(name: str, method: str, data: Path) -> tuple[str, float]:
    """The model's folder, and the minutes of CPU that it took."""
    folder, cost = WORK / f"{name}-{method}", WORK / f"{name}-{method}.json"
    if not cost.exists():
        model, rows = base(name, data), training_rows(name, method, data)
        recipe, started = (AIMED if method == "aimed" else RECIPES)[name], time.process_time()
        seqfool.harden(
            model, rows, out=folder, method=method, audit_rows=0, progress=True, **recipe
        )
        cost.write_text(json.dumps((time.process_time() - started) / 60))
    return str(folder), json.loads(cost.read_text())


def unbroken(title: str, model: str, rows: list[dict[str, Any]], **options: Any) -> str:
    """The share of rows that are right, and that the search cannot break with one edit."""
    run = saved_attack(f"hardening, {title}", model, rows, max_edits=1, **options)
    return rate(sum(result.status in ("failed", "robust") for result in run), len(rows))


def compare(name: str, methods: list[str | None], data: Path, count: int | None) -> None:
    """A method of None is the model as it was."""
    header("Model", "Method", "Minutes", "Clean", "One edit", *UNSEEN)
    rows = treebank_rows(data, 500) if name == "ptb-lstm" else sst2_rows(data)
    attacked = rows[: count or ROWS[name]]
    for method in methods:
        model, minutes = hardened(name, method, data) if method else (base(name, data), 0)
        title = f"{name}, {method or 'before'}"
        unseen = (
            unbroken(f"{title}, {kind}", model, attacked, effort="low", **space)
            for kind, space in UNSEEN.items()
        )
        clean = f"{seqfool.evaluate(model, rows)['accuracy']:.1%}"
        row(name, method or "", f"{minutes:.1f}", clean, unbroken(title, model, attacked), *unseen)


def main_figure(data: Path, count: int | None) -> None:
    model, minutes = hardened("distilbert", "aimed", data)
    rows = sst2_rows(data)[:count]
    header("Minutes", "Rows", "Clean, before", "Clean", "One edit")
    clean = (f"{seqfool.evaluate(each, rows)['accuracy']:.1%}" for each in (DISTILBERT, model))
    row(f"{minutes:.1f}", len(rows), *clean, unbroken("all rows", model, rows))


if __name__ == "__main__":
    METHODS: dict[str, list[str | None]] = {
        "distilbert": [None, "none", "attack", "aimed"],
        "bilstm": [None, "none", "attack", "aimed", "typos", "fgsm"],
        "ptb-lstm": [None, "none", "attack"],
    }
    given = arguments(__doc__, ["main", *METHODS])
    WORK.mkdir(parents=True, exist_ok=True)
    for part in given.parts:
        if part == "main":
            main_figure(given.data, given.rows)
        else:
            compare(part, METHODS[part], given.data, given.rows)
