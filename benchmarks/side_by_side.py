"""Run seqfool beside TextAttack on the same rows, with one checker for both.

The tools take turns on a few rows at a time, so that a noisy machine slows them alike.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from common import arguments, caption_contexts, captions, header, long_reviews, row, sst2_rows
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter
from rapidfuzz.distance import Levenshtein
from versus.offers import words_changed
from versus.plain import Plain

HERE = Path(__file__).parent
PEER_PYTHON = os.environ.get("PEER_PYTHON", ".venv-textattack/bin/python")
PEERS = ("DeepWordBug", "Pruthi", "PWWS")
RECORDS = Path("build/side-by-side")


class Contest(NamedTuple):
    model: str
    rows: int
    attacks: list[str]
    """The first is the one that the others are held against."""
    rows_a_turn: int = 10


ON_SST2 = [
    "DeepWordBug",
    "low",
    "low, as DeepWordBug",
    "medium",
    "random",
    "medium, human typos",
    "random, human typos",
]
CONTESTS = {
    "deepwordbug": Contest("distilbert", 100, ON_SST2),
    "long": Contest("distilbert", 30, ["DeepWordBug", "low", "medium"], 3),
    "pruthi": Contest("distilbert", 50, ["Pruthi", "medium, as Pruthi"]),
    "charmer": Contest("distilbert", 30, ["charmer", "medium"]),
    "distilgpt2": Contest("distilgpt2", 50, ["DeepWordBug", "low"]),
    "t5-small": Contest("t5-small", 30, ["DeepWordBug", "low"], 15),
    "pwws": Contest("distilbert", 60, ["PWWS", "low, as PWWS"], 1),
}
OF_WORDS = ("pwws",)
"""In these contests an edit is a word changed."""
PLOTTED = "deepwordbug"

Records = dict[str, list[dict[str, Any]]]


@contextmanager
def tool(attack: str, model: str, threads: int) -> Iterator[Any]:
    """A process for one attack, so that its memory is its own."""
    with ExitStack() as stack:
        command = [sys.executable, HERE / "versus/public.py"]
        if attack in PEERS:
            command = [PEER_PYTHON, HERE / "versus/peer.py"]
        command += [model, threads]
        if ", as " in attack:
            command = [sys.executable, HERE / "versus/ours.py", model, threads, stop_words_file()]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = subprocess.Popen(list(map(str, command)), **pipes)
        stack.enter_context(process)

        def ask(**job: Any) -> dict[str, Any]:
            job["attack"] = attack
            print(json.dumps(job), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline() or sys.exit(f"{attack} stopped."))

        yield ask


def stop_words_file() -> str:
    code = "import nltk; print(nltk.data.find('corpora/stopwords/english'))"
    return subprocess.run(
        [PEER_PYTHON, "-c", code], stdout=subprocess.PIPE, text=True, check=True
    ).stdout.strip()


def clean_rows(name: str, checker: Plain, data: Path, count: int) -> list[tuple[str, Any]]:
    if checker.case != "distilbert":
        texts = (captions if checker.case == "t5-small" else caption_contexts)(data, count)
        return [(text, checker([text])[0][0]) for text in texts]
    labelled = long_reviews(data) if name == "long" else sst2_rows(data)
    rows = [(each["text"], int(each["label"])) for each in labelled[:count]]
    return [(text, label) for text, label in rows if checker([text])[0][0] == label]


def contest(name: str, data: Path, limit: int | None, threads: int) -> Records:
    model, count, attacks, rows_a_turn = CONTESTS[name]
    checker, records = Plain(model), {attack: [] for attack in attacks}
    rows = clean_rows(name, checker, data, limit or count)
    turns = [rows[at : at + rows_a_turn] for at in range(0, len(rows), rows_a_turn)]
    with ExitStack() as stack:
        tools = {attack: stack.enter_context(tool(attack, model, threads)) for attack in attacks}
        warm_up = [("a warm welcome", checker(["a warm welcome"])[0][0])]
        for turn in [warm_up, *turns]:
            offers = tools["PWWS"](offers_for=turn[0][0])["offers"] if name in OF_WORDS else None
            for attack, ask in tools.items():
                found = ask(rows=[[text, clean, offers] for text, clean in turn])["records"]
                if turn is not warm_up:
                    for record, (text, clean) in zip(found, turn, strict=True):
                        records[attack].append(checked(record, text, clean, offers, checker))
    return records


def checked(
    record: dict[str, Any], text: str, clean: Any, offers: Any, checker: Plain
) -> dict[str, Any]:
    claimed = record["adversarial"]
    holds = bool(claimed) and checker.is_broken(clean, checker([claimed])[0][0])
    if offers is None:
        return record | {"holds": holds, "edits": Levenshtein.distance(text, claimed or text)}
    edits = words_changed(text, claimed or text, offers)
    return record | {"holds": holds and edits is not None, "edits": edits}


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
            f"{cpu_seconds(own) / len(own):.2f}",
            f"{fmean(r['seconds'] for r in reference) / seconds:.2f}",
            f"{cpu_seconds(reference) / cpu_seconds(own):.2f}",
            f"{own[-1]['megabytes']:.0f}",
        )


def plot(records: Records, path: Path) -> None:
    figure = Figure(figsize=(8, 3.8), layout="constrained")
    axis = figure.subplots()
    for attack, own in records.items():
        times = sorted(r["cpu_seconds"] for r in own if r["holds"]) or [1]
        rates = [sum(r["holds"] and r["cpu_seconds"] <= t for r in own) / len(own) for t in times]
        tool_name, dashes = ("TextAttack", "--") if attack in PEERS else ("seqfool", "-")
        axis.step(
            [times[0], *times, max(r["cpu_seconds"] for r in own)],
            [0, *rates, rates[-1]],
            ":" if attack.startswith("random") else dashes,
            where="post",
            label=f"{tool_name} {attack}",
        )
    axis.set(title="DistilBERT, SST-2", xscale="log", ylim=(0, 1.02))
    axis.set(xlabel="CPU seconds on the row", ylabel="rows broken within that time")
    axis.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    axis.yaxis.set_major_formatter(PercentFormatter(1))
    axis.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    figure.legend(loc="outside right center", fontsize=9)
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
        "CPU seconds",
        "Speed",
        "By CPU time",
        "Peak MB",
    )
    for part in given.parts:
        found = contest(part, given.data, given.rows, given.threads)
        (RECORDS / f"{part}.json").write_text(json.dumps(found))
        print_table(part, found)
        if part == PLOTTED:
            plot(found, RECORDS / "success-against-time.png")
