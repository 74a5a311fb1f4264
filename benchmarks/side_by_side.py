"""seqfool beside TextAttack: the same models, rows and threads, and one checker for both.

The tools take turns on each row, so that a noisy machine slows both alike.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

from common import arguments, caption_contexts, captions, header, row, sst2_rows
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter
from rapidfuzz.distance import Levenshtein
from versus.offers import words_changed
from versus.plain import Plain

HERE = Path(__file__).parent
PEER_PYTHON = os.environ.get("PEER_PYTHON", ".venv-textattack/bin/python")
PEERS = ("DeepWordBug", "Pruthi", "PWWS")
RECORDS = Path("build/side-by-side")
CONTESTS = {
    "deepwordbug": ("distilbert", 100, ["DeepWordBug", "low", "low, as DeepWordBug"]),
    "pruthi": ("distilbert", 50, ["Pruthi", "medium, as Pruthi"]),
    "charmer": ("distilbert", 30, ["charmer", "medium"]),
    "distilgpt2": ("distilgpt2", 50, ["DeepWordBug", "low"]),
    "t5-small": ("t5-small", 30, ["DeepWordBug", "low"]),
    "pwws": ("distilbert", 60, ["PWWS", "low, as PWWS"]),
}
OF_WORDS = ("pwws",)
"""In these contests an edit is a word changed. The figure is of the others."""

Records = dict[str, list[dict[str, Any]]]


@contextmanager
def tool(*command: object) -> Iterator[Any]:
    with subprocess.Popen(
        list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:

        def ask(**job: Any) -> dict[str, Any]:
            print(json.dumps(job), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline() or sys.exit(f"{command[1]} stopped."))

        yield ask


def stop_words_file() -> str:
    code = "import nltk; print(nltk.data.find('corpora/stopwords/english'))"
    return subprocess.run(
        [PEER_PYTHON, "-c", code], stdout=subprocess.PIPE, text=True, check=True
    ).stdout.strip()


def clean_rows(checker: Plain, data: Path, count: int) -> list[tuple[str, Any]]:
    if checker.case == "distilbert":
        rows = [(each["text"], int(each["label"])) for each in sst2_rows(data)[:count]]
        return [(text, label) for text, label in rows if checker([text])[0][0] == label]
    texts = (captions if checker.case == "t5-small" else caption_contexts)(data, count)
    return [(text, checker([text])[0][0]) for text in texts]


def contest(name: str, data: Path, limit: int | None, threads: int) -> Records:
    case, count, attacks = CONTESTS[name]
    checker, records = Plain(case), {attack: [] for attack in attacks}
    rows = clean_rows(checker, data, limit or count)
    with (
        tool(sys.executable, HERE / "versus/ours.py", case, threads, stop_words_file()) as ours,
        tool(PEER_PYTHON, HERE / "versus/peer.py", case, threads) as peer,
    ):
        warm_up = ("a warm welcome", checker(["a warm welcome"])[0][0])
        for number, (text, clean) in enumerate([warm_up, *rows]):
            offers = peer(offers_for=text)["offers"] if name in OF_WORDS else None
            for attack in attacks:
                if attack in PEERS:
                    record = peer(attack=attack, row=[text, clean])
                else:
                    record = ours(attack=attack, row=[text, clean, offers])
                claimed = record["adversarial"]
                record["holds"] = bool(claimed) and checker.is_broken(
                    clean, checker([claimed])[0][0]
                )
                if offers is None:
                    record["edits"] = Levenshtein.distance(text, claimed or text)
                else:
                    record["edits"] = words_changed(text, claimed or text, offers)
                    record["holds"] &= record["edits"] is not None
                records[attack] += [record] if number else []
    return records


def cpu_seconds(records: list[dict[str, Any]]) -> float:
    return sum(record["cpu_seconds"] for record in records)


def print_table(name: str, records: Records) -> None:
    reference = next(iter(records.values()))
    for attack, own in records.items():
        broken, seconds = [r for r in own if r["holds"]], fmean(r["seconds"] for r in own)
        shared = [a for a, b in zip(own, reference, strict=True) if a["holds"] and b["holds"]]
        row(
            name,
            attack,
            f"{len(broken)} of {len(own)}",
            f"{len(shared)}, with {fmean([r['edits'] for r in shared] or [0]):.2f} edits",
            sum(bool(r["adversarial"]) for r in own) - len(broken),
            f"{fmean([r['edits'] for r in broken] or [0]):.2f}",
            f"{fmean(r['queries'] for r in own):.0f}",
            f"{seconds:.2f}",
            f"{fmean(r['seconds'] for r in reference) / seconds:.2f}",
            f"{cpu_seconds(reference) / cpu_seconds(own):.2f}",
            f"{own[-1]['megabytes']:.0f}",
        )


def plot(saved: dict[str, Records], path: Path) -> None:
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    axes = dict(
        zip(
            ("distilbert", "distilgpt2", "t5-small"),
            figure.subplots(1, 3, sharey=True, width_ratios=(2, 1, 1)),
            strict=True,
        )
    )
    for name, records in saved.items():
        for attack, own in records.items():
            times = sorted(r["seconds"] for r in own if r["holds"]) or [1]
            rates = [sum(r["holds"] and r["seconds"] <= t for r in own) / len(own) for t in times]
            label, dashes = (
                (f"TextAttack {attack}", "--") if attack in PEERS else (f"seqfool {attack}", "-")
            )
            end = max(r["seconds"] for r in own)
            axes[CONTESTS[name][0]].step(
                [times[0], *times, end], [0, *rates, rates[-1]], dashes, where="post", label=label
            )
    for case, axis in axes.items():
        axis.set(title=case, xscale="log", xlabel="seconds on the row", ylim=(0, 1.02))
        axis.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
        axis.yaxis.set_major_formatter(PercentFormatter(1))
        axis.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    figure.legend(handles=axes["distilbert"].lines, loc="outside lower center", ncols=4, fontsize=8)
    axes["distilbert"].set_ylabel("rows broken within that time")
    figure.savefig(path, dpi=120)


if __name__ == "__main__":
    given = arguments(__doc__, list(CONTESTS))
    RECORDS.mkdir(parents=True, exist_ok=True)
    header(
        "Contest",
        "Attack",
        "Broken",
        "Also by the first",
        "Rejected",
        "Edits",
        "Passes",
        "Seconds",
        "Speed",
        "By CPU time",
        "Peak MB",
    )
    for part in given.parts:
        found = contest(part, given.data, given.rows, given.threads)
        (RECORDS / f"{part}.json").write_text(json.dumps(found))
        print_table(part, found)
    files = {name: RECORDS / f"{name}.json" for name in CONTESTS if name not in OF_WORDS}
    plot(
        {n: json.loads(f.read_text()) for n, f in files.items() if f.exists()},
        RECORDS / "success-against-time.png",
    )
