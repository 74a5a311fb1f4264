"""The stated limits, each run as a command under a cap on memory and time. For Linux."""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from random import Random
from typing import NamedTuple

from common import header, row

GIGABYTE = 10**9
LONG_JOBS = {
    "predict": "predict",
    "guided": "attack --max-queries 40 --out run",
    "guided-max": "attack --effort max --max-queries 40",
    "fgsm": "attack --method fgsm --max-edits 1 --max-queries 20",
    "fgsm-sign": "attack --method fgsm-sign --max-edits 1 --max-queries 20",
    "deepfool": "attack --method deepfool --max-edits 1 --max-queries 2",
    "deepfool-top5": "attack --method deepfool-top5 --max-edits 1 --max-queries 2",
    "hotflip": "attack --method hotflip --max-edits 1 --max-queries 20",
    "charmer": "attack --method charmer --max-queries 60",
    "random": "attack --method random --max-edits 2 --max-queries 20",
    "exhaustive": "attack --method exhaustive --max-queries 40",
    "continuous": "continuous",
    "audit": "audit --out audit",
    "certify": "certify --position -2 --edits delete,swap",
}


class Outcome(NamedTuple):
    status: int
    megabytes: int
    seconds: float
    """Of the processor, so that other work on the machine counts for little."""
    records: list[dict]
    complaint: str


def capped(arguments: Sequence[object], given: argparse.Namespace) -> Outcome:
    def cap_memory() -> None:
        size = int(given.gigabytes * GIGABYTE)
        resource.setrlimit(resource.RLIMIT_AS, (size, size))

    paths = [str(Path(__file__).parent.resolve()), os.environ.get("PYTHONPATH", "")]
    with tempfile.TemporaryDirectory() as scratch:
        out, err = Path(scratch, "out"), Path(scratch, "err")
        with out.open("w") as stdout, err.open("w") as stderr:
            process = subprocess.Popen(
                [sys.executable, "-m", "seqfool", *map(str, arguments), "--json"],
                cwd=scratch,
                env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(paths)},
                stdout=stdout,
                stderr=stderr,
                preexec_fn=cap_memory,  # noqa: PLW1509
            )
        timer = threading.Timer(given.seconds, process.kill)
        timer.start()
        _, status, usage = os.wait4(process.pid, 0)
        timer.cancel()
        return Outcome(
            os.waitstatus_to_exitcode(status),
            usage.ru_maxrss // 1000,
            usage.ru_utime + usage.ru_stime,
            [json.loads(line) for line in out.read_text().splitlines()],
            " ".join(err.read_text().split()),
        )


def failure(outcome: Outcome) -> str | None:
    errors = [record["error"] for record in outcome.records if record.get("error")]
    if outcome.status < 0:
        return f"killed at {outcome.megabytes:,} MB"
    if outcome.status or errors:
        return f"failed: {errors[0][:80] if errors else outcome.complaint[-80:]}"
    return None


def prose(length: int) -> str:
    """Sentences in random order, so that few stretches repeat."""
    assets = files("seqfool") / "assets"
    lines = (assets / "demo-contexts.txt").read_text().splitlines()
    lines += (assets / "demo-sentences.txt").read_text().splitlines()
    return " ".join(Random(0).choices(lines, k=length // 10))[: length - 1].rstrip() + "s"


def long_text(given: argparse.Namespace, scratch: Path) -> bool:
    """Peak memory and time, against the length of the text."""
    header("Model", "Job", *(f"{length:,} characters" for length in given.lengths))
    held = True
    for model in given.models:
        for job in given.jobs:
            command, *options = LONG_JOBS[job].split()
            cells = []
            for length in given.lengths:
                path = scratch / "long.jsonl"
                path.write_text(json.dumps({"text": prose(length)}) + "\n")
                outcome = capped([command, model, "--input", path, *options], given)
                cells.append(
                    failure(outcome) or f"{outcome.megabytes:,} MB, {outcome.seconds:.0f} s"
                )
                held &= not failure(outcome)
            row(model, job, *cells)
    return held


def unbreakable(texts: list[str]) -> list[list[float]]:
    """It costs nothing and rewards each insertion, so a search uses every edit that it may."""
    return [[-1 / len(text), 1.0] for text in texts]


def many_edits(given: argparse.Namespace, _scratch: Path) -> bool:
    """The time of a search of 11 characters, against `--max-edits`."""
    counts = (25, 50, 100, 200)
    header("Method", *(f"{count} edits" for count in counts))
    held = True
    for method in ("guided", "charmer", "random"):
        cells = []
        for count in counts:
            options = ["--method", method, "--max-edits", count, "--alphabet", "letters"]
            outcome = capped(["attack", "limits:unbreakable", "hello world", *options], given)
            cells.append(failure(outcome) or f"{outcome.records[0]['seconds']:.1f} s")
            held &= not failure(outcome)
        row(method, *cells)
    return held


def refusals(given: argparse.Namespace, scratch: Path) -> bool:
    """Input past a limit must end with status 2, and a message that names the cause."""
    rows, line = scratch / "rows.txt", scratch / "line.txt"
    rows.write_text(f"{'a' * 60} is a long word!\n" * 50)
    with line.open("w") as file:
        file.writelines("word " * 200_000 for _ in range(1000))
    jobs = {
        "A runaway pattern, 50 rows": (
            ["--input", rows, "--protect-pattern", r"^(\w|\w\w|\s)+$"],
            "--protect-pattern",
        ),
        "A line of 1 GB": (["--input", line], "10 MB"),
    }
    header("Input", "Outcome", "Peak MB", "Seconds")
    held = True
    for name, (options, cause) in jobs.items():
        outcome = capped(["attack", "ptb-lstm", *options], given)
        refused = outcome.status == 2 and cause in outcome.complaint
        verdict = "refused" if refused else failure(outcome) or "not refused"
        row(name, verdict, outcome.megabytes, f"{outcome.seconds:.0f}")
        held &= refused
    return held


if __name__ == "__main__":
    PARTS = {"text": long_text, "edits": many_edits, "refusals": refusals}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--models", nargs="+", default=["spell-lstm", "ptb-lstm"])
    parser.add_argument("--jobs", nargs="+", choices=LONG_JOBS, default=list(LONG_JOBS))
    parser.add_argument("--lengths", nargs="+", type=int, default=[10_000, 100_000])
    parser.add_argument("--gigabytes", type=float, default=4, help="the cap on address space")
    parser.add_argument("--seconds", type=float, default=600, help="the cap on each command")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        results = [PARTS[part](arguments, Path(folder)) for part in arguments.parts]
    sys.exit(0 if all(results) else 1)
