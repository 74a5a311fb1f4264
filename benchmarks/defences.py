"""Each defence's harm, gain and cost on the same rows; the detector; the certificates.

The parts keep their models and runs in build/defences, and resume.
"""

import json
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from random import Random
from typing import Any
from unittest.mock import patch

from common import (
    DISTILBERT,
    DISTILGPT2,
    TUNING_ROWS,
    arguments,
    bilstm,
    distilbert_run,
    header,
    rate,
    remembered,
    row,
    saved_attack,
    sst2_rows,
)
from hardening import RECIPES, training_rows
from hardening_typos import accuracies, versions
from serving import cost, unchanged
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline

import seqfool
from seqfool.commands.certify.report import draw_certified, summarise_certificates
from seqfool.commands.detect.roc import draw_roc, roc_metrics
from seqfool.core.inputs import Input, apply_edits
from seqfool.defences.detector import TYPO_BITS, Detector
from seqfool.defences.wrapper import stages_of
from seqfool.edits.human_typos import natural_typos
from seqfool.edits.languages import ENGLISH
from seqfool.reporting.figures import Drawing, Figure
from seqfool.tasks.classification import ABSTAINED

WORK = Path("build/defences")
TIMED_ROWS, PROVED_ROWS, CERTIFIED_ROWS = 300, 100, 150
TYPO_RATE = 0.1
HARDENED = "harden"
DEFENCES = (
    None,
    "unicode",
    "dictionary",
    "context",
    "context:unknown=replace",
    "guard",
    "guard:learn=FILE",
    "guard,context",
    "spell-lstm",
    "deletion",
    "deletion:char",
    HARDENED,
)
Row = dict[str, Any]


def banking_rows(data: Path, part: str) -> list[Row]:
    rows = seqfool.read(data / f"banking77/{part}.csv")
    return [{"text": each.text, "label": each.label} for each in rows]


@cache
def router(data: Path) -> Pipeline:
    rows = banking_rows(data, "train")
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10, max_iter=300))
    return pipeline.fit([each["text"] for each in rows], [each["label"] for each in rows])


def with_natural_typos(rows: Sequence[Row]) -> list[Row]:
    random = Random(0)
    drawn = ((each, natural_typos(each["text"], TYPO_RATE, random, ENGLISH)) for each in rows)
    return [each | {"text": apply_edits(each["text"], edits)} for each, edits in drawn]


def shares(model: Any, rows: Sequence[Row]) -> str:
    """Return the shares that are right, flagged and silently wrong. To abstain is to flag."""

    def outcome(found: seqfool.Prediction, given: Row) -> str:
        if found.flagged or found.output == ABSTAINED:
            return "flagged"
        return "right" if found.output == given["label"] else "wrong"

    counts = Counter(map(outcome, model.predict([each["text"] for each in rows]), rows))
    return " / ".join(f"{100 * counts[n] / len(rows):.1f}" for n in ("right", "flagged", "wrong"))


def changed(model: Any, rows: Sequence[Row]) -> str:
    """Return the share of texts that the model does not get as they were typed."""
    typed = read = [Input.of(each["text"]) for each in rows]
    for stage in stages_of(model)[0]:
        read = stage.passed_on(read, Random(0))
    return f"{100 * sum(a != b for a, b in zip(typed, read, strict=True)) / len(rows):.1f}"


def passes(model: Any, rows: Sequence[Row]) -> str:
    bare = stages_of(model)[1]
    with patch.object(bare, "predict", wraps=bare.predict) as predict:
        for each in rows:
            model.predict(each["text"])
    return f"{sum(len(call.args[0]) for call in predict.call_args_list) / len(rows):.1f}"


def proved(model: Any, rows: Sequence[Row], **edits: Any) -> list[Row]:
    """Return the rows that are right and unflagged, and that no such edit makes silently wrong."""
    if not rows:
        return []
    run = seqfool.attack(model, rows, method="exhaustive", max_edits=1, **edits)
    if errors := [each.error for each in run if each.error]:
        raise RuntimeError(errors[0])
    return [each for each, result in zip(rows, run, strict=True) if result.status == "robust"]


def line_of(data: Path, defence: str | None, rows: Sequence[Row]) -> list[str]:
    pipeline = router(data)
    if defence == HARDENED:
        done = seqfool.harden(pipeline, banking_rows(data, "train"), out=WORK / "hardened")
        pipeline, defence = done["pipeline"], None
    defence = defence and defence.replace("FILE", str(data.resolve() / "banking77/train.csv"))
    # A function that changes nothing gives the bare model the same way of being called.
    model, typed = seqfool.defend(pipeline, defence or unchanged), with_natural_typos(rows)
    few, timed = rows[:PROVED_ROWS], rows[:TIMED_ROWS]
    non_words = proved(model, few, alphabet="keyboard", non_word=True)
    proofs = (
        non_words,
        proved(model, non_words, alphabet="keyboard"),
        proved(model, few, alphabet="homoglyph"),
    )
    median, slow, megabytes = cost(pipeline, defence or unchanged, [each["text"] for each in timed])
    return [
        changed(model, rows),
        shares(model, rows),
        shares(model, typed),
        *(f"{100 * len(each) / len(few):.0f}" for each in proofs),
        f"{median:.1f} / {slow:.1f}",
        f"{passes(model, timed)} / {passes(model, typed[:TIMED_ROWS])}",
        f"{megabytes:.0f}",
    ]


def table(data: Path) -> None:
    rows = banking_rows(data, "test")[: given.rows]
    header(
        "Defence",
        "Clean rows changed",
        "Clean: right / flagged / wrong",
        "Natural typos: right / flagged / wrong",
        "Worst non-word",
        "Worst typo",
        "Worst look-alike",
        "ms: median / p95",
        "Passes: clean / typos",
        "Peak MB",
    )
    for defence in DEFENCES:
        name = f"{len(rows)} rows, {defence}".replace(":", " ")
        row(defence, *remembered(WORK, name, lambda d=defence: line_of(data, d, rows)))


def fixes(data: Path) -> None:
    """The two fixes that an audit advises for the router, on the texts of `hardening.py`."""
    rows, pipeline = banking_rows(data, "test")[: given.rows], router(data)
    texts, labels = ([each[name] for each in rows] for name in ("text", "label"))
    corrected, tested = seqfool.defend(pipeline, "dictionary"), versions(data, texts)
    hardened = seqfool.harden(pipeline, banking_rows(data, "train"), out=WORK / "hardened")
    header("Router", "Clean", "Natural typos", "One real misspelling")
    for name, answer in (
        ("As it is", pipeline.predict),
        ("`dictionary`", lambda typed: [each.output for each in corrected.predict(typed)]),
        ("`harden`", hardened["pipeline"].predict),
    ):
        row(name, *(f"{each.mean():.1%}" for each in accuracies(answer, tested, labels)))


def trained_under_deletion(data: Path) -> str:
    folder = WORK / "bilstm-none-defence"
    rows, recipe = training_rows("bilstm", "none", data), RECIPES["bilstm"]
    seqfool.harden(bilstm(data), rows, out=folder, defence="deletion", audit_rows=0, **recipe)
    return str(folder)


def calibration(data: Path) -> Path:
    path = WORK / "calibration.json"
    if not path.exists():
        clean = list(seqfool.read(data / "sst2/dev.tsv"))[:TUNING_ROWS]
        seqfool.detect(DISTILGPT2, "a test", clean=clean, calibration=path)
    return path


def detection(data: Path) -> None:
    saved, judge = calibration(data), seqfool.load(DISTILGPT2)
    threshold = json.loads(saved.read_text())["threshold"]
    clean = [Input.of(each["text"]) for each in sst2_rows(data)]
    run = seqfool.load_run(distilbert_run(data))
    attacked = [Input.of(each.adversarial) for each in run if each.adversarial]
    header("Signal", "AUROC", "Caught at 5% false alarms")
    curves = {}
    for name, bits in (("surprisal", 0), ("surprisal and spelling", TYPO_BITS)):
        scores = (
            [s.score for s in Detector(judge, bits).suspects(rows)] for rows in (clean, attacked)
        )
        figures = roc_metrics(*scores, threshold)
        row(name, f"{figures['auroc']:.3f}", f"{figures['caught_at_5_percent']:.1%}")
        curves[name] = figures
    save_figure("roc", lambda: draw_roc(curves))
    header(f"Text, at {threshold:.1f} bits", "Rows", "Flagged")
    learners = [r for r in seqfool.read(data / "jfleg/spelling.tsv") if r.text != r.reference][:150]
    for name, rows in (
        ("clean, held out", clean),
        ("attacked", attacked),
        ("JFLEG, misspelt", [Input.of(each.text) for each in learners]),
        ("JFLEG, corrected", [Input.of(each.reference) for each in learners]),
    ):
        flagged = sum(each.score > threshold for each in Detector(judge).suspects(rows))
        row(name, len(rows), rate(flagged, len(rows)))
    first = sst2_rows(data)[:40]
    evading = saved_attack("evading", DISTILBERT, first, effort="low", max_edits=3, evade=saved)
    free = [each for each in run[: len(first)] if each.status != "skipped"]
    print(
        "within 3 edits, freely:", rate(sum((each.distance or 4) <= 3 for each in free), len(free))
    )
    print("under the threshold:", rate(evading.summary["counts"]["success"], len(free)))


def certificates(data: Path) -> None:
    rows, plain = sst2_rows(data)[:CERTIFIED_ROWS], bilstm(data)
    trained = trained_under_deletion(data)
    header("Certificate", "Seconds a row", "Radius 0", "1", "2", "3")
    curves = {}
    for name, model, options in (
        ("exact, characters", plain, {}),
        ("deletion, words", plain, {"method": "deletion"}),
        ("deletion, words, trained under it", trained, {"method": "deletion"}),
        ("deletion, characters", plain, {"method": "deletion", "unit": "char"}),
    ):
        started = time.process_time()
        found = summarise_certificates(seqfool.certify(model, rows, **options), 1)
        rates = list(found["certified_accuracy"].values())
        row(
            name, f"{(time.process_time() - started) / len(rows):.2f}", *(f"{r:.0%}" for r in rates)
        )
        curves[name] = rates
    save_figure("certified", lambda: draw_certified(curves))


def save_figure(name: str, draw: Callable[[], Drawing]) -> None:
    _, files = Figure(name, draw).render(["png"])
    (WORK / f"{name}.png").write_bytes(files["png"])


if __name__ == "__main__":
    PARTS = {each.__name__: each for each in (table, fixes, detection, certificates)}
    given = arguments(__doc__, list(PARTS))
    WORK.mkdir(parents=True, exist_ok=True)
    for part in given.parts:
        PARTS[part](given.data)
