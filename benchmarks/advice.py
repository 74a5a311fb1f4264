"""What the audit advises for a TF-IDF router, what that advice is worth, and what it costs.

Each advised fix is built by its own printed code, and judged on all the test rows under typos that
the audit never drew.
"""

import time
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from common import DISTILBERT, arguments, header, row, sst2_rows
from defences import banking_rows, router

import seqfool
from seqfool.commands.audit import EVERYDAY_RATE
from seqfool.commands.audit.advice.job import AdviceJob
from seqfool.core.inputs import apply_edits
from seqfool.edits.human_typos import natural_typos
from seqfool.edits.languages import ENGLISH

FEW_ROWS, MANY_ROWS, FRESH_DRAWS = 50, 200, 4
Row = dict[str, Any]


def timed_audit(model: Any, rows: Any, **options: Any) -> tuple[Any, float, float]:
    """Return the audit, and the CPU seconds of the whole and of its advice."""
    advise, spent = AdviceJob.advise, []

    def timed(*given: Any) -> Any:
        started = time.process_time()
        advice = advise(*given)
        spent.append(time.process_time() - started)
        return advice

    started = time.process_time()
    with patch.object(AdviceJob, "advise", timed):
        audit = seqfool.audit(model, rows, **options)
    return audit, time.process_time() - started, sum(spent)


def accuracies(answer: Any, rows: Sequence[Row]) -> tuple[float, float]:
    """Return the plain accuracy on the rows as they are, and under fresh natural typos."""
    random = Random("fresh")
    noisy = [
        apply_edits(each["text"], natural_typos(each["text"], EVERYDAY_RATE, random, ENGLISH))
        for each in rows * FRESH_DRAWS
    ]

    def accuracy(texts: list[str], given: Sequence[Row]) -> float:
        return fmean(a == each["label"] for a, each in zip(answer(texts), given, strict=True))

    return accuracy([each["text"] for each in rows], rows), accuracy(noisy, rows * FRESH_DRAWS)


def adopted(trial: dict[str, Any], model: Any) -> Any:
    """Run a fix's printed code, and return the function that answers texts."""
    scope = {"model": model}
    with TemporaryDirectory() as folder, chdir(folder):
        exec(trial["code"], scope)
    return scope.get("defended") or scope["pipeline"].predict


def on_a_router(data: Path, most: int | None) -> None:
    model, rows, train = router(data), banking_rows(data, "test"), data / "banking77/train.csv"
    train = train.resolve()
    clean, noisy = accuracies(model.predict, rows)
    print(f"With no fix: {clean:.1%} on clean text, and {noisy:.1%} under natural typos.")
    header("Audit", "Advice", "Clean", "Natural typos", "Loss recovered", "Seconds of advice")
    judged: dict[str, tuple[float, float]] = {}
    many = min(most or MANY_ROWS, len(rows))
    for title, given, options in (
        (f"{FEW_ROWS} rows", rows[:FEW_ROWS], {}),
        (f"{FEW_ROWS} rows, --train", rows[:FEW_ROWS], {"train": train}),
        (f"{many:,} rows", rows[:many], {}),
        (f"{many:,} rows, --train", rows[:many], {"train": train}),
        (f"{len(rows):,} rows, --only natural_typos", rows, {"only": "natural_typos"}),
        ("The same, --train", rows, {"only": "natural_typos", "train": train}),
    ):
        audit, _, seconds = timed_audit(model, given, **options)
        trials = {each["defence"]: each for each in audit["advice"]["trials"]}
        if not (name := audit["advice"]["recommended"]):
            row(title, "none", "", "", "", f"{seconds:.0f}")
            continue
        if name not in judged:
            judged[name] = accuracies(adopted(trials[name], model), rows)
        recovered = (judged[name][1] - noisy) / (clean - noisy)
        shown = (f"{each:.1%}" for each in judged[name])
        row(title, f"`{name}`", *shown, f"{recovered:.0%}", f"{seconds:.0f}")


def against_proofs(data: Path, most: int | None) -> None:
    """The advice's search against trying every typo, on the same rows."""
    model, rows = router(data), banking_rows(data, "test")[: min(most or 30, 30)]
    audit = seqfool.audit(model, rows, only="typos")
    header("Fix", "Before", "After, as advised", "After, trying every typo")
    for trial in audit["advice"]["trials"]:
        proofs = seqfool.certify(adopted(trial, model), rows, non_word=True)
        exact = fmean(bool(each["certified"] and each["correct"]) for each in proofs)
        row(trial["defence"], *(f"{each:.1%}" for each in (trial["before"], trial["after"], exact)))


def on_distilbert(data: Path, most: int | None) -> None:
    rows = sst2_rows(data)[: most or FEW_ROWS]
    audit, whole, advice = timed_audit(DISTILBERT, rows)
    header("Rows", "Fixes tried", "Advice", "Seconds of the audit", "Of them, advice")
    tried = ", ".join(trial["defence"] for trial in audit["advice"]["trials"])
    row(len(rows), tried, audit["advice"]["recommended"], f"{whole:.0f}", f"{advice:.0f}")


PARTS = {"router": on_a_router, "search": against_proofs, "distilbert": on_distilbert}

if __name__ == "__main__":
    given = arguments(__doc__, list(PARTS))
    for part in given.parts:
        PARTS[part](given.data, given.rows)
