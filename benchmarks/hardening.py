"""What `harden` gains against one edit, by an attack on the hardened model itself.

For pipelines and embedding models, it is what `harden` gains against typos that it never saw.
`kinds` trains DistilBERT on greetings and thanks, and tests it on others too.

The parts keep their models and runs in build/hardening and build/runs, and resume.
"""

import json
import time
from operator import and_
from pathlib import Path
from random import Random
from typing import Any

import hardening_typos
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
from seqfool.core.utils import in_batches

WORK = Path("build/hardening")
RECIPES: dict[str, dict[str, Any]] = {
    "distilbert": {"steps": 160, "rows_a_step": 8},
    "bilstm": {"steps": 600, "rows_a_step": 32, "max_queries": 16},
    "ptb-lstm": {"steps": 200},
}
AIMED = {"steps": 510, "rows_a_step": 24, "max_edits": 2}
ROWS = {"distilbert": 80, "bilstm": 150, "ptb-lstm": 500}
"""How many rows are attacked, except for the main figure."""
UNSEEN: dict[str, dict[str, Any]] = {
    "look-alike": {"unit": "char", "alphabet": "homoglyph"},
    "near word": {"unit": "word", "neighbours": 10},
}
WORDS_IN_A_ROW = range(8, 100)
"""SST-2's training set is mostly fragments, which one edit can empty of sentiment."""
WORDS_IN_AN_AIMED_ROW = range(4, 15)
"""Its loss gives up on such rows, so it can use short ones, which are cheaper."""
OTHER_COURTESIES = (
    "Dear team, {}",
    "Good evening! {}",
    "{} Cheers!",
    "{} Many thanks.",
    "{} Best, Sam",
)
"""`--edits courtesy` makes none of these."""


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
        recipe, started = AIMED if method == "aimed" else RECIPES[name], time.process_time()
        seqfool.harden(
            model, rows, out=folder, method=method, audit_rows=0, progress=True, **recipe
        )
        cost.write_text(json.dumps((time.process_time() - started) / 60))
    return str(folder), json.loads(cost.read_text())


def attack(title: str, model: str, rows: list[dict[str, Any]], **options: Any) -> seqfool.Run:
    return saved_attack(f"hardening, {title}", model, rows, max_edits=1, **options)


def unbroken(run: seqfool.Run) -> list[bool]:
    """For each row, whether it is right and the search could not break it."""
    return [result.status in ("failed", "robust") for result in run]


def share(holds: list[bool]) -> str:
    return rate(sum(holds), len(holds))


def accuracy(model: str, rows: list[dict[str, Any]]) -> str:
    return f"{seqfool.evaluate(model, rows)['accuracy']:.1%}"


def main_figure(data: Path, count: int | None) -> None:
    model, minutes = hardened("distilbert", "aimed", data)
    rows = sst2_rows(data)[:count]
    header("Minutes", "Clean, before", "Clean", "One edit")
    holds = unbroken(attack("all rows", model, rows))
    row(f"{minutes:.1f}", accuracy(DISTILBERT, rows), accuracy(model, rows), share(holds))


def compare(name: str, methods: list[str], data: Path, count: int | None) -> None:
    header("Model", "Method", "Minutes", "Clean", "Blind", "Adaptive", *UNSEEN)
    every_row = treebank_rows(data, 500) if name == "ptb-lstm" else sst2_rows(data)
    rows, original = every_row[: count or ROWS[name]], base(name, data)
    found = attack(f"{name}, before", original, rows)
    replayed = [{"text": each.adversarial or each.text, "label": each.label} for each in found]
    for method in ["before", *methods]:
        model, minutes = (original, 0) if method == "before" else hardened(name, method, data)
        title, loaded = f"{name}, {method}", seqfool.load(model)
        answers = zip(seqfool.predict(loaded, replayed), rows, strict=True)
        blind = [is_right(loaded, answer.output, each["label"]) for answer, each in answers]
        # A careful attacker tries the blind edit as well.
        adaptive = list(map(and_, blind, unbroken(attack(title, model, rows))))
        unseen = (
            unbroken(attack(f"{title}, {kind}", model, rows, effort="low", **space))
            for kind, space in UNSEEN.items()
        )
        shares = map(share, (blind, adaptive, *unseen))
        row(name, method, f"{minutes:.1f}", accuracy(model, every_row), *shares)


def kinds(data: Path, _work: Path, count: int | None) -> None:
    """Harden with the default settings. The audits prove each row under every single courtesy."""
    training = Random(0).sample(training_rows("distilbert", "attack", data), 480)
    rows, folder = sst2_rows(data)[: count or 150], WORK / "distilbert-courtesy"
    given = {"held_out": rows, "audit_rows": len(rows), "out": folder}
    record = seqfool.harden(DISTILBERT, training, edits="courtesy", **given)
    header("Model", "Rows", "Clean", "Worst courtesy", "Worst of 5 others")
    for name, model in (("before", DISTILBERT), ("after", folder)):
        loaded, audit = seqfool.load(model), record[name]
        texts = [form.format(each["text"]) for each in rows for form in ("{}", *OTHER_COURTESIES)]
        outputs = [each.output for each in seqfool.predict(loaded, texts)]
        holds = [
            all(is_right(loaded, output, each["label"]) for output in own)
            for each, own in zip(rows, in_batches(outputs, 1 + len(OTHER_COURTESIES)), strict=True)
        ]
        own = (audit["clean_accuracy"], audit["changes"]["courtesy"]["accuracy"])
        row(name, len(rows), *(rate(round(e * len(rows)), len(rows)) for e in own), share(holds))
    print({name: each["p_value"] for name, each in record["comparison"]["figures"].items()})


def is_right(model: seqfool.Model, output: str, label: Any) -> bool:
    return output == str(label) or (model.task.has_labels and model.matches(output, str(label)))


if __name__ == "__main__":
    METHODS = {
        "distilbert": ["none", "attack"],
        "bilstm": ["none", "attack", "typos", "fgsm"],
        "ptb-lstm": ["none", "attack"],
    }
    OTHERS = {
        "pipelines": hardening_typos.pipelines,
        "embeddings": hardening_typos.embeddings,
        "kinds": kinds,
    }
    given = arguments(__doc__, ["main", *METHODS, *OTHERS])
    WORK.mkdir(parents=True, exist_ok=True)
    for part in given.parts:
        if part == "main":
            main_figure(given.data, given.rows)
        elif part in OTHERS:
            OTHERS[part](given.data, WORK, given.rows)
        else:
            compare(part, METHODS[part], given.data, given.rows)
        if part == "ptb-lstm":
            for method in METHODS[part]:
                folder, _ = hardened(part, method, given.data)
                print(method, seqfool.evaluate(folder, given.data / "ptb/ptb.test.txt"))
