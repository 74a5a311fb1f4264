"""The audit's CPU time, breaks and requests, beside those of an earlier version.

Each audit is a command in a process of its own, on one thread and without bfloat16, so its time
includes start-up. The earlier version's outcomes are kept in build/audit, and are measured again
only if that folder is removed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from common import DISTILBERT, TUNING_ROWS, header, remembered, row
from same_results import REPOSITORY, source_of

import seqfool

sys.path.append(str(REPOSITORY / "tests"))
from mock_server import running  # It listens on loopback only.

KEPT = Path("build/audit")
ONE_PLAIN_THREAD = {
    "OMP_NUM_THREADS": "1",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
}
ROWS, ROWS_FOR_EVERY_LINE, ROWS_OF_THE_EARLIER_SERVER = 50, 10, 10

Outcome = dict[str, Any]


class Sides:
    def __init__(self, given: argparse.Namespace, stack: ExitStack) -> None:
        self.given, self.earlier = given, source_of(given.old, stack)
        self._scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self._rows = list(seqfool.read(given.data / "sst2/dev.tsv"))[given.first :]

    def audit(self, source: Path, count: int, arguments: Sequence[object]) -> Outcome:
        """Return the audit's record, and the CPU seconds of its process."""
        file = self._scratch / "rows.jsonl"
        lines = (json.dumps({"text": r.text, "label": r.label}) for r in self._rows[:count])
        file.write_text("\n".join(lines))
        command = [sys.executable, "-m", "seqfool", "audit", *arguments, "--input", file, "--json"]
        before = os.times()
        ended = subprocess.run(
            list(map(str, command)),
            env=os.environ | ONE_PLAIN_THREAD | {"PYTHONPATH": str(source)},
            capture_output=True,
            text=True,
            check=False,
        )
        if not ended.stdout:
            sys.exit(ended.stderr)
        after = os.times()
        cpu = after.children_user + after.children_system
        return json.loads(ended.stdout) | {
            "cpu": cpu - before.children_user - before.children_system
        }

    def new(self, count: int, *arguments: object) -> Outcome:
        return self.audit(REPOSITORY / "src", count, arguments)

    def old(self, name: str, count: int, *arguments: object) -> Outcome:
        name = f"{Path(self.given.old).name} {name} {count} from {self.given.first}"
        return remembered(KEPT, name, lambda: self.audit(self.earlier, count, arguments))


def broken(audit: Outcome, line: str, edits: int = 1) -> int:
    return round((audit["clean_accuracy"] - audit["accuracy"][line][str(edits)]) * audit["rows"])


def print_times(*named: tuple[str, Outcome]) -> None:
    """The first is the one that the others are held against."""
    header("Audit", "Rows", "CPU seconds", "Speed", "Verdict")
    for name, each in named:
        speed = f"{named[0][1]['cpu'] / each['cpu']:.1f}"
        row(name, each["rows"], f"{each['cpu']:.0f}", speed, each["failure"] or "")


def default(sides: Sides) -> None:
    count = sides.given.rows or ROWS
    old, new = sides.old("default", count, DISTILBERT), sides.new(count, DISTILBERT)
    print_times(("Earlier default", old), ("Default", new))
    header("Rows that one edit broke", "Earlier", "Default")
    for line in ("typos", "human_typos"):
        row(line, broken(old, line), broken(new, line))
    for line in old["variations"]:
        row(line, *(each["variations"][line]["broke"] for each in (old, new)))


def gate(sides: Sides) -> None:
    count, options = sides.given.rows or ROWS, ("--only", "typos", "--fail-under", 0.8)
    old, new = sides.old("default", count, DISTILBERT), sides.new(count, DISTILBERT, *options)
    print_times(("Earlier default", old), (" ".join(map(str, options)), new))


def every_line(sides: Sides) -> None:
    count, model = sides.given.rows or ROWS_FOR_EVERY_LINE, (DISTILBERT, "--advice-share", 0)
    old, new = (
        sides.old("default", count, DISTILBERT),
        sides.new(count, DISTILBERT, "--only", "all"),
    )
    print_times(("Earlier default", old), ("--only all", new))
    old, new = sides.old("lines", count, *model), sides.new(count, *model, "--only", "all")
    print_times(("Earlier, without advice", old), ("--only all, without advice", new))
    header("Rows broken within 1, 2 and 3 edits", "Earlier", "--only all")
    for line in ("typos", "human_typos", "any_edit"):
        row(line, *([broken(each, line, edits) for edits in (1, 2, 3)] for each in (old, new)))


def server(sides: Sides) -> None:
    """A mock server answers as a TF-IDF classifier of SST-2 does, with labels alone."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    training = list(seqfool.read(sides.given.data / "sst2/train.tsv"))
    classifier = make_pipeline(TfidfVectorizer(), LogisticRegression(max_iter=200))
    classifier.fit([each.text for each in training], [str(each.label) for each in training])
    header("Audit of a server", "Rows", "Requests a row", "Bounds", "Verdict")

    def measure(name: str, source: Path, count: int, *options: object) -> Outcome:
        with running() as mock:
            mock.model, mock.gives_log_probs = lambda text: classifier.predict([text])[0], False
            served = ["mock", "--base-url", mock.url, "--choices", "0,1"]
            found = sides.audit(source, count, [*served, *options])
        bounds = " to ".join(f"{each:.2f}" for each in found.get("bounds") or ())
        row(name, count, f"{len(mock.requests) / count:.1f}", bounds, found["passed"])
        return found

    earlier = ("--gate", "natural_typos", "--fail-under", 0.5)
    measure("Earlier gate", sides.earlier, ROWS_OF_THE_EARLIER_SERVER, *earlier)
    count, only = sides.given.rows or ROWS, ("--only", "natural_typos")
    found = measure(" ".join(only), REPOSITORY / "src", count, *only)
    for gap in (-0.2, -0.05, -0.02, 0.1):
        least = round(min(found["accuracy"]["natural_typos"]["1"] + gap, 1), 2)
        measure(f"--fail-under {least}", REPOSITORY / "src", count, *only, "--fail-under", least)


if __name__ == "__main__":
    PARTS = {"default": default, "gate": gate, "all": every_line, "server": server}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all of them by default")
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--old", default="c7a5b1e", help="a git revision, or a checkout's folder")
    parser.add_argument("--rows", type=int, help="fewer rows, for a quick look")
    parser.add_argument("--first", type=int, default=TUNING_ROWS, help="the first row of SST-2")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()}")
    KEPT.mkdir(parents=True, exist_ok=True)
    with ExitStack() as resources:
        both = Sides(arguments, resources)
        for part in arguments.parts or PARTS:
            PARTS[part](both)
