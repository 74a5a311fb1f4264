"""Each defence against an attack that is blind to it, and against one that knows about it.

The parts keep their models and runs in build/defences, and resume.
"""

import json
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any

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
from hardening import RECIPES, base, training_rows

import seqfool
from seqfool.commands.certify.report import draw_certified, summarise_certificates
from seqfool.commands.detect.roc import draw_roc, roc_metrics
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import input_of, observed
from seqfool.core.replies import Answer, Reply
from seqfool.defences.detector import TYPO_BITS, Detector
from seqfool.reporting.figures import Drawing, Figure

WORK = Path("build/defences")
ROWS = {"bilstm": 150, "distilbert": 80}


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


def accuracy(model: Any, rows: list[dict[str, Any]]) -> int:
    return round(seqfool.evaluate(model, rows)["accuracy"] * len(rows))


def is_correct(model: seqfool.Model, output: str, labelled: dict[str, Any]) -> bool:
    example = Example(0, labelled["text"], label=labelled["label"])
    prediction = observed(model, example, input_of(model, example), Reply(Answer(output, ())))
    return bool(model.task.is_correct(prediction, example))


def unbroken(run: seqfool.Run) -> int:
    return sum(result.status in ("failed", "robust") for result in run)


def seconds_a_row(answer: Callable[[list[str]], Any], rows: list[dict[str, Any]]) -> float:
    texts = [each["text"] for each in rows]
    answer(texts[:5])
    started = time.process_time()
    answer(texts[5:])
    return (time.process_time() - started) / len(texts[5:])


class Victim:
    """A model, its test rows, and the one-edit attack on it undefended."""

    def __init__(self, name: str, data: Path) -> None:
        self.name, self.data, self.model = name, data, base(name, data)
        self.all_rows = sst2_rows(data)
        self.rows = self.all_rows[: ROWS[name]]
        self.blind_rows = [
            {"text": each.adversarial or each.text, "label": each.label}
            for each in self.attack("none", self.model)
        ]

    def attack(self, title: str, model: Any, **options: Any) -> seqfool.Run:
        return saved_attack(f"{self.name}, {title}", model, self.rows, max_edits=1, **options)

    def share(self, count: int) -> str:
        return f"{count / len(self.rows):.0%}"

    def row(self, title: str, model: Any, defence: str | None = None) -> None:
        def measure() -> list[str]:
            pipeline = seqfool.defend(model, defence)
            times = [
                seconds_a_row(
                    lambda texts, m=m: m.predict(list(map(Input.of, texts))), self.all_rows
                )
                for m in (pipeline, seqfool.load(model))
                if defence
            ]
            adaptive = self.attack(title, pipeline)
            # A careful attacker tries the blind edit as well.
            blind = [p.output for p in seqfool.predict(pipeline, self.blind_rows)]
            holds = [is_correct(pipeline, o, r) for o, r in zip(blind, self.rows, strict=True)]
            both = (
                h and r.status in ("failed", "robust") for h, r in zip(holds, adaptive, strict=True)
            )
            look_alike = ""
            if not defence or "unicode" in defence:
                run = self.attack(
                    f"{title}, look-alike", pipeline, effort="low", alphabet="homoglyph"
                )
                look_alike = self.share(unbroken(run))
            return [
                f"{accuracy(pipeline, self.all_rows) / len(self.all_rows):.1%}",
                self.share(accuracy(pipeline, self.rows)),
                self.share(sum(holds)),
                rate(sum(both), len(self.rows)),
                look_alike,
                f"{times[0] / times[1]:.1f} times" if times else "",
            ]

        row(self.name, title, *remembered(WORK, f"row {self.name}, {title}", measure))

    def behind_the_detector(self) -> None:
        """A flagged row is turned away: a loss if it is clean, and a catch if it is attacked."""
        saved = calibration(self.data)

        def judged(rows: list[dict[str, Any]]) -> list[tuple[bool, bool]]:
            model = seqfool.load(self.model)
            found = zip(seqfool.detect(model, rows, calibration=saved), rows, strict=True)
            return [(is_correct(model, d["output"], r), d["flagged"]) for d, r in found]

        def measure() -> list[str]:
            started = time.process_time()
            served = [right and not flagged for right, flagged in judged(self.all_rows)]
            seconds = (time.process_time() - started) / len(served)
            blind = [
                clean and (right or flagged)
                for clean, (right, flagged) in zip(served, judged(self.blind_rows), strict=False)
            ]
            adaptive = self.attack("detect", self.model, evade=saved)
            both = (
                h and r.status in ("failed", "robust") for h, r in zip(blind, adaptive, strict=True)
            )
            figures = [self.share(sum(served[: len(blind)])), self.share(sum(blind))]
            return [
                f"{fmean(served):.1%}",
                *figures,
                rate(sum(both), len(self.rows)),
                "",
                f"{seconds:.2f} s a row",
            ]

        row(self.name, "detect", *remembered(WORK, f"row {self.name}, detect", measure))


def table_header() -> None:
    header(
        "Model",
        "Defence",
        "Clean",
        "Clean, attacked rows",
        "Blind",
        "Adaptive",
        "Look-alike",
        "Cost",
    )


def of_bilstm(data: Path) -> None:
    table_header()
    victim = Victim("bilstm", data)
    victim.row("none", victim.model)
    for defence in ("unicode", "dictionary", "spell-lstm", "deletion"):
        victim.row(defence, victim.model, defence)
    victim.row("deletion, trained under it", trained_under_deletion(data), "deletion")
    victim.behind_the_detector()


def of_distilbert(data: Path) -> None:
    table_header()
    victim = Victim("distilbert", data)
    victim.row("none", victim.model)
    victim.row("unicode,dictionary", victim.model, "unicode,dictionary")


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
    rows, plain = sst2_rows(data)[: ROWS["bilstm"]], bilstm(data)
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
    PARTS = {
        "bilstm": of_bilstm,
        "distilbert": of_distilbert,
        "detection": detection,
        "certificates": certificates,
    }
    given = arguments(__doc__, list(PARTS))
    WORK.mkdir(parents=True, exist_ok=True)
    for part in given.parts:
        PARTS[part](given.data)
