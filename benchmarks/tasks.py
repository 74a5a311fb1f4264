"""Every task on a real model, beside random typos, and the default search beside the exhaustive.

Each clean answer and each success is checked by the model's own library (see task_cases/).
"""

import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import common
from task_cases import heads, prompted, ranking, spans
from task_cases.case import Case, Row

import seqfool

CASES = {case.name: case for module in (prompted, ranking, spans, heads) for case in module.CASES}
MOST_EDITS = 3
ROWS_SWEPT = 20
SWEPT = ("Prompted sentiment", "retrieval", "re-ranking", "question answering", "tagging")


class Trial:
    def __init__(self, case: Case, data: Path, most_rows: int | None) -> None:
        self.case, self.rows = case, case.rows(data)[: most_rows or case.most_rows]
        self.options = case.options(data) | case.goal
        self.checker = case.checker()

    def attack(self, title: str, rows: Sequence[Row], **options: Any) -> list[seqfool.Result]:
        name = f"tasks/{self.case.name} {title}"
        run = common.saved_attack(name, self.case.model, rows, **self.options, **options)
        for row, result in zip(rows, run, strict=True):
            record = result.to_dict()
            if not self.checker.agrees(row, record):
                sys.exit(f"{name}: the model's library answers row {result.id} otherwise")
            if result.status == "success" and not self.checker.is_broken(row, record):
                sys.exit(f"{name}: the model's library refutes the success of row {result.id}")
        return list(run)

    @cached_property
    def by_chance(self) -> list[seqfool.Result]:
        return self.attack("random", self.rows, method="random", max_edits=1, max_queries=1)

    def right_rows(self) -> list[Row]:
        return [
            row for row, r in zip(self.rows, self.by_chance, strict=True) if r.status != "skipped"
        ]


def share_within(results: Sequence[seqfool.Result], edits: int) -> str:
    return f"{sum(0 < (each.distance or 0) <= edits for each in results) / len(results):.0%}"


def table(trial: Trial) -> None:
    by_chance = [each for each in trial.by_chance if each.status != "skipped"]
    found = trial.attack("default", trial.right_rows(), max_edits=MOST_EDITS)
    common.row(
        trial.case.name,
        f"{len(by_chance)} of {len(trial.rows)}",
        share_within(by_chance, 1),
        share_within(found, 1),
        share_within(found, MOST_EDITS),
        f"{common.mean(found, 'queries'):.0f}",
    )


def reach(trial: Trial) -> None:
    rows, options = trial.right_rows()[:ROWS_SWEPT], {"alphabet": "keyboard", "max_edits": 1}
    swept = trial.attack("exhaustive", rows, method="exhaustive", **options)
    found = trial.attack("one edit", rows, **options)
    possible, broken = (sum(r.status == "success" for r in run) for run in (swept, found))
    theirs, ours = common.mean(swept, "queries"), common.mean(found, "queries")
    common.row(
        trial.case.name,
        f"{possible} of {len(rows)}",
        f"{broken} ({broken / possible:.0%})" if possible else "0",
        f"{theirs:.0f}",
        f"{ours:.1f} ({ours / theirs:.1%})",
    )


def main() -> None:
    given = common.arguments(__doc__, ["table", "reach", *CASES])
    parts = [part for part in ("table", "reach") if part in given.parts] or ["table", "reach"]
    names = [name for name in CASES if name in given.parts] or list(CASES)
    if "table" in parts:
        common.header("Task", "Right", "Random edit", "1 edit", "3 edits", "Queries")
        for name in names:
            table(Trial(CASES[name], given.data, given.rows))
    if "reach" in parts:
        common.header("Task", "Exhaustive breaks", "Default breaks", "Its queries", "Default's")
        for name in (name for name in names if name in SWEPT):
            reach(Trial(CASES[name], given.data, given.rows))


if __name__ == "__main__":
    main()
